"""On stdio, stdout carries the protocol and nothing else, and the process ends cleanly however it is told to."""

import json
import signal
import socket
import subprocess

import pytest

from tests.support.client import WAIT, Client, handshake, host_error, request, stdio, text_of
from tests.support.host import MOORAGE, environment, run, wait_for
from tests.support.targets import SAMPLE, entry, is_running, plain, write_config

CHILD = ["--", *plain()]
ADD = request(1, "tools/call", {"name": "add", "arguments": {"a": 2, "b": 3}})


FAILS_LATER = """
import asyncio, contextlib
from mcp.server import MCPServer
was_cut = asyncio.Event()
async def watch():
    await was_cut.wait()
    raise ConnectionError("the link was cut")
@contextlib.asynccontextmanager
async def lifespan(_):
    async with asyncio.TaskGroup() as group:
        group.create_task(watch())
        yield
mcp = MCPServer(lifespan=lifespan)
@mcp.tool()
async def cut():
    was_cut.set()
"""


def lines(*messages):
    return "".join(json.dumps(message) + "\n" for message in messages)


def replies(output):
    return [json.loads(line) for line in output.splitlines()]


def test_a_stray_print_goes_to_stderr_and_a_subprocess_cannot_eat_the_input():
    with stdio(SAMPLE) as process, Client("stdio", process) as client:
        assert client.tool("noise") == "done"
        assert client.tool("add", a=1, b=1) == "2"
        assert "printed by a tool" in process.log() and "printed by a subprocess" in process.log()


def test_a_print_at_import_does_not_reach_stdout(tmp_path):
    (tmp_path / "loud.py").write_text("print('loading')\nfrom mcp.server import MCPServer\nmcp = MCPServer()")
    ended = run("stdio", "loud:mcp", cwd=tmp_path, input=lines(handshake()))
    assert [reply["id"] for reply in replies(ended.stdout)] == [0] and "loading" in ended.stderr


@pytest.mark.parametrize("target", [[SAMPLE], CHILD], ids=["python", "child"])
@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGTERM], ids=["end of input", "INT", "TERM"])
def test_it_exits_cleanly_and_leaves_no_process(target, ending, tmp_path):
    with stdio(*target) as process, Client("stdio", process) as client:
        pid = client.tool("pid")
        if ending:
            call = client.hold(tmp_path / "gate")
            process.send_signal(ending)
            assert "shut down" in host_error(client.finish(call))
        else:
            process.stdin.close()
        assert process.wait(WAIT) == 0
        assert "Traceback" not in process.log() and not is_running(pid)


def test_a_tool_stuck_in_a_thread_does_not_hold_up_the_exit(tmp_path):
    source = "import time\nfrom mcp.server import MCPServer\nmcp = MCPServer()\n@mcp.tool()\ndef stuck():\n"
    (tmp_path / "stuck.py").write_text(source + "    print('now stuck')\n    time.sleep(600)\n")
    with stdio(f"{tmp_path}/stuck.py:mcp") as process, Client("stdio", process) as client:
        client.start("stuck")
        wait_for(lambda: "now stuck" in process.log())
        process.terminate()
        assert process.wait(WAIT) == 0


def test_it_exits_and_says_why_when_a_lifespan_fails_later(tmp_path):
    (tmp_path / "late.py").write_text(FAILS_LATER)
    with stdio(f"{tmp_path}/late.py:mcp") as process, Client("stdio", process) as client:
        client.start("cut")
        assert process.wait(WAIT) == 1
        assert "the link was cut" in process.log() and "recovered" not in process.log()


def test_it_exits_when_nobody_reads_its_output():
    with stdio(*CHILD) as process:
        process.stdout.close()
        process.stdin.write(lines(handshake()).encode())
        process.stdin.flush()
        assert process.wait(WAIT) == 0 and "Traceback" not in process.log()


def test_it_exits_when_its_client_leaves_while_the_server_is_still_starting():
    with stdio("--", *plain("old", "hang")) as process:
        process.stdin.close()
        assert process.wait(WAIT) == 0


