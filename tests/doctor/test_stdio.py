"""`moorage doctor -- COMMAND`."""

import json
import shlex
import sys

import pytest

from tests.doctor.faulty import HELLO
from tests.doctor.reports import doctor_of_command
from tests.support.targets import is_running, plain

SOUND = {"start", "stdout", "framing", "handshake", "tools", "latency", "ids", "exit"}
ANSWER = {"jsonrpc": "2.0", "id": 1, "result": HELLO}


def shell(script):
    """SERVER stands for a sound server."""
    return ["sh", "-c", script.replace("SERVER", shlex.join(plain()))]


@pytest.mark.parametrize("era", ["old", "new"])
def test_a_sound_server_passes(era):
    report = doctor_of_command(plain(era), "--call", "add", "--args", '{"a": 1, "b": 2}')
    assert report.named("passed") == SOUND | {"call"}, report
    assert ("2026-07-28" in report.checks["handshake"]["evidence"]) == (era == "new")


def test_an_sdk_server_that_prints_to_stdout():
    script = "print('Starting up', flush=True); from tests.doctor.plain_sdk import server; server.run()"
    report = doctor_of_command([sys.executable, "-c", script])
    evidence, fix = report.only_failure("stdout", "server")
    assert "'Starting up'" in evidence
    assert "stderr" in fix
    assert {"handshake", "tools", "exit"} <= report.named("passed")


@pytest.mark.parametrize("script", ["printf noise; SERVER", "SERVER; printf noise"])
def test_noise_without_a_line_ending(script):
    assert "The first is 'noise" in doctor_of_command(shell(script)).only_failure("stdout", "server")[0]


@pytest.mark.parametrize(
    ("output", "words"),
    [
        (f"Content-Length: 120\r\n\r\n{json.dumps(ANSWER)}", "Content-Length"),
        (json.dumps(ANSWER, indent=2) + "\n", "several lines"),
        (json.dumps(ANSWER), "without a newline"),
    ],
)
def test_bad_framing(output, words):
    report = doctor_of_command(shell(f"printf %s {shlex.quote(output)}; cat >/dev/null"), "--timeout", 1)
    assert words in report.only_failure("framing", "server")[0]


def test_a_slow_start_is_a_warning():
    report = doctor_of_command(shell("sleep 5.1; SERVER"))
    assert (report.named("failed"), report.named("warning")) == (set(), {"start"}), report


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["no-such-program"], "was not found"),
        (shell("echo 'TOKEN is not set' >&2; exit 3"), "TOKEN is not set"),
        (shell("cat >/dev/null"), "no answer to initialize"),
    ],
)
def test_a_server_that_does_not_start(command, words):
    report = doctor_of_command(command, "--timeout", 2)
    assert words in report.only_failure("start", "server")[0]
    assert not report.named("passed")


def test_a_server_that_outlives_its_input_is_named_and_ended(tmp_path):
    report = doctor_of_command(shell(f"SERVER; sleep 60 & echo $! >{tmp_path}/pid; wait"), "--timeout", 3)
    assert "still ran" in report.only_failure("exit", "server")[0]
    assert not is_running((tmp_path / "pid").read_text())


def test_an_exit_with_an_error():
    assert "status 4" in doctor_of_command(shell("SERVER; exit 4")).only_failure("exit", "server")[0]
