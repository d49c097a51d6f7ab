"""A server is ready when it can answer, and has failed only when an instance that somebody wants cannot start."""

import json

import pytest

from tests.support.client import Client, handshake, stdio
from tests.support.host import serve, wait_for
from tests.support.targets import children, entry, plain, serve_all, statuses


def test_a_spare_that_is_killed_or_cannot_start_does_not_fail_its_server(tmp_path):
    with serve("--", *plain("old", f"lock={tmp_path / 'lock'}")) as host:
        (spare,) = children(host)
        spare.kill()
        host.logged("killed by signal SIGKILL")
        (spare,) = wait_for(lambda: children(host), what="another spare")
        first = Client("sessions", host.url)
        assert first.tool("pid") == str(spare.pid)
        wait_for(lambda: host.log().count("Its last lines on stderr: the database is locked") >= 2)
        status = statuses(host)["server"]
        assert status["state"] == "ready" and status["lastCrash"]
        assert "cannot serve" not in host.log()
        first.delete()
        wait_for(lambda: (tmp_path / "lock").read_text() != str(spare.pid), what="a spare to get the lock")
        assert Client("sessions", host.url).tool("count") == "1"


@pytest.mark.parametrize("mode", ["shared", "stateless"])
def test_a_server_for_everybody_is_ready_only_once_its_instance_has_shaken_hands(mode, tmp_path):
    # Its first copy dies of discovery, and its second is used up by the probe's handshake.
    ledger, hold = tmp_path / "starts", tmp_path / "starts.hold-3"
    ledger.touch()
    hold.touch()
    with serve("--isolation", mode, "--", *plain("old", "fragile", f"ledger={ledger}"), wait="/health") as host:
        wait_for(lambda: len(ledger.read_text().split()) == 3)
        assert statuses(host)["server"]["state"] == "starting" and not host.answers("/ready")
        hold.unlink()
        wait_for(lambda: host.answers("/ready"))
        assert Client("sessions", host.url).tool("pid") == ledger.read_text().split()[2]


def test_a_server_that_is_slow_to_start_is_started_once(tmp_path):
    def slow(name, era="old", quirk="slow"):
        return plain(era, f"ledger={tmp_path / name}", quirk)

    servers = {
        "own": entry(slow("own")),
        "old": entry(slow("old"), isolation="stateless"),
        "new": entry(slow("new", "new"), isolation="stateless"),
        "lifespan": entry(slow("lifespan", quirk="slow_lifespan"), isolation="shared"),
    }
    with stdio("--", *slow("stdio")) as process, serve_all(servers) as host:
        clients = {name: Client("sessions", f"{host.url}/{name}") for name in servers}
        clients["stdio"] = Client("stdio", process)
        first = {name: (tmp_path / name).read_text().split()[0] for name in clients}
        assert {name: client.tool("pid") for name, client in clients.items()} == first
        for name in ("own", "stdio"):
            assert json.loads(clients[name].tool("inspect"))["handshake"] == handshake()["params"]