def test_files_serve_as_stdin_and_stdout(tmp_path):
    sums = [ADD | {"id": number} for number in range(1, 901)]
    (tmp_path / "in").write_text(lines(handshake(), *sums).replace("\n", "\r\n").rstrip())
    with open(tmp_path / "in") as stdin, open(tmp_path / "out", "w") as stdout:
        assert run("stdio", *CHILD, stdin=stdin, stdout=stdout).returncode == 0
    _welcome, *answers = replies((tmp_path / "out").read_text())
    assert {reply["id"]: text_of(reply) for reply in answers} == dict.fromkeys(range(1, 901), "5")


def test_sockets_serve_as_stdin_and_stdout_as_node_gives_them(tmp_path):
    (to_host, stdin), (from_host, stdout) = socket.socketpair(), socket.socketpair()
    command = [*MOORAGE, "stdio", *CHILD]
    with to_host, from_host, subprocess.Popen(command, env=environment(tmp_path), stdin=stdin, stdout=stdout) as host:
        stdin.close()
        stdout.close()
        to_host.sendall(lines(handshake(), ADD).encode())
        to_host.shutdown(socket.SHUT_WR)
        assert text_of(replies(from_host.makefile().read())[1]) == "5"
    assert host.returncode == 0


def test_a_bad_line_is_answered_and_the_session_goes_on(tmp_path):
    bad = [b"{not json", b'"\xff"', b"[" * 500, b"x" * 5000, b'{"id":7,"method":"ping"}', lines(ADD).encode(), b" "]
    (tmp_path / "in").write_bytes(b"\n".join([*bad, lines(handshake(), ADD).encode()]))
    with open(tmp_path / "in") as stdin:
        *errors, _welcome, answer = replies(
            run("stdio", *CHILD, stdin=stdin, env={"MOORAGE_MAX_BODY_BYTES": 1000}).stdout
        )
    causes = ["not valid JSON", "UTF-8", "nested", "MOORAGE_MAX_BODY_BYTES", "jsonrpc", "`initialize` first"]
    for error, cause in zip(errors, causes, strict=True):
        assert cause in host_error(error)
    assert errors[4]["id"] == 7 and text_of(answer) == "5"


def test_a_batch_gets_one_line_of_replies():
    output = run("stdio", *CHILD, input=lines(handshake("2025-03-26"), [ADD, ADD | {"id": 2}])).stdout
    assert [(reply["id"], text_of(reply)) for reply in replies(output)[1]] == [(1, "5"), (2, "5")]


def test_when_its_child_dies_the_call_fails_and_it_exits_with_an_error():
    with stdio(*CHILD) as process, Client("stdio", process) as client:
        assert "status 7" in host_error(client.finish(client.start("crash")))
        assert process.wait(WAIT) == 1


def test_a_server_that_cannot_start_is_an_error_on_stderr():
    ended = run("stdio", "--", "no-such-command", input=lines(handshake()))
    assert ended.returncode == 1 and "no-such-command" in ended.stderr


def test_one_of_several_servers_must_be_chosen(tmp_path):
    config = write_config(tmp_path / "mcp.json", {"first": entry(plain()), "second": entry(plain())})
    ended = run("stdio", "--config", config)
    assert ended.returncode == 1 and "--server" in ended.stderr and "first, second" in ended.stderr


@pytest.mark.parametrize("request_id", [7, "seven"])
@pytest.mark.parametrize("id_first", [True, False])
def test_an_oversized_call_is_refused_under_its_own_id(request_id, id_first):
    rest = {"method": "tools/call", "params": {"arguments": {"id": 1, "text": "x" * 5000, "more": {"id": 2}}}}
    own = {"jsonrpc": "2.0", "id": request_id}
    message = own | rest if id_first else rest | own
    (error,) = replies(run("stdio", *CHILD, input=lines(message), env={"MOORAGE_MAX_BODY_BYTES": 1000}).stdout)
    assert error["id"] == request_id and "MOORAGE_MAX_BODY_BYTES" in host_error(error)
