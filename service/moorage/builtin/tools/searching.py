"""Tools that find things: search_files and search_code."""

from bisect import bisect_right
from typing import Annotated, NotRequired

from mcp_types import CallToolResult
from pydantic import Field
from typing_extensions import TypedDict

from moorage.builtin.deadline import Deadline
from moorage.builtin.tools.declare import Call, Directory, IncludeIgnored, services_of
from moorage.builtin.tools.replies import cursor_after, fit, how_to_continue, one_line, place_of, reply
from moorage.builtin.workspace.selection import select, with_links

_GLOB = "A glob such as *.py, src/**/test_*.go or *.{ts,tsx}. Without a slash it matches names at any depth."

MaxResults = Annotated[int, Field(ge=1, le=500, description="The most results in one reply.")]
Cursor = Annotated[str | None, Field(max_length=4200, description="nextCursor from the last reply, to continue.")]


class Files(TypedDict):
    files: list[str]
    total: int
    truncated: bool
    nextCursor: NotRequired[str]
    notes: list[str]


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

    def search(deadline: Deadline) -> Files:
        folder = services.root.folder(directory)
        listing = services.listings.of(folder, includeIgnored, deadline)
        paths = select(services.root, folder, with_links(services.root, listing), pattern, deadline)
        return _page(paths, maxResults, cursor, listing.notes(), includeIgnored)

    found = await services.on_tree(search)
    return reply(map(one_line, found["files"]), found)


def _page(paths: list[str], limit: int, cursor: str | None, notes: list[str], include_ignored: bool) -> Files:
    start = bisect_right(paths, place_of(cursor)[0])
    shown = fit(paths[start : start + limit])
    found = Files(files=shown, total=len(paths), truncated=start + len(shown) < len(paths), notes=notes)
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
