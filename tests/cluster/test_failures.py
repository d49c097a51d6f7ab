"""Killed workers, a lost store, and a blocked event loop."""

import contextlib
import json
import signal
import time

import psutil
import pytest
import valkey
from mcp import Client as OfficialClient

from tests.cluster.deployments import CHILDREN, PYTHON, node, readiness, two_nodes, wait_for_workers
from tests.support.balancer import Balancer
from tests.support.client import ANSWERS, Client, Response, handshake, text_of
from tests.support.host import serve, wait_for
from tests.support.targets import SAMPLE, children, is_running, workers


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    with two_nodes(tmp_path_factory.mktemp("nodes"), PYTHON | CHILDREN) as running:
        yield running


@pytest.fixture(autouse=True)
def _recovered(request):
    yield
    if "nodes" in request.fixturenames:
        for host in request.getfixturevalue("nodes")[1:]:
            wait_for_workers(host, 1)
            wait_for(lambda host=host: readiness(host) == 200)


def through(host, client):
    client.url = host.url + "/" + client.url.split("/", 3)[3]
    return client


def owner_and_other(hosts, child_pid):
    return sorted(hosts, key=lambda host: int(child_pid) not in [child.pid for child in children(host)])


def test_killing_a_worker_fails_its_calls_at_once_and_no_others(tmp_path):
    gate = tmp_path / "gate"
    with node(tmp_path, CHILDREN, 3) as host, contextlib.ExitStack() as stack:
        calls = []
        for _ in range(24):
            client = stack.enter_context(Client("sessions", f"{host.url}/child-session"))
            owner = psutil.Process(int(client.tool("pid"))).ppid()
            call = client.hold(gate)
            port = call.response._socket.getsockname()[1]
            (carrier,) = [
                w.pid for w in workers(host) if any(c.raddr and c.raddr.port == port for c in w.net_connections())
            ]
            calls.append((client, call, owner, carrier))
        victim = psutil.Process(next((owner for _, _, owner, carrier in calls if owner != carrier), calls[0][2]))
        orphans = victim.children(recursive=True)

        victim.kill()
        began = time.monotonic()
        for _, call, owner, carrier in calls:
            if owner == victim.pid:
                ending = call.next()
                assert ending is None if carrier == victim.pid else "died" in ending["error"]["message"]
        assert time.monotonic() - began < 2
        gate.touch()
        for client, call, owner, carrier in calls:
            if victim.pid not in (owner, carrier):
                assert text_of(client.finish(call)) == "released"
            elif owner == victim.pid:
                wait_for(lambda client=client: client.ping() == 404)  # Each survivor notices for itself.
        wait_for(lambda: not any(is_running(orphan.pid) for orphan in orphans))
        assert len((tmp_path / "gate.ledger").read_text().splitlines()) == len(calls)


def test_a_call_on_an_sse_stream_gets_a_named_error_when_its_owner_is_killed(nodes, tmp_path):
    _, *hosts = nodes
    with Client("stateless", f"{hosts[0].url}/child-shared") as client:
        owner, other = owner_and_other(hosts, client.tool("pid"))
    with Client("sse", f"{other.url}/child-shared") as client:
        call = client.hold(tmp_path / "gate")
        workers(owner)[0].kill()
        assert "died" in client.finish(call)["error"]["message"]


def test_a_shared_server_moves_when_its_owner_is_killed_and_sessions_go_on(nodes, tmp_path):
    _, *hosts = nodes
    with Client("sessions", f"{hosts[0].url}/child-shared") as client:
        first = int(client.tool("pid"))
        owner, other = owner_and_other(hosts, first)
        call = through(other, client).hold(tmp_path / "gate")
        workers(owner)[0].kill()
        began = time.monotonic()
        assert "died" in client.finish(call)["error"]["message"]
        assert time.monotonic() - began < 2
        assert int(client.tool("pid")) != first and not is_running(first)


def test_a_retry_completes_though_the_worker_that_asked_has_died(nodes):
    _, one, other = nodes
    with Client("stateless", f"{one.url}/python-stateless") as client:
        call = client.start("ask")
        asked = call.next()["result"]
        workers(one)[0].kill()
        retry = through(other, client).retry(call, asked)
        if "error" in (reply := client.finish(retry)):  # It was sent just as the worker died, and may have run.
            reply = client.finish(client.retry(call, asked))
        assert json.loads(text_of(reply)) == ANSWERS["elicitation/create"]


