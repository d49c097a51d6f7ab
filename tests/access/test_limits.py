"""Each limit, at ten times its value, on a worker whose memory is capped."""

import contextlib
import json
import socket
import time

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.cluster.deployments import wait_for_workers
from tests.support.client import HTTP_FRONTS, Client, Response, handshake, host_error, request, text_of
from tests.support.host import key_of, keys_of, serve, wait_for
from tests.support.targets import SAMPLE, entry, plain, workers, write_config
from tests.support.values import json_values

MB = 1024 * 1024
LIMITS = {
    "MOORAGE_MAX_CALLS": 12, "MOORAGE_MAX_CALLER_CALLS": 5, "MOORAGE_MAX_CALLER_SESSIONS": 6,
    "MOORAGE_MAX_CALLER_STREAMS": 4, "MOORAGE_MAX_JSON_DEPTH": 20, "MOORAGE_MAX_RESULT_BYTES": MB,
    "MOORAGE_UPLOAD_SECONDS": 3,
}  # fmt: skip
CALLERS = [f"caller-{number}" for number in range(60)]


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    servers = {
        "python": {"python": SAMPLE, "isolation": "stateless"},
        "child": entry(plain(), isolation="shared"),
        "few": entry(plain(), maxInstances=4),
    }
    config = write_config(tmp_path_factory.mktemp("limits") / "mcp.json", servers)
    with serve("--config", config, env=LIMITS | keys_of(*CALLERS)) as host:
        (worker,) = workers(host)
        cap = worker.memory_info().data + 300 * MB
        worker.rlimit(psutil.RLIMIT_DATA, (cap, cap))
        host.unused_callers = iter(CALLERS)
        yield host
        assert workers(host) == [worker]
        assert '"level":"error"' not in host.log()


@pytest.fixture
def connect(host):
    """Each client is a new caller, unless it is given another's headers."""
    with contextlib.ExitStack() as stack:

        def connect(front="stateless", server="python", headers=None):
            headers = headers or key_of(next(host.unused_callers))
            return stack.enter_context(Client(front, f"{host.url}/{server}", headers=headers))

        yield connect


def is_refusal(response, status, setting):
    return (response.status, "retry-after" in response.headers, setting in response.text()) == (status, True, True)


def hold(client, gate):
    return client.post(client.message("tools/call", {"name": "hold", "arguments": {"gate": str(gate)}}))


def test_a_noisy_callers_calls_are_refused_and_anothers_are_not(connect, tmp_path):
    noisy, gate = connect(), tmp_path / "gate"
    responses = [hold(noisy, gate) for _ in range(50)]
    assert all(is_refusal(response, 429, "MOORAGE_MAX_CALLER_CALLS") for response in responses[5:])
    assert connect().tool("add", a=1, b=1) == "2"
    gate.touch()
    assert [text_of(list(response.messages())[-1]) for response in responses[:5]] == ["released"] * 5
    assert noisy.tool("add", a=1, b=1) == "2"


def test_a_busy_server_refuses_and_another_does_not(connect, tmp_path):
    clients, gate = [connect() for _ in range(4)], tmp_path / "gate"
    responses = [hold(clients[number % 4], gate) for number in range(120)]
    assert all(is_refusal(response, 503, "MOORAGE_MAX_CALLS") for response in responses[12:])
    assert connect(server="child").tool("add", a=1, b=1) == "2"
    gate.touch()
    assert all(text_of(list(response.messages())[-1]) == "released" for response in responses[:12])


def test_sessions_are_limited_for_each_caller(connect):
    first = connect("sessions")
    headers = {"x-api-key": first.headers["x-api-key"]}
    responses = [Response("POST", first.url, handshake(), headers) for _ in range(60)]
    assert [response.status for response in responses[:5]] == [200] * 5
    assert all(is_refusal(response, 429, "MOORAGE_MAX_CALLER_SESSIONS") for response in responses[5:])
    assert connect("sse").tool("add", a=1, b=1) == "2"
    first.delete()
    assert Response("POST", first.url, handshake(), headers).status == 200


def test_streams_of_every_kind_are_limited_together(connect):
    modern = connect()
    headers = {"x-api-key": modern.headers["x-api-key"]}
    session = connect("sessions", headers=headers)

    def listen():
        return modern.post(modern.message("subscriptions/listen", {"notifications": {}}))

    connect("sse", headers=headers)
    opened = [session.get(), listen(), listen()]
    assert [response.status for response in opened] == [200] * 3
    for _ in range(14):
        for response in (listen(), session.get(), Response("GET", f"{modern.base}/sse", None, headers)):
            assert is_refusal(response, 429, "MOORAGE_MAX_CALLER_STREAMS")
    opened[-1].close()
    wait_for(lambda: listen().status == 200)


def test_a_caller_that_holds_every_instance_gives_way_to_another(connect):
    greedy = connect("sessions", "few")
    headers = {"x-api-key": greedy.headers["x-api-key"]}
    responses = [Response("POST", greedy.url, handshake(), headers) for _ in range(5)]
    assert all(is_refusal(response, 503, "MOORAGE_MAX_INSTANCES") for response in responses[3:])
    assert connect("sessions", "few").tool("add", a=1, b=1) == "2"
    assert greedy.ping() == 404


