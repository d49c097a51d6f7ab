"""Sessions are isolated, capped, and end when they are closed or idle."""

import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.client import Client, Response, handshake, host_error, refusal, request, text_of
from tests.support.host import ROOT, key_of, keys_of, serve, wait_for
from tests.support.targets import SAMPLE, entry, plain, serve_all, workers

ALICE, BOB = key_of("alice"), key_of("bob")
SERVERS = {
    "python": {"python": SAMPLE},
    "child": entry(plain()),
    "shared": entry(plain(), isolation="shared"),
    "new": entry(plain("new"), isolation="shared"),
}


@pytest.fixture(scope="module")
def host():
    with serve_all(SERVERS, keys_of("alice", "bob"), ALICE) as host:
        yield host


@pytest.fixture(params=SERVERS)
def base(request, host):
    return f"{host.url}/{request.param}"


def open_sessions(host):
    return host.get("/health")["activeSessions"]


def test_two_overlapping_calls_with_the_same_id_each_get_their_own_result(base, tmp_path):
    with Client("sessions", base, headers=ALICE) as client:
        calls = {label: client.hold(tmp_path / label, request_id=1, label=label) for label in ("first", "second")}
        for label in ("second", "first"):
            (tmp_path / label).touch()
            assert text_of(client.finish(calls[label])) == label


def test_a_cancellation_reaches_only_its_own_sessions_call(base, tmp_path):
    with Client("sessions", base, headers=ALICE) as one, Client("sessions", base, headers=ALICE) as other:
        kept, cancelled = one.hold(tmp_path / "kept", request_id=1), other.hold(tmp_path / "gone", request_id=1)
        other.cancel(cancelled)
        wait_for((tmp_path / "gone.cancelled").exists)
        (tmp_path / "kept").touch()
        assert text_of(one.finish(kept)) == "released"


def test_another_session_cannot_answer_a_question(base):
    with Client("sessions", base, headers=ALICE) as asked, Client("sessions", base, headers=ALICE) as other:
        call = asked.start("ask")
        question = call.until("elicitation/create")
        other.send({"jsonrpc": "2.0", "id": question["id"], "result": {"action": "decline"}})
        asked.answer(question)
        assert "Ada" in text_of(asked.finish(call))


@pytest.mark.parametrize("front", ["sessions", "sse"])
def test_a_session_is_unknown_to_another_caller_and_to_another_server(host, front):
    with Client(front, f"{host.url}/python", headers=ALICE) as client:
        ping = request(1, "ping")
        refusal(Response("POST", client.url, ping, client.headers | BOB), 404)
        refusal(Response("POST", client.url.replace("/python/", "/shared/"), ping, client.headers), 404)
        assert client.tool("add", a=1, b=1) == "2"


def test_delete_ends_the_session_its_calls_and_its_stream(base, tmp_path):
    with Client("sessions", base, headers=ALICE) as client:
        stream, call = client.get(), client.hold(tmp_path / "gate")
        assert client.delete().status == 200
        assert "session ended" in host_error(client.finish(call))
        assert list(stream.messages()) == []
        assert (client.ping(), client.delete().status) == (404, 404)


def test_a_session_over_sse_ends_with_its_stream(host):
    with Client("sse", f"{host.url}/python", headers=ALICE) as client:
        client.stream.close()
        wait_for(lambda: client.ping() == 404)


def test_a_failed_handshake_leaves_no_session(host):
    before = open_sessions(host)
    response = Response("POST", f"{host.url}/python/mcp", request(1, "initialize"), ALICE)
    assert "mcp-session-id" not in response.headers and "error" in response.json()
    wait_for(lambda: open_sessions(host) <= before)


def test_a_batch_is_answered_in_the_one_revision_that_has_them(base):
    with Client("sessions", base, headers=ALICE, version="2025-03-26") as client:
        sums = [request(n, "tools/call", {"name": "add", "arguments": {"a": n, "b": n}}) for n in (1, 2)]
        note = {"jsonrpc": "2.0", "method": "notifications/roots/list_changed"}
        response = client.post([sums[0], note, sums[1]])
        replies = list(response.messages()) if response.is_stream else response.json()
        assert {reply["id"]: text_of(reply) for reply in replies} == {1: "2", 2: "4"}
        assert client.post([note, note]).status == 202
        assert "1 to" in refusal(client.post([]), 400)


