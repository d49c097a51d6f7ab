"""An edited config file is applied in place."""

import itertools

import pytest

from tests.cluster.deployments import MODES, errors, two_nodes, wait_for_workers
from tests.support.client import Client, Response, handshake, text_of
from tests.support.host import wait_for
from tests.support.targets import entry, is_running, plain, serve_all, statuses, write_config

CHILD = entry(plain())


@pytest.fixture(scope="module")
def host():
    with serve_all({"kept": CHILD}) as host:
        yield host


@pytest.fixture(autouse=True)
def untouched_server_keeps_its_instance(host):
    with Client("sessions", f"{host.url}/kept") as client:
        pid = client.tool("pid")
        yield
        assert client.tool("pid") == pid


def edit(host, **servers):
    write_config(host.config, {"kept": CHILD} | servers)
    wait_for(lambda: statuses(host).keys() == {"kept", *servers})


def test_a_server_is_added_and_removed(host):
    edit(host, added=CHILD)
    pid = Client("sessions", f"{host.url}/added").tool("pid")
    edit(host)
    wait_for(lambda: not is_running(pid))
    assert Response("POST", f"{host.url}/added/mcp", handshake()).status == 404


def test_a_changed_server_finishes_its_calls_and_is_then_replaced(host, tmp_path):
    edit(host, changed=CHILD)
    client = Client("sessions", f"{host.url}/changed")
    call = client.hold(tmp_path / "gate")
    edit(host, changed=CHILD | {"env": {"EDITION": "second edition"}}, marker=CHILD)
    assert "second edition" in Client("sessions", f"{host.url}/changed").tool("inspect")
    (tmp_path / "gate").touch()
    assert text_of(client.finish(call)) == "released"
    wait_for(lambda: client.ping() == 404)


def test_a_changed_servers_idle_sessions_do_not_wait_for_its_busy_ones(host, tmp_path):
    edit(host, mixed=CHILD)
    busy, idle = (Client("sessions", f"{host.url}/mixed") for _ in range(2))
    call = busy.hold(tmp_path / "gate")
    edit(host, mixed=CHILD | {"env": {"EDITION": "second edition"}}, marker=CHILD)
    assert idle.ping() == 404
    (tmp_path / "gate").touch()
    assert text_of(busy.finish(call)) == "released"


@pytest.mark.parametrize("isolation", ["session", "shared"])
@pytest.mark.parametrize("front", ["sessions", "stateless"])
def test_a_removed_server_finishes_its_calls_and_takes_no_more(front, isolation, tmp_path):
    servers = {"kept": CHILD, "going": entry(plain(), isolation=isolation)}
    with serve_all(servers, {"MOORAGE_WORKERS": 2, "MOORAGE_HEARTBEAT_SECONDS": 0.5}) as host:
        wait_for_workers(host, 2)
        client = Client(front, f"{host.url}/going")
        call = client.hold(tmp_path / "gate")
        witness = client.post(client.message("tools/call", {"name": "hold", "arguments": {"gate": f"{tmp_path}/gate"}}))
        edit(host)
        list(itertools.islice(witness.events(), 8))  # Heartbeats, for longer than a lease takes to be looked at.
        assert client.post(client.message("tools/call", {"name": "count"})).status in (404, 503)
        (tmp_path / "gate").touch()
        assert text_of(client.finish(call)) == "released"


def test_a_shared_server_that_hangs_at_its_start_is_replaced(host):
    edit(host, stuck=entry(plain("old", "hang"), isolation="shared"))
    wait_for(lambda: statuses(host)["stuck"]["state"] == "starting")
    client = Client("stateless", f"{host.url}/stuck")
    client.post(client.message("tools/list")).close()
    edit(host, stuck=entry(plain(), isolation="shared"), marker=CHILD)
    assert client.tool("add", a=1, b=1) == "2"


def test_a_call_in_flight_on_a_removed_server_can_still_be_answered(host):
    edit(host, removed=CHILD)
    client = Client("sessions", f"{host.url}/removed")
    call = client.start("ask")
    question = call.until("elicitation/create")
    edit(host)
    client.answer(question)
    assert "Ada" in text_of(client.finish(call))


def test_a_worker_that_has_dropped_a_removed_server_passes_on_what_its_calls_need(tmp_path):
    servers = {mode: entry(plain(), isolation=mode, default=mode == "session") for mode in MODES}
    kept = {"kept": CHILD, "also-kept": CHILD}
    with two_nodes(tmp_path, kept | servers) as (_, owner, other):
        # The first node to start owns the shared instance.
        visits = [("sessions", f"/{mode}") for mode in MODES] + [("sessions", ""), ("sse", "/session")]
        clients = [Client(front, owner.url + path) for front, path in visits]
        idle = [Client("sessions", f"{owner.url}/{mode}") for mode in MODES]
        asking = [(call := client.start("ask"), call.until("elicitation/create")) for client in clients]
        held = [client.hold(tmp_path / str(number)) for number, client in enumerate(clients)]
        write_config(tmp_path / "mcp.json", kept)
        wait_for(lambda: statuses(owner).keys() == statuses(other).keys() == kept.keys())

        for client in clients + idle:
            client.url = client.url.replace(owner.url, other.url)
        for client in idle:
            assert client.get().status == 404
        for number, (client, (call, question)) in enumerate(zip(clients, asking, strict=True)):
            client.answer(question)
            assert "Ada" in text_of(client.finish(call))
            client.cancel(held[number])
            wait_for((tmp_path / f"{number}.cancelled").exists)
        wait_for(lambda: {client.ping() for client in clients + idle} == {404})
        assert errors(owner) + errors(other) == []


@pytest.mark.parametrize(
    ("text", "cause"), [('{"mcpServers": {', "not valid JSON"), ('{"servers": {"a": {"comand": "x"}}}', '"command"')]
)
def test_a_broken_edit_keeps_the_old_configuration_and_says_so(host, text, cause):
    host.config.write_text(text)
    record = host.logged(cause)
    assert record["level"] == "error" and "old configuration stays" in record["message"]
    edit(host, mended=CHILD)
    edit(host)


@pytest.mark.parametrize(
    ("slip", "cause"),
    [({"command": "pyhton"}, "'pyhton' was not found"), ({"python": "absent:mcp"}, "no module 'absent'")],
)
def test_an_edit_that_would_break_a_working_server_changes_nothing(host, slip, cause):
    before = statuses(host).keys()
    write_config(host.config, {"unapplied": {"url": host.mcp}, "kept": slip})
    wait_for(lambda: any(cause in (said := each["message"]) and "old configuration" in said for each in errors(host)))
    assert statuses(host).keys() == before
    edit(host, mended=CHILD)
    edit(host)
    assert "Unclosed" not in host.log()


def test_an_edit_sees_the_env_file_as_it_now_is_and_may_disable_the_last_server(tmp_path):
    (env_file := tmp_path / ".env").touch()
    with serve_all({"only": CHILD}, {"MOORAGE_ENV_FILE": env_file}) as host:
        env_file.write_text("EDITION=second")
        write_config(host.config, {"only": CHILD | {"env": {"EDITION": "${EDITION} edition"}}})
        host.logged("Applied the edited")
        assert "second edition" in Client("sessions", host.url).tool("inspect")
        write_config(host.config, {"only": CHILD | {"disabled": True}})
        wait_for(lambda: not statuses(host))
        assert Response("POST", host.mcp, handshake()).status == 404
        write_config(host.config, {"only": CHILD})
        wait_for(lambda: statuses(host))
        assert Client("sessions", host.url).tool("add", a=1, b=1) == "2"
