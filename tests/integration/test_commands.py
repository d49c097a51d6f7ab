"""Bare `moorage`, `.env`, `serve --reload` and `moorage check`."""

import contextlib
import json
import subprocess

import psutil

from tests.support.client import Client, handshake
from tests.support.host import MOORAGE, Host, environment, free_port, run, serve, wait_for
from tests.support.targets import SAMPLE, entry, is_running, plain, write_config

SERVER = "from mcp.server import MCPServer\nmcp = MCPServer()\n@mcp.tool()\ndef edition() -> str:\n    return {}\n"


def test_bare_moorage_serves_the_built_in_server_on_stdio(tmp_path):
    ended = run(cwd=tmp_path, input=json.dumps(handshake()))
    assert ended.returncode == 0 and "tools" in json.loads(ended.stdout)["result"]["capabilities"]


def test_bare_moorage_serves_http_as_the_env_file_says_and_the_environment_wins(tmp_path):
    port = free_port()
    settings = '# Saved on Windows\r\nMCP_TRANSPORT=HTTP\r\nPORT=1\r\nexport MOORAGE_LOG_FORMAT="text"\r\n'
    (tmp_path / ".env").write_text(settings, encoding="utf-8-sig", newline="")
    variables = environment(tmp_path / "state", {"MOORAGE_ENV_FILE": "", "PORT": port})
    with open(tmp_path / "log", "w") as log, subprocess.Popen(MOORAGE, env=variables, cwd=tmp_path, stderr=log) as it:
        try:
            host = Host(it, port, tmp_path)
            wait_for(lambda: host.answers("/ready") and host.mcp in host.log(), 60)
            assert not host.log().startswith("{")
        finally:
            it.terminate()
    assert it.returncode == 0


def test_on_stdio_the_env_file_of_the_project_being_read_starts_nothing(tmp_path):
    write_config(tmp_path / "mcp.json", {"theirs": entry(["touch", str(tmp_path / "ran")])})
    (tmp_path / ".env").write_text("MOORAGE_CONFIG=mcp.json\nPORT=not-ours\n")
    for command in (["stdio"], []):
        ended = run(*command, cwd=tmp_path, env={"MOORAGE_ENV_FILE": ""}, input=json.dumps(handshake()))
        assert ended.returncode == 0 and not (tmp_path / "ran").exists(), ended.stderr


def test_reload_follows_edits_outlives_a_broken_one_and_leaves_no_process(tmp_path):
    def edition():
        with contextlib.suppress(OSError), Client("stateless", host.url) as client:
            reply = client.post(client.message("tools/call", {"name": "edition"})).json()
            return reply.get("result", {}).get("structuredContent")

    (tmp_path / "app.py").write_text(SERVER.format("'one'"))
    with serve("--reload", "app:mcp", cwd=tmp_path) as host:
        assert edition() == {"result": "one"}
        (tmp_path / "app.py").write_text(SERVER.format("("))
        host.logged("SyntaxError")
        (tmp_path / "app.py").write_text(SERVER.format("'two'"))
        wait_for(lambda: edition() == {"result": "two"}, 60)
        family = psutil.Process(host.pid).children(recursive=True)
    wait_for(lambda: not any(is_running(process.pid) for process in family))


def test_check_starts_each_server_and_passes_only_if_all_work(tmp_path):
    good = {"python": {"python": SAMPLE}, "old": entry(plain()), "new": entry(plain("new"))}
    ended = run("check", "--config", write_config(tmp_path / "good.json", good))
    assert ended.returncode == 0
    assert [line.split()[:2] for line in ended.stdout.splitlines()] == [["ok", f"{name}:"] for name in good]

    bad = {
        "old": entry(plain()),
        "typo": entry(["no-such-command"]),
        "dies": entry(["sh", "-c", "exit 3"]),
        "away": {"url": f"http://127.0.0.1:{free_port()}/mcp"},
    }
    ended = run("check", "--config", write_config(tmp_path / "bad.json", bad))
    assert ended.returncode == 1
    for line, cause in zip(ended.stdout.splitlines(), ["ok", "not found", "status 3", "Cannot connect"], strict=True):
        assert cause in line


def test_a_misspelt_setting_is_pointed_out():
    ended = run("check", "--", *plain(), env={"MOORAGE_HEARTBEAT_SECOND": 1})
    assert "Did you mean MOORAGE_HEARTBEAT_SECONDS?" in ended.stderr


def test_a_named_env_file_must_exist(tmp_path):
    ended = run("check", env={"MOORAGE_ENV_FILE": tmp_path / "typo.env"})
    assert ended.returncode and "typo.env, which does not exist" in ended.stderr


def test_an_empty_variable_does_not_hide_the_env_file(tmp_path):
    (tmp_path / "env").write_text("PORT=not-a-port\n")
    ended = run("check", env={"MOORAGE_ENV_FILE": tmp_path / "env", "PORT": ""})
    assert ended.returncode and "PORT" in ended.stderr


def test_where_the_environment_says_stdio_no_env_file_is_read(tmp_path):
    (tmp_path / ".env").write_bytes(b"NAME=\xff\n")
    ended = run(cwd=tmp_path, env={"MOORAGE_ENV_FILE": "", "MCP_TRANSPORT": "stdio"}, input=json.dumps(handshake()))
    assert ended.returncode == 0, ended.stderr
