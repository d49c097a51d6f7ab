"""Children that crash, hang, ignore TERM, flood or stop reading harm nobody else, and none is left behind."""

import json
import os
import signal
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.support.client import HTTP_FRONTS, Client, Response, handshake, host_error, refusal, text_of
from tests.support.host import serve, wait_for
from tests.support.targets import entry, is_running, plain, serve_all, statuses, workers

SECRET = "token-of-the-child"
PEM = "-----BEGIN KEY-----\nbody-of-the-key\n-----END KEY-----"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("supervision")


@pytest.fixture(scope="module")
def host(folder):
    servers = {
        "own": entry(plain(), default=True, env={"TOKEN": SECRET, "PEM": PEM}, cwd=str(folder)),
        "calm": entry(plain(), isolation="shared"),
        "crashy": entry(plain(), isolation="shared"),
        "looping": entry(["sh", "-c", f"echo started >> {folder}/starts; exit 3"]),
        "ungrateful": entry(plain("old", "ungrateful", "silent"), env={"TOKEN": SECRET}),
        "typo": entry(["no-such-command"]),
        "hung": entry(plain("old", "hang"), startTimeoutSeconds=0.5),
        **{quirk: entry(plain("old", quirk)) for quirk in ("stubborn", "fragile", "silent")},
        "echoes": entry(plain("old", "echoes"), isolation="shared"),
    }
    limits = {"MOORAGE_MAX_RESULT_BYTES": 1_000_000, "MOORAGE_MAX_BACKLOG_BYTES": 1_000_000}
    with serve_all(servers, limits | {"OUR_SECRET": "ours"}) as host:
        yield host
        assert "Traceback" not in host.log()


@pytest.fixture
def client(host):
    with Client("sessions", host.url) as client:
        yield client
        client.delete()
    assert Client("stateless", f"{host.url}/calm").tool("add", a=1, b=1) == "2"


def test_a_child_gets_a_minimal_environment_its_own_env_and_no_socket_of_ours(client, folder):
    seen = json.loads(client.tool("inspect"))
    assert (seen["env"]["TOKEN"], seen["env"]["PATH"], seen["cwd"]) == (SECRET, os.environ["PATH"], str(folder))
    assert not [name for name in seen["env"] if name.startswith(("MOORAGE_", "OUR_", "PYTEST_"))]
    assert psutil.Process(int(client.tool("pid"))).net_connections() == []


def test_stderr_is_logged_under_the_servers_name_without_its_secrets(host, client):
    client.tool("stderr", text=f"{PEM}\nsigning in with {SECRET}\n")
    assert host.logged("signing in with")["server"] == "own"
    assert SECRET not in host.log() and "body-of-the-key" not in host.log()


@pytest.mark.parametrize(
    "noise", ["Listening...\n", '{"level":"info"}\n', "[1]\n", "{broken\n", "50%... ", "{'a': 1}", '{"level":"info"}']
)
def test_noise_on_stdout_is_skipped_with_or_without_a_line_ending(host, client, noise):
    assert client.tool("noise", text=noise) == "done"
    if noise.endswith("\n"):
        assert host.logged(noise.strip())["server"] == "own"


def test_a_child_that_prints_what_it_receives_is_not_taken_at_its_word(host):
    with Client("sessions", f"{host.url}/echoes") as client:
        call = client.hold(gate := host.state_dir / "echoes")
        client.tool("add", a=1, b=1)
        gate.touch()
        assert text_of(client.finish(call)) == "released" and call.events == []


@pytest.mark.parametrize("pipe", ["noise", "stderr"])
@pytest.mark.parametrize("text", ["a flood\n", "no line ending "])
def test_a_flood_is_logged_at_a_bounded_rate_and_the_call_is_answered(host, client, pipe, text):
    before = len(host.log())
    assert client.tool(pipe, text=text * 10_000 + "\n" * text.count("\n"), times=20 if "\n" in text else 5) == "done"
    assert len(host.log()) - before < 1_000_000


def test_an_oversized_result_fails_its_call_and_no_other(client):
    assert "MOORAGE_MAX_RESULT_BYTES" in host_error(client.finish(client.start("big", size=3_000_000)))
    assert client.tool("add", a=1, b=1) == "2"


@pytest.mark.parametrize(
    "body", ['"nothing":1', '"result":{"cut', '"result":' + "[" * 50_000 + "]" * 50_000], ids=["empty", "cut", "deep"]
)
def test_an_answer_that_cannot_be_read_fails_its_call_at_once(client, body):
    assert '"own"' in host_error(client.finish(client.start("raw", json=body)))
    assert client.tool("add", a=1, b=1) == "2"


