"""No tool leaves WORK_DIR or hands out a secret."""

import os
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client, MCPError

from moorage.builtin import server
from moorage.builtin.errors import Refusal
from moorage.builtin.workspace.root import Root
from tests.builtin.support import KEY, KEY_BODY, Workspace, write
from tests.support.values import seeded

FILE_TOOLS = [("read_summary", {}), ("file_stats", {}), ("analyze_file", {"analysisType": "structure"})]
TREE_TOOLS = [("search_files", {"pattern": "*"}), ("search_code", {"query": "x"}), ("analyze_project", {})]


@pytest.fixture
def outside(root):
    # Its name starts with the workspace's, which fools a bare prefix check.
    outside = root.with_name("work-outside")
    write(outside, {"private.py": "def treasure(): pass\n"})
    write(root, {"src/a.py": "x = 1\n"})
    (root / "link.py").symlink_to(outside / "private.py")
    (root / "linked").symlink_to(outside)
    (root / "loop").symlink_to("loop")
    (root / "src" / "up").symlink_to("..")
    return outside


async def test_every_tool_refuses_every_way_out(workspace, outside):
    for folder in ("../work-outside", str(outside), "linked", "src/../../work-outside", "src/up/../work-outside"):
        for tool, arguments in FILE_TOOLS:
            assert "outside the workspace" in await workspace.refusal(tool, path=f"{folder}/private.py", **arguments)
        for tool, arguments in TREE_TOOLS:
            assert "outside the workspace" in await workspace.refusal(tool, directory=folder, **arguments)
    for tool, arguments in FILE_TOOLS:
        assert "outside the workspace" in await workspace.refusal(tool, path="link.py", **arguments)
    for path in ("link.py", "linked/private.py", "../work-outside/private.py", "%2E%2E/work-outside/private.py"):
        with pytest.raises(MCPError):
            await workspace.client.read_resource(f"workspace:///{path}")


async def test_a_refusal_does_not_tell_what_exists_outside(workspace, outside):
    present = await workspace.refusal("file_stats", path="linked/private.py")
    absent = await workspace.refusal("file_stats", path="linked/missing.py")
    assert present.replace("private", "missing") == absent


async def test_walks_follow_no_link_and_a_loop_ends(workspace, outside):
    assert await workspace.files("*.py") == ["src/a.py"]
    assert await workspace.hits("treasure") == []
    assert (await workspace.call("file_stats", path=".", recursive=True))["files"] == 1
    assert (await workspace.call("analyze_project"))["functions"] == 0
    assert "loop" in await workspace.refusal("read_summary", path="loop")
    assert "treasure" not in await workspace.refusal("read_summary", path="loop/../linked/private.py")
    await workspace.refusal("file_stats", path="loop/../linked/private.py")


async def test_a_glob_cannot_leave(workspace, outside):
    for pattern in ("../*", "**/../../*/*", f"{outside}/*", "~/*"):
        assert "outside" in await workspace.refusal("search_files", pattern=pattern)
        assert "outside" in await workspace.refusal("search_code", query="treasure", pattern=pattern)
    assert await workspace.files("{..,linked}/**/*.py") == []


async def test_an_import_is_not_resolved_to_a_file_outside(workspace, outside):
    workspace.write({"main.js": 'import "../work-outside/private.py"; import "./link.py";'})
    report = await workspace.call("analyze_file", path="main.js", analysisType="dependencies")
    assert (report["local"], len(report["unresolved"])) == ([], 2)


async def test_harmless_paths_that_look_suspicious_are_served(workspace):
    workspace.write({"a..b": "one\n", "..hidden/-": "two\n", "src/x.txt": "three\n"})
    (workspace.root / "alias.txt").symlink_to("src/x.txt")
    for path, content in {
        "a..b": "one",
        "..hidden/-": "two",
        str(workspace.root / "src/x.txt"): "three",
        "src/../a..b": "one",
        "alias.txt": "three",
    }.items():
        assert (await workspace.call("read_summary", path=path))["content"] == content
    assert await workspace.files(f"{workspace.root}/src/*") == ["src/x.txt"]
    assert await workspace.files("*.txt") == ["alias.txt", "src/x.txt"]


