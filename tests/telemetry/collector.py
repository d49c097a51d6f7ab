"""An OTLP receiver on loopback, and a reader of /metrics."""

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.client import Response
from tests.support.mocks import Mock, QuietHandler


class Collector(Mock):
    def __init__(self):
        super().__init__(_Handler)
        self.spans, self.metrics, self.bodies = [], {}, []
        self.env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": self.url,
            "OTEL_BSP_SCHEDULE_DELAY": "100",
            "OTEL_METRIC_EXPORT_INTERVAL": "300",
        }

    def trace(self, trace_id):
        return [span for span in self.spans if span.trace_id.hex() == trace_id]


class _Handler(QuietHandler):
    def do_POST(self):
        body = self.body()
        self.server.bodies.append(body)
        if self.path == "/v1/traces":
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                self.server.spans += [span for scope in resource.scope_spans for span in scope.spans]
        else:
            for resource in ExportMetricsServiceRequest.FromString(body).resource_metrics:
                self.server.metrics |= {m.name: m for scope in resource.scope_metrics for m in scope.metrics}
        self.send_response(200)
        self.end_headers()


def attributes(item):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in item.attributes}


class Scrape:
    def __init__(self, host, headers=None):
        self.text = Response("GET", f"{host.url}/metrics", None, headers).text()
        self.samples = [sample for family in text_string_to_metric_families(self.text) for sample in family.samples]

    def total(self, name, **labels):
        return sum(s.value for s in self.samples if s.name == name and labels.items() <= s.labels.items())

    def values(self, label):
        return {sample.labels[label] for sample in self.samples if label in sample.labels}
