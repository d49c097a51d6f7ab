"""analyze_project, and the processes that parse for it."""

import os
import signal
from functools import partial
from itertools import pairwise

import anyio
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client

from moorage.builtin import deadline
from moorage.builtin.analysis.graph import shortest_cycle, tangles
from tests.builtin.support import Workspace, until, write
from tests.support.host import serve
from tests.support.values import seeded

BRANCHY = "def branchy(a):\n" + "    if a: pass\n" * 12
# Each takes the parser a good part of a second.
HEAVY = {f"heavy/m{number}.py": f"a = {number}\n" + BRANCHY * 3000 for number in range(8)}


def parsers(server=None):
    found = []
    for child in psutil.Process(server).children(recursive=True):
        try:
            found += [child] * ("moorage.builtin.analysis.worker" in " ".join(child.cmdline()))
        except psutil.NoSuchProcess:
            continue
    return found


async def test_the_report_has_complex_functions_hubs_cycles_and_packages(workspace):
    workspace.write(
        {
            "app/a.py": f"import os, requests\nfrom app import b, util\n{BRANCHY}",
            "app/b.py": "import requests.auth\nfrom app import c, util\ndef plain(): pass\n",
            "app/c.py": "from app import a, util\n",
            "app/util.py": "def broken(:\n",
            "web/x.ts": 'import "react";',
            "go.mod": "module m.example\n",
            "p/p.go": 'package p\nimport "m.example/q"',
            "q/q.go": 'package q\nimport "m.example/p"',
            "old.py": "# 旧\n".encode("gbk"),
            "tool.rb": "",
        }
    )
    report = await workspace.call("analyze_project")
    assert (report["files"], report["filesWithParseErrors"], report["skippedFiles"]) == (7, 1, 1)
    worst = report["mostComplex"][0]
    assert (worst["path"], worst["name"], worst["line"], worst["cyclomatic"]) == ("app/a.py", "branchy", 3, 13)
    assert report["hubs"][0] == {"name": "app/util.py", "importers": 3}
    cycles = [cycle["path"] for cycle in report["cycles"]]
    assert cycles == [["app/a.py", "app/b.py", "app/c.py", "app/a.py"], ["p/", "q/", "p/"]]
    assert [(row["name"], row["importers"]) for row in report["externalPackages"]] == [("requests", 2), ("react", 1)]
    for named in ("app/util.py", "old.py is not valid utf-8", "unsupported languages, such as tool.rb"):
        assert named in str(report["notes"])
    assert (await workspace.call("analyze_project", directory="web"))["files"] == 1
    assert (await workspace.call("analyze_project", encoding="gbk"))["skippedFiles"] == 0


async def test_a_huge_cycle_and_long_lists_are_cut_and_say_so(workspace):
    name = "module_with_a_long_name_{}".format
    workspace.write({f"{name(n)}.py": f"import {name((n + 1) % 1200)}, package{n}\n{BRANCHY}" for n in range(1200)})
    report = await workspace.call("analyze_project", maxResults=100)
    assert (report["truncated"], report["cycles"][0]["groupSize"]) == (True, 1200)
    assert "of 1200 functions" in report["notes"][0]


async def progress_of(workspace):
    events = []

    async def record(done, total, _message):
        events.append((done, total))

    await workspace.client.call_tool("analyze_project", {}, progress_callback=record)
    await until(lambda: events and events[-1][0] == events[-1][1])
    return events


async def test_progress_rises_to_the_total_and_a_repeat_parses_only_what_changed(workspace):
    workspace.write({f"m{number}.py": BRANCHY for number in range(250)})
    await workspace.settle()
    events = await progress_of(workspace)
    assert (events[0], events) == ((0, 250), sorted(set(events)))
    assert await progress_of(workspace) == [(250, 250)]
    workspace.write({"m7.py": ""})
    assert await progress_of(workspace) == [(249, 250), (250, 250)]


