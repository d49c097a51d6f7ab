"""A reload or a stop loses no accepted call."""

import contextlib
import json
import os
import signal
import sys
import threading
import time

import pytest

from tests.cluster.deployments import CHILDREN, MODES, PYTHON, errors, node, readiness, two_nodes, wait_for_workers
from tests.support.client import ANSWERS, HTTP_FRONTS, Client, text_of
from tests.support.host import ROOT, serve, wait_for
from tests.support.targets import SAMPLE, children, entry, is_running, plain, remote, workers

PATIENT = {"MOORAGE_DRAIN_SECONDS": 90}


def reload(host):
    """Returns the old workers, once they have been told to retire."""
    old, reloads = workers(host), host.log().count("Reloaded")
    host.process.send_signal(signal.SIGHUP)
    wait_for(lambda: host.log().count("Reloaded") > reloads, 90, "the reload")
    return old


def wait_until_gone(processes):
    wait_for(lambda: not any(is_running(process.pid) for process in processes), 40, "the old workers to exit")


def terminate(host):
    host.process.terminate()
    wait_for(lambda: readiness(host) == 503)


@pytest.mark.parametrize("order", ["HUP", "TERM"])
@pytest.mark.parametrize("kind", ["python", "child", "remote"])
def test_50_streaming_calls_in_each_mode_finish_and_run_once(kind, order, tmp_path):
    gate = tmp_path / "gate"
    with contextlib.ExitStack() as stack:
        servers = {"python": PYTHON, "child": CHILDREN}.get(kind)
        if servers is None:
            url = stack.enter_context(remote("old"))
            servers = {f"remote-{mode}": {"url": f"{url}/mcp", "isolation": mode} for mode in MODES}
        host = stack.enter_context(node(tmp_path, servers, 2, **PATIENT))
        calls = {}
        for server in servers:
            for front in (*HTTP_FRONTS, "sessions", "stateless"):
                client = stack.enter_context(Client(front, f"{host.url}/{server}"))
                for _ in range(10):
                    label = f"call {len(calls)}"
                    calls[label] = client, client.start("hold", gate=str(gate), label=label)
        for _, call in calls.values():
            call.until("notifications/progress")

        old = reload(host) if order == "HUP" else terminate(host)
        gate.touch()

        assert [text_of(client.finish(call)) for client, call in calls.values()] == list(calls)
        assert sorted((tmp_path / "gate.ledger").read_text().splitlines()) == sorted(calls)
        if order == "HUP":
            wait_until_gone(old)
        else:
            assert host.process.wait(30) == 0
        assert errors(host) == []


@pytest.mark.parametrize("count", [1, 2])
def test_reloads_under_steady_traffic_fail_no_call(count, tmp_path):
    servers = {name: (PYTHON | CHILDREN)[name] for name in ("python-stateless", "child-stateless", "child-shared")}
    stop, outcomes = threading.Event(), []

    def keep_calling(client):
        while not stop.is_set():
            try:
                outcomes.append(client.tool("add", a=1, b=2))
            except Exception as error:
                outcomes.append(repr(error))
            stop.wait(0.02)

    with node(tmp_path, servers, count, **PATIENT) as host, contextlib.ExitStack() as stack:
        clients = [Client(front, f"{host.url}/{name}") for name in servers for front in ("sessions", "stateless")]
        threads = [threading.Thread(target=keep_calling, args=(stack.enter_context(client),)) for client in clients]
        stack.callback(stop.set)
        for thread in threads:
            thread.start()
        for _ in range(2):
            wait_until_gone(reload(host))
        stop.set()
        for thread in threads:
            thread.join()
    assert set(outcomes) == {"3"} and len(outcomes) > 50


def test_after_a_reload_sessions_go_on_or_end_as_their_mode_says(tmp_path):
    with node(tmp_path, CHILDREN, 2, **PATIENT) as host, contextlib.ExitStack() as stack:
        clients = {mode: stack.enter_context(Client("sessions", f"{host.url}/child-{mode}")) for mode in MODES}
        shared = clients["shared"].tool("pid")
        for mode in ("shared", "stateless"):
            clients[mode].subscribe("test://watched")
        old_children = children(host)
        old = reload(host)

        # The old instance has gone by the time that a new one answers.
        wait_for(lambda: clients["shared"].tool("pid") != shared)
        assert not is_running(shared)
        wait_until_gone(old + old_children)
        statuses = {mode: client.ping() for mode, client in clients.items()}
        assert statuses == {"session": 404, "caller": 404, "shared": 200, "stateless": 200}
        for client in (clients["shared"], clients["stateless"]):
            assert client.unrelated.next() is None
            inbox = client.subscribe()
            client.tool("touch", uri="test://watched")
            assert inbox.until("notifications/resources/updated")["params"] == {"uri": "test://watched"}


