"""The group `sse`: a call over HTTP+SSE, where it is posted on one connection and answered on another."""

import contextlib
import json
import time
from dataclasses import replace

from tests.benchmarks import contenders as c
from tests.benchmarks.load import HEADERS, Burst
from tests.benchmarks.scrape import confirm
from tests.benchmarks.throughput import compare
from tests.benchmarks.wires import Wire, readable
from tests.benchmarks.workloads import INITIALIZE, INITIALIZED, SESSIONS, TINY, fill


class SseCaller:
    """One session, on the connection `stream`."""

    def __init__(self, port, stream):
        self.calls = 0
        self._port, self._stream = port, stream
        stream.send("GET", "/sse", HEADERS)
        self._path = self._next_event()
        self._post(INITIALIZE)
        confirm("result" in json.loads(self._next_event()), "The handshake failed")
        self._post(INITIALIZED)

    def burst(self, workload, calls, connections):
        request, last_id = workload.request(SESSIONS), self.calls + calls
        with contextlib.ExitStack() as stack:
            free = [stack.enter_context(contextlib.closing(Wire(self._port))) for _ in range(connections)]
            posting, pending, waits, began = [], {}, [], time.perf_counter()
            while len(waits) < calls or posting:
                while free and len(pending) < connections and self.calls < last_id:
                    self.calls += 1
                    pending[self.calls] = time.perf_counter()
                    posting.append(free.pop())
                    posting[-1].send("POST", self._path, HEADERS, fill(request, self.calls))
                for wire in readable([self._stream, *posting]):
                    if wire is self._stream:
                        for answer in self._events():
                            call_id = json.loads(answer).get("id")
                            confirm(call_id in pending, f"An answer to no call: {answer[:300]}")
                            waits.append(time.perf_counter() - pending.pop(call_id))
                            workload.check(call_id, answer)
                    elif wire.receive():
                        posting.remove(wire)
                        free.append(wire)
            return Burst.of(time.perf_counter() - began, waits)

    def _post(self, message):
        with contextlib.closing(Wire(self._port)) as wire:
            wire.send("POST", self._path, HEADERS, message)
            while not wire.receive():
                pass

    def _next_event(self):
        while not (events := self._events()):
            pass
        return events[0]

    def _events(self):
        confirm(not self._stream.receive(), "The session's stream ended")
        *lines, self._stream.body = self._stream.body.split(b"\n")
        return [line[5:].strip().decode() for line in lines if line.startswith(b"data:")]


def over_sse(contender):
    @contextlib.contextmanager
    def start(served):
        with contender.start(served) as running, contextlib.closing(Wire(running.port)) as stream:
            yield replace(running, new_caller=lambda _: SseCaller(running.port, stream))

    return replace(contender, start=start)


def sse_group(plan):
    if SESSIONS not in plan.eras:
        return
    plan = plan.in_era(SESSIONS)
    for heading, candidates, served in [
        ("HTTP+SSE, server in process", [c.MOORAGE, c.SDK_SSE], False),
        ("HTTP+SSE, bridge to a stdio child", [c.MOORAGE_BRIDGE, c.NPM_PROXY_SSE, c.PYPI_PROXY], c.child_command()),
    ]:
        compare(plan, heading, TINY, [over_sse(each) for each in candidates], served)
