"""A remote server's streams are resumed and its sessions renewed, but a call that may have run is never sent again."""

import contextlib
import json

import pytest

from tests.servers.scripted import Handler, result, scripted
from tests.support.client import Client, host_error, text_of
from tests.support.host import free_port, key_of, keys_of, serve, wait_for
from tests.support.mocks import Mock
from tests.support.targets import remote, serve_all, statuses

ALICE = key_of("alice")
UPSTREAM = {"Authorization": "Bearer upstream-token"}


@pytest.fixture(scope="module")
def mock():
    with scripted() as mock:
        yield mock


@pytest.fixture(scope="module")
def host(mock):
    paths = ("mcp", "moved", "elsewhere", "streaming")
    servers = {path: {"url": f"{mock.url}/{path}", "headers": UPSTREAM} for path in paths}
    servers["locked"] = {"url": f"{mock.url}/locked?token=in-the-url"}
    servers["mcp"]["default"] = True
    with serve_all(servers, keys_of("alice"), ALICE) as host:
        yield host
        assert not [word for word in ("Traceback", "upstream-token", "in-the-url") if word in host.log()]


@pytest.fixture
def client(host, mock):
    with Client("sessions", host.url, headers=ALICE) as client:
        client.remote_session = client.tool("session")
        mock.seen.clear()
        yield client


def calls_of(mock, tool):
    return [seen for seen in mock.seen if seen.message.get("params", {}).get("name") == tool]


def test_calls_share_pooled_connections(client, mock):
    for _ in range(20):
        client.tool("session")
    assert len({seen.port for seen in calls_of(mock, "session")}) <= 5


def test_the_remote_gets_its_configured_headers_and_none_of_the_callers(client, mock):
    client.headers |= {"cookie": "ours=1", "authorization": "Bearer the-callers"}
    client.tool("session")
    (seen,) = calls_of(mock, "session")
    assert seen.headers["authorization"] == UPSTREAM["Authorization"]
    assert seen.headers["mcp-protocol-version"] == "2025-11-25"
    assert not {"x-api-key", "cookie"} & seen.headers.keys()


def test_each_session_has_its_own_remote_one_and_closes_it(host, client, mock):
    assert Client("sessions", host.url, headers=ALICE).tool("session") != client.remote_session
    client.delete()
    closed = wait_for(lambda: [seen.headers["mcp-session-id"] for seen in mock.seen if seen.verb == "DELETE"])
    assert closed == [client.remote_session]


def test_a_cut_stream_is_resumed_from_its_last_whole_event(client, mock):
    call = client.start("cut")
    assert text_of(client.finish(call)) == "done"
    assert [event["params"]["progress"] for event in call.events] == [1, 2]
    assert len(calls_of(mock, "cut")) == 1


@pytest.mark.parametrize(
    "stream",
    [
        ": hello\r\nevent: message\r\ndata:{DONE\r\n\r\n",
        "data: {\ndata: DONE\n\n",
        "event: other\ndata: x\n\ndata: not JSON\n\nevent:\ndata: {DONE\n\n",
        "\ufeffdata: {DONE\n\n",
    ],
)
def test_an_event_stream_may_be_spelled_in_any_of_its_usual_ways(client, stream):
    assert client.tool("spelled", stream=stream) == "done"


@pytest.mark.parametrize(
    ("tool", "code", "cause"),
    [
        ("hang_up", None, "may have run"),
        ("cut_for_good", None, "may have run"),
        ("web_page", None, "other than MCP"),
        ("status", 500, "HTTP 500"),
        ("status", 503, "HTTP 503"),
        ("status", 401, "credentials"),
    ],
)
def test_a_call_that_may_have_run_fails_and_is_never_sent_again(client, mock, tool, code, cause):
    reply = client.finish(client.start(tool, code=code))
    assert cause in host_error(reply) and "retryable" not in reply["error"]["data"]
    assert client.tool("session") == client.remote_session
    assert len(calls_of(mock, tool)) == 1


def test_a_forgotten_session_is_opened_again_once_with_its_subscriptions(client, mock):
    client.call("resources/subscribe", {"uri": "test://kept"})
    mock.sessions.clear()
    calls = [client.start("session") for _ in range(5)]
    (renewed,) = {text_of(client.finish(call)) for call in calls}
    assert renewed != client.remote_session
    told = [seen.message.get("method") for seen in mock.seen if seen.headers.get("mcp-session-id") == renewed]
    assert told.count("resources/subscribe") == 1