def test_idle_sessions_vanish_and_those_with_a_call_or_a_stream_stay(tmp_path):
    with serve(SAMPLE, env={"MOORAGE_SESSION_IDLE_SECONDS": 1.5}) as host:
        calling = Client("sessions", host.url)
        calling.hold(tmp_path / "gate").response.close()
        listening, streaming = Client("sessions", host.url), Client("sse", host.url)
        listening.get()
        idle = [Client("sessions", host.url) for _ in range(100)]
        idle[-1].delete()
        wait_for(lambda: open_sessions(host) == 3)
        assert [client.ping() for client in (calling, listening, streaming, idle[0])] == [200, 200, 202, 404]
        (tmp_path / "gate").touch()
        with listening, streaming:
            wait_for(lambda: open_sessions(host) == 2)
        wait_for(lambda: open_sessions(host) == 0)


def test_at_the_cap_a_session_is_refused_until_one_is_closed_or_long_idle():
    with serve(SAMPLE, env={"MOORAGE_MAX_SESSIONS": 2, "MOORAGE_RECLAIM_SECONDS": 1}) as host:
        first, second = Client("sse", host.url), Client("sessions", host.url)
        second.get()
        response = Response("POST", host.mcp, handshake())
        assert "retry-after" in response.headers and "MOORAGE_MAX_SESSIONS" in refusal(response, 503)
        second.delete()
        idle = Client("sessions", host.url)
        wait_for(lambda: Response("POST", host.mcp, handshake()).status == 200)
        assert (first.ping(), idle.ping()) == (202, 404)


def test_after_a_restart_an_old_session_id_is_never_a_bad_request():
    servers = {"kept": entry(plain()), "open": entry(plain(), isolation="stateless")}
    with serve_all(servers) as host:
        clients = {name: Client("sessions", f"{host.url}/{name}") for name in servers}
        workers(host)[0].kill()
        wait_for(lambda: host.answers("/ready"), 60)
        assert clients["kept"].ping() == 404
        assert clients["open"].tool("add", a=1, b=1) == "2"


def test_a_thousand_abandoned_sessions_leave_no_process_descriptor_or_memory():
    tiny = entry(["sh", str(ROOT / "tests/servers/tiny.sh")], maxInstances=200)
    servers = {"child": tiny, "shared": tiny | {"isolation": "shared"}, "python": {"python": SAMPLE}}
    # Each session holds its handshake, so one that is never freed shows in the worker's memory.
    opening = handshake(capabilities={"experimental": {"ballast": {"text": "x" * 20_000}}})
    # The allocator keeps its high-water mark, which the cap makes the same on a fast machine as on a slow one.
    limits = {"MOORAGE_SESSION_IDLE_SECONDS": 0.3, "MOORAGE_MAX_SESSIONS": 100, "MOORAGE_RECLAIM_SECONDS": 0.1}
    with serve_all(servers, limits) as host:

        def opens(name):
            response = Response("POST", f"{host.url}/{name}/mcp", opening)
            return "result" in list(response.messages())[-1]

        def abandon(count):
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(lambda name: wait_for(lambda: opens(name)), [*servers] * count))
            wait_for(lambda: open_sessions(host) == 0)

        def held():
            return len(master.children(recursive=True)), sum(worker.num_fds() for worker in workers(host))

        def held_steadily():
            before = held()
            time.sleep(0.5)
            return before == held() and before

        def memory():
            return sum(worker.memory_info().rss for worker in workers(host))

        master = psutil.Process(host.pid)
        abandon(100)
        steady, memory_before = wait_for(held_steadily), memory()
        abandon(1000)
        wait_for(lambda: all(now <= before for now, before in zip(held(), steady, strict=True)))
        assert memory() - memory_before < 15_000_000
