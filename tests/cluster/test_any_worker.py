"""Whichever worker a message lands on, it works. Every request here comes on a new connection."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster.deployments import CHILDREN, NEW_CHILDREN, PYTHON, errors, node, two_nodes
from tests.support.balancer import Balancer
from tests.support.client import ANSWERS, HTTP_FRONTS, Client, text_of
from tests.support.host import wait_for

SERVERS = PYTHON | CHILDREN | NEW_CHILDREN


@pytest.fixture(scope="module", params=["4 workers", "2 nodes"])
def base(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    if request.param == "4 workers":
        with node(folder, SERVERS, 4) as host:
            yield host.url
            assert errors(host) == []
    else:
        with two_nodes(folder, SERVERS) as (_, one, other), Balancer(one.port, other.port) as front:
            yield front.url
            assert errors(one) + errors(other) == []


@contextlib.contextmanager
def connect(base, front, server):
    with Client(front, f"{base}/{server}") as client:
        yield client
        if front == "sessions":
            client.delete()


@pytest.mark.parametrize("front", HTTP_FRONTS)
def test_200_sessions_make_10_calls_each(base, front):
    def visit(number):
        with connect(
            base, front, ("python-session", "python-stateless", "child-shared", "child-caller")[number % 4]
        ) as c:
            return [c.tool("add", a=number, b=step) for step in range(10)]

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(visit, range(200)))
    assert answers == [[str(number + step) for step in range(10)] for number in range(200)]


@pytest.mark.parametrize("front", HTTP_FRONTS)
@pytest.mark.parametrize("server", ["child-session", "child-caller", "child-shared", "python-shared"])
def test_a_counter_reads_1_to_40_in_order(base, front, server):
    with connect(base, front, server) as client:
        counts = [int(client.tool("count")) for _ in range(40)]
    first = 1 if server == "child-session" and front != "stateless" else counts[0]
    assert counts == list(range(first, first + 40))


def test_a_stateless_server_is_served_by_several_workers_and_a_shared_one_by_one(base):
    with connect(base, "sessions", "child-stateless") as spread, connect(base, "stateless", "child-shared") as single:
        seen = set()
        with ThreadPoolExecutor(8) as pool:
            wait_for(lambda: seen.update(pool.map(lambda _: spread.tool("pid"), range(16))) or len(seen) > 1)
            assert len(set(pool.map(lambda _: single.tool("pid"), range(40)))) == 1


@pytest.mark.parametrize("front", HTTP_FRONTS)
@pytest.mark.parametrize("server", SERVERS)
def test_elicitation_and_sampling_always_complete(base, front, server):
    with connect(base, front, server) as client:
        for _ in range(4):
            assert json.loads(client.tool("ask")) == ANSWERS["elicitation/create"]
            assert json.loads(client.tool("sample")) == ANSWERS["sampling/createMessage"]


@pytest.mark.parametrize("front", HTTP_FRONTS)
@pytest.mark.parametrize("server", ["python-session", "python-stateless", "child-session", "child-shared"])
def test_a_cancellation_reaches_its_call(base, front, server, tmp_path):
    with connect(base, front, server) as client:
        for attempt in range(3):
            call = client.hold(tmp_path / str(attempt))
            client.cancel(call)
            wait_for((tmp_path / f"{attempt}.cancelled").exists)


@pytest.mark.parametrize("server", ["python-session", "python-stateless", "child-caller", "child-shared"])
def test_delete_ends_a_session_on_every_worker(base, server):
    with Client("sessions", f"{base}/{server}") as client:
        for _ in range(8):
            client.tool("add", a=1, b=1)
        assert client.delete().status == 200
        assert {client.ping() for _ in range(12)} == {404}


@pytest.mark.parametrize("front", ["sessions", "stateless"])
@pytest.mark.parametrize(
    "server", ["python-stateless", "python-shared", "child-stateless", "child-shared", "new-stateless"]
)
def test_every_subscriber_gets_every_event_once(base, front, server):
    uri, last = f"test://{front}/{server}", f"test://last/{front}/{server}"
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(connect(base, front, server)) for _ in range(4)]
        inboxes = [client.subscribe(uri, last) for client in clients]
        for touched in [uri] * 12 + [last]:
            clients[0].tool("touch", uri=touched)
            assert {inbox.until("notifications/resources/updated")["params"]["uri"] for inbox in inboxes} == {touched}


@pytest.mark.parametrize(("front", "server"), [("sessions", "child-stateless"), ("stateless", "new-stateless")])
def test_a_task_is_polled_where_it_runs(base, front, server):
    with connect(base, front, server) as client:
        created = client.finish(client.start("task"))["result"]
        task_id = created.get("task", created)["taskId"]
        assert {client.call("tasks/get", {"taskId": task_id})["result"]["status"] for _ in range(12)} == {"working"}


@pytest.mark.parametrize("server", ["python-session", "python-stateless", "child-shared"])
def test_a_stream_cut_after_event_2_resumes_with_3_to_5_and_the_result(base, server, tmp_path):
    with connect(base, "sessions", server) as client:
        for gate in (tmp_path / str(attempt) for attempt in range(4)):
            arguments = {"gate": str(gate), "before": 2, "after": 3}
            response = client.post(client.message("tools/call", {"name": "hold", "arguments": arguments}))
            second = next(event for event in response.events() if '"progress":2' in event.get("data", ""))
            response.close()
            gate.touch()
            *events, reply = client.get(second["id"]).messages()
            assert ([event["params"]["progress"] for event in events], text_of(reply)) == ([3, 4, 5], "released")


def test_large_messages_cross_workers_whole(base):
    text = "0123456789" * 300_000
    with connect(base, "sessions", "child-session") as client:
        assert all(client.tool("echo", text=text) == text for _ in range(4))


def test_a_stalled_reader_delays_nobody_on_a_shared_child(base):
    with connect(base, "sessions", "child-shared") as stalled, connect(base, "sessions", "child-shared") as other:
        # More than the limit, as much again that is being written, and the sockets' buffers.
        flood = {"name": "steps", "arguments": {"count": 1000, "size": 100_000}}
        unread = [stalled.post(stalled.message("tools/call", flood)) for _ in range(2)]
        assert (other.tool("add", a=1, b=2), stalled.tool("add", a=2, b=2)) == ("3", "4")
        for response in unread:
            *events, reply = response.messages()
            assert [event["params"]["progress"] for event in events] == list(range(1, len(events) + 1))
            assert "MOORAGE_MAX_BACKLOG_BYTES" in reply["error"]["message"]
