"""A server that asks for roots outside any call gets them where they can only be one session's."""

import json

import pytest

from tests.support.client import Client
from tests.support.host import wait_for
from tests.support.targets import entry, plain, serve_all

MODES = dict.fromkeys(("joined", "started", "several", "none"), "caller") | {"shared": "shared", "fast": "stateless"}
CHANGED = {"jsonrpc": "2.0", "method": "notifications/roots/list_changed"}


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    folder = tmp_path_factory.mktemp("roots")
    servers = {
        name: entry(plain("old", f"keeps_roots={folder / name}"), isolation=mode) for name, mode in MODES.items()
    }
    with serve_all(servers) as host:
        host.folder = folder
        yield host
        assert "Traceback" not in host.log()


def connect(host, server, **options):
    client = Client("sessions", f"{host.url}/{server}", **options)
    client.subscribe()
    return client


def heard(host, server, count):
    """Waits for that many answers to the server's requests for roots. A call would be taken for their cause."""

    def answers():
        path = host.folder / server
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return len(lines) >= count and [json.loads(line) for line in lines]

    return wait_for(answers, what=f"{count} answers")


def roots(name):
    return {"roots": [{"uri": f"file:///{name}"}]}


def answer(client, name, times=1):
    for _ in range(times):
        client.send({"jsonrpc": "2.0", "id": client.unrelated.until("roots/list")["id"], "result": roots(name)})


def test_a_callers_one_session_with_roots_is_asked_for_them_and_for_each_change(host):
    with connect(host, "joined", capabilities={}):
        heard(host, "joined", 1)
        with connect(host, "joined") as client:
            answer(client, "first")
            client.send(CHANGED)
            answer(client, "second")
            assert heard(host, "joined", 3)[1:] == [roots("first"), roots("second")]
            assert json.loads(client.tool("inspect"))["handshake"]["capabilities"]["roots"] == {"listChanged": True}


def test_what_a_server_asks_right_after_its_handshake_is_put_to_the_session_that_started_it(host):
    with connect(host, "started") as client:
        answer(client, "own")
        assert heard(host, "started", 1) == [roots("own")]


def test_several_sessions_with_roots_are_not_asked_until_one_is_left(host):
    with connect(host, "several") as first:
        answer(first, "first", times=2)  # After the server's handshake, and after the session's.
        with connect(host, "several") as second:
            refusal = heard(host, "several", 3)[2]["message"]
            assert "2 sessions" in refusal and "`caller`" not in refusal
            first.delete()
            answer(second, "second")
            assert heard(host, "several", 4)[3] == roots("second")


def test_a_refusal_does_not_advise_the_mode_that_is_in_use(host):
    with connect(host, "none", capabilities={}):
        refusal = heard(host, "none", 1)[0]["message"]
        assert "offers roots" in refusal and "`caller`" not in refusal


@pytest.mark.parametrize("server", ["shared", "fast"])
def test_no_roots_reach_an_instance_that_callers_share_even_if_it_asks_during_a_call(host, server):
    with connect(host, server) as client:
        client.send(CHANGED)
        call = client.start("roots")
        assert "callers share" in str(client.finish(call)) and call.events == []
        seen = json.loads(client.tool("inspect"))
        assert "roots" not in seen["handshake"]["capabilities"] and CHANGED["method"] not in seen["told"]
        assert "callers share" in heard(host, server, 1)[0]["message"]