@pytest.mark.parametrize("server", ["python", "child"])
def test_a_result_over_the_limit_is_a_named_error(connect, server):
    client = connect(server=server)
    assert "MOORAGE_MAX_RESULT_BYTES" in client.finish(client.start("big", size=10 * MB))["error"]["message"]
    assert len(client.tool("big", size=MB // 2)) == MB // 2


@pytest.mark.parametrize("depth", [21, 200, 2000])
def test_deep_json_is_a_named_error(connect, depth):
    client = connect("sessions")

    def nested(levels):
        arrays = "[" * (levels - 2) + "]" * (levels - 2)
        return client.post(f'{{"jsonrpc":"2.0","id":1,"method":"ping","params":{{"x":{arrays}}}}}'.encode())

    refused = nested(depth)
    assert (refused.status, "MOORAGE_MAX_JSON_DEPTH" in refused.text(), nested(20).status) == (400, True, 200)


def upload(host, framing):
    key = key_of(next(host.unused_callers))["x-api-key"]
    connection = socket.create_connection(("127.0.0.1", host.port), timeout=30)
    head = f"POST /python/mcp HTTP/1.1\r\nhost: localhost\r\nx-api-key: {key}\r\ncontent-type: application/json\r\n"
    connection.sendall(f"{head}{framing}\r\n\r\n".encode())
    return connection


def test_a_body_that_does_not_state_its_size_is_cut_off_at_the_limit(host):
    with upload(host, "transfer-encoding: chunked") as connection:
        with contextlib.suppress(OSError):
            for _ in range(100):
                connection.sendall(b"%x\r\n%b\r\n" % (MB, b" " * MB))
        answer = connection.recv(4096)
    assert answer.startswith(b"HTTP/1.1 413") and b"MOORAGE_MAX_BODY_BYTES" in answer


def test_slow_uploads_hold_nobody_up_and_are_ended(host, connect):
    connections = [upload(host, "content-length: 100") for _ in range(10)]
    connections[0].sendall(b"{")
    assert connect().tool("add", a=1, b=1) == "2"
    for connection in connections:
        with connection, connection.makefile("rb") as reader:
            answer = reader.read()
        assert answer.startswith(b"HTTP/1.1 408") and b"MOORAGE_UPLOAD_SECONDS" in answer


@pytest.mark.parametrize("front", HTTP_FRONTS)
def test_no_message_gets_a_500_or_hangs(connect, front):
    client = connect(front)
    methods = ["tools/call", "resources/read", "resources/subscribe", "prompts/get", "completion/complete", "ping"]
    methods += ["logging/setLevel", "tasks/get", "notifications/cancelled", "notifications/progress", "initialize"]
    names = ["name", "uri", "arguments", "requestState", "inputResponses", "taskId", "requestId", "level", "_meta"]
    values = json_values()

    @settings(derandomize=True, database=None, deadline=None, max_examples=150)
    @given(st.sampled_from(methods), st.dictionaries(st.sampled_from(names), values, max_size=3), values, st.binary())
    def check(method, params, anything, noise):
        valid = client.message(method)
        headers = client.headers | (
            {"mcp-protocol-version": "2026-07-28", "mcp-method": method} if client.modern else {}
        )
        shapes = [valid | {"params": valid["params"] | params}, valid | {"id": anything}, [valid, anything], anything]
        shapes += [
            {"jsonrpc": "2.0", "method": method, "params": params},
            {"jsonrpc": "2.0", "id": anything, "result": {}},
        ]
        for body in (*(json.dumps(shape).encode() for shape in shapes), noise):
            response = Response("POST", client.url, body, headers)
            assert response.status < 500 and "failed on this request" not in response.text()

    check()
    assert client.tool("add", a=1, b=1) == "2"


def test_a_callers_rate_holds_over_all_workers_and_spares_others():
    env = keys_of("noisy", "quiet") | {"MOORAGE_MAX_CALLER_RATE": 10}
    with serve("--isolation", "stateless", "--workers", 3, SAMPLE, env=env) as host:
        wait_for_workers(host, 3)

        def ping(caller):
            return Response("POST", host.mcp, request(1, "ping"), key_of(caller))

        began, admitted, refused = time.monotonic(), 0, 0
        while refused < 500 or time.monotonic() - began < 4:
            if (response := ping("noisy")).status == 200:
                admitted += 1
            else:
                refused += 1
                assert is_refusal(response, 429, "MOORAGE_MAX_CALLER_RATE")
            response.close()
        # Each worker starts with a second's worth. Three that never told each other would admit 30 a second.
        assert 10 <= admitted <= 30 + 15 * (time.monotonic() - began)
        assert ping("quiet").status == 200
        wait_for(lambda: ping("noisy").status == 200)


def test_a_refused_array_costs_one_request():
    with serve("--isolation", "stateless", SAMPLE, env={"MOORAGE_MAX_CALLER_RATE": 10}) as host:
        assert Response("POST", host.mcp, [1] * 100_000).status == 400
        assert Response("POST", host.mcp, request(1, "ping")).status == 200


def test_what_a_session_or_stream_would_keep_is_limited(host, connect):
    padded = handshake(capabilities={"experimental": {"padding": {"text": "x" * 640 * 1024}}})
    refused = Response("POST", f"{host.url}/python/mcp", padded, key_of(next(host.unused_callers)))
    assert refused.status == 413 and "at most 65536 bytes" in refused.text()
    uri = "test://" + "x" * 80 * 1024
    assert "at most" in host_error(connect("sessions").call("resources/subscribe", {"uri": uri}))
    listen = {"notifications": {"resourceSubscriptions": [uri] * 32}}
    assert "at most" in host_error(connect().call("subscriptions/listen", listen))
