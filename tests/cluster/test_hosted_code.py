"""What a Python server does inside its worker leaves the service whole."""

import os
import signal

import psutil
import pytest

from tests.cluster.deployments import node, readiness, wait_for_workers
from tests.support.client import Client, stdio
from tests.support.host import run, serve, wait_for
from tests.support.targets import entry, is_running, plain, serve_all, statuses, write_config

UNRULY = "tests/servers/unruly.py:server"
LINGERING = {"LINGERING_THREAD": 1}


def test_a_signal_to_a_tools_fork_reaches_only_the_fork():
    with serve(UNRULY) as host, stdio(UNRULY) as process:
        for client in (Client("sessions", host.url), Client("stdio", process)):
            pid = client.tool("pid")
            assert {client.tool("terminate_a_fork") for _ in range(10)} == {f"-{signal.SIGTERM:d}"}
            assert client.tool("pid") == pid
        assert readiness(host) == 200


def test_a_tools_fork_holds_no_client_connection_and_goes_with_its_worker():
    with serve(UNRULY, "--isolation", "stateless") as host:
        client = Client("stateless", host.url)
        assert client.tool("talk_to_a_fork") == "saw the end"
        fork = psutil.Process(int(client.tool("leave_a_fork")))
        assert fork.net_connections("tcp") == []
        fork.parent().kill()
        wait_for(lambda: not is_running(fork.pid))


@pytest.mark.parametrize("order", [signal.SIGTERM, signal.SIGINT])
def test_a_thread_that_never_ends_does_not_hold_up_the_exit(order):
    with serve(UNRULY, env=LINGERING | {"MOORAGE_DRAIN_SECONDS": 300}) as host:
        host.process.send_signal(order)
        assert host.process.wait(30) == 0
        assert host.logged("still running")["level"] == "warning"


def test_a_thread_that_never_ends_does_not_hold_up_a_check():
    checked = run("check", UNRULY, env=LINGERING)
    assert (checked.returncode, checked.stdout[:2]) == (0, "ok")


def test_a_lifespan_that_failed_is_tried_again(tmp_path):
    (outage := tmp_path / "outage").touch()
    with serve_all({"app": {"python": UNRULY}, "other": entry(plain())}, {"OUTAGE": outage}) as host:
        wait_for(lambda: host.log().count("The lifespan failed") > 1)
        assert "the database is down" in statuses(host)["app"]["problem"]
        outage.unlink()
        wait_for(lambda: statuses(host)["app"]["state"] == "ready", 60)
        assert Client("sessions", f"{host.url}/app").tool("pid")


def test_a_refused_edit_and_a_failed_reload_stay_refused_after_a_crash(tmp_path):
    app = {"python": UNRULY, "isolation": "stateless"}
    with node(tmp_path, {"app": app}, 1) as host:
        write_config(tmp_path / "mcp.json", {"app": app, "added": app})
        host.logged("Applied the edited")
        assert Client("stateless", f"{host.url}/added").tool("pid")
        # The first crash shows that the master has read the good edit, before the file is overwritten.
        for slip in (None, {"python": "absent.py:server"}):
            if slip:
                write_config(tmp_path / "mcp.json", {"app": slip})
                host.logged("The edit was not applied")
                host.process.send_signal(signal.SIGHUP)
                host.logged("The reload failed")
            (worker,) = wait_for_workers(host, 1)
            os.kill(worker, signal.SIGKILL)
            wait_for(lambda worker=worker: not is_running(worker) and wait_for_workers(host, 1))
        assert statuses(host).keys() == {"app", "added"}
        assert Client("stateless", f"{host.url}/app").tool("pid")


def test_a_crashed_workers_replacement_takes_no_call_until_it_can_serve(tmp_path):
    outage = tmp_path / "outage"
    with node(tmp_path, {"app": {"python": UNRULY, "isolation": "stateless"}}, 2, OUTAGE=outage) as host:
        pids = wait_for_workers(host, 2)
        client = Client("stateless", host.url)
        survivor = int(client.tool("pid"))
        (killed,) = pids - {survivor}
        outage.touch()
        os.kill(killed, signal.SIGKILL)
        host.logged("the database is down")
        assert {client.tool("pid") for _ in range(30)} == {str(survivor)}
        host.logged("the others go on without it")
        outage.unlink()
        assert survivor in wait_for_workers(host, 2)
        os.kill(survivor, signal.SIGSTOP)  # The kernel may give one worker every connection.
        try:
            assert client.tool("pid") != str(survivor)
        finally:
            os.kill(survivor, signal.SIGCONT)


def test_a_reload_reads_the_env_file_again_for_all_but_the_settings(tmp_path):
    (env_file := tmp_path / ".env").write_text("TOKEN=old\nGONE=1\nGIVEN=file\nWORK_DIR_DENY=old")
    with serve(UNRULY, "--isolation", "stateless", env={"MOORAGE_ENV_FILE": env_file, "GIVEN": "shell"}) as host:
        client = Client("stateless", host.url)
        env_file.write_text("TOKEN=new\nADDED=1\nGIVEN=file\nWORK_DIR_DENY=new")
        old = wait_for_workers(host, 1)
        host.process.send_signal(signal.SIGHUP)
        host.logged("Reloaded")
        assert wait_for_workers(host, 1) != old
        expected = {"TOKEN": "new", "ADDED": "1", "GONE": "unset", "GIVEN": "shell", "WORK_DIR_DENY": "old"}
        assert {name: client.tool("variable", name=name) for name in expected} == expected


def test_only_a_reload_that_succeeds_changes_a_python_servers_variables(tmp_path):
    (env_file := tmp_path / ".env").write_text("TOKEN=good")
    app = {"python": UNRULY, "isolation": "stateless"}
    with node(tmp_path, {"app": app}, 1, MOORAGE_ENV_FILE=env_file) as host:
        client = Client("stateless", f"{host.url}/app")
        env_file.write_text(f"TOKEN=bad\nOUTAGE={env_file}")
        write_config(tmp_path / "mcp.json", {"app": app, "added": entry(plain())})
        host.logged("Applied the edited")
        assert client.tool("variable", name="TOKEN") == "good"
        host.process.send_signal(signal.SIGHUP)
        host.logged("The reload failed")
        (worker,) = wait_for_workers(host, 1)
        os.kill(worker, signal.SIGKILL)
        wait_for(lambda: not is_running(worker) and wait_for_workers(host, 1))
        assert client.tool("variable", name="TOKEN") == "good"
