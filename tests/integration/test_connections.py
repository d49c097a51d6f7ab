"""However a request's bytes arrive, and whether or not it gets a task, the client sees the same HTTP."""

import contextlib
import http.client
import json
import socket
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.client import WAIT, Client, request, text_of
from tests.support.host import key_of, keys_of, serve, wait_for
from tests.support.targets import SAMPLE, entry, serve_all
from tests.support.values import seeded

ALICE = key_of("alice")
SERVERS = {"python": {"python": SAMPLE}, "child": entry([sys.executable, "-m", "tests.servers.sample"])}


@pytest.fixture(scope="module")
def host():
    with serve_all(SERVERS, keys_of("alice"), ALICE) as host:
        yield host


@pytest.fixture(scope="module", params=SERVERS)
def client(host, request):
    with Client("sessions", f"{host.url}/{request.param}", headers=ALICE) as client:
        yield client


class Line:
    """One connection, whose responses are read in order."""

    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), WAIT)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.file = self.socket.makefile("rb")
        self.send = self.socket.sendall

    def makefile(self, mode):
        return self

    def __getattr__(self, name):
        return (lambda: None) if name == "close" else getattr(self.file, name)

    def response(self):
        response = http.client.HTTPResponse(self)
        response.begin()
        response.body = response.read()
        return response

    def reply(self):
        text = self.response().body.decode()
        return json.loads(text if text.startswith("{") else text.rpartition("data: ")[2])


@contextlib.contextmanager
def line_to(host):
    line = Line(host.port)
    with line.socket, line.file:
        yield line


def post(client, number, tool="echo", *, headers=None, chunked=False, version="1.1", **arguments):
    body = json.dumps(request(number, "tools/call", {"name": tool, "arguments": arguments})).encode()
    framing = {"Transfer-Encoding": "chunked"} if chunked else {"Content-Length": len(body)}
    fields = {"Host": "localhost", "Content-Type": "application/json"} | client.headers | framing | (headers or {})
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items() if value is not None)
    if chunked:
        body = b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in (body[:9], body[9:], b""))
    return f"POST /{client.url.split('/', 3)[3]} HTTP/{version}\r\n{head}\r\n".encode() + body


@pytest.mark.parametrize("size", [1, 40_000, 600_000])
def test_a_whole_request_and_one_that_waits_to_be_asked_for_get_the_same_response(host, client, size):
    with line_to(host) as line:
        line.send(post(client, 1, "big", size=size))
        whole = line.response()
        head, gap, body = post(client, 1, "big", size=size, headers={"Expect": "100-Continue"}).partition(b"\r\n\r\n")
        line.send(head + gap)
        assert line.readline() + line.readline() == b"HTTP/1.1 100 Continue\r\n\r\n"
        line.send(body)
        asked_for = line.response()
    assert (whole.status, whole.headers.keys()) == (200, asked_for.headers.keys())
    if whole.headers["content-type"] == asked_for.headers["content-type"] == "application/json":  # Neither was slow.
        assert whole.body == asked_for.body and len(text_of(json.loads(whole.body))) == size


def test_a_request_is_refused_without_its_body_and_served_when_that_comes_late(host, client):
    with line_to(host) as line:
        head, gap, body = post(client, 1, text="", headers={"x-api-key": "wrong"}).partition(b"\r\n\r\n")
        line.send(head + gap)
        assert line.response().status == 401
        head, gap, late = post(client, 2, text="late").partition(b"\r\n\r\n")
        line.send(body + head + gap)
        line.send(late)
        assert text_of(line.reply()) == "late"


@settings(seeded, max_examples=40)
@given(
    st.lists(st.tuples(st.sampled_from(["quick", "streams", "refused"]), st.booleans()), min_size=1, max_size=6),
    st.lists(st.integers(1, 700), max_size=6),
)
def test_pipelined_requests_cut_anywhere_are_answered_once_and_in_order(host, client, kinds, cuts):
    options = {
        "quick": {"text": "done"},
        "streams": {"tool": "log"},
        "refused": {"text": "", "headers": {"x-api-key": "wrong"}},
    }
    data = b"".join(post(client, n, chunked=chunked, **options[kind]) for n, (kind, chunked) in enumerate(kinds))
    with line_to(host) as line:
        for size in [*cuts, len(data)]:
            line.send(data[:size])
            data = data[size:]
            host.get("/health")  # By now the worker has read that piece.
        for number, (kind, _) in enumerate(kinds):
            if kind == "refused":
                assert line.response().status == 401
            else:
                assert (reply := line.reply())["id"] == number and text_of(reply)