def test_a_subscriber_that_only_listens_is_subscribed_again(host, mock):
    def subscribed():
        return {seen.headers["mcp-session-id"] for seen in mock.seen if "test://quiet" in str(seen.message)}

    with Client("sessions", f"{host.url}/streaming", headers=ALICE) as client:
        client.call("resources/subscribe", {"uri": "test://quiet"})
        (first,) = subscribed()
        wait_for(lambda: any(seen.verb == "GET" and seen.headers["mcp-session-id"] == first for seen in mock.seen))
        del mock.sessions[first]
        wait_for(lambda: len(subscribed()) == 2)
        client.delete()


@pytest.mark.parametrize("step", ["initialize", "notifications/initialized"])
def test_a_new_handshake_that_fails_half_way_is_begun_again(client, mock, step):
    mock.sessions.clear()
    mock.outages[step] = 503
    assert "HTTP 503" in host_error(client.finish(client.start("session")))
    assert client.tool("session") != client.remote_session


class OnlySse(Handler):
    """HTTP+SSE. A session's name is its endpoint, and `server.streams` has those that are still connected."""

    def do_GET(self):
        session = f"/messages/{self.client_address[1]}"
        self.server.sessions.add(session)
        self.server.streams[session] = self.wfile
        self.stream(f"event: endpoint\ndata: {session}\n\n")
        with contextlib.suppress(ConnectionError):
            self.rfile.read()
        del self.server.streams[session]

    def do_POST(self):
        message = json.loads(self.body())
        status = self.server.outages.pop(message["method"], 202) if self.path in self.server.sessions else 404
        if status == 202 and "id" in message:
            answer = result(message["id"], self.path)
            if message["method"] == "initialize":
                answer["result"] = {"protocolVersion": "2024-11-05", "capabilities": {}, "serverInfo": {"name": "s"}}
            self.server.streams[self.path].write(f"data: {json.dumps(answer)}\n\n".encode())
        self.reply(status)


def test_a_new_handshake_over_http_and_sse_that_fails_leaves_no_stream_open():
    with Mock(OnlySse) as old:
        old.sessions, old.streams, old.outages = set(), {}, {}
        with serve(f"{old.url}/sse") as host, Client("sessions", host.url) as client:
            client.call("resources/subscribe", {"uri": "test://kept"})
            for step in ("initialize", "notifications/initialized", "resources/subscribe"):
                old.sessions.clear()
                old.outages[step] = 503
                assert "HTTP 503" in host_error(client.finish(client.start("session")))
                renewed = client.tool("session")
                wait_for(lambda: len(old.streams) == 1, what=f"the stream whose {step} failed to close")
                assert list(old.streams) == [renewed]


def test_a_redirect_is_followed_only_within_the_origin(host):
    assert Client("sessions", f"{host.url}/moved", headers=ALICE).tool("session")
    assert "another origin" in statuses(host, ALICE)["elsewhere"]["problem"]


def test_a_remote_that_refuses_us_says_so_without_its_secret(host):
    problem = statuses(host, ALICE)["locked"]["problem"]
    assert "HTTP 401" in problem and "in-the-url" not in problem


def test_a_silent_remote_times_the_call_out_and_is_told_to_cancel(mock):
    with serve(f"{mock.url}/mcp", env={"MOORAGE_CALL_TIMEOUT_SECONDS": 1.5}) as host:
        client = Client("sessions", host.url)
        assert "timed out" in host_error(client.finish(client.start("silent")))
        wait_for(lambda: "notifications/cancelled" in [seen.message.get("method") for seen in mock.seen])
        assert len(calls_of(mock, "silent")) == 1


def test_a_remote_with_only_http_and_sse_is_recognised_and_followed_across_a_restart(tmp_path):
    port = free_port()
    with serve(f"http://127.0.0.1:{port}/events", wait="/health") as host:
        with remote("sse-at-events", port=port):
            wait_for(lambda: host.answers("/ready"), 60)
            client = Client("sessions", host.url)
            held = client.hold(tmp_path / "gate")
        assert "may have run" in host_error(client.finish(held))
        unsent = client.finish(client.start("count"))
        assert "Nothing was sent" in host_error(unsent) and unsent["error"]["data"]["retryable"]
        with remote("sse-at-events", port=port):
            assert client.tool("count") == "1"
    assert (tmp_path / "gate.ledger").read_text() == "ran\n"