@seeded
@given(st.lists(st.sampled_from(["..", ".", "", "src", "up", "loop", "linked", "link.py", "private.py", "work"])))
def test_whatever_resolves_is_inside(root, outside, names):
    confined = Root.from_environment(os.environ)
    try:
        path, _ = confined.resolve("/".join(names))
    except Refusal:
        return
    assert (root / path).resolve(strict=True) in (root, root / "src")


def test_a_folder_swapped_for_a_link_after_the_check_is_not_followed(root, outside):
    write(root, {"swapped/private.py": ""})
    confined = Root.from_environment(os.environ)
    path = confined.file("swapped/private.py")
    (root / "swapped").rename(root / "gone")
    (root / "swapped").symlink_to(outside)
    with pytest.raises(Refusal, match="cannot be opened"):
        confined.open(path)


async def test_pipes_and_sockets_are_named_and_never_opened(workspace, monkeypatch):
    workspace.write({"a.py": "needle\n"})
    os.mkfifo(workspace.root / "pipe.py")
    os.mkfifo(workspace.root / ".gitignore")
    monkeypatch.chdir(workspace.root)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket.py")
    for kind in ("pipe", "socket"):
        assert f"is a {kind}" in await workspace.refusal("read_summary", path=f"{kind}.py")
        assert f"is a {kind}" in await workspace.refusal("analyze_file", path=f"{kind}.py", analysisType="structure")
        assert (await workspace.call("file_stats", path=f"{kind}.py"))["kind"] == kind
    assert await workspace.hits("needle") == [("a.py", 1)]
    assert (await workspace.call("analyze_project"))["files"] == 1


SECRET_NAMES = """.env .env.local .ENV api/prod.env .env.bak .envrc id_rsa id_ed25519_work certs/server.key site.pem
.ssh/config .git/config sub/.git/HEAD terraform.tfstate infra/terraform.tfstate.backup prod.tfvars .terraform/x.py
.moorage/keys.py .mcp.json .cursor/mcp.json .vscode/mcp.json claude_desktop_config.json .claude.json .codex/config.toml
.gemini/settings.json .aws/credentials .npmrc .netrc"""


async def assert_withheld(workspace, names):
    for name in names:
        for tool, arguments in FILE_TOOLS:
            assert "withheld as a secret" in await workspace.refusal(tool, path=name, **arguments)
        with pytest.raises(MCPError, match="withheld"):
            await workspace.client.read_resource(f"workspace:///{name}")
    assert await workspace.files(includeIgnored=True) == ["open.txt"]
    assert await workspace.hits("hunter2", includeIgnored=True) == [("open.txt", 1)]
    stats = await workspace.call("file_stats", path=".", recursive=True, includeIgnored=True)
    assert [file["path"] for file in stats["largest"]] == ["open.txt"]


async def test_secret_names_are_unreadable_and_unsearchable(workspace):
    workspace.write(dict.fromkeys([*SECRET_NAMES.split(), "open.txt"], "hunter2\n"))
    (workspace.root / "innocent.txt").symlink_to(".env")
    await assert_withheld(workspace, [*SECRET_NAMES.split(), "innocent.txt"])
    for tool, arguments in TREE_TOOLS:
        assert "withheld" in await workspace.refusal(tool, directory=".git", **arguments)


