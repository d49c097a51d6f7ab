"""Bad input gets the right status and a message that names the cause and the fix, and disturbs nothing else."""

import contextlib
import json
import re
import socket
import subprocess

import pytest

from tests.support.client import HTTP_FRONTS, Client, Response, handshake, refusal, request, text_of
from tests.support.host import free_port, run
from tests.support.targets import SAMPLE, serve_all

LIMIT = 100_000
PING = b'{"jsonrpc":"2.0","id":%b,"method":"ping"}'
BODIES = {
    "malformed": (b'{"jsonrpc": "2.0", ', 400, "not valid JSON"),
    "empty": (b"", 400, "not valid JSON"),
    "two messages": (PING % b"1" + b"\n" + PING % b"2", 400, "Send one JSON-RPC message"),
    "NaN": (PING % b"NaN", 400, "not valid JSON"),
    "too deep": (b"[" * 40_000 + b"]" * 40_000, 400, "nested more than"),
    "invalid UTF-8": (PING % b'"caf\xe9"', 400, "not valid UTF-8 at byte 26"),
    "oversized": (b" " * LIMIT + PING % b"1", 413, "MOORAGE_MAX_BODY_BYTES"),
    "long id": (PING % (b'"' + b"x" * 5000 + b'"'), 400, '"id" must be'),
    "huge id": (PING % (b"9" * 100), 400, '"id" must be'),
    "null id": (PING % b"null", 400, '"id" must be'),
    "true id": (PING % b"true", 400, '"id" must be'),
    "not an object": (b'"ping"', 400, "one JSON object"),
    "batch": (b"[%b]" % (PING % b"1"), 400, "2025-03-26"),
    "no version": (b'{"id":1,"method":"ping"}', 400, '"jsonrpc": "2.0"'),
    "no method": (b'{"jsonrpc":"2.0","id":1}', 400, '"method"'),
    "params in a list": (b'{"jsonrpc":"2.0","id":1,"method":"ping","params":[]}', 400, '"params" must be an object'),
}


@pytest.fixture(scope="module")
def host():
    servers = {"sample": {"python": SAMPLE, "default": True}, "open": {"python": SAMPLE, "isolation": "stateless"}}
    with serve_all(servers, {"MOORAGE_MAX_BODY_BYTES": LIMIT}) as host:
        yield host
        assert "Traceback" not in host.log()


@pytest.fixture(scope="module", params=HTTP_FRONTS)
def client(request, host, tmp_path_factory):
    """A client with a call in flight, which must outlast all its bad input."""
    gate = tmp_path_factory.mktemp("bystander") / "gate"
    with Client(request.param, host.url) as client:
        bystander = client.hold(gate)
        yield client
        gate.touch()
        assert text_of(client.finish(bystander)) == "released"


def post(client, body, headers=None):
    era = {"mcp-protocol-version": "2026-07-28"} if client.modern else {}
    return Response("POST", client.url, body, client.headers | era | (headers or {}))