@pytest.mark.parametrize("settled", [True, False], ids=["cached", "at once"])
async def test_analysis_is_never_stale(workspace, settled):
    async def after(change):
        if settled:
            await workspace.settle()
        await workspace.call("analyze_project", directory="src")
        change()
        return await workspace.text("analyze_project", directory="src")

    def rewrite_with_the_same_size_and_time():
        before = os.stat(workspace.root / "src/a.js")
        workspace.write({"src/a.js": 'import "lib"; function two() {}'})
        os.utime(workspace.root / "src/a.js", ns=(before.st_atime_ns, before.st_mtime_ns))

    workspace.write({"src/a.js": 'import "lib"; function one() {}', "lib/package.json": '{"name": "old"}'})
    assert "one" in await workspace.text("analyze_file", path="src/a.js", analysisType="structure")
    assert " two:" in await after(rewrite_with_the_same_size_and_time)
    assert "two" in await workspace.text("analyze_file", path="src/a.js", analysisType="structure")
    assert "lib/package.json (1)" in await after(lambda: workspace.write({"lib/package.json": '{"name": "lib"}'}))
    assert "lib/index.js (1)" in await after(lambda: workspace.write({"lib/index.js": ""}))
    assert "0 source files" in await after((workspace.root / "src/a.js").unlink)


async def test_other_calls_are_served_meanwhile_and_cancelling_stops_the_parsers(workspace):
    workspace.write(HEAVY | {"small/a.py": BRANCHY})
    async with anyio.create_task_group() as calls:
        calls.start_soon(workspace.client.call_tool, "analyze_project")
        busy = await until(parsers)
        assert "branchy" in await workspace.text("analyze_file", path="small/a.py", analysisType="structure")
        assert all(parser.is_running() for parser in busy)
        calls.cancel_scope.cancel()
    _, alive = await anyio.to_thread.run_sync(psutil.wait_procs, busy, 2)
    assert alive == []
    assert (await workspace.call("analyze_project", directory="small"))["functions"] == 1


async def test_through_the_host_progress_streams_and_cancelling_stops_the_parsers(root):
    write(root, HEAVY)
    streaming = anyio.Event()

    async def record(*_):
        streaming.set()

    with serve(env={"WORK_DIR": root}) as host:
        async with Client(host.mcp) as client:
            async with anyio.create_task_group() as calls:
                calls.start_soon(partial(client.call_tool, "analyze_project", progress_callback=record))
                await until(streaming.is_set)
                await until(lambda: parsers(host.pid))
                calls.cancel_scope.cancel()
            await until(lambda: not parsers(host.pid))
            # Had the first call run to its end, this one would find every file parsed.
            assert (await progress_of(Workspace(root, client)))[0][0] < len(HEAVY)


async def test_a_parser_that_dies_is_replaced(workspace):
    workspace.write({f"m{number}.py": f"a = {number}\n" + BRANCHY * 30 for number in range(40)})

    async def kill_one():
        (await until(parsers))[0].kill()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(kill_one)
        report = await workspace.call("analyze_project")
    assert (report["functions"], report["skippedFiles"]) == (1200, 0)


async def test_a_parser_that_stalls_is_stopped_and_the_next_call_is_served(workspace, monkeypatch):
    workspace.write({"a.py": BRANCHY})
    first = await workspace.call("analyze_file", path="a.py", analysisType="structure")
    for parser in parsers():
        parser.send_signal(signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr(deadline, "SECONDS", 0.2)
        assert "stopped after 0.2s" in await workspace.refusal("analyze_file", path="a.py", analysisType="structure")
    assert await workspace.call("analyze_file", path="a.py", analysisType="structure") == first


async def test_the_workspaces_code_is_never_imported(workspace, monkeypatch):
    workspace.write(dict.fromkeys(["pickle.py", "tree_sitter.py", "sitecustomize.py"], "open('ran', 'w')\n"))
    monkeypatch.chdir(workspace.root)
    monkeypatch.syspath_prepend(workspace.root)
    assert (await workspace.call("analyze_project"))["files"] == 3
    assert not (workspace.root / "ran").exists()


@seeded
@given(st.dictionaries(st.sampled_from("abcdefg"), st.sets(st.sampled_from("abcdefg"), max_size=3)))
def test_tangles_are_the_nodes_that_reach_each_other(graph):
    reach = {node: set(graph.get(node, ())) | {node} for node in "abcdefg"}
    for _ in reach:
        reach = {node: set().union(*(reach[other] for other in reached)) for node, reached in reach.items()}
    groups = {frozenset(other for other in reach[node] if node in reach[other]) for node in reach}
    assert sorted(map(sorted, tangles(graph))) == sorted(sorted(group) for group in groups if len(group) > 1)
    for group in tangles(graph):
        cycle = shortest_cycle(graph, group)
        assert cycle[0] == cycle[-1] != cycle[1]
        assert all(after in graph[node] for node, after in pairwise(cycle))
