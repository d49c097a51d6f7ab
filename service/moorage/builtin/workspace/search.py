"""Turns ripgrep's lines into one page of matches."""

import os
import re
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter

from typing_extensions import TypedDict

from moorage.builtin.budget import BUDGET, size_of
from moorage.builtin.deadline import Deadline
from moorage.builtin.errors import Refusal, shorten
from moorage.builtin.workspace.listing import Listing
from moorage.builtin.workspace.ripgrep import MAX_COLUMNS, BadRegex, Line, Ripgrep, Target
from moorage.builtin.workspace.root import Root
from moorage.builtin.workspace.text import EncodingName, read_bytes

_SPECIAL = re.compile(r"[\\.+*?()|\[\]{}^$]")
_OMITTED = re.compile(r" \[\.\.\. (?:\d+ more match(?:es)?|omitted end of long line)\]$")
# ripgrep reads a file that it is given by name to the end even if it is binary, so the usual large ones are left out.
_MEDIA = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".mp3", ".mp4", ".mov", ".zip", ".gz", ".xz", ".zst", ".jar", ".so")

_Place = tuple[str, str, int]


class Match(TypedDict):
    path: str
    line: int
    column: int
    text: str
    before: list[str]
    after: list[str]


@dataclass(frozen=True)
class Query:
    text: str
    regex: bool | None
    """None for either: a line matches if it holds the text, or fits it as a regular expression."""
    ignore_case: bool
    context: int
    encoding: EncodingName


@dataclass
class Page:
    matches: list[Match] = field(default_factory=list)
    more: bool = False
    notes: dict[str, str] = field(default_factory=dict)
    """By topic, so that many files with one problem give one note."""


def search(
    root: Root, listing: Listing, paths: list[str], query: Query, after: tuple[str, int], limit: int, deadline: Deadline
) -> Page:
    """The first matches in `paths` after a path and line. They go by folder, then by name, then by line."""
    if re.search("[\0\n\r]", query.text):
        raise Refusal("The query holds a line break or a NUL. A search matches within one line: use one line of it.")
    start = _place(*after)
    targets = _targets(listing, paths, start)

    def run(*patterns: str) -> Page:
        return _Search(root, paths, query, deadline).run(patterns, targets, start, limit)

    as_text = "--regexp=" + _SPECIAL.sub(r"\\\g<0>", query.text)
    as_regex = f"--regexp={query.text}"
    if query.regex is False or as_text == as_regex:
        return run(as_text)
    try:
        page = run(as_regex) if query.regex else run(as_regex, as_text)
    except BadRegex as error:
        problem = f"The query is not a valid regular expression ({shorten(str(error))})"
        if query.regex or not ((page := run(as_text)).matches or after[0]):
            raise Refusal(
                f"{problem}{'' if query.regex else ', and no line holds it as text'}. Escape special characters with a "
                "backslash, or pass regex=false. Look-around and backreferences are not supported."
            ) from None
        page.notes["mode"] = f"{problem}, so it was matched as text."
    else:
        if query.regex is None:
            page.notes["mode"] = "Matched both as text and as a regular expression. Pass regex=false or true for one."
    return page


def _place(path: str, line: int) -> _Place:
    return path[: path.rfind("/") + 1], path, line


def _targets(listing: Listing, paths: list[str], start: _Place) -> list[Target]:
    wanted = None if paths is listing.files else set(paths)
    targets = []
    for name in sorted(listing.folders):
        folder = listing.folders[name]
        files = folder.files if wanted is None else [path for path in folder.files if path in wanted]
        if name > start[0] and folder.complete and len(files) == len(folder.files) > 0:
            targets.append((name, len(files)))
        elif name >= start[0]:
            targets += [(path, 1) for path in files if (name, path) >= start[:2] and not path.endswith(_MEDIA)]
    return targets


class _Search:
    def __init__(self, root: Root, paths: list[str], query: Query, deadline: Deadline) -> None:
        self._root = root
        self._paths = paths
        self._query = query
        self._deadline = deadline
        self._page = Page()

    def run(self, patterns: tuple[str, ...], targets: list[Target], start: _Place, limit: int) -> Page:
        query, page, room = self._query, self._page, BUDGET
        options = [*patterns, f"--context={query.context}"] + ["--ignore-case"] * query.ignore_case
        if query.encoding != "utf-8":
            options.append(f"--encoding={query.encoding}")
        elif not query.text.isascii():
            page.notes["query"] = 'Files in GBK or another legacy encoding match only if you pass it: encoding="gbk".'
        ripgrep = Ripgrep(self._root.prefix, options, self._deadline)
        with closing(ripgrep.lines(targets)) as lines:
            for match in self._matches(lines):
                if _place(match["path"], match["line"]) <= start:
                    continue
                room -= size_of(match) + 1
                if len(page.matches) == limit or (room < 0 and page.matches):
                    page.more = True
                    break
                page.matches.append(match)
        if ripgrep.missed_files:
            page.notes["missed"] = "Some files could not be read, and were not searched."
        return page

    def _matches(self, lines: Iterator[Line]) -> Iterator[Match]:
        for name, group in groupby(lines, itemgetter(0)):
            path = os.fsdecode(name)
            index = bisect_left(self._paths, path)
            if self._paths[index : index + 1] != [path]:
                continue  # Made since the listing, so nobody has checked its name.
            try:
                deque(read_bytes(self._root, path, self._deadline), 0)
            except Refusal:
                # Not even a note: whether a query matches a secret would spell it out, letter by letter.
                self._deadline.check()
                continue
            yield from self._in_file(path, group)

    def _in_file(self, path: str, lines: Iterator[Line]) -> Iterator[Match]:
        """Each line is given once: context that two matches share goes to the first."""
        match: Match | None = None
        before: list[str] = []
        for _, number, column, data in lines:
            if not number:
                self._page.notes.setdefault("binary", f"Binary files, such as {shorten(path)}, are not searched.")
            elif column:
                if match:
                    yield match
                text = self._text(path, data)
                match = Match(path=path, line=int(number), column=int(column), text=text, before=before, after=[])
                before = []
            elif match and int(number) <= match["line"] + self._query.context:
                match["after"].append(self._text(path, data))
            else:
                before.append(self._text(path, data))
        if match:
            yield match

    def _text(self, path: str, data: bytes) -> str:
        text, notes = data.decode(errors="replace").removesuffix("\r"), self._page.notes
        if len(data) > MAX_COLUMNS and _OMITTED.search(text):
            text = _OMITTED.sub("…", text)
            notes["long"] = "Lines that end in … were cut. read_summary gives the rest, with startLine and startColumn."
        if "\ufffd" in text:
            notes.setdefault(
                "encoding",
                f"{shorten(path)} is not valid {self._query.encoding}, so some characters show as \ufffd. "
                'Pass its encoding, as in encoding="gbk".',
            )
        if "\r" in text:
            notes.setdefault("cr", f"{shorten(path)} has bare CR line ends, which only read_summary counts as lines.")
        return text