@pytest.mark.parametrize("options", [{"headers": {"Connection": "close"}}, {"version": "1.0"}])
def test_a_client_that_wants_one_response_gets_it_and_the_end(host, client, options):
    with line_to(host) as line:
        line.send(post(client, 1, text="once", **options))
        assert text_of(line.reply()) == "once" and line.read() == b""


def test_an_offer_to_upgrade_is_passed_over(host, client):
    """Java's HTTP client, and `curl --http2`, make one with every plain request."""
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABkAAQCAAAAAAIAAAAA"}
    with line_to(host) as line:
        for number, chunked in enumerate((False, True)):
            line.send(post(client, number, text="hello", headers=offer, chunked=chunked))
            assert text_of(line.reply()) == "hello"


@pytest.mark.parametrize("data", [b"CONNECT localhost:1 HTTP/1.1\r\n\r\n", b"POST /mcp HTTP/1.1\r\nbad header\r\n\r\n"])
def test_what_is_not_a_request_is_refused(host, data):
    with line_to(host) as line:
        line.send(data)
        assert line.response().status == 400 and line.read() == b""


def test_a_length_with_thousands_of_leading_zeros_is_still_a_length(host, client):
    data = post(client, 1, text="padded", headers={"Expect": "100-continue"})
    with line_to(host) as line:
        head, gap, body = data.replace(b"Content-Length: ", b"Content-Length: " + b"0" * 5000).partition(b"\r\n\r\n")
        line.send(head + gap)
        assert line.readline() + line.readline() == b"HTTP/1.1 100 Continue\r\n\r\n"
        line.send(body)
        assert text_of(line.reply()) == "padded"


def test_a_trailer_is_not_taken_for_a_header(host, client):
    data = post(client, 1, text="", headers={"Host": "other.test"}, chunked=True)
    with line_to(host) as line:
        line.send(data.removesuffix(b"\r\n") + b"Host: localhost\r\n\r\n")
        assert line.response().status == 421


def test_headers_without_end_are_refused(host):
    with line_to(host) as line, pytest.raises(ConnectionError):
        line.send(b"POST /mcp HTTP/1.1\r\nPadding: ")
        for _ in range(1000):
            line.send(b"a" * 64_000)


def test_a_key_lets_in_only_the_request_that_has_it(host, client):
    with line_to(host) as line:
        for key, status in [(ALICE["x-api-key"], 200), (None, 401), ("wrong", 401), (ALICE["x-api-key"], 200)]:
            line.send(post(client, 1, text="", headers={"x-api-key": key}))
            assert line.response().status == status


def test_a_sessionless_call_is_cancelled_when_its_client_leaves_at_once(host, tmp_path):
    with Client("stateless", f"{host.url}/python", headers=ALICE) as client, line_to(host) as line:
        arguments = {"gate": str(tmp_path / "gate"), "before": 0}
        body = json.dumps(client.message("tools/call", {"name": "hold", "arguments": arguments}))
        mirrored = {"mcp-protocol-version": "2026-07-28", "mcp-method": "tools/call", "mcp-name": "hold"}
        head = post(client, 1, headers=mirrored | {"Content-Length": len(body)}).partition(b"\r\n\r\n")[0]
        line.send(head + b"\r\n\r\n" + body.encode())
    wait_for((tmp_path / "gate.cancelled").exists, what="the cancellation")


def test_an_idle_connection_is_closed_and_a_busy_one_is_not(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("from moorage.process import master\nmaster.KEEPALIVE_SECONDS = 1\n")
    with (
        serve(SAMPLE, env={"PYTHONPATH": tmp_path}) as host,
        Client("sessions", host.url) as client,
        line_to(host) as busy,
        line_to(host) as used,
        line_to(host) as silent,
    ):
        busy.send(post(client, 1, "hold", gate=str(tmp_path / "gate")))
        used.send(post(client, 2, text="used"))
        assert text_of(used.reply()) == "used"
        assert used.read() == silent.read() == b""
        (tmp_path / "gate").touch()
        assert text_of(busy.reply()) == "released"
