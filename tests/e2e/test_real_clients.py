"""The clients that people use, through nginx with a key."""

import json
import shlex

import fastmcp
import pytest

from tests.clients import official
from tests.clients.applications import User
from tests.clients.official import call, text_of
from tests.e2e.stack import FRONTS, address, checkout
from tests.support.host import MOORAGE
from tests.support.nginx import nginx
from tests.support.targets import write_config

SOURCE = "service/moorage/protocol/lines.py"
# A call of each built-in tool, and something that its answer must hold.
EVERY_TOOL = [
    (call("add", a=1200, b=34), "1234"),
    (call("read_summary", path=SOURCE), "Line framing for pipes"),
    (call("multiply", a=111, b=7), "777"),
    (call("calculate", expression="2^10"), "1024"),
    (call("get_greeting", name="Ada"), "Ada"),
    (call("get_server_info"), "search_code"),
    (call("get_time", timezone="Asia/Tokyo"), "+09:00"),
    (call("process_text", text="quay", operation="upper"), "QUAY"),
    (call("search_files", pattern="nginx/*.conf"), "nginx/proxy.conf"),
    (call("search_code", query="class Oversized", directory="service"), "lines.py"),
    (call("file_stats", path=SOURCE), "lines"),
    (call("analyze_file", path=SOURCE, analysisType="structure"), "Oversized"),
    (call("analyze_project", directory="service/moorage/protocol"), "wire.py"),
]
NAMES = {made["name"] for made, _ in EVERY_TOOL}
CALLS = [made for made, _ in EVERY_TOOL]
PATHS = {"streamable_http": "/mcp", "sse": "/sse"}


@pytest.fixture(scope="module")
def stack(docker):
    with checkout() as stack:
        stack.up()
        yield stack


@pytest.fixture
def user(stack, tmp_path):
    return User(tmp_path, stack.key)


def assert_every_tool_worked(tools, texts):
    assert set(tools) == NAMES
    for (made, expected), text in zip(EVERY_TOOL, texts, strict=True):
        assert expected in text, made


def test_claude_code_connects_with_the_line_that_make_up_prints(stack, user):
    program, *args = shlex.split(stack.lines[0])
    assert program == "claude"
    user.claude(*args)
    user.claude("mcp", "add", "--transport", "sse", "older", f"{stack.url}/sse", "--header", f"X-API-Key: {stack.key}")
    user.claude("mcp", "add", "--transport", "http", "wrong", f"{stack.url}/mcp", "--header", "Authorization: Bearer x")

    # It exits with 0 whether or not a server works.
    listing = user.claude("mcp", "list")
    connected = {line.partition(":")[0] for line in listing.splitlines() if line.endswith(" Connected")}
    assert "wrong:" in listing
    assert connected == {"moorage", "older"}, listing


@pytest.mark.parametrize(("era", "version"), [("legacy", official.SESSIONS), ("modern", official.STATELESS)])
def test_the_inspector_in_both_eras(stack, user, tmp_path, era, version):
    # The Inspector does not print the revision that it speaks, so one more proxy notes it.
    versions = tmp_path / "versions"
    noting = f"access_log {versions} versions;"
    with nginx(stack.url, noting, http="log_format versions $http_mcp_protocol_version;") as url:
        options = [f"{url}/mcp", "--transport", "http", "--protocol-era", era]
        options += ["--header", f"Authorization: Bearer {stack.key}"]
        listed = user.inspector(*options, "--method", "tools/list", "--strict")
        added = user.inspector(*options, "--method", "tools/call", "--tool-name", "add", "--tool-arg", "a=1200", "b=34")
    assert {tool["name"] for tool in listed["tools"]} == NAMES
    assert "1234" in text_of(added)
    assert set(versions.read_text().split()) - {"-"} == {version}


@pytest.mark.parametrize("transport", PATHS)
@pytest.mark.parametrize("client", [User.typescript1, User.python1])
def test_version_1_of_each_sdk(stack, user, client, transport):
    assert_every_tool_worked(**client(user, transport, stack.url + PATHS[transport], CALLS))


@pytest.mark.parametrize("front", FRONTS)
@pytest.mark.parametrize("client", official.CLIENTS)
async def test_version_2_of_each_sdk(stack, use_key_of, client, front):
    use_key_of(stack)
    report = await client(address(stack.url, front), CALLS)
    assert report["protocolVersion"] == official.FRONTS[front]
    assert not any(result.get("isError") for result in report["results"])
    assert_every_tool_worked([tool["name"] for tool in report["tools"]], map(text_of, report["results"]))


@pytest.mark.parametrize("path", PATHS.values())
async def test_fastmcp(stack, path):
    async with fastmcp.Client(stack.url + path, auth=stack.key) as client:
        tools = await client.list_tools()
        results = [await client.call_tool(made["name"], made["arguments"]) for made in CALLS]
    assert_every_tool_worked([tool.name for tool in tools], [result.content[0].text for result in results])


@pytest.mark.parametrize("transport", PATHS)
def test_langchain_loads_and_calls_every_tool(stack, user, transport):
    assert_every_tool_worked(**user.python1(transport, stack.url + PATHS[transport], CALLS, kind="langchain"))


def as_a_desktop_application(user, *args, **env):
    entry = {"command": MOORAGE[0], "args": ["stdio", *map(str, args)], "env": env, "cwd": "/"}
    return user.typescript1("stdio", json.dumps(entry), CALLS)


def test_moorage_stdio_with_a_url_and_headers_in_a_file(stack, user, tmp_path):
    remote = {"url": f"{stack.url}/mcp", "headers": {"Authorization": "Bearer ${REMOTE_KEY}"}}
    config = write_config(tmp_path / "remote.json", {"remote": remote})
    assert_every_tool_worked(**as_a_desktop_application(user, "--config", config, REMOTE_KEY=stack.key))


def test_moorage_stdio_with_only_a_url(stack, user):
    # A URL alone carries no key, so here a gateway adds it.
    with nginx(stack.url, f'proxy_set_header Authorization "Bearer {stack.key}";') as url:
        assert_every_tool_worked(**as_a_desktop_application(user, f"{url}/mcp"))
