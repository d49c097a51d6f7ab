"""An edited config file is applied in place."""

import pytest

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


def test_a_call_in_flight_on_a_removed_server_can_still_be_answered(host):
    edit(host, removed=CHILD)
    client = Client("sessions", f"{host.url}/removed")
    call = client.start("ask")
    question = call.until("elicitation/create")
    edit(host)
    client.answer(question)
    assert "Ada" in text_of(client.finish(call))


@pytest.mark.parametrize(
    ("text", "cause"), [('{"mcpServers": {', "not valid JSON"), ('{"servers": {"a": {"comand": "x"}}}', '"command"')]
)
def test_a_broken_edit_keeps_the_old_configuration_and_says_so(host, text, cause):
    host.config.write_text(text)
    record = host.logged(cause)
    assert record["level"] == "error" and "old configuration stays" in record["message"]
    edit(host, mended=CHILD)
    edit(host)
