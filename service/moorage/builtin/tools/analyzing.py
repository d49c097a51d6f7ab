"""Tools that parse code: analyze_file and analyze_project."""

import time
from collections.abc import Callable, Iterator, Mapping
from posixpath import dirname
from typing import Annotated, Any, Literal

from mcp_types import CallToolResult
from pydantic import Field

from moorage.builtin.analysis.model import MAX_ROWS, FileReport, ProjectReport
from moorage.builtin.tools.declare import Call, Cursor, Directory, Encoding, Path, services_of
from moorage.builtin.tools.replies import one_line, reply

_PROGRESS_SECONDS = 0.25


async def analyze_file(
    call: Call,
    path: Path,
    analysisType: Literal["structure", "complexity", "dependencies"],
    cursor: Cursor = None,
    encoding: Encoding = "utf-8",
) -> Annotated[CallToolResult, FileReport]:
    """Parse one Python, JavaScript, TypeScript, Go, Rust, Java, C, C++ or C# file. structure: its functions, classes
    and imports with their lines, which is much cheaper than reading it. complexity: each function's cyclomatic and
    cognitive complexity, nesting and length, worst first, with advice. dependencies: its imports as local files,
    standard library and third-party packages."""
    services = services_of(call)
    root, workspace = services.root, []
    if analysisType == "dependencies":
        workspace = await services.on_tree(
            lambda deadline: services.listings.around(dirname(root.file(path)), deadline)
        )
    report = await services.file_parsers.run("report_file", root, path, analysisType, encoding, cursor, workspace)
    comments = f", {report['commentLines']} comment" if report["supported"] else ""
    counts = f"{report['language']}, {report['totalLines']} lines ({report['blankLines']} blank{comments})"
    return reply([f"{one_line(report['path'])}: {counts}", *_sections(report, _FILE_SECTIONS)], report)


async def analyze_project(
    call: Call,
    directory: Directory = ".",
    maxResults: Annotated[int, Field(ge=1, le=MAX_ROWS, description="The most rows in each list.")] = 15,
    encoding: Encoding = "utf-8",
) -> Annotated[CallToolResult, ProjectReport]:
    """Parse every source file in a tree, and report its most complex functions, the modules that are imported most
    (hubs), import cycles, and external packages. The first run on a large tree takes a while and reports progress;
    later runs parse only what changed."""
    due = 0.0

    async def progress(done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due or done == total:
            due = time.monotonic() + _PROGRESS_SECONDS
            await call.report_progress(done, total, f"Parsed {done} of {total} files")

    report = await services_of(call).surveys.run(directory, encoding, maxResults, progress)
    counts = "{files} source files, {lines} lines, {functions} functions".format_map(report)
    return reply([f"{one_line(report['directory'])}: {counts}", *_sections(report, _PROJECT_SECTIONS)], report)


Row = Mapping[str, Any]
Sections = dict[str, tuple[str, Callable[[Row], str]]]
"""By its key in a report: a list's heading, and how to write one of its rows."""


def _sections(report: Row, sections: Sections) -> Iterator[str]:
    for key, (heading, write) in sections.items():
        if key in report:
            yield f"{heading}:" if report[key] else f"{heading}: none"
            yield from (f"  {one_line(write(row))}" for row in report[key])


def _measured(row: Row) -> str:
    advice = f" ({row['advice']})" if "advice" in row else ""
    return "{line} {name}: {cyclomatic}, {cognitive}, {nesting}, {length}".format_map(row) + advice


def _local(row: Row) -> str:
    more = f" and {row['moreFiles']} more files" if "moreFiles" in row else ""
    return f"{row['line']} {row['module']} -> {', '.join(row['files'])}{more}"


_MEASURES = "cyclomatic, cognitive, nesting, length"
_IMPORT = "{line} {module}".format_map
_FILE_SECTIONS: Sections = {
    "imports": ("Imports", _IMPORT),
    "classes": ("Classes", "{line}-{endLine} {kind} {name}".format_map),
    "functions": ("Functions", "{line}-{endLine} {name}".format_map),
    "complexity": (f"Functions, worst first (line name: {_MEASURES})", _measured),
    "local": ("Local", _local),
    "standardLibrary": ("Standard library", _IMPORT),
    "thirdParty": ("Third party", _IMPORT),
    "unresolved": ("Unresolved", _IMPORT),
}
_PROJECT_SECTIONS: Sections = {
    "mostComplex": (f"Most complex (path:line name: {_MEASURES})", lambda row: f"{row['path']}:{_measured(row)}"),
    "hubs": ("Hubs (importers)", "{name} ({importers})".format_map),
    "cycles": ("Import cycles", lambda row: f"{' -> '.join(row['path'])} (in a group of {row['groupSize']})"),
    "externalPackages": ("External packages (importers)", "{name} [{ecosystem}] ({importers})".format_map),
}
