"""Tools that look at one path: read_summary and file_stats."""

from datetime import UTC, datetime
from typing import Annotated, NotRequired

from mcp_types import CallToolResult
from pydantic import Field
from typing_extensions import TypedDict

from moorage.builtin.analysis.languages import language_of
from moorage.builtin.budget import BUDGET, fit, fit_text
from moorage.builtin.deadline import Deadline
from moorage.builtin.errors import Refusal
from moorage.builtin.services import Services
from moorage.builtin.tools.declare import Call, Encoding, IncludeIgnored, Path, services_of
from moorage.builtin.tools.replies import one_line, reply
from moorage.builtin.workspace.census import MAX_COUNTED_BYTES, Share, Sized, count_lines, take_census
from moorage.builtin.workspace.root import Root, kind_of
from moorage.builtin.workspace.text import EncodingName, read_chunks, read_lines


class Summary(TypedDict):
    path: str
    content: str
    startLine: int
    endLine: int
    totalLines: int
    truncated: bool
    notes: list[str]


async def read_summary(
    call: Call,
    path: Path,
    maxLines: Annotated[int, Field(ge=1, le=1_000_000, description="How many lines to return.")] = 50,
    startLine: Annotated[int, Field(ge=1, description="The first line to return; lines count from 1.")] = 1,
    startColumn: Annotated[int, Field(ge=1, description="To continue a very long line that a reply cut.")] = 1,
    encoding: Encoding = "utf-8",
) -> Annotated[CallToolResult, Summary]:
    """Read lines of a text file, and learn how many it has. Gives the first 50 unless told otherwise. To read around a
    hit from search_code or a function from analyze_file, pass its line as startLine."""
    services = services_of(call)
    summary = await services.on_file(
        lambda deadline: summarize(services.root, path, maxLines, startLine, startColumn, encoding, deadline)
    )
    shown = f"lines {startLine}-{summary['endLine']} of {summary['totalLines']}" if summary["totalLines"] else "0 lines"
    return reply([f"{one_line(summary['path'])}: {shown}", summary["content"]], summary)


def summarize(
    root: Root, given: str, count: int, first: int, column: int, encoding: EncodingName, deadline: Deadline
) -> Summary:
    path = root.file(given)
    excerpt = read_lines(read_chunks(root, path, encoding, deadline), first, count, BUDGET, column)
    if first > max(excerpt.total, 1):
        raise Refusal(f"startLine is {first}, but {path} has {excerpt.total} lines. Use a smaller startLine.")
    lines = fit(excerpt.lines)
    content = "\n".join(lines)
    last = first + len(lines) - 1
    notes = []
    if len(start := fit_text(content)) < len(content):
        content = start
        notes.append(f"Line {last} was cut. For the rest, pass startLine={last}, startColumn={column + len(start)}.")
    elif last < excerpt.total:
        cut = "Cut to fit the reply. " if len(lines) < count else ""
        notes.append(f"{cut}{excerpt.total - last} more lines. For the rest, pass startLine={last + 1}.")
    return Summary(
        path=path,
        content=content,
        startLine=first,
        endLine=last,
        totalLines=excerpt.total,
        truncated=bool(notes),
        notes=notes,
    )


class Stats(TypedDict):
    path: str
    kind: str
    size: int
    modified: str
    accessed: str
    changed: str
    language: NotRequired[str]
    binary: NotRequired[bool]
    files: NotRequired[int]
    directories: NotRequired[int]
    bytes: NotRequired[int]
    lines: NotRequired[int]
    languages: NotRequired[list[Share]]
    largest: NotRequired[list[Sized]]
    notes: list[str]


async def file_stats(
    call: Call,
    path: Path,
    recursive: Annotated[bool, Field(description="For a directory, also measure everything below it.")] = False,
    includeIgnored: IncludeIgnored = False,
) -> Annotated[CallToolResult, Stats]:
    """Get the kind, size and times of a file or directory, and a text file's line count. With recursive=true, get a
    tree's files, bytes and lines by language and its largest files: a good first look at an unknown project."""
    services = services_of(call)
    run = services.on_tree if recursive else services.on_file
    stats = await run(lambda deadline: _measure(services, path, recursive, includeIgnored, deadline))
    lines = [
        f"{one_line(stats['path'])}: {stats['kind']}, {stats['size']} bytes",
        f"modified {stats['modified']}, accessed {stats['accessed']}, changed {stats['changed']}",
    ]
    if "languages" in stats:
        lines.append("{files} files, {directories} directories, {bytes} bytes, {lines} lines".format_map(stats))
        lines += ["  {language}: {files} files, {bytes} bytes, {lines} lines".format_map(s) for s in stats["languages"]]
        lines += ["Largest:", *(f"  {one_line(file['path'])}: {file['bytes']} bytes" for file in stats["largest"])]
    elif "lines" in stats:
        lines.append(f"{stats['lines']} lines, language {stats['language']}")
    return reply(lines, stats)


def _measure(services: Services, given: str, recursive: bool, include_ignored: bool, deadline: Deadline) -> Stats:
    path, status = services.root.resolve(given)
    stats = Stats(
        path=path or ".",
        kind=kind_of(status),
        size=status.st_size,
        modified=_moment(status.st_mtime),
        accessed=_moment(status.st_atime),
        changed=_moment(status.st_ctime),
        notes=[],
    )
    if stats["kind"] == "file" and status.st_size > MAX_COUNTED_BYTES:
        stats["notes"].append("The file is too large for its lines to be counted here. read_summary counts them.")
    elif stats["kind"] == "file":
        with services.root.open(path) as file:
            lines = count_lines(file, deadline)
        stats["binary"] = lines is None
        if lines is None:
            stats["notes"].append("A binary file, or UTF-16 text: it holds NUL bytes, so its lines are not counted.")
        else:
            stats["lines"], stats["language"] = lines, language_of(path)
    elif stats["kind"] == "directory" and not recursive:
        stats["notes"].append("The size is the directory's own. Pass recursive=true to measure what is in it.")
    elif stats["kind"] == "directory":
        listing = services.listings.of(path, include_ignored, deadline)
        shares, largest = take_census(services.root, listing.files, language_of, deadline)
        stats["files"], stats["directories"] = len(listing.files), listing.folder_count
        stats["bytes"] = sum(share["bytes"] for share in shares)
        stats["lines"] = sum(share["lines"] for share in shares)
        stats["languages"], stats["largest"] = shares, fit(largest, BUDGET // 2)
        stats["notes"] += listing.notes()
        if len(stats["largest"]) < len(listing.files):
            stats["notes"].append(
                f"The list of files is cut to the {len(stats['largest'])} largest. For more, measure a subfolder, "
                "or list them all with search_files."
            )
    return stats


def _moment(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="seconds")
