"""Who shares an instance in each mode, and how many instances there may be."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.client import Client, Response, handshake, host_error, refusal, text_of
from tests.support.host import key_of, keys_of, serve, wait_for
from tests.support.targets import children, entry, is_running, plain, serve_all

ALICE, BOB = key_of("alice"), key_of("bob")
MODES = ("session", "caller", "shared", "stateless")


@pytest.fixture(scope="module")
def host():
    servers = {f"{mode}-{era}": entry(plain(era), isolation=mode) for mode in MODES for era in ("old", "new")}
    with serve_all(servers, keys_of("alice", "bob"), ALICE) as host:
        yield host


@pytest.mark.parametrize("era", ["old", "new"])
@pytest.mark.parametrize(
    ("mode", "sharing"), [("session", "abcdde"), ("caller", "aabaab"), ("shared", "aaaaaa"), ("stateless", "aaaaaa")]
)
def test_each_mode_shares_instances_as_it_says(host, mode, era, sharing):
    visitors = [("sessions", ALICE), ("sse", ALICE), ("sessions", BOB)]
    visitors += [("stateless", ALICE), ("stateless", ALICE), ("stateless", BOB)]
    clients = [Client(front, f"{host.url}/{mode}-{era}", headers=key) for front, key in visitors]
    letters = {}
    for client, expected in zip(clients, sharing, strict=True):
        assert letters.setdefault(client.tool("pid"), "abcdef"[len(letters)]) == expected
    clients[1].stream.close()


@pytest.mark.parametrize("era", ["old", "new"])
@pytest.mark.parametrize("mode", MODES)
def test_when_an_instance_dies_its_sessions_end_unless_everybody_shares_it(host, mode, era):
    with Client("sessions", f"{host.url}/{mode}-{era}", headers=ALICE) as client:
        before = client.tool("pid")
        assert "status 7" in host_error(client.finish(client.start("crash")))
        if mode in ("session", "caller"):
            assert client.ping() == 404
        else:
            assert client.tool("pid") != before


def test_a_child_of_its_own_sees_the_clients_own_handshake(host):
    with Client("sessions", f"{host.url}/session-old", headers=ALICE, version="2025-06-18", capabilities={}) as client:
        seen = json.loads(client.tool("inspect"))
    assert seen["handshake"] == handshake("2025-06-18", {})["params"]
    assert seen["told"] == ["notifications/initialized"]


def test_discovery_is_declined_only_for_an_old_child_in_session_mode(host):
    def discover(server):
        return Client("stateless", f"{host.url}/{server}", headers=ALICE).call("server/discover")

    assert "`caller`" in host_error(discover("session-old"))
    for server in ("session-new", "caller-old", "shared-old"):
        assert "2026-07-28" in discover(server)["result"]["supportedVersions"]


def test_a_new_session_takes_the_warm_spare_and_closing_it_ends_its_child():
    with serve("--", *plain()) as host:
        taken = []
        for _ in range(3):
            spares = wait_for(lambda: {str(child.pid) for child in children(host)} - set(taken))
            client = Client("sessions", host.url)
            taken.append(client.tool("pid"))
            assert {taken[-1]} == spares
        client.delete()
        wait_for(lambda: not is_running(taken[-1]))
        assert is_running(taken[0])


def test_the_probe_after_a_failed_start_leaves_the_warm_spare_in_its_place():
    with serve("--", *plain()) as host, ThreadPoolExecutor() as pool:
        (doomed,) = children(host)
        doomed.suspend()
        opening = pool.submit(Response, "POST", host.mcp, handshake())
        (spare,) = wait_for(lambda: set(children(host)) - {doomed})
        doomed.kill()
        assert "SIGKILL" in opening.result().text()
        host.logged("has recovered")
        wait_for(lambda: children(host) == [spare], what="the probe's child to stop")
        assert Client("sessions", host.url).tool("pid") == str(spare.pid)


def test_past_a_cap_of_3_a_session_is_refused_until_one_closes():
    with serve_all({"capped": entry(plain(), maxInstances=3)}) as host:
        clients = [Client("sessions", host.url) for _ in range(3)]
        response = Response("POST", host.mcp, handshake())
        assert "retry-after" in response.headers and "maxInstances" in refusal(response, 503)
        assert len(children(host)) == 3
        clients[0].delete()
        assert Client("sessions", host.url).tool("count") == "1"


def test_at_the_cap_only_an_instance_with_no_call_and_no_stream_is_reclaimed(tmp_path):
    with serve("--", *plain(), env={"MOORAGE_MAX_INSTANCES": 3, "MOORAGE_RECLAIM_SECONDS": 1}) as host:
        calling = Client("sessions", host.url)
        call = calling.hold(tmp_path / "gate")
        listening = Client("sessions", host.url)
        listening.get()
        idle = Client("sessions", host.url)
        wait_for(lambda: Response("POST", host.mcp, handshake()).status == 200)
        assert (listening.ping(), idle.ping()) == (200, 404)
        (tmp_path / "gate").touch()
        assert text_of(calling.finish(call)) == "released"


def test_sessionless_calls_to_a_wrapped_child_share_one_instance_which_is_reaped_when_idle():
    wrapped = ["sh", "-c", '"$@"; true', "sh", *plain()]
    with serve("--", *wrapped, env={"MOORAGE_SESSION_IDLE_SECONDS": 2}) as host, ThreadPoolExecutor(10) as pool:
        (pid,) = set(pool.map(lambda _: Client("stateless", host.url).tool("pid"), range(30)))
        assert len(children(host)) <= 2  # The other is the warm spare.
        wait_for(lambda: not is_running(pid))
        assert Client("stateless", host.url).tool("count") == "1"
