"""The comparisons. Each yields rows, and checks every answer outside the time that it measures."""

import ast
import itertools
import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from posixpath import dirname
from statistics import median, quantiles

from moorage.builtin.workspace.ripgrep import program
from tests.benchmarks.builtin.clients import Http, pipe
from tests.benchmarks.builtin.install import FILESYSTEM, TREE_SITTER
from tests.benchmarks.builtin.trees import COMMON, NEEDLE, REAL_FILE
from tests.support.host import MOORAGE, serve

CALLS_PER_SECOND = 20


@dataclass
class Comparison:
    title: str
    peer: str
    ours_ms: float
    theirs_ms: float
    goal: float
    """The least that the peer's time divided by ours should be."""


def timed(action, expected):
    """`action` is a call and a function that picks the answer out of its result."""
    call, answer_in = action
    started = time.perf_counter()
    result = call()
    elapsed = time.perf_counter() - started
    if (answer := answer_in(result)) != expected:
        raise RuntimeError(f"Expected {str(expected)[:500]}, but got {str(answer)[:500]}")
    return elapsed * 1e3


def side_by_side(ours, theirs, expected, rounds, before=lambda: None):
    """The medians of alternating calls, after one of each to warm up."""
    samples = []
    for _ in range(rounds + 1):
        before()
        samples.append((timed(ours, expected), timed(theirs, expected)))
    return map(median, zip(*samples[1:], strict=True))


def save_a_file(tree):
    """Changes a folder as an editor does, so that Moorage cannot use its last listing as it is."""
    path = tree.root / tree.files[-1]
    path.with_suffix(".new").write_bytes(path.read_bytes())
    path.with_suffix(".new").replace(path)


def globs(moorage, tree, rounds):
    python = sorted(path for path in tree.files if path.endswith(".py"))
    with pipe([*FILESYSTEM, tree.root], tree.root) as peer:

        def their_answer(result):
            paths = sorted(line.removeprefix(f"{tree.root}/") for line in result["content"][0]["text"].splitlines())
            return len(paths), paths[:100]

        def our_answer(result):
            return result["structuredContent"]["total"], result["structuredContent"]["files"]

        def compare(title, pattern, paths, **options):
            ours = lambda: moorage.call("search_files", pattern=pattern), our_answer
            theirs = lambda: peer.call("search_files", path=str(tree.root), pattern=pattern), their_answer
            times = side_by_side(ours, theirs, (len(paths), paths[:100]), rounds, **options)
            return Comparison(title, "server-filesystem", *times, goal=10)

        yield compare("Glob `**/*.py`: the count and the first 100", "**/*.py", python)
        yield compare("Glob with 7 hits", "**/*.proto", sorted(tree.rare))
        yield compare("The same, just after a save", "**/*.proto", sorted(tree.rare), before=lambda: save_a_file(tree))


def searches(moorage, tree, rounds):
    def bare(query):
        command = [program(), "--no-config", "--line-number", query]
        return subprocess.run(command, cwd=tree.root, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE).stdout

    def their_answer(output):
        hits = (line.split(":", 2) for line in output.decode().splitlines())
        return sorted(((path, int(line)) for path, line, _ in hits), key=lambda hit: (dirname(hit[0]), *hit))[:100]

    def our_answer(result):
        return [(match["path"], match["line"]) for match in result["structuredContent"]["matches"]]

    def compare(title, query, **options):
        expected = their_answer(bare(query))
        if query != COMMON and {path for path, _ in expected} != tree.needles:
            raise RuntimeError(f"rg found {expected}")
        ours = lambda: moorage.call("search_code", query=query), our_answer
        times = side_by_side(ours, (lambda: bare(query), their_answer), expected, rounds, **options)
        return Comparison(title, "bare `rg`", *times, goal=1 / 1.3)

    yield compare("Search for text, 7 hits", NEEDLE)
    yield compare("The same, just after a save", NEEDLE, before=lambda: save_a_file(tree))
    yield compare("Search for a regex, 7 hits", r"harb\w+_light = \d+")
    yield compare("Search for a common word: the first 100, against all", COMMON)


def file_analysis(moorage, tree, rounds):
    path = tree.root / REAL_FILE
    source = path.read_text()
    lines = len(source.splitlines())
    functions = sum(isinstance(node, ast.FunctionDef) for node in ast.walk(ast.parse(source)))

    def our_answer(result):
        report = result["structuredContent"]
        return len(report["complexity"]) == functions and report["totalLines"]

    with pipe(TREE_SITTER, tree.root) as peer:
        peer.call("register_project_tool", path=str(tree.root), name="tree")
        ours = lambda: moorage.call("analyze_file", path=REAL_FILE, analysisType="complexity"), our_answer
        theirs = (
            lambda: peer.call("analyze_complexity", project="tree", file_path=REAL_FILE),
            lambda result: json.loads(result["content"][0]["text"])["line_count"],
        )
        title = f"Complexity of a {lines}-line file"
        yield Comparison(title, "mcp-server-tree-sitter", *side_by_side(ours, theirs, lines, rounds), goal=2)
        edits = (f"{source}edit = {number}\n" for number in itertools.count())
        times = side_by_side(ours, theirs, lines + 1, rounds, before=lambda: path.write_text(next(edits)))
        yield Comparison("The same, edited before each call", "mcp-server-tree-sitter", *times, goal=2)


def over_stdio(tree, slow_rounds, rounds):
    with pipe([*MOORAGE, "stdio"], tree.root) as moorage:
        yield from globs(moorage, tree, slow_rounds)
        yield from searches(moorage, tree, rounds)
        yield from file_analysis(moorage, tree, 41)


def project_analysis(tree, rounds):
    """Through `moorage serve` with one worker. Returns the comparison, and other calls' waits during the first run."""
    sources = sum(path.endswith((".py", ".ts")) for path in tree.files)
    others = {
        "add": ({"a": 2, "b": 3}, "result", 5),
        "read_summary": ({"path": ".gitignore"}, "totalLines", 6),
        "analyze_file": ({"path": REAL_FILE, "analysisType": "structure"}, "parseErrors", False),
        "search_files": ({"pattern": "*.py", "directory": "real"}, "files", [REAL_FILE]),
    }
    with serve(env={"WORK_DIR": tree.root}) as host, ThreadPoolExecutor(len(others) + 1) as threads:
        client = Http(host.port)
        analysis = lambda: client.call("analyze_project"), lambda result: result["structuredContent"]["files"]

        def other(caller, tool):
            arguments, key, expected = others[tool]
            timed((lambda: caller.call(tool, **arguments), lambda result: result["structuredContent"][key]), expected)

        def keep_calling(caller, tool):
            # A call is timed from when it was due, so a stall counts against every call that it holds up.
            waits, due = [], time.perf_counter()
            while not first.done() or len(waits) < 2:
                other(caller, tool)
                waits.append((time.perf_counter() - due) * 1e3)
                due += 1 / CALLS_PER_SECOND
                time.sleep(max(0, due - time.perf_counter()))
            return waits

        callers = {tool: Http(host.port) for tool in others}
        for tool, caller in callers.items():
            other(caller, tool)
        first = threads.submit(timed, analysis, sources)
        waits = dict(zip(others, threads.map(keep_calling, callers.values(), others), strict=True))
        repeated = median(timed(analysis, sources) for _ in range(rounds))
    return Comparison("`analyze_project` again", "its first run", repeated, first.result(), goal=10), waits


def percentile(waits, rank):
    return quantiles(waits, n=100, method="inclusive")[rank - 1]