@pytest.mark.parametrize("server", ["child-shared", "child-caller"])
def test_a_busy_instance_on_a_draining_worker_still_takes_new_clients_on_every_front(server, tmp_path):
    gate = tmp_path / "gate"
    with node(tmp_path, CHILDREN, 1, **PATIENT) as host, Client("stateless", f"{host.url}/{server}") as busy:
        instance = busy.tool("pid")
        call = busy.hold(gate)
        old = reload(host)
        host.logged("Draining")
        for front in HTTP_FRONTS:
            with Client(front, f"{host.url}/{server}") as newcomer:
                inbox = newcomer.subscribe("test://watched")
                assert (newcomer.tool("pid"), newcomer.tool("touch", uri="test://watched")) == (instance, "done")
                inbox.until("notifications/resources/updated")
        gate.touch()
        assert text_of(busy.finish(call)) == "released"
        wait_until_gone(old)


def test_a_get_stream_that_moves_is_told_to_catch_up(tmp_path):
    with node(tmp_path, CHILDREN, 1, **PATIENT) as host, Client("sessions", f"{host.url}/child-stateless") as client:
        client.call("resources/subscribe", {"uri": "test://watched"})
        last_id = next(client.get().events())["id"]
        wait_until_gone(reload(host))
        messages = client.get(last_id).messages()
        assert [next(messages)["method"] for _ in range(2)] == [
            "notifications/tools/list_changed",
            "notifications/resources/updated",
        ]


@pytest.mark.parametrize("server", ["python-session", "child-stateless"])
def test_a_result_is_resumed_after_the_worker_that_ran_it_has_gone(server, tmp_path):
    gate = tmp_path / "gate"
    with node(tmp_path, PYTHON | CHILDREN, 1, **PATIENT) as host, Client("sessions", f"{host.url}/{server}") as client:
        response = client.post(
            client.message("tools/call", {"name": "hold", "arguments": {"gate": str(gate), "after": 2}})
        )
        first = next(event for event in response.events() if event.get("data"))
        response.close()
        old = reload(host)
        gate.touch()
        wait_until_gone(old)
        *events, reply = client.get(first["id"]).messages()
        assert ([event["params"]["progress"] for event in events], text_of(reply)) == ([2, 3], "released")
        with Client("sessions", f"{host.url}/{server}") as other:
            assert other.get(first["id"]).status == 410


@pytest.mark.parametrize("front", HTTP_FRONTS)
@pytest.mark.parametrize("target", [[SAMPLE], ["--", *plain("old")]], ids=["python", "child"])
def test_term_in_mid_elicitation_completes_the_call_and_refuses_new_ones(front, target):
    with serve(*target, env=PATIENT) as host, Client(front, host.url) as client:
        call = client.start("ask")
        question = call.next()
        terminate(host)

        refused = client.post(client.message("tools/call", {"name": "add"}))
        assert (refused.status, refused.headers["retry-after"]) == (503, "1")
        if client.modern:
            call = client.retry(call, question["result"])
        else:
            client.answer(question)
        assert json.loads(text_of(client.finish(call))) == ANSWERS["elicitation/create"]
        assert host.process.wait(20) == 0


def test_idle_streams_end_cleanly_and_do_not_hold_up_the_exit(tmp_path):
    with node(tmp_path, PYTHON | CHILDREN, 2, **PATIENT) as host, contextlib.ExitStack() as stack:
        pairs = [(front, server) for front in HTTP_FRONTS for server in ("python-stateless", "child-shared")]
        clients = [stack.enter_context(Client(front, f"{host.url}/{server}")) for front, server in pairs * 2]
        inboxes = [client.subscribe() for client in clients]
        began = time.monotonic()
        host.process.terminate()
        assert host.process.wait(60) == 0
        assert time.monotonic() - began < 5
        for client, inbox in zip(clients, inboxes, strict=True):
            last = inbox.next()
            assert last["result"]["resultType"] == "complete" if client.modern else last is None
        assert errors(host) == []