def test_without_the_store_what_can_go_on_does_and_the_rest_returns_with_it(nodes, tmp_path):
    store, one, other = nodes
    with contextlib.ExitStack() as stack:
        pinned = stack.enter_context(Client("sessions", f"{one.url}/child-session"))
        kept = stack.enter_context(Client("sessions", f"{one.url}/python-stateless"))
        modern = stack.enter_context(Client("stateless", f"{other.url}/python-stateless"))
        shared = stack.enter_context(Client("sessions", f"{one.url}/child-shared"))
        instance = shared.tool("pid")
        response = through(other, pinned).post(
            pinned.message("tools/call", {"name": "hold", "arguments": {"gate": str(tmp_path / "gate")}})
        )
        events = response.events()
        last_id = next(event for event in events if event.get("data"))["id"]

        store.stop()
        wait_for(lambda: readiness(one) == readiness(other) == 503)
        assert [event for event in events if event.get("data")] == []
        assert [client.tool("add", a=1, b=1) for client in (through(one, pinned), kept, modern)] == ["2"] * 3
        for refusal in (
            through(other, pinned).post(pinned.message("ping")),
            through(other, kept).post(kept.message("ping")),
            Response("POST", f"{one.url}/python-stateless/mcp", handshake()),
        ):
            assert (refusal.status, refusal.headers["retry-after"]) == (503, "1")
            assert "MOORAGE_STORE_URL" in refusal.text()
        (tmp_path / "gate").touch()

        store.start()
        wait_for(lambda: readiness(one) == readiness(other) == 200)
        assert [text_of(message) for message in pinned.get(last_id).messages()] == ["released"]
        assert kept.tool("add", a=1, b=1) == "2"
        assert {through(host, shared).tool("pid") for host in (one, other)} == {instance}


def test_an_owner_that_finds_its_lease_taken_stops_its_instance(nodes):
    store, one, _ = nodes
    with Client("stateless", f"{one.url}/child-shared") as client, valkey.from_url(store.url) as admin:
        first = client.tool("pid")
        (lease,) = admin.keys("moorage:1:*owner:child-shared:")
        (roster,) = admin.keys("moorage:1:*workers")
        rival = next(
            name
            for name in admin.zrange(roster, 0, -1)
            if name != admin.get(lease) and admin.pubsub_numsub(roster.replace(b"workers", name))[0][1]
        )
        admin.set(lease, rival)
        wait_for(lambda: not is_running(first))
        assert client.tool("pid") != first
        assert all(key.startswith(b"moorage:1:") for key in admin.scan_iter())


def test_a_paused_node_loses_its_instance_and_stops_it_on_waking(nodes):
    _, *hosts = nodes
    with Client("sessions", f"{hosts[0].url}/child-shared") as client:
        first = int(client.tool("pid"))
        owner, other = owner_and_other(hosts, first)
        (worker,) = workers(owner)
        worker.send_signal(signal.SIGSTOP)
        try:
            assert "died" in through(other, client).finish(client.start("pid"))["error"]["message"]
            second = client.tool("pid")
        finally:
            worker.send_signal(signal.SIGCONT)
        wait_for(lambda: not is_running(first))
        wait_for(lambda: readiness(owner) == 200)
        assert through(owner, client).tool("pid") == second != str(first)


async def test_the_official_client_resumes_a_cut_stream_on_another_node(nodes, tmp_path):
    _, one, other = nodes
    gate, steps = tmp_path / "gate", []

    async def on_progress(step, total, message):
        steps.append(step)
        if step == 2:
            front.cut_and_send_to(other.port)
            gate.touch()

    with Balancer(one.port) as front:
        async with OfficialClient(f"{front.url}/python-session/mcp", mode="legacy") as client:
            arguments = {"gate": str(gate), "before": 2, "after": 3}
            result = await client.call_tool("hold", arguments, progress_callback=on_progress)
    assert (steps, result.content[0].text) == ([1, 2, 3, 4, 5], "released")


def test_a_tool_that_blocks_the_event_loop_is_named():
    with serve(SAMPLE) as host, Client("stateless", host.url) as client:
        client.tool("block", seconds=2)
        (warning,) = [record["message"] for record in host.records() if "blocking" in record["message"]]
        assert "'block'" in warning and "sample.py" in warning
