"""An OTLP receiver on loopback that only counts spans."""

import threading

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.mocks import Mock, QuietHandler


class _Counting(QuietHandler):
    def do_POST(self):
        export = ExportTraceServiceRequest.FromString(self.body())
        with self.server.counting:
            self.server.spans += sum(len(scope.spans) for each in export.resource_spans for scope in each.scope_spans)
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()


def trace_sink():
    sink = Mock(_Counting)
    sink.spans, sink.counting, sink.url = 0, threading.Lock(), f"{sink.url}/v1/traces"
    return sink
