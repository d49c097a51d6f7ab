"""Quiet streams get heartbeats, cut ones resume whole or say that they cannot, and no reader holds up another."""

import itertools
import json
import time

import pytest

from tests.support.client import HTTP_FRONTS, Client, Response, host_error, refusal, text_of
from tests.support.host import wait_for
from tests.support.targets import SAMPLE, entry, plain, serve_all, workers

SERVERS = {"python": {"python": SAMPLE, "default": True}, "child": entry(plain(), isolation="shared")}
BUDGET = 1_000_000


@pytest.fixture(scope="module")
def host():
    limits = {"MOORAGE_REPLAY_BYTES": BUDGET, "MOORAGE_MAX_BACKLOG_BYTES": BUDGET, "MOORAGE_HEARTBEAT_SECONDS": 0.1}
    with serve_all(SERVERS, limits) as host:
        yield host
        assert "Traceback" not in host.log()


@pytest.fixture(scope="module")
def hasty():
    limits = {"MOORAGE_CALL_TIMEOUT_SECONDS": 1.5, "MOORAGE_REPLAY_SECONDS": 0.5, "MOORAGE_MAX_CALLS": 3}
    with serve_all(SERVERS, limits | {"MOORAGE_MAX_STREAMS": 1}) as host:
        yield host


def post_tool(client, name, **arguments):
    return client.post(client.message("tools/call", {"name": name, "arguments": arguments}))


def data_events(response):
    return (event for event in response.events() if event.get("data"))


def summary(events):
    messages = [json.loads(event["data"]) for event in events]
    return [message["params"]["progress"] if "method" in message else text_of(message) for message in messages]


def hear_heartbeats(response):
    comments = (event for event in response.events() if "" in event)
    assert len(list(itertools.islice(comments, 3))) == 3


@pytest.mark.parametrize("front", ["sessions", "stateless"])
def test_a_silent_call_gets_heartbeats_and_then_its_result(host, front, tmp_path):
    with Client(front, host.url) as client:
        response = post_tool(client, "hold", gate=str(tmp_path / "gate"), before=0)
        assert response.headers["x-accel-buffering"] == "no"
        hear_heartbeats(response)
        (tmp_path / "gate").touch()
        assert summary(data_events(response)) == ["released"]


def test_every_standing_stream_gets_heartbeats(host):
    with Client("sessions", host.url) as old, Client("stateless", host.url) as new:
        hear_heartbeats(old.get())
        hear_heartbeats(new.post(new.message("subscriptions/listen", {"notifications": {"toolsListChanged": True}})))
    hear_heartbeats(stream := Response("GET", host.sse))
    stream.close()


def test_a_client_that_takes_only_json_is_kept_alive_with_white_space(host, tmp_path):
    with Client("sessions", host.url, headers={"accept": "application/json"}) as client:
        response = post_tool(client, "hold", gate=str(tmp_path / "gate"))
        assert response.raw.read(3).isspace()
        (tmp_path / "gate").touch()
        assert text_of(response.json()) == "released"


@pytest.mark.parametrize("server", SERVERS)
@pytest.mark.parametrize("version", ["2025-03-26", "2025-11-25"])
def test_a_stream_cut_after_event_2_of_5_resumes_with_the_rest_once(host, server, version, tmp_path):
    with Client("sessions", f"{host.url}/{server}", version=version) as client:
        response = post_tool(client, "hold", gate=str(tmp_path / "gate"), before=3, after=2)
        seen = list(itertools.islice(data_events(response), 2))
        response.close()
        client.tool("steps", count=3)  # Another stream's events are not replayed.
        (tmp_path / "gate").touch()
        assert summary([*seen, *data_events(client.get(seen[-1]["id"]))]) == [1, 2, 3, 4, 5, "released"]
        assert (tmp_path / "gate.ledger").read_text() == "ran\n"


def test_a_stream_cut_before_any_message_resumes_from_its_opening_id(host, tmp_path):
    with Client("sessions", host.url) as client:
        response = post_tool(client, "hold", gate=str(tmp_path / "gate"), before=0)
        opening = next(response.events())
        response.close()
        (tmp_path / "gate").touch()
        assert summary(data_events(client.get(opening["id"]))) == ["released"]


def test_a_sessions_own_stream_resumes_with_what_it_missed(host):
    with Client("sessions", f"{host.url}/child") as client:
        client.call("resources/subscribe", {"uri": "test://missed"})
        stream = client.get()
        opening = next(stream.events())
        stream.close()
        client.tool("touch", uri="test://missed")
        assert next(client.get(opening["id"]).messages())["params"] == {"uri": "test://missed"}


def test_a_stream_is_resumed_only_by_its_own_session_and_from_a_real_id(host):
    with Client("sessions", host.url) as owner, Client("sessions", host.url) as other:
        first = next(data_events(post_tool(owner, "steps", count=2)))["id"]
        assert 400 <= other.get(first).status < 500
        assert 400 <= owner.get("no such id").status < 500
        assert summary(data_events(owner.get(first))) == [2, "done"]


