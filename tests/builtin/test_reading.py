"""read_summary, file_stats and the file resource."""

import os
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage.builtin.workspace.text import read_lines
from tests.support.values import seeded

TEXT = "def 问候():\n    # 你好\n    return 1\n"


async def test_the_lines_asked_for_come_with_the_total(workspace):
    workspace.write({"a.txt": "".join(f"line {number}\n" for number in range(1, 121))})
    first = await workspace.call("read_summary", path="a.txt")
    assert (first["endLine"], first["totalLines"], first["truncated"]) == (50, 120, True)
    assert "startLine=51" in first["notes"][0]
    text = await workspace.text("read_summary", path="a.txt", startLine=119, maxLines=5)
    assert text == "a.txt: lines 119-120 of 120\nline 119\nline 120"
    assert "has 120 lines" in await workspace.refusal("read_summary", path="a.txt", startLine=121)


async def test_an_empty_file_has_no_lines(workspace):
    workspace.write({"empty": ""})
    summary = await workspace.call("read_summary", path="empty")
    assert (summary["content"], summary["totalLines"], summary["truncated"]) == ("", 0, False)


@pytest.mark.parametrize("text", ["短\n" * 20_000, "a\n" + 'é"' * 30_000 + "\nz\n", "x" * 300_000 + "\n"], ids=len)
async def test_following_the_notes_gives_the_whole_file(workspace, text):
    workspace.write({"big.txt": text.encode()})
    read, place = "", {}
    while True:
        summary = await workspace.call("read_summary", path="big.txt", maxLines=100_000, **place)
        place = {name: int(value) for name, value in re.findall(r"(start\w+)=(\d+)", str(summary["notes"]))}
        read += summary["content"] + ("" if "startColumn" in place else "\n")
        if not summary["truncated"]:
            break
    assert read == text


@seeded
@given(st.lists(st.text("ab\n", min_size=1), max_size=6), st.integers(1, 5), st.integers(1, 4), st.integers(1, 4))
def test_an_excerpt_does_not_depend_on_where_reads_end(chunks, first, count, column):
    lines = "".join(chunks).splitlines()
    expected = lines[first - 1 : first - 1 + count]
    expected[:1] = [line[column - 1 :] for line in expected[:1]]
    excerpt = read_lines(iter(chunks), first, count, 10_000, column)
    assert (excerpt.lines, excerpt.total) == (expected, len(lines))


@pytest.mark.parametrize(
    ("data", "encoding"),
    [
        (TEXT.encode("utf-8-sig"), "utf-8"),
        (TEXT.replace("\n", "\r\n").encode(), "utf-8"),
        (TEXT.rstrip().encode(), "utf-8"),
        (TEXT.encode("utf-16"), "utf-16"),
        (TEXT.encode("utf-16be"), "utf-16be"),
        (TEXT.encode("gbk"), "gbk"),
    ],
    ids=["bom", "crlf", "no final newline", "utf-16", "utf-16be", "gbk"],
)
async def test_a_file_as_people_save_it_reads_like_a_clean_one(workspace, data, encoding):
    async def answers(encoding):
        return [
            await workspace.call("read_summary", path="a.py", encoding=encoding),
            await workspace.call("analyze_file", path="a.py", analysisType="structure", encoding=encoding),
            (await workspace.call("search_code", query="^def|你好$|1$", encoding=encoding))["matches"],
        ]

    workspace.write({"a.py": TEXT})
    clean = await answers("utf-8")
    assert (clean[0]["content"], len(clean[2])) == (TEXT.rstrip(), 3)
    workspace.write({"a.py": data})
    assert await answers(encoding) == clean


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (TEXT.encode("utf-16"), 'encoding="utf-16"'),
        (TEXT.encode("utf-16le"), 'encoding="utf-16le"'),
        (TEXT.encode("gbk"), 'encoding="gbk"'),
        (b"fine\n" * 100_000 + TEXT.encode("gbk"), "not valid utf-8"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "is a binary file"),
        (b"plain\0bytes", "is a binary file"),
    ],
    ids=["utf-16", "utf-16le", "gbk", "late", "png", "nul"],
)
async def test_a_file_that_is_not_utf8_is_refused_with_the_cause(workspace, data, cause):
    workspace.write({"a.py": data})
    assert cause in await workspace.refusal("read_summary", path="a.py")
    assert cause in await workspace.refusal("analyze_file", path="a.py", analysisType="structure")


async def test_file_stats_of_one_file(workspace):
    workspace.write({"a.py": b"one\r\ntwo", "b.bin": b"\0"})
    os.utime(workspace.root / "a.py", (86400, 1_700_000_000))
    stats = await workspace.call("file_stats", path="a.py")
    assert (stats["kind"], stats["size"], stats["lines"], stats["language"]) == ("file", 8, 2, "Python")
    assert (stats["accessed"], stats["modified"]) == ("1970-01-02T00:00:00+00:00", "2023-11-14T22:13:20+00:00")
    assert "binary" in await workspace.text("file_stats", path="b.bin")
    assert "recursive=true" in await workspace.text("file_stats", path=".")


async def test_file_stats_of_a_tree(workspace):
    workspace.write({"a.py": "1\n2\n", "src/b.py": "3\n", "src/c.go": "package c\n", "x.png": b"\0" * 99, "o/x": "1\n"})
    workspace.write({".gitignore": "o\n"})
    stats = await workspace.call("file_stats", path=".", recursive=True)
    assert (stats["files"], stats["directories"], stats["bytes"], stats["lines"]) == (5, 1, 117, 5)
    assert {"language": "Python", "files": 2, "bytes": 6, "lines": 3} in stats["languages"]
    assert [file["path"] for file in stats["largest"][:3]] == ["x.png", "src/c.go", "a.py"]


async def test_a_workspace_file_is_a_resource_within_the_budget(workspace):
    workspace.write({"src/a b.py": TEXT, "long.txt": "line\n" * 50_000})
    assert (await workspace.client.read_resource("workspace:///src/a%20b.py")).contents[0].text == TEXT.rstrip()
    text = (await workspace.client.read_resource("workspace:///long.txt")).contents[0].text
    assert len(text) < 25_000
    assert "Use the read_summary tool" in text.splitlines()[-1]


async def test_a_huge_file_gets_its_size_without_being_read(workspace):
    workspace.write({"dump.sql": ""})
    os.truncate(workspace.root / "dump.sql", 1 << 36)
    assert (await workspace.call("file_stats", path="dump.sql"))["size"] == 1 << 36
    assert (await workspace.call("file_stats", path=".", recursive=True))["bytes"] == 1 << 36
