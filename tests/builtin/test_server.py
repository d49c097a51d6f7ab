"""The server as a whole: what it declares, how it starts, and how it ends."""

import json
import os
import re
import subprocess
import sys

import psutil
import pytest
from mcp import Client, StdioServerParameters
from mcp_types import PromptReference, ResourceTemplateReference

from moorage import __version__
from moorage.builtin import server
from moorage.builtin.services import lifespan
from tests.builtin.support import Workspace, until, write
from tests.support.host import ROOT

RUN = "from moorage.builtin import server; server.run()"
# Each tool's required arguments, and the defaults that callers rely on.
SIGNATURES = {
    "read_summary": (["path"], {"maxLines": 50, "startLine": 1}),
    "search_files": (["pattern"], {"directory": ".", "maxResults": 100}),
    "search_code": ([], {"query": None, "pattern": None, "directory": ".", "maxResults": 100}),
    "file_stats": (["path"], {"recursive": False}),
    "analyze_file": (["path", "analysisType"], {}),
    "analyze_project": ([], {"directory": "."}),
    "add": (["a", "b"], {}),
    "multiply": (["a", "b"], {}),
    "get_greeting": (["name"], {}),
    "get_server_info": ([], {}),
    "process_text": (["text", "operation"], {}),
    "get_time": ([], {"timezone": "UTC"}),
    "calculate": (["expression"], {}),
}


async def test_every_tool_is_described_flat_read_only_and_documented(workspace):
    tools = (await workspace.client.list_tools()).tools
    assert [tool.name for tool in tools] == list(SIGNATURES)
    code_spans = re.findall(r"`[^`\n]+`", (ROOT / "docs/builtin.md").read_text())
    documented = set(re.findall(r"\w+", " ".join(code_spans)))
    for tool in tools:
        required, defaults = SIGNATURES[tool.name]
        properties = tool.input_schema["properties"]
        assert tool.input_schema.get("required", []) == required
        assert {name: properties[name]["default"] for name in defaults} == defaults
        assert tool.description
        assert tool.annotations.read_only_hint
        assert tool.output_schema["properties"]
        assert not re.search(r"\$ref|\$defs", json.dumps([tool.input_schema, tool.output_schema]))
        assert {tool.name, *properties} <= documented


async def test_the_server_describes_itself_in_a_tool_and_a_resource(workspace, monkeypatch):
    monkeypatch.setenv("MCP_TRANSPORT", "http")
    info = await workspace.call("get_server_info")
    assert (info["name"], info["version"], info["transport"]) == ("moorage", __version__, "http")
    assert info["tools"] == list(SIGNATURES)
    assert set(info["capabilities"]) == {name for name, value in workspace.client.server_capabilities if value}
    [resource] = (await workspace.client.list_resources()).resources
    assert json.loads((await workspace.client.read_resource(resource.uri)).contents[0].text) == info


async def test_paths_are_completed_one_name_at_a_time(workspace):
    workspace.write(dict.fromkeys([".env", "src/a.py", "src/deep/b.py", *(f"many/{n}" for n in range(150))], ""))
    [template] = (await workspace.client.list_resource_templates()).resource_templates

    async def complete(value):
        reference = ResourceTemplateReference(uri=template.uri_template)
        return (await workspace.client.complete(reference, {"name": "path", "value": value})).completion

    assert (await complete("")).values == ["many/", "src/"]
    assert (await complete("src/")).values == ["src/a.py", "src/deep/"]
    assert (await complete("../")).values == []
    many = await complete("many/")
    assert (len(many.values), many.total, many.has_more) == (100, 150, True)


async def test_the_review_prompt_keeps_the_code_in_one_block(workspace):
    prompt = await workspace.client.get_prompt("code_review", {"code": "a = '```'", "language": "Python"})
    assert prompt.messages[0].content.text.endswith("\n````python\na = '```'\n````")
    completed = await workspace.client.complete(
        PromptReference(name="code_review"), {"name": "language", "value": "ja"}
    )
    assert completed.completion.values == ["JavaScript", "Java"]


async def test_a_missing_work_dir_stops_start_up(root, monkeypatch):
    monkeypatch.setenv("WORK_DIR", str(root / "missing"))
    with pytest.raises(NotADirectoryError, match=r"WORK_DIR is .*missing.*not a folder"):
        async with lifespan(server):
            pass


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_over_stdio_it_serves_the_current_directory_by_default(root, mode):
    write(root, {"a.py": "def f(): pass\n"})
    async with Client(StdioServerParameters(command=sys.executable, args=["-c", RUN], cwd=root), mode=mode) as client:
        workspace = Workspace(root, client)
        assert await workspace.hits("def") == [("a.py", 1)]
        assert (await workspace.call("analyze_project"))["functions"] == 1
        assert (await workspace.call("get_server_info"))["transport"] == "stdio"


def test_importing_it_loads_no_parser_and_nothing_of_the_host():
    code = "import sys; from moorage.builtin import server; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "moorage.builtin.app" in modules
    assert [name for name in modules if re.match(r"tree_sitter|regex|moorage\.(?!builtin)", name)] == []


async def test_no_parser_outlives_a_killed_server_even_in_the_middle_of_a_file(root):
    write(root, {"a.py": "def f(a):\n    if a: pass\n" * 150_000})
    code = """if True:
        import asyncio, mcp, moorage.builtin
        async def main():
            async with mcp.Client(moorage.builtin.server) as client:
                await client.call_tool("analyze_project")
        asyncio.run(main())
    """
    with psutil.Popen([sys.executable, "-c", code], env=os.environ) as process:
        [parser] = await until(process.children)
        await until(lambda: parser.cpu_times().user > 0.3)
        spent = parser.cpu_times().user
        process.kill()

    def ended():
        try:
            assert parser.cpu_times().user < spent + 0.5, "It went on parsing"
            return parser.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    await until(ended)


async def test_a_refusal_does_not_put_the_callers_arguments_in_the_log(workspace, caplog):
    caplog.set_level("INFO")
    assert "merger-plans" in await workspace.refusal("read_summary", path="merger-plans.txt")
    assert "merger-plans" not in caplog.text
