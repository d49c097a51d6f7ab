"""The Vercel example, with a new process for each request and no lifespan events."""

import subprocess
import sys

import pytest

from tests.support.client import Client, Response, handshake, request, text_of
from tests.support.host import ROOT, environment, key_of, keys_of
from tests.support.mocks import Mock, QuietHandler

# Serves one request, from stdin to stdout. Writing a file or starting a process is an error.
ONE_REQUEST = """
import asyncio, json, os, sys

def forbid(event, args):
    writes = event == "open" and isinstance(args[0], (str, os.PathLike)) and args[2] & (os.O_WRONLY | os.O_RDWR)
    if writes or event in ("os.mkdir", "os.fork", "subprocess.Popen", "sqlite3.connect", "socket.bind"):
        raise SystemExit(f"{event} {args}")

sys.addaudithook(forbid)
from app import app

async def main():
    inbox = asyncio.Queue()
    inbox.put_nowait({"type": "http.request", "body": sys.stdin.buffer.read()})

    async def send(message):
        if "status" in message:
            head = b"".join(b"%b: %b\\r\\n" % header for header in message["headers"])
            sys.stdout.buffer.write(b"HTTP/1.0 %d -\\r\\n%b\\r\\n" % (message["status"], head))
        sys.stdout.buffer.write(message.get("body", b""))

    method, path, *lines = sys.argv[1:]
    headers = [(name.lower().encode(), value.encode()) for name, _, value in (line.partition(": ") for line in lines)]
    scope = {"type": "http", "method": method, "path": path, "query_string": b"", "headers": headers}
    await app(scope, inbox.get, send)
    sys.stdout.flush()
    os._exit(0)

asyncio.run(main())
"""
SETTINGS = keys_of("alice") | {"MOORAGE_PUBLIC_URL": "https://greeter.example", "MOORAGE_SECRET": "s" * 32}


def invoke(*arguments, body=b"", settings=SETTINGS):
    command = [sys.executable, "-B", "-c", ONE_REQUEST, *arguments]
    env = environment("/nonexistent/state", settings)
    return subprocess.run(command, input=body, env=env, cwd=ROOT / "examples/vercel", capture_output=True, timeout=90)


class Platform(QuietHandler):
    def do_POST(self):
        body = self.body()
        done = invoke(self.command, self.path, *(f"{name}: {value}" for name, value in self.headers.items()), body=body)
        sys.stderr.write(done.stderr.decode())
        self.wfile.write(done.stdout)

    do_GET = do_POST


@pytest.fixture(scope="module")
def base():
    with Mock(Platform) as platform:
        yield platform.url


def test_an_elicitation_spans_two_processes(base):
    with Client("stateless", base, headers=key_of("alice")) as client:
        assert client.tool("greet") == "Hello, Ada!"


def test_an_older_client_is_served_without_a_session(base):
    opened = Response("POST", f"{base}/mcp", handshake(), key_of("alice"))
    assert "mcp-session-id" not in opened.headers
    assert opened.json()["result"]["serverInfo"]["name"] == "greeter"
    call = request(1, "tools/call", {"name": "add", "arguments": {"a": 2, "b": 3}})
    headers = key_of("alice") | {"mcp-protocol-version": "2025-11-25"}
    assert text_of(Response("POST", f"{base}/mcp", call, headers).json()) == "5"
    assert Response("GET", f"{base}/mcp", None, headers).status == 405


def test_it_needs_a_key_and_refuses_to_start_without_auth(base):
    assert Response("POST", f"{base}/mcp", handshake()).status == 401
    assert b"Refusing to serve without auth" in invoke("GET", "/", settings=SETTINGS | {"MOORAGE_KEYS": ""}).stderr