def curl(*arguments):
    command = ["curl", "-sS", "--noproxy", "*", "-H", "Content-Type: application/json", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(("body", "status", "cause"), BODIES.values(), ids=BODIES)
def test_a_bad_body_is_refused_with_its_cause(client, body, status, cause):
    assert cause in refusal(post(client, body), status)
    assert client.tool("add", a=1, b=2) == "3"


@pytest.mark.parametrize("content_type", ["text/plain", "application/x-www-form-urlencoded", "application/jsonx", ""])
def test_a_wrong_content_type_is_refused_with_the_right_one(client, content_type):
    response = post(client, PING % b"1", {"content-type": content_type})
    assert "Content-Type: application/json" in refusal(response, 415)


def test_a_charset_and_a_byte_order_mark_are_accepted(host):
    body = json.dumps(handshake()).encode("utf-8-sig")
    assert "result" in Response("POST", host.mcp, body, {"content-type": "Application/JSON; charset=utf-8"}).json()


def test_a_chunked_body_is_bounded_too(host):
    chunked = ["-H", "Transfer-Encoding: chunked", "-d", " " * LIMIT + json.dumps(handshake())]
    assert "MOORAGE_MAX_BODY_BYTES" in json.loads(curl(host.mcp, *chunked))["error"]["message"]


@pytest.mark.parametrize("sent", [b"\x16\x03\x01 not HTTP\r\n\r\n", b"content-length: 50\r\n\r\n{"])
def test_a_broken_or_abandoned_request_disturbs_nobody(host, client, sent):
    with socket.create_connection(("127.0.0.1", host.port)) as connection:
        connection.sendall(b"POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n" + sent)
    assert client.tool("add", a=1, b=2) == "3"


@pytest.mark.parametrize("method", ["POST", "GET", "DELETE"])
def test_an_unknown_session_gets_404_and_is_told_to_initialize(host, method):
    body = request(1, "ping") if method == "POST" else None
    assert "initialize" in refusal(Response(method, host.mcp, body, {"mcp-session-id": "unknown"}), 404)


def test_a_post_beside_an_event_stream_needs_a_known_session(host):
    with Client("sse", host.url) as client:
        assert "initialize" in refusal(Response("POST", client.url + "0", request(1, "ping")), 404)
        assert "sessionId" in refusal(Response("POST", client.url.partition("?")[0], request(1, "ping")), 400)


def test_an_unsupported_version_is_told_the_supported_ones(host):
    response = Response("POST", host.mcp, request(1, "ping"), {"mcp-protocol-version": "1999-01-01"})
    assert "2025-11-25" in refusal(response, 400)


def test_a_wrong_path_method_or_accept_header_is_told_the_right_one(host):
    assert host.mcp in refusal(Response("POST", f"{host.url}/rpc", handshake()), 404)
    assert "/mcp" in refusal(Response("POST", host.sse, handshake()), 405)
    assert "application/json" in refusal(Response("POST", host.mcp, handshake(), {"accept": "text/html"}), 406)


def test_an_error_carries_the_ids_of_the_message_and_of_the_proxys_request(host):
    reply = Response("POST", host.mcp, request("mine", "ping"), {"x-request-id": "from-proxy"}).json()
    assert (reply["id"], reply["error"]["data"]["requestId"]) == ("mine", "from-proxy")


def test_plain_curl_lists_and_calls_a_stateless_server_with_no_session(host):
    def ask(method, params=None):
        return json.loads(curl(f"{host.url}/open/mcp", "-d", json.dumps(request(1, method, params))))

    assert "add" in [tool["name"] for tool in ask("tools/list")["result"]["tools"]]
    assert text_of(ask("tools/call", {"name": "add", "arguments": {"a": 2, "b": 3}})) == "5"


def test_elsewhere_plain_curl_is_shown_a_command_that_works(host):
    message = refusal(Response("POST", host.mcp, request(1, "tools/list")), 400)
    command = re.search(r"curl .*", message)[0]
    shown = subprocess.run(["sh", "-c", f"{command} --noproxy '*'"], capture_output=True, text=True).stdout
    session = re.search(r"(?im)^mcp-session-id: \S+", shown)[0]
    assert json.loads(curl(host.mcp, "-H", session, "-d", json.dumps(request(1, "tools/list"))))["result"]["tools"]


def test_a_busy_port_is_named_with_the_way_out():
    with contextlib.closing(socket.create_server(("127.0.0.1", 0))) as taken:
        port = taken.getsockname()[1]
        ended = run("serve", "--port", port)
    assert ended.returncode == 1
    assert str(port) in ended.stderr and "--port" in ended.stderr and "Traceback" not in ended.stderr


def test_every_bad_setting_is_named_with_its_value():
    bad = {"PORT": "http", "MOORAGE_HEARTBEAT_SECONDS": "-1", "MCP_LOG_LEVEL": "loud", "MOORAGE_MAX_CALLS": "1.5"}
    ended = run("serve", env=bad)
    assert ended.returncode == 1 and "Traceback" not in ended.stderr
    for name, value in bad.items():
        assert f"{name} is {value!r}" in ended.stderr


@pytest.mark.parametrize(
    ("target", "advice"),
    [
        (["server.py"], "file.py:attr"),
        (["npx", "some-server"], "-- npx some-server"),
        (["--", "no-such-command"], "'no-such-command' was not found"),
        (["--config", "missing.json"], "Cannot read"),
        (["missing.py:server"], "There is no file"),
    ],
)
def test_a_bad_target_stops_the_start_and_says_why(target, advice):
    ended = run("serve", "--port", free_port(), *target)
    assert ended.returncode != 0
    assert advice in ended.stderr and "Traceback" not in ended.stderr