def test_a_child_that_stops_reading_has_a_bounded_backlog_and_is_still_stopped(client):
    pid = client.tool("pid")
    client.tool("stop_reading")
    waiting = client.start("echo", text="x" * 5_000_000)
    assert waiting.opened.wait(20)
    assert "MOORAGE_MAX_BACKLOG_BYTES" in refusal(client.post(client.message("ping")), 503)
    client.delete()
    assert "ended" in host_error(client.finish(waiting))
    wait_for(lambda: not is_running(pid))


def test_a_child_that_asks_without_reading_cannot_fill_the_workers_memory(host, client):
    before = workers(host)[0].memory_info().rss
    assert client.tool("pester", times=6000) == "done"
    assert workers(host)[0].memory_info().rss - before < 30_000_000


@pytest.mark.parametrize("front", HTTP_FRONTS)
def test_a_crash_fails_every_call_at_once_with_its_status_and_none_is_run_again(host, front, tmp_path):
    with Client(front, host.url) as client:
        held = client.hold(tmp_path / "gate")
        for call in (client.start("crash"), held):
            assert "status 7" in host_error(client.finish(call))
    assert "the last words" in host.logged("exited with status 7. Its last lines")["message"]
    assert Client("sessions", host.url).tool("count") == "1"
    assert (tmp_path / "gate.ledger").read_text() == "ran\n"


@pytest.mark.parametrize(("number", "name"), [(signal.SIGKILL, "SIGKILL"), (40, "40")])
def test_a_child_killed_by_a_signal_is_said_to_be(client, number, name):
    assert f"signal {name}" in host_error(client.finish(client.start("signal", number=number)))


def test_restarts_back_off_and_status_tells_the_truth(host):
    with Client("sessions", f"{host.url}/crashy") as client:
        for _ in range(8):
            reply = client.finish(client.start("crash"))
            if "keeps crashing" in host_error(reply):
                break
        assert reply["error"]["data"]["retryable"]
        status = statuses(host)["crashy"]
        assert status["state"] == "failed" and "status 7" in status["problem"]


def test_a_server_that_never_starts_is_tried_again_ever_more_slowly(host, folder):
    def starts():
        return (folder / "starts").read_text().count("started")

    wait_for(lambda: starts() > 2)
    assert starts() < 20 + host.get("/health")["uptime"] / 10


@pytest.mark.parametrize(
    ("name", "cause"), [("typo", "'no-such-command' was not found"), ("hung", "START_TIMEOUT"), ("looping", "status 3")]
)
def test_a_broken_server_is_named_with_its_cause_while_the_others_serve(host, name, cause):
    status = host.get("/ready")["servers"]
    assert (status[name]["state"], status["calm"]["state"]) == ("failed", "ready") and cause in status[name]["problem"]
    assert cause in refusal(Response("POST", f"{host.url}/{name}/mcp", handshake()), 503)


@pytest.mark.parametrize("quirk", ["fragile", "silent"])
@pytest.mark.parametrize("front", ["sessions", "stateless"])
def test_an_old_child_that_dies_of_discovery_or_ignores_it_is_served(host, quirk, front):
    assert Client(front, f"{host.url}/{quirk}").tool("add", a=1, b=1) == "2"


def test_stopping_ends_a_whole_process_group_that_ignores_term(host):
    with Client("sessions", f"{host.url}/stubborn") as client:
        family = [client.tool("pid"), client.tool("grandchild")]
        client.delete()
        wait_for(lambda: not any(map(is_running, family)))


def test_a_crashed_childs_own_children_are_ended(client):
    orphan = client.tool("grandchild")
    client.finish(client.start("crash"))
    wait_for(lambda: not is_running(orphan))


def test_no_child_outlives_a_killed_worker():
    with serve("--", "sh", "-c", '"$@"; true', "sh", *plain("old", "stubborn")) as host:
        client = Client("sessions", host.url)
        family = [client.tool("pid"), client.tool("grandchild")]
        (worker,) = workers(host)
        family += [process.pid for process in worker.children(recursive=True)]
        worker.kill()
        wait_for(lambda: not any(map(is_running, family)))
        wait_for(lambda: host.answers("/ready"), 60)
        (worker,) = workers(host)
        worker.kill()  # Its stubborn spare would only slow the test's end.


def test_a_refused_handshake_is_reported_without_the_secret_that_it_quotes(host):
    assert "The key ${TOKEN} is invalid" in wait_for(lambda: statuses(host)["ungrateful"]["problem"])
    assert SECRET not in host.log()


def test_a_worker_is_replaced_though_the_disk_is_full():
    with tempfile.TemporaryDirectory() as temp, serve("--", *plain(), env={"TMPDIR": temp}) as host:
        (run_dir,), (worker,) = Path(temp).glob("moorage-*"), workers(host)
        (run_dir / "gone.unfinished").symlink_to("/dev/full")
        worker.kill()
        wait_for(lambda: host.answers("/ready"))
        assert workers(host) != [worker] and Client("sessions", host.url).tool("add", a=1, b=1) == "2"
