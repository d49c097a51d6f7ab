"""What one worker has told a client is true on all of them, however slowly news travels between the workers."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster.deployments import CHILDREN, NEW_CHILDREN, PYTHON, errors, node, two_nodes
from tests.support.balancer import Balancer
from tests.support.client import Client
from tests.support.host import wait_for
from tests.support.store import ValkeyServer
from tests.support.targets import workers

SERVERS = {name: server for name, server in (PYTHON | CHILDREN | NEW_CHILDREN).items() if "stateless" in name}


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    """One node beside the store, and one far from it."""
    folder = tmp_path_factory.mktemp("order")
    with ValkeyServer() as store, Balancer(store.port, lag=0.1) as far_store, contextlib.ExitStack() as stack:
        urls = store.url, store.url.replace(f":{store.port}", f":{far_store.port}")
        hosts = [stack.enter_context(node(folder, SERVERS, 1, MOORAGE_STORE_URL=url)) for url in urls]
        yield hosts
        assert [errors(host) for host in hosts] == [[], []]


def move(client, host, server):
    client.url = f"{host.url}/{server}/mcp"
    return client


@pytest.mark.parametrize("server", ["python-stateless", "child-stateless"])
def test_a_deleted_session_is_gone_from_a_worker_that_had_it(nodes, server):
    near, far = nodes
    with Client("sessions", f"{near.url}/{server}") as client:
        assert move(client, far, server).ping() == 200
        assert move(client, near, server).delete().status == 200
        assert move(client, far, server).ping() == 404


def test_a_worker_that_is_frozen_delays_a_delete_only_briefly_and_then_learns_of_it(tmp_path):
    server = "python-stateless"
    with (
        two_nodes(tmp_path, {server: SERVERS[server]}) as (_, one, other),
        Client("sessions", f"{other.url}/{server}") as client,
    ):
        (frozen,) = workers(other)
        frozen.suspend()
        try:
            assert move(client, one, server).delete().status == 200
        finally:
            frozen.resume()
        wait_for(lambda: move(client, other, server).ping() == 404)


def test_a_session_that_no_worker_had_stays_deleted(tmp_path):
    env = {"MOORAGE_STATE_DIR": str(tmp_path / "state")}
    servers = {"python-stateless": SERVERS["python-stateless"]}
    with node(tmp_path, servers, 1, **env) as host:
        client = Client("sessions", f"{host.url}/python-stateless")
    with client, node(tmp_path, servers, 1, **env) as host:
        assert move(client, host, "python-stateless").delete().status == 200
        assert {client.ping() for _ in range(5)} == {404}


@pytest.mark.parametrize("front", ["sessions", "stateless"])
@pytest.mark.parametrize("server", SERVERS)
def test_a_subscription_holds_everywhere_once_it_is_answered(nodes, front, server):
    near, far = nodes
    uri = f"test://{front}/{server}"
    with Client(front, f"{far.url}/{server}") as editor, Client(front, f"{near.url}/{server}") as watcher:
        editor.tool("add", a=1, b=1)  # By now its instance has started.
        inbox = watcher.subscribe(uri)
        editor.tool("touch", uri=uri)
        assert inbox.until("notifications/resources/updated")["params"]["uri"] == uri


@pytest.mark.parametrize("way", ["talkative", "batch"])
def test_so_does_one_that_reports_progress_or_comes_in_a_batch(nodes, way):
    near, far = (f"{host.url}/python-stateless" for host in nodes)
    with Client("sessions", far) as editor, Client("sessions", near, version="2025-03-26") as watcher:
        inbox, message = watcher.subscribe(), watcher.message("resources/subscribe", {"uri": f"test://{way}"})
        assert watcher.post([message, watcher.message("ping")] if way == "batch" else message).text()
        editor.tool("touch", uri=f"test://{way}")
        assert inbox.until("notifications/resources/updated")["params"]["uri"] == f"test://{way}"


def test_a_stream_that_is_resumed_beside_its_dead_connection_misses_nothing(nodes):
    with Client("sessions", f"{nodes[0].url}/python-stateless") as client, ThreadPoolExecutor(1) as pool:
        client.call("resources/subscribe", {"uri": "test://resumed"})
        last_seen = next(client.get().events())["id"]  # The connection stays open, and is not read again.
        client.tool("touch", uri="test://resumed")
        resuming = pool.submit(client.get, last_seen)
        wait_for(lambda: client.tool("touch", uri="test://resumed") and resuming.done())
        stream, number = last_seen.rsplit("_", 1)
        assert next(resuming.result().events())["id"] == f"{stream}_{int(number) + 1}"


@pytest.mark.parametrize(("front", "server"), [("sessions", "child-stateless"), ("stateless", "new-stateless")])
def test_a_task_is_found_as_soon_as_it_is_named(nodes, front, server):
    near, far = nodes
    with Client(front, f"{far.url}/{server}") as client:
        created = client.finish(client.start("task"))["result"]
        reply = move(client, near, server).call("tasks/get", {"taskId": created.get("task", created)["taskId"]})
        assert reply["result"]["status"] == "working"
