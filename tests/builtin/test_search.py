"""search_code."""

import random
import re
import shutil

import anyio
import psutil
import pytest

from moorage.builtin import deadline
from moorage.builtin.workspace import ripgrep
from tests.builtin.support import until


async def test_matches_come_with_line_numbers_and_context(workspace):
    workspace.write({"a.py": "one\nneedle\nthree\nfour\nfive\nneedle\nneedle\n", "b.md": "needle\n"})
    text = await workspace.text("search_code", query="needle", pattern="*.py")
    assert text == "  1: one\na.py:2: needle\n  3: three\n--\n  5: five\na.py:6: needle\na.py:7: needle"
    assert await workspace.text("search_code", query="NEEDLE", pattern="*.md", ignoreCase=True) == "b.md:1: needle"
    assert "No matches in 2 files" in await workspace.text("search_code", query="NEEDLE")


@pytest.mark.parametrize(
    ("query", "regex", "lines"),
    [
        ("items[0]", None, [1, 2]),
        ("items[0]", False, [1]),
        ("items[0]", True, [2]),
        (r"^def \w+\(", None, [3]),
        ("run(", None, [3]),
        ("--flag", None, [4]),
    ],
)
async def test_a_query_is_text_or_a_regex(workspace, query, regex, lines):
    workspace.write({"a.py": "items[0]\nitems0\ndef run(x):\n--flag\n"})
    assert await workspace.hits(query, regex=regex) == [("a.py", line) for line in lines]


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ({"query": "run(", "regex": True}, "pass regex=false"),
        ({"query": "a(?=b)"}, "Look-around"),
        ({"query": "one\ntwo"}, "within one line"),
        ({"query": "((a{999}){999}){999}"}, "size limit"),
    ],
)
async def test_a_bad_query_says_how_to_fix_it(workspace, arguments, remedy):
    workspace.write({"a.py": "run(\n"})
    assert remedy in await workspace.refusal("search_code", **arguments)


async def test_nested_quantifiers_return_and_the_next_call_is_served(workspace):
    workspace.write({"a.txt": "a" * 50_000 + "!\n"})
    assert await workspace.hits("^(a+)+$") == []
    assert await workspace.hits("(a*)*b|(a|aa)+!") == [("a.txt", 1)]


@pytest.fixture
def slow_query(root):
    """One that keeps ripgrep busy for minutes: it needs more states than ripgrep's fast engine will build."""
    line = "".join(random.Random(0).choices("ab", k=1_000_000))
    (root / "slow.txt").write_text(f"{line}\n" * 20)
    return "a[ab]{1000}[ab]{1000}[ab]{1000}[^ab]"


def searches():
    return [child for child in psutil.Process().children() if child.name() == "rg"]


async def test_a_slow_search_is_stopped_at_the_deadline(workspace, slow_query, monkeypatch):
    monkeypatch.setattr(deadline, "SECONDS", 0.3)
    assert "Stopped after 0.3s" in await workspace.refusal("search_code", query=slow_query)
    assert searches() == []


async def test_other_calls_are_served_during_a_slow_search_and_cancelling_kills_it(workspace, slow_query):
    async with anyio.create_task_group() as calls:
        calls.start_soon(workspace.client.call_tool, "search_code", {"query": slow_query})
        [search] = await until(searches)
        assert await workspace.files() == ["slow.txt"]
        assert search.is_running()
        calls.cancel_scope.cancel()
    await until(lambda: not search.is_running())


async def test_without_a_query_the_source_files_are_listed(workspace):
    workspace.write({"a.py": "", "src/b.rs": "", "src/notes.md": ""})
    assert await workspace.text("search_code") == "a.py\nsrc/b.rs"
    found = await workspace.call("search_code", pattern="src/*")
    assert found["files"] == ["src/b.rs"]
    assert "1 matching files are not source code" in found["notes"][0]


@pytest.mark.parametrize("pattern", [None, "*.py"])
async def test_pages_hold_every_match_once(workspace, pattern, monkeypatch):
    monkeypatch.setattr(ripgrep, "_MOST_FILES", 20)
    chance = random.Random(1)
    folders = ["", "a/", "a/b/", "a-b/", "a.b/", "é/", "Z/", "ignoring/"]
    files = {
        f"{chance.choice(folders)}{chance.choice('aZé_')}{number}.{chance.choice(['py', 'md'])}": "".join(
            chance.choices(["hit\n", "miss\n"], k=5)
        )
        for number in range(300)
    }
    workspace.write(files | {"ignoring/.gitignore": "*.log\n", "ignoring/x.log": "hit\n"})
    expected = [
        (path, number)
        for path, text in files.items()
        for number, line in enumerate(text.splitlines(), 1)
        if line == "hit" and re.search(r"\.py$" if pattern else "", path)
    ]
    assert sorted(await workspace.hits("hit", pattern=pattern, maxResults=37)) == sorted(expected)


async def test_a_very_long_line_is_cut_and_its_column_given(workspace):
    workspace.write({"bundle.js": "中" * 10 + "x" * 100_000 + "needle" + "y" * 100_000})
    found = await workspace.call("search_code", query="needle")
    assert found["matches"][0]["text"].endswith("x…")
    assert "were cut" in found["notes"][0]
    rest = await workspace.call("read_summary", path="bundle.js", startColumn=found["matches"][0]["column"] - 20)
    assert rest["content"].startswith("needle")


async def test_binary_files_give_no_matches_and_do_not_hide_later_ones(workspace):
    late = b"needle\n" + b"filler\n" * 50_000 + b"\0needle\n"
    workspace.write({"whole/a.dat": b"\0needle\n", "whole/b.dat": late, "whole/c.txt": "needle\n"})
    for pattern in (None, "[ac]*", "[bc]*"):
        hits = await workspace.hits("needle", pattern=pattern)
        assert set(hits) - {("whole/b.dat", 1)} == {("whole/c.txt", 1)}


async def test_other_encodings_are_searched_right_or_named(workspace):
    workspace.write({"gbk.txt": "name 你好\n".encode("gbk"), "wide.txt": "name 你好\n".encode("utf-16")})
    found = await workspace.call("search_code", query="你好")
    assert [match["text"] for match in found["matches"]] == ["name 你好"]
    assert 'encoding="gbk"' in found["notes"][0]
    assert "gbk.txt is not valid utf-8" in await workspace.text("search_code", query="name")


async def test_the_ripgrep_on_path_serves_when_none_came_with_the_package(workspace, monkeypatch, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/rg").symlink_to(shutil.which("rg", path="/usr/bin") or ripgrep.program())
    workspace.write({"a.py": b"one\r\nrun(\r\n"})
    monkeypatch.setattr(ripgrep.sysconfig, "get_path", lambda _: str(tmp_path))
    monkeypatch.setattr(ripgrep, "program", ripgrep.program.__wrapped__)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert (await workspace.text("search_code", query="run(")).startswith("  1: one\na.py:2: run(\n")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "no `rg` on its PATH" in await workspace.refusal("search_code", query="run")