async def test_moorages_own_files_are_withheld_wherever_they_are_and_whatever_is_allowed(root, monkeypatch):
    own = ["var/run/keys.txt", "conf/servers.txt", "settings.txt", "xdg/moorage/keys.txt", ".moorage/keys.txt"]
    write(root, dict.fromkeys([*own, "open.txt"], "hunter2\n"))
    monkeypatch.chdir(root)
    monkeypatch.setenv("MOORAGE_STATE_DIR", "var/run")
    monkeypatch.setenv("MOORAGE_CONFIG", str(root / "conf/servers.txt"))
    monkeypatch.setenv("MOORAGE_ENV_FILE", "settings.txt")
    monkeypatch.setenv("XDG_STATE_HOME", str(root / "xdg"))
    monkeypatch.setenv("WORK_DIR_ALLOW", "*")
    async with Client(server) as client:
        await assert_withheld(Workspace(root, client), own)


async def test_the_default_state_folder_is_withheld_when_home_is_served(root, monkeypatch):
    write(root, dict.fromkeys([".local/state/moorage/keys.txt", "open.txt"], "hunter2\n"))
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(root))
    async with Client(server) as client:
        await assert_withheld(Workspace(root, client), [".local/state/moorage/keys.txt"])


async def test_names_that_only_resemble_secrets_are_served(workspace):
    names = [".env.example", ".gitignore", ".github/ci.yml", "environment.py", "id_rsa.pub", "keys.py", "src/env.ts"]
    workspace.write(dict.fromkeys(names, "text\n") | {"pem.py": f'HEADER = "{KEY.splitlines()[0]}"\n'})
    assert [path for path, _ in sorted(await workspace.hits("text|HEADER"))] == sorted([*names, "pem.py"])


@pytest.mark.parametrize(
    "content",
    [
        KEY.encode(),
        KEY.encode("utf-16"),
        b'{"private_key": "%s"}' % KEY.replace("\n", "\\n").encode(),
        b"filler\n" * 37445 + KEY.encode(),  # Across two reads.
        b'{"version": 4, "terraform_version": "1.9.0", "serial": 3, "value": "%s"}' % KEY_BODY.encode(),
        b'{"mcpServers": {"a": {"env": {"TOKEN": "%s"}}}}' % KEY_BODY.encode(),
    ],
    ids=["key", "utf-16", "json", "deep", "terraform", "mcp"],
)
async def test_a_secret_under_a_plain_name_is_withheld_in_any_encoding(workspace, content):
    workspace.write({"notes.json": content})
    for encoding in ("utf-8", "utf-16le", "gbk"):
        refusal = await workspace.refusal("read_summary", path="notes.json", encoding=encoding, maxLines=1)
        assert "withheld" in refusal or len(content) > 1 << 18
    # A right guess and a wrong one must look alike.
    right = await workspace.text("search_code", query=KEY_BODY[:10])
    assert right == await workspace.text("search_code", query="wrongguess")


async def test_the_operator_can_allow_and_deny_more(root, monkeypatch):
    write(root, {"fixtures/test.key": KEY, "real.key": KEY, "customers/list.csv": "x", "a.sqlite": "x"})
    monkeypatch.setenv("WORK_DIR_ALLOW", "fixtures/*.key")
    monkeypatch.setenv("WORK_DIR_DENY", "customers,*.{sqlite,db}")
    async with Client(server) as client:
        workspace = Workspace(root, client)
        assert await workspace.files() == ["fixtures/test.key"]
        assert KEY_BODY in await workspace.text("read_summary", path="fixtures/test.key")
        assert "WORK_DIR_DENY" in await workspace.refusal("read_summary", path="customers/list.csv")


@pytest.mark.parametrize("denied", ["a.sqlite, customers", "a.sqlite,customers/", " ./a.sqlite , ./customers/ "])
async def test_a_deny_list_holds_however_it_is_spelt(root, monkeypatch, denied):
    names = ["customers/list.csv", "a.sqlite"]
    write(root, dict.fromkeys([*names, "open.txt"], "hunter2\n"))
    monkeypatch.setenv("WORK_DIR_DENY", denied)
    async with Client(server) as client:
        await assert_withheld(Workspace(root, client), names)
