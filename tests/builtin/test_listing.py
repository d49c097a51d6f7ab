"""search_files, and the listing behind every tool that covers a tree."""

import fnmatch
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp import Client

from moorage.builtin import server
from moorage.builtin.deadline import Deadline
from moorage.builtin.workspace import listing
from moorage.builtin.workspace.globs import compile_glob
from moorage.builtin.workspace.root import Root
from tests.builtin.support import Workspace, git, git_files, write
from tests.support.values import seeded

SOURCES = ["main.py", "src/app.ts", "src/deep/view.tsx", "src/util.py", "tests/test_util.py"]


@pytest.mark.parametrize(
    ("pattern", "directory", "expected"),
    [
        ("*.py", ".", ["main.py", "src/util.py", "tests/test_util.py"]),
        ("**/*.py", ".", ["main.py", "src/util.py", "tests/test_util.py"]),
        ("./*.py", ".", ["main.py"]),
        ("src/*", ".", ["src/app.ts", "src/util.py"]),
        ("src/", ".", ["src/app.ts", "src/deep/view.tsx", "src/util.py"]),
        ("*.{ts,tsx}", ".", ["src/app.ts", "src/deep/view.tsx"]),
        ("[!m]???.py", ".", ["src/util.py"]),
        ("deep/*", "src", ["src/deep/view.tsx"]),
        ("*.py", "src/", ["src/util.py"]),
    ],
)
async def test_globs_match_as_people_expect(workspace, pattern, directory, expected):
    workspace.write(dict.fromkeys(SOURCES, ""))
    assert await workspace.text("search_files", pattern=pattern, directory=directory) == "\n".join(expected)


async def test_an_ignored_folder_is_left_out_unless_asked_for(workspace):
    workspace.write({".gitignore": "node_modules/\n", "src/package.json": "{}", "node_modules/a/package.json": "{}"})
    assert await workspace.files("package.json") == ["src/package.json"]
    assert await workspace.files("package.json", directory="node_modules") == ["node_modules/a/package.json"]
    assert len(await workspace.files("package.json", includeIgnored=True)) == 2
    assert "includeIgnored=true" in await workspace.text("search_files", pattern="node_modules/**")


async def test_start_up_walks_nothing_and_a_search_never_enters_an_ignored_virtualenv(root, monkeypatch):
    write(root, {".gitignore": ".venv\n", "app.py": ""} | {f".venv/lib/p{n}/m.py": "" for n in range(200)})
    scanned, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: scanned.append(Path(path)) or scandir(path))
    async with Client(server) as client:
        await client.list_tools()
        assert scanned == []
        assert await Workspace(root, client).files("*.py") == ["app.py"]
    assert scanned == [root]


async def test_a_tree_of_50000_files_gets_replies_within_budget_that_say_they_were_cut(workspace):
    workspace.write({"seed": "needle = 1\n"})
    for folder in range(50):
        (workspace.root / f"package_with_a_rather_long_name_{folder}").mkdir()
        for number in range(1000):
            path = f"{workspace.root}/package_with_a_rather_long_name_{folder}/module_with_a_long_name_{number}.txt"
            os.link(workspace.root / "seed", path)
    found = await workspace.call("search_files", pattern="*.txt", maxResults=500)
    assert (found["total"], found["truncated"]) == (50_000, True)
    assert "of 50000. For the rest, repeat the call with cursor=" in await workspace.text(
        "search_files", pattern="*.txt"
    )
    assert "Cut after" in await workspace.text("search_code", query="needle", maxResults=500)
    stats = await workspace.call("file_stats", path=".", recursive=True)
    assert (stats["files"], stats["lines"]) == (50_001, 50_001)
    assert "cut to the 10 largest" in stats["notes"][0]


async def test_a_cursor_gives_the_rest_once_even_if_files_appear_meanwhile(workspace):
    names = [f"m{number:02}.py" for number in range(25)]
    workspace.write(dict.fromkeys(names, ""))
    assert await workspace.files(maxResults=4) == names
    first = await workspace.call("search_files", pattern="*", maxResults=20)
    workspace.write({"a.py": ""})
    assert (await workspace.call("search_files", pattern="*", cursor=first["nextCursor"]))["files"] == names[20:]


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ({"maxResults": 0}, "greater than or equal to 1"),
        ({"maxResults": 501}, "less than or equal to 500"),
        ({"cursor": "2"}, "Pass nextCursor"),
        ({"directory": "missing"}, "does not exist"),
        ({"directory": "a.py"}, "not a directory"),
        ({"path": "src"}, "no argument 'path'. Use pattern, directory"),
        ({"pattern": "!*.py"}, "cannot exclude"),
        ({"pattern": "{a,b}" * 20}, "Use fewer"),
    ],
)
async def test_a_mistake_says_how_to_fix_it(workspace, arguments, remedy):
    workspace.write({"a.py": ""})
    assert remedy in await workspace.refusal("search_files", **{"pattern": "*"} | arguments)


async def test_hostile_globs_end(workspace):
    workspace.write({"a" * 200: "", "a/" * 40 + "a": "", ".gitignore": "*a" * 30 + "b\n"})
    assert await workspace.files("*a" * 100 + "[b]") == []
    assert await workspace.files("**/a/" * 20 + "[b]") == []


