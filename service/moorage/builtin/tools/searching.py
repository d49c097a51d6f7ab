"""Tools that find things: search_files and search_code."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Annotated, NotRequired

from mcp_types import CallToolResult
from pydantic import Field
from typing_extensions import TypedDict

from moorage.builtin.analysis.languages import is_source
from moorage.builtin.budget import cursor_after, fit, how_to_continue, place_of
from moorage.builtin.deadline import Deadline
from moorage.builtin.tools.declare import Call, Cursor, Directory, Encoding, IncludeIgnored, services_of
from moorage.builtin.tools.replies import one_line, reply
from moorage.builtin.workspace.ripgrep import MAX_COLUMNS
from moorage.builtin.workspace.search import Match, Page, Query, search
from moorage.builtin.workspace.selection import select, with_links

_GLOB = "A glob such as *.py, src/**/test_*.go or *.{ts,tsx}. Without a slash it matches names at any depth."

MaxResults = Annotated[int, Field(ge=1, le=500, description="The most results in one reply.")]


class Files(TypedDict):
    files: NotRequired[list[str]]
    total: NotRequired[int]
    truncated: bool
    nextCursor: NotRequired[str]
    notes: list[str]


class Found(Files):
    matches: NotRequired[list[Match]]


async def search_files(
    call: Call,
    pattern: Annotated[str, Field(min_length=1, max_length=500, description=_GLOB)],
    directory: Directory = ".",
    maxResults: MaxResults = 100,
    cursor: Cursor = None,
    includeIgnored: IncludeIgnored = False,
) -> Annotated[CallToolResult, Files]:
    """Find files by name or path with a glob. Gives sorted paths, one a line, that the other tools accept. Leaves out
    what .gitignore excludes, and secrets. To search inside files, use search_code."""
    services = services_of(call)

    def find(deadline: Deadline) -> Files:
        folder = services.root.folder(directory)
        listing = services.listings.of(folder, includeIgnored, deadline)
        paths = select(services.root, folder, with_links(services.root, listing), pattern, deadline)
        return _page(paths, maxResults, cursor, listing.notes(), includeIgnored)

    found = await services.on_tree(find)
    return reply(map(one_line, found["files"]), found)


def _page(paths: list[str], limit: int, cursor: str | None, notes: list[str], include_ignored: bool) -> Found:
    start = bisect_right(paths, place_of(cursor)[0])
    shown = fit(paths[start : start + limit])
    found = Found(files=shown, total=len(paths), truncated=start + len(shown) < len(paths), notes=notes)
    if found["truncated"]:
        found["nextCursor"] = cursor_after(shown[-1])
        notes.append(
            f"Cut to files {start + 1}-{start + len(shown)} of {len(paths)}. {how_to_continue(found['nextCursor'])}"
        )
    elif not shown:
        notes.append("No more files." if paths else _no_files(include_ignored))
    return found


def _no_files(include_ignored: bool) -> str:
    ignored = "" if include_ignored else " Pass includeIgnored=true to cover what .gitignore excludes."
    return (
        "No files match. A glob is case-sensitive and must match a whole name (*part* matches a part) or, "
        f"if it has a slash, the whole path below the directory.{ignored}"
    )


async def search_code(
    call: Call,
    query: Annotated[str | None, Field(max_length=1000, description="Text or a regular expression to find.")] = None,
    pattern: Annotated[str | None, Field(max_length=500, description=f"Which files to search. {_GLOB}")] = None,
    directory: Directory = ".",
    maxResults: MaxResults = 100,
    cursor: Cursor = None,
    regex: Annotated[
        bool | None, Field(description="true: query is a regular expression. false: it is text. Unset: either.")
    ] = None,
    ignoreCase: Annotated[bool, Field(description="Match upper and lower case alike.")] = False,
    contextLines: Annotated[int, Field(ge=0, le=10, description="Lines to show on each side of a match.")] = 1,
    includeIgnored: IncludeIgnored = False,
    encoding: Encoding = "utf-8",
) -> Annotated[CallToolResult, Found]:
    """Search inside files for text or a regular expression (ripgrep's syntax, one line at a time). Gives each match as
    path:line: text, with the lines around it. Without query, lists the source files that match pattern. Leaves out
    what .gitignore excludes, and secrets."""
    services = services_of(call)
    root = services.root

    def find(deadline: Deadline) -> Found:
        folder = root.folder(directory)
        listing = services.listings.of(folder, includeIgnored, deadline)
        paths = select(root, folder, listing.files, pattern, deadline) if pattern else listing.files
        if not query:
            sources = [path for path in paths if is_source(path)]
            notes = listing.notes()
            if pattern and len(sources) < len(paths):
                notes.append(
                    f"{len(paths) - len(sources)} matching files are not source code; search_files lists them."
                )
            return _page(sources, maxResults, cursor, notes, includeIgnored)
        asked = Query(query, regex, ignoreCase, contextLines, encoding)
        page = search(root, listing, paths, asked, place_of(cursor), maxResults, deadline)
        return _found(page, len(paths), listing.notes(), includeIgnored)

    found = await services.on_tree(find)
    if "matches" in found:
        return reply(_listed(found["matches"], contextLines), found)
    return reply(map(one_line, found["files"]), found)


def _found(page: Page, searched: int, notes: list[str], include_ignored: bool) -> Found:
    notes += page.notes.values()
    found = Found(matches=page.matches, truncated=page.more, notes=notes)
    if page.more:
        found["nextCursor"] = cursor_after(page.matches[-1]["path"], page.matches[-1]["line"])
        notes.append(f"Cut after {len(page.matches)} matches. {how_to_continue(found['nextCursor'])}")
    elif not page.matches:
        notes.insert(0, f"No matches in {searched} files." if searched else _no_files(include_ignored))
    return found


def _listed(matches: list[Match], context: int) -> Iterator[str]:
    following = None
    for match in matches:
        path, line = one_line(match["path"]), match["line"]
        first = line - len(match["before"])
        if context and following and following != (path, first):
            yield "--"
        for number, text in enumerate(match["before"], first):
            yield f"  {number}: {text}"
        # The column is worth its tokens only when the match is in the part that was cut.
        column = f":{match['column']}" if match["column"] > MAX_COLUMNS else ""
        yield f"{path}:{line}{column}: {match['text']}"
        for number, text in enumerate(match["after"], line + 1):
            yield f"  {number}: {text}"
        following = path, line + 1 + len(match["after"])