def test_a_call_that_outlasts_the_drain_gets_a_named_error(tmp_path):
    with serve(SAMPLE, env={"MOORAGE_DRAIN_SECONDS": 0.5}) as host, Client("sessions", host.url) as client:
        call = client.hold(tmp_path / "never")
        host.process.terminate()
        assert "MOORAGE_DRAIN_SECONDS" in client.finish(call)["error"]["message"]
        assert host.process.wait(20) == 0


def test_a_stateless_servers_sessions_survive_a_full_restart_and_others_get_404(tmp_path):
    state = {"MOORAGE_STATE_DIR": tmp_path / "state"}
    with node(tmp_path, PYTHON, 1, **state) as host:
        clients = {mode: Client("sessions", f"{host.url}/python-{mode}") for mode in ("stateless", "session")}
    with node(tmp_path, PYTHON, 1, **state) as host:
        for mode, client in clients.items():
            client.url = f"{host.url}/python-{mode}/mcp"
        assert json.loads(clients["stateless"].tool("ask")) == ANSWERS["elicitation/create"]
        assert clients["session"].ping() == 404


def test_a_failed_reload_keeps_the_old_workers_and_a_later_one_succeeds(tmp_path):
    source = (ROOT / "tests/servers/sample.py").read_text()
    (module := tmp_path / "app.py").write_text(source)
    with serve(f"{module}:server", env=PATIENT) as host, Client("sessions", host.url) as client:
        pid = client.tool("pid")
        module.write_text("raise RuntimeError('a bad deploy')")
        host.process.send_signal(signal.SIGHUP)
        wait_for(lambda: client.tool("pid") == pid and "The reload failed" in host.log(), 60)
        assert "a bad deploy" in host.log()
        wait_for(lambda: len(workers(host)) == 1)
        assert (client.tool("pid"), readiness(host)) == (pid, 200)

        module.write_text(source.replace("a + b", "a * b"))
        wait_until_gone(reload(host))
        with Client("stateless", host.url) as newcomer:
            assert newcomer.tool("add", a=3, b=4) == "12"


def test_a_reload_waits_for_a_server_as_long_as_its_own_start_timeout(tmp_path, monkeypatch):
    # The margin would hide the difference for half a minute.
    start = "from moorage import cli; from moorage.process import master; master.RELOAD_MARGIN_SECONDS = 0; cli.main()"
    monkeypatch.setattr("tests.support.host.MOORAGE", [sys.executable, "-c", start])
    slow = tmp_path / "slow"
    command = ["sh", "-c", '[ ! -e "$0" ] || sleep 2; exec "$@"', str(slow), *plain()]
    servers = {"slow": entry(command, startTimeoutSeconds=60)}
    with node(tmp_path, servers, 1, MOORAGE_START_TIMEOUT_SECONDS=0.1) as host:
        slow.touch()
        host.process.send_signal(signal.SIGHUP)
        assert host.logged("old workers")["message"].startswith("Reloaded")


def test_a_worker_that_crashes_while_another_drains_is_replaced(tmp_path):
    gate = tmp_path / "gate"
    with node(tmp_path, CHILDREN, 1, **PATIENT) as host, Client("sessions", f"{host.url}/child-session") as client:
        call = client.hold(gate)
        (old,) = reload(host)
        (new,) = wait_for_workers(host, 2) - {old.pid}
        os.kill(new, signal.SIGKILL)
        wait_for(lambda: not is_running(new) and wait_for_workers(host, 2))
        gate.touch()
        assert text_of(client.finish(call)) == "released"


def test_workers_and_children_exit_when_the_master_dies(tmp_path):
    with node(tmp_path, CHILDREN, 2) as host:
        left_behind = workers(host) + children(host)
        host.process.kill()
        wait_until_gone(left_behind)


def test_a_draining_node_passes_new_calls_to_another(tmp_path):
    gate = tmp_path / "gate"
    with (
        two_nodes(tmp_path, CHILDREN, **PATIENT) as (_, one, other),
        Client("sessions", f"{one.url}/child-stateless") as client,
    ):
        pid = client.tool("pid")
        call = client.hold(gate)
        terminate(one)
        assert client.tool("pid") != pid
        gate.touch()
        assert text_of(client.finish(call)) == "released"
        assert one.process.wait(20) == 0
        client.url = f"{other.url}/child-stateless/mcp"
        assert client.tool("add", a=1, b=2) == "3"