async def test_a_tree_over_the_limit_is_refused_but_its_parts_are_served(workspace, monkeypatch):
    monkeypatch.setattr(listing, "MAX_FILES", 3)
    workspace.write(dict.fromkeys(["a/1.py", "a/2.py", "b/1.py", "b/2.py"], ""))
    assert "Choose a subfolder" in await workspace.refusal("search_files", pattern="*")
    assert (await workspace.call("analyze_project", directory="a"))["files"] == 2


async def test_odd_names_stay_one_to_a_line(workspace):
    workspace.write(dict.fromkeys(["two\nlines", "中文.py", "-", os.fsdecode(b"bad\xff")], "needle\n"))
    *paths, note = (await workspace.text("search_files", pattern="*")).splitlines()
    assert paths == ["-", '"two\\nlines"', "中文.py"]
    assert "is not UTF-8" in note
    assert await workspace.hits("needle") == [("-", 1), ("two\nlines", 1), ("中文.py", 1)]


@pytest.mark.parametrize(("version", "hashes"), [(2, "sha1"), (3, "sha1"), (4, "sha1"), (2, "sha256")])
async def test_listings_match_git_ls_files(workspace, version, hashes):
    root = workspace.root
    git(root, "init", f"--object-format={hashes}")
    names = (
        "a.log keep.log build/out.js build/forced/x.js src/build src/a.tmp src/gen/b.py src/gen/c.py mine.txt new.log"
    )
    workspace.write(dict.fromkeys([*names.split(), "x" * 150 + ".log", "y.log"], "x"))
    workspace.write(
        {
            ".gitignore": b"\xef\xbb\xbf*.log\r\n# comment\r\n!keep.log  \r\nbuild/",
            "src/.gitignore": "*.tmp\n/gen/*\n!/gen/c.py\n",
            ".git/info/exclude": "mine.txt\n",
        }
    )
    (root / "alias").symlink_to("keep.log")
    git(root, "add", "--force", "build/forced/x.js", "x" * 150 + ".log", "y.log", "src/build")
    if version > 2:
        git(root, "add", "--force", "--intent-to-add", "new.log")
    git(root, "update-index", f"--index-version={version}")
    assert await workspace.files() == git_files(root)
    assert await workspace.files(directory="src") == [path for path in git_files(root) if path.startswith("src/")]


async def test_each_repository_in_a_workspace_has_its_own_rules(workspace):
    workspace.write({".gitignore": "*.txt\n", "a.txt": "", "repo/b.txt": ""})
    git(workspace.root / "repo", "init")
    assert await workspace.files("*.txt") == ["repo/b.txt"]


NAMES = st.sampled_from(["a", "b", "ab", "a.c", "b c", "!a", "#b", "[a]"])
PARTS = st.sampled_from(
    [
        "a",
        "b",
        "ab",
        "*",
        "**",
        "a*",
        "*b*",
        "?",
        "*.c",
        "[ab]",
        "[!a]",
        "[a-c]b",
        "b\\ c",
        "\\!a",
        "\\#b",
        "[[:alpha:]]",
    ]
)
RULES = st.builds(
    lambda start, parts, end: start + "/".join(parts) + end,
    st.sampled_from(["", "", "!", "/", "!/"]),
    st.lists(PARTS, min_size=1, max_size=3),
    st.sampled_from(["", "", "/", " "]),
)


@settings(seeded, max_examples=150)
@given(st.lists(st.lists(NAMES, min_size=1, max_size=4), min_size=8), st.lists(RULES, max_size=4), st.lists(RULES))
def test_any_ignore_rules_give_what_git_gives(paths, outer, inner):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        git(root, "init", "--template=")
        write(root, {".gitignore": "\n".join(outer).encode(), "a/.gitignore": "\n".join(inner).encode()})
        for names in sorted(paths, key=len, reverse=True):
            if not root.joinpath(*names).exists():
                write(root, {"/".join(names): ""})
        listings = listing.Listings(Root.from_environment({"WORK_DIR": folder}))
        assert listings.of("", False, Deadline()).files == git_files(root)


@settings(seeded, max_examples=500)
@given(st.text("ab*?.", min_size=1, max_size=8), st.text("ab.", min_size=1, max_size=8))
def test_a_name_glob_agrees_with_fnmatch(glob, name):
    assert bool(compile_glob(glob).fullmatch(f"folder/{name}")) == fnmatch.fnmatchcase(name, glob)


@pytest.mark.parametrize("settled", [True, False], ids=["cached", "at once"])
async def test_a_listing_is_never_stale(workspace, settled):
    root = workspace.root
    git(root, "init")
    workspace.write({".gitignore": "*.aaa\n", "src/a.py": "", "src/x.aaa": "", "src/x.bbb": ""})
    (root / "empty/deeper").mkdir(parents=True)
    changes = [
        lambda: workspace.write({"empty/deeper/new.py": ""}),
        lambda: workspace.write({".gitignore": "*.bbb\n"}),
        lambda: git(root, "add", "--force", "src/x.bbb"),
        lambda: workspace.write({".git/info/exclude": "a.py\n"}),
        lambda: workspace.write({"src/.gitignore": "!a.py\n"}),
        lambda: (root / "empty").rename(root / "moved"),
        lambda: (root / "src/a.py").unlink(),
    ]
    for change in changes:
        if settled:
            await workspace.settle()
        before = await workspace.files()
        change()
        assert before != await workspace.files() == git_files(root)