def test_replay_keeps_the_newest_results_within_its_budget(host, tmp_path):
    (tmp_path / "gate").touch()
    result = "x" * 200_000
    with Client("sessions", f"{host.url}/child") as client:
        streams = (post_tool(client, "hold", gate=str(tmp_path / "gate"), label=result) for _ in range(20))
        firsts = [[event["id"] for event in data_events(stream)][0] for stream in streams]  # noqa: RUF015
        assert "MOORAGE_REPLAY_BYTES" in refusal(client.get(firsts[0]), 410)
        kept = [response for response in map(client.get, firsts) if response.status == 200]
        assert 1 <= len(kept) <= BUDGET // len(result)
        assert all(summary(data_events(response)) == [result] for response in kept)


def test_a_finished_stream_is_forgotten_after_the_replay_time(hasty):
    with Client("sessions", hasty.url) as client:
        first = next(data_events(post_tool(client, "steps", count=1)))["id"]
        # Each look renews the stream, so they are further apart than its lifetime.
        wait_for(lambda: time.sleep(1.2) or client.get(first).status != 200)
        assert "MOORAGE_REPLAY_SECONDS" in refusal(client.get(first), 410)


@pytest.mark.parametrize("front", ["sessions", "stateless"])
def test_a_stalled_reader_of_a_shared_child_loses_only_its_own_call(host, front):
    with Client(front, f"{host.url}/child") as stalled, Client(front, f"{host.url}/child") as other:
        response = post_tool(stalled, "steps", count=600, size=50_000)
        assert other.tool("add", a=1, b=1) == "2"
        *events, reply = response.messages()
        assert "MOORAGE_MAX_BACKLOG_BYTES" in host_error(reply)
        assert [event["params"]["progress"] for event in events] == list(range(1, len(events) + 1))


def test_a_python_tool_waits_for_a_stalled_reader_who_then_misses_nothing(host):
    with Client("sessions", host.url) as stalled, Client("sessions", host.url) as other:
        before = workers(host)[0].memory_info().rss
        response = post_tool(stalled, "steps", count=1000, size=50_000)
        assert other.tool("steps", count=1000) == "done"
        assert workers(host)[0].memory_info().rss - before < 25_000_000
        assert summary(data_events(response)) == [*range(1, 1001), "done"]


@pytest.mark.parametrize("server", SERVERS)
def test_a_disconnect_cancels_a_call_only_where_there_is_no_session(host, server, tmp_path):
    base = f"{host.url}/{server}"
    with Client("sessions", base) as old, Client("stateless", base) as new, Client("sse", base) as bystander:
        staying = bystander.hold(tmp_path / "stays")
        old.hold(tmp_path / "old").response.close()
        new.hold(tmp_path / "new").response.close()
        wait_for((tmp_path / "new.cancelled").exists)
        (tmp_path / "stays").touch()
        assert text_of(bystander.finish(staying)) == "released"
        assert not (tmp_path / "old.cancelled").exists()
        (tmp_path / "old").touch()


@pytest.mark.parametrize("server", SERVERS)
def test_a_call_past_the_timeout_is_stopped_and_names_the_setting(hasty, server, tmp_path):
    clients = [Client(front, f"{hasty.url}/{server}") for front in HTTP_FRONTS]
    calls = [client.start("hold", gate=str(tmp_path / client.front)) for client in clients]
    for client, call in zip(clients, calls, strict=True):
        with client:
            assert "MOORAGE_CALL_TIMEOUT_SECONDS" in host_error(client.finish(call))
            wait_for((tmp_path / f"{client.front}.cancelled").exists)
            assert client.tool("add", a=1, b=1) == "2"


def test_past_the_cap_on_calls_comes_a_retryable_refusal(hasty, tmp_path):
    with Client("sse", hasty.url) as client:
        calls = [client.start("hold", gate=str(tmp_path / "gate")) for _ in range(12)]
        replies = [client.finish(call) for call in calls]
        refused = [reply for reply in replies if "MOORAGE_MAX_CALLS" in host_error(reply)]
        assert refused and all(reply["error"]["data"]["retryable"] for reply in refused)
        assert (tmp_path / "gate.ledger").read_text().count("ran") == len(calls) - len(refused)


def test_a_listening_stream_outlasts_the_call_timeout_and_has_a_cap(hasty, tmp_path):
    with Client("stateless", hasty.url) as client:
        changes = client.subscribe()
        second = client.post(client.message("subscriptions/listen", {"notifications": {}}))
        assert "MOORAGE_MAX_STREAMS" in refusal(second, 503)
        assert "timed out" in host_error(client.finish(client.hold(tmp_path / "gate")))
        client.tool("touch", uri="test://any")
        assert changes.next()["method"] == "notifications/tools/list_changed"
