"""Lists the files that git would: the tracked ones, and the others unless they are ignored. Secrets are left out.

Every tool that covers a tree works from this listing. It is kept between calls, but each call checks every folder,
ignore file and index that shaped it, and reads again those that changed.
"""

import os
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field, replace

from moorage.builtin.deadline import Deadline
from moorage.builtin.errors import Refusal, shorten
from moorage.builtin.workspace.git import IgnoreFile, is_ignored, tracked_paths
from moorage.builtin.workspace.root import Root
from moorage.builtin.workspace.stamps import Stamps, unchanged, watch

MAX_FILES = 500_000
MAX_KEPT = 32
_MAX_GIT_FILE_BYTES = 128 << 20
_UNDECODED = re.compile("[\udc80-\udcff]")


class TooManyFiles(Refusal):
    """The folder is too large to list."""


@dataclass(frozen=True)
class _Scope:
    """What git knows inside one folder."""

    ignore_files: tuple[IgnoreFile, ...] = ()
    tracked: frozenset[str] = frozenset()
    """Tracked files and, with a closing slash, the folders that hold them."""
    ignored: bool = False


_NO_RULES = _Scope()


@dataclass(slots=True)
class Folder:
    """What one folder held. In this module a folder's path ends in a slash, unless it is the root."""

    inherited: _Scope
    scope: _Scope = _NO_RULES
    stamps: Stamps = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    complete: bool = False
    """Whether no regular file was left out of `files`."""
    links: list[str] = field(default_factory=list)
    below: list[tuple[str, _Scope]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


@dataclass
class Listing:
    files: list[str]
    """Regular files, sorted."""
    links: list[str]
    """Symbolic links, which a walk never follows."""
    folder_count: int
    problems: list[str]
    folders: dict[str, Folder]

    def notes(self) -> list[str]:
        return [f"Left out: {shorten(self.problems[0])} (1 of {len(self.problems)})."] if self.problems else []


class Listings:
    def __init__(self, root: Root) -> None:
        self._root = root
        self._kept: dict[tuple[str, bool], Listing] = {}  # Least recently used first.
        self._lock = threading.Lock()

    def of(self, folder: str, include_ignored: bool, deadline: Deadline) -> Listing:
        key = folder, include_ignored
        listing = self._kept.get(key)
        known = listing.folders if listing else {}
        current = {path: record for path, record in known.items() if unchanged(record.stamps)}
        if listing is None or len(current) < len(known):
            listing = _Walk(self._root, include_ignored, deadline, known, current).run(folder)
        with self._lock:
            self._kept.pop(key, None)
            self._kept[key] = listing
            while len(self._kept) > MAX_KEPT or sum(len(kept.files) for kept in self._kept.values()) > MAX_FILES:
                del self._kept[next(iter(self._kept))]
        return listing

    def around(self, folder: str, deadline: Deadline) -> list[str]:
        """The files that code in `folder` might import: the whole workspace's, if it can be listed."""
        try:
            return self.of("", False, deadline).files
        except TooManyFiles:
            return self.of(folder, False, deadline).files


class _Walk:
    def __init__(
        self,
        root: Root,
        include_ignored: bool,
        deadline: Deadline,
        known: dict[str, Folder],
        current: dict[str, Folder],
    ) -> None:
        """`known` is from the last walk, and `current` is the part of it that has not changed."""
        self._root = root
        self._include_ignored = include_ignored
        self._deadline = deadline
        self._known = known
        self._current = current
        self._folders: dict[str, Folder] = {}

    def run(self, start: str) -> Listing:
        # The folder asked for is listed even if it is ignored, but the rules from above apply to what is in it.
        folder, scope = "", _NO_RULES
        for name in start.split("/") if start else ():
            folder, scope = f"{folder}{name}/", self._folder(folder, scope, listed=False).scope
        listing = Listing([], [], 0, [], self._folders)
        waiting = [(folder, scope)]
        while waiting:
            self._deadline.check()
            record = self._folder(*waiting.pop(), listed=True)
            waiting += record.below
            listing.files += record.files
            listing.links += record.links
            listing.problems += record.problems
            listing.folder_count += len(record.below)
            if len(listing.files) > MAX_FILES:
                raise TooManyFiles(f"{start or 'The workspace'} holds over {MAX_FILES:,} files. Choose a subfolder.")
        listing.files.sort()
        return listing

    def _folder(self, folder: str, inherited: _Scope, listed: bool) -> Folder:
        record = self._current.get(folder)
        if record is None or record.inherited is not inherited:
            record = Folder(inherited)
            self._scan(folder, record, listed)
        self._folders[folder] = record
        return record

    def _scan(self, folder: str, record: Folder, listed: bool) -> None:
        # Without its closing slash, a folder that has become a link shows as changed.
        watch(record.stamps, self._root.prefix + folder.removesuffix("/"))
        try:
            with os.scandir(self._root.prefix + folder) as scan:
                entries = {entry.name: entry for entry in scan}
        except OSError as error:
            record.problems.append(f"{folder or '.'} cannot be listed: {error.strerror}")
            return
        scope = record.inherited
        if ".git" in entries and not self._include_ignored:
            # Another repository: the rules of the one around it do not apply.
            scope = self._repository(folder, record)
        if ".gitignore" in entries and not self._include_ignored:
            rules = IgnoreFile.parse(folder, self._read(folder + ".gitignore", record))
            scope = replace(scope, ignore_files=(rules, *scope.ignore_files))
        # The folders below compare their scopes by identity, so an equal one must stay the same object.
        before = self._known.get(folder)
        record.scope = before.scope if before and scope is not record.inherited and before.scope == scope else scope
        for name, entry in entries.items() if listed else ():
            self._add(folder + name, entry, record)
        record.files.sort()
        record.complete = len(record.files) == sum(entry.is_file(follow_symlinks=False) for entry in entries.values())
        record.below.sort(reverse=True)

    def _add(self, path: str, entry: os.DirEntry[str], record: Folder) -> None:
        if self._root.secrets.of_entry(path):
            return
        if is_folder := entry.is_dir(follow_symlinks=False):
            path += "/"
        scope = record.scope
        ignored = scope.ignored or is_ignored(path, scope.ignore_files)
        if ignored and path not in scope.tracked:
            return
        if not path.isascii() and _UNDECODED.search(path):
            record.problems.append(f"the name {os.fsencode(path)!r} is not UTF-8")
        elif is_folder:
            record.below.append((path, replace(scope, ignored=True) if ignored else scope))
        elif entry.is_symlink():
            record.links.append(path)
        elif entry.is_file():
            record.files.append(path)

    def _repository(self, folder: str, record: Folder) -> _Scope:
        git = folder + ".git"
        if not os.path.isdir(self._root.prefix + git):
            # A submodule or a linked work tree names its git folder, which may lie where we must not go.
            named = os.fsdecode(self._read(git, record)).removeprefix("gitdir:").strip().replace("\0", "")
            real = os.path.realpath(os.path.join(self._root.prefix, folder, named))
            if not real.startswith(self._root.prefix):
                return _NO_RULES
            git = real.removeprefix(self._root.prefix)
        tracked = set()
        if index := self._read(f"{git}/index", record):
            sha256 = re.search(rb"(?i)objectformat\s*=\s*sha256", self._read(f"{git}/config", record))
            try:
                tracked = {folder + path for path in tracked_paths(index, 32 if sha256 else 20)}
            except ValueError as error:
                record.problems.append(f"tracked files that are also ignored, as {git}/index is {error}")
        folders = tracked
        while folders := {path.rpartition("/")[0] for path in folders if "/" in path}:
            tracked |= {f"{path}/" for path in folders}
        return _Scope((IgnoreFile.parse(folder, self._read(f"{git}/info/exclude", record)),), frozenset(tracked))

    def _read(self, path: str, record: Folder) -> bytes:
        watch(record.stamps, self._root.prefix + path)
        # Git too treats a file of rules that it cannot read as empty.
        with suppress(Refusal), self._root.open(path) as file:
            return file.read(min(os.fstat(file.fileno()).st_size, _MAX_GIT_FILE_BYTES))
        return b""
