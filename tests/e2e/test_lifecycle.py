"""Starting and stopping the stack, with good settings and bad."""

import json
import re
import socket

import httpx2
import pytest

from moorage.config.settings import Settings
from tests.e2e.calls import accepts, post, request, result_of
from tests.e2e.stack import run, share
from tests.support.client import bearer


def refusal(stack, *args):
    failed = stack.make("up", *args, check=False)
    assert failed.returncode != 0
    assert "claude mcp add" not in failed.stdout
    return failed.stderr


def services_of(stack):
    return json.loads(stack.compose("config", "--format", "json").stdout)["services"]


def configure(stack, **servers):
    (stack.folder / "servers.json").write_text(json.dumps({"mcpServers": servers}))
    share(stack.folder / "servers.json")
    stack.set(MOORAGE_CONFIG="servers.json")


def test_work_dir_and_the_key_outlive_make_deploy_and_the_key_make_down(fresh):
    project = fresh.folder.parent / "my project"
    project.mkdir()
    (project / "hello.txt").write_text("hello")
    share(project)

    fresh.up("WORK_DIR=../my project")
    key = fresh.key
    assert result_of(post(fresh.url, "read_summary", {"path": "hello.txt"}, bearer(key)))["content"] == "hello"

    deployed = fresh.make("deploy", "MOORAGE_MAX_BODY_BYTES=5000")
    assert result_of(post(fresh.url, "read_summary", {"path": "hello.txt"}, bearer(key)))["content"] == "hello"
    assert "nginx keeps its old settings" in deployed.stderr

    fresh.make("down")
    assert fresh.compose("ps", "--all", "--quiet").stdout.strip() == ""
    fresh.up()
    assert accepts(fresh.url, key)


def test_make_down_lets_a_long_call_finish(fresh):
    configure(fresh, probe={"python": "tests/e2e/servers/probe.py:server"})
    fresh.set(MOORAGE_AUTH="off")
    fresh.up()
    assert fresh.key is None

    # Longer than the 10 s that Docker gives a container by default.
    with httpx2.stream("POST", f"{fresh.url}/mcp", timeout=60, **request("keep_silent", {"seconds": 13})) as call:
        fresh.make("down")
        call.read()
    assert result_of(call) == {"result": "awake"}


@pytest.mark.parametrize(
    ("settings", "seconds"),
    [
        ({}, "5m30s"),
        ({"MOORAGE_CALL_TIMEOUT_SECONDS": 20}, "50s"),
        ({"MOORAGE_CALL_TIMEOUT_SECONDS": 20, "MOORAGE_DRAIN_SECONDS": 5}, "35s"),
    ],
)
def test_the_grace_period_outlasts_the_drain(fresh, settings, seconds):
    fresh.set(**settings)
    assert services_of(fresh)["service"]["stop_grace_period"] == seconds


def test_every_setting_reaches_the_service_unless_the_stack_decides_it(fresh):
    decided = {"MCP_TRANSPORT", "MOORAGE_CONFIG", "MOORAGE_HOST", "MOORAGE_STATE_DIR", "PORT", "WORK_DIR"}
    passed = services_of(fresh)["service"]["environment"]
    assert {Settings.variable(field) for field in Settings.model_fields} - passed.keys() == decided


def test_a_store_of_ones_own_leaves_valkey_out(fresh):
    assert "valkey" in services_of(fresh)
    fresh.set(MOORAGE_STORE_URL="valkeys://store.example.com")
    assert services_of(fresh).keys() == {"service", "nginx"}
    assert services_of(fresh)["service"]["environment"]["MOORAGE_STORE_URL"] == "valkeys://store.example.com"


@pytest.mark.parametrize(
    ("settings", "added"),
    [
        ({"DASHBOARDS": ""}, {"grafana", "jaeger", "prometheus"}),
        ({"TLS": "acme", "MOORAGE_PUBLIC_URL": "https://mcp.example.com"}, {"certificates"}),
        ({"TLS": "off"}, set()),
    ],
)
def test_settings_add_the_dashboards_and_tls(fresh, settings, added):
    fresh.set(**settings)
    assert services_of(fresh).keys() == {"service", "nginx", "valkey"} | added


def test_a_named_image_that_is_missing_is_not_built_in_its_place(fresh):
    image = f"{fresh.project}-missing"
    assert f"The image {image} is not available" in refusal(fresh, f"NGINX_IMAGE={image}", "PULL_POLICY=never")


@pytest.mark.parametrize("command", ["deploy", "smoke"])
def test_commands_that_need_a_running_stack_say_so(fresh, command):
    assert "The stack is not running" in fresh.make(command, check=False).stderr


def test_make_up_fails_when_no_server_can_start_and_says_why(fresh):
    configure(fresh, crashing={"command": "sh", "args": ["-c", "exit 7"]})
    assert re.search("crashing.* cannot serve: .*7", refusal(fresh))


def test_a_missing_workspace_or_config_file_is_named(fresh):
    assert 'WORK_DIR is "no such", which is not a folder' in refusal(fresh, "WORK_DIR=no such")
    assert 'CONFIG is "no such", which is not a file' in refusal(fresh, "CONFIG=no such")


def test_a_workspace_that_the_service_cannot_read_is_named(fresh):
    private = fresh.folder / "private"
    private.mkdir(mode=0o700)
    assert f"cannot read {private}" in refusal(fresh, "WORK_DIR=private")


def test_a_bad_setting_is_named(fresh):
    assert "MOORAGE_MAX_SESSIONS" in refusal(fresh, "MOORAGE_MAX_SESSIONS=many", "MOORAGE_AUTH=off")
    assert "MOORAGE_DRAIN_SECONDS" in refusal(fresh, "MOORAGE_DRAIN_SECONDS=long")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("MOORAGE_MAX_BODY_BYTES=10m", "MOORAGE_MAX_BODY_BYTES is '10m'. Set it to a whole number"),
        ("MOORAGE_TRUSTED_PROXIES=10.0.0.0/8, all;", "MOORAGE_TRUSTED_PROXIES has 'all;'"),
        ("MOORAGE_PUBLIC_URL=https://a;b/", "MOORAGE_PUBLIC_URL is not valid"),
    ],
)
def test_nginx_refuses_a_bad_setting(docker, setting, message):
    failed = run("docker", "run", "--rm", "--network", "none", "--env", setting, "moorage-nginx", check=False)
    assert failed.returncode == 2
    assert message in failed.stderr


def test_a_busy_port_is_named_with_the_setting_that_changes_it(fresh):
    with socket.create_server(("127.0.0.1", fresh.port)):
        message = refusal(fresh)
    assert f"127.0.0.1:{fresh.port}" in message
    assert "PORT=" in message
