"""A server is ready when it can answer, and has failed only when an instance that somebody wants cannot start."""

from tests.support.client import Client
from tests.support.host import serve, wait_for
from tests.support.targets import children, plain, statuses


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
