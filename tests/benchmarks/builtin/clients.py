"""The smallest clients that will do, so that the time measured is the server's."""

import contextlib
import http.client
import itertools
import json
import subprocess
import tempfile

from tests.support.host import environment

_HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "benchmark", "version": "0"}}


class Client:
    def __init__(self):
        self._ids = itertools.count(1)
        self._exchange({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": _HELLO})
        self._exchange({"jsonrpc": "2.0", "method": "notifications/initialized"})

    def call(self, tool, **arguments):
        parameters = {"name": tool, "arguments": arguments}
        answer = self._exchange({"jsonrpc": "2.0", "id": next(self._ids), "method": "tools/call", "params": parameters})
        if "result" not in answer or answer["result"].get("isError"):
            raise RuntimeError(f"{tool} failed: {answer}")
        return answer["result"]


class Pipe(Client):
    def __init__(self, process):
        self._process = process
        super().__init__()

    def _exchange(self, message):
        self._process.stdin.write(json.dumps(message).encode() + b"\n")
        self._process.stdin.flush()
        while "id" in message:
            answer = json.loads(self._process.stdout.readline())
            if answer.get("id") == message["id"] and "method" not in answer:
                return answer
        return None


class Http(Client):
    def __init__(self, port):
        self._connection = http.client.HTTPConnection("127.0.0.1", port)
        self._headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        super().__init__()

    def _exchange(self, message):
        self._connection.request("POST", "/mcp", json.dumps(message).encode(), self._headers)
        response = self._connection.getresponse()
        body = response.read()
        if session := response.getheader("Mcp-Session-Id"):
            self._headers |= {"Mcp-Session-Id": session, "MCP-Protocol-Version": _HELLO["protocolVersion"]}
        if "event-stream" in response.getheader("Content-Type", ""):
            body = [line for line in body.splitlines() if line.startswith(b"data:")][-1].removeprefix(b"data:")
        return json.loads(body) if body else None


@contextlib.contextmanager
def pipe(command, root):
    with tempfile.TemporaryDirectory() as scratch:
        # HOME too, as the peers keep settings and caches there.
        variables = environment(f"{scratch}/state", {"WORK_DIR": root, "HOME": scratch})
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, env=variables, cwd=scratch, **streams) as process:
            try:
                yield Pipe(process)
            finally:
                process.kill()
