"""One client of an HTTP endpoint: single calls from Python, and many at once from wrk."""

import contextlib
import http.client
import re
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import quantiles

from tests.benchmarks.workloads import INITIALIZE, INITIALIZED, LISTEN, SESSIONS, STATELESS, WrongAnswer, fill
from tests.support.host import key_of

CALLER = "bench"
KEY = key_of(CALLER)["x-api-key"]
HEADERS = {
    "Content-Type": "application/json",
    "Accept": "application/json, text/event-stream",
    "Authorization": f"Bearer {KEY}",
}
PATIENCE_SECONDS = 30


@dataclass
class Burst:
    seconds: float
    p50_ms: float
    p99_ms: float

    @classmethod
    def of(cls, seconds, waits):
        percentiles = quantiles(waits, n=100, method="inclusive")
        return cls(seconds, percentiles[49] * 1e3, percentiles[98] * 1e3)


def connect(port):
    return http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)


class Caller:
    """In the sessions era, all of a caller's connections share one session, and so one child."""

    def __init__(self, port, era, connection=None, path="/mcp"):
        """Without `connection`, each request from Python makes its own."""
        self._connection = connection
        self.port = port
        self.era = era
        self._path = path
        # Also the last id used.
        self.calls = 0
        self._headers = dict(HEADERS)
        if era == SESSIONS:
            opened, _ = self._send("POST", INITIALIZE, self._headers)
            self._headers["Mcp-Session-Id"] = opened.headers["Mcp-Session-Id"]
        self._headers["MCP-Protocol-Version"] = era
        if era == SESSIONS:
            self._send("POST", INITIALIZED, self._headers)

    def call(self, workload):
        self.calls += 1
        _, answer = self._send("POST", fill(workload.request(self.era), self.calls), self.headers_for(workload))
        workload.check(self.calls, answer)

    def listen(self):
        """Opens the era's stream of notifications on the caller's connection, and returns the unread response."""
        if self.era == SESSIONS:
            return self._begin(self._connection, "GET", None, self._headers)
        return self.start(LISTEN)

    def start(self, workload):
        """Sends a request on the caller's connection, and returns the unread response."""
        self.calls += 1
        request = fill(workload.request(self.era), self.calls)
        return self._begin(self._connection, "POST", request, self.headers_for(workload))

    def end_session(self):
        self._send("DELETE", None, self._headers)

    def burst(self, workload, calls, connections):
        """Makes exactly `calls` calls. Raises unless all are answered rightly."""
        with tempfile.TemporaryDirectory() as scratch:
            request, expected = Path(scratch, "request"), Path(scratch, "expected")
            request.write_text(workload.request(self.era))
            expected.write_text(workload.expected)
            command = ["wrk", "-t1", f"-c{connections}", f"-d{PATIENCE_SECONDS}", f"--timeout={PATIENCE_SECONDS}"]
            command += [f"--header={name}: {value}" for name, value in self.headers_for(workload).items()]
            command += ["--script", Path(__file__).with_name("load.lua"), f"http://127.0.0.1:{self.port}{self._path}"]
            command += ["--", request, expected, workload.marker, workload.markers, self.calls, calls]
            self.calls += calls
            microseconds, p50, p99 = run_wrk([str(part) for part in command])
        return Burst(microseconds / 1e6, p50 / 1e3, p99 / 1e3)

    def headers_for(self, workload):
        routing = {"Mcp-Method": workload.method, "Mcp-Name": workload.params.get("name") or workload.params.get("uri")}
        return self._headers | {name: value for name, value in routing.items() if value and self.era == STATELESS}

    def _send(self, method, body, headers):
        with contextlib.ExitStack() as stack:
            connection = self._connection or stack.enter_context(contextlib.closing(connect(self.port)))
            response = self._begin(connection, method, body, headers)
            return response, response.read().decode()

    def _begin(self, connection, method, body, headers):
        connection.request(method, self._path, body, headers)
        response = connection.getresponse()
        if response.status >= 300:
            raise WrongAnswer(f"HTTP {response.status}: {response.read().decode()[:300]}")
        return response


def visit(port, era, workload, call_id, path="/mcp"):
    """A client's whole life: it connects, makes one call, and leaves nothing open. Returns the seconds that it took."""
    started = time.perf_counter()
    with contextlib.closing(connect(port)) as connection:
        caller = Caller(port, era, connection, path)
        caller.calls = call_id - 1
        caller.call(workload)
        if era == SESSIONS:
            caller.end_session()
    return time.perf_counter() - started


def run_wrk(command):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as wrk:
        verdicts = (line.strip() for line in wrk.stdout if line.startswith(("VERIFIED", "WRONG")))
        verdict = next(verdicts, f"WRONG some calls had no answer after {PATIENCE_SECONDS} s")
        # wrk sleeps out its whole duration unless interrupted, and misses a signal that comes before it sleeps.
        while wrk.poll() is None:
            wrk.send_signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                wrk.wait(0.5)
        report = wrk.stdout.read()
    if verdict != "VERIFIED":
        raise WrongAnswer(verdict.removeprefix("WRONG "))
    if errors := re.search(r"Socket errors.*", report):
        raise WrongAnswer(errors[0])
    return [int(figure) for figure in re.search(r"RESULT (\d+) (\d+) (\d+)", report).groups()]
