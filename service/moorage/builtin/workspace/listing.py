"""Lists the files that git would: the tracked ones, and the others unless they are ignored. Secrets are left out.

Every tool that covers a tree works from this listing. It is kept between calls, and used again only after checking that
no folder, ignore file or index that shaped it has changed.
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
from moorage.builtin.workspace.stamps import Stamp, settled, stamp

MAX_FILES = 500_000
MAX_KEPT = 32
_MAX_GIT_FILE_BYTES = 128 << 20
_UNDECODED = re.compile("[\udc80-\udcff]")


class TooManyFiles(Refusal):
    """The folder is too large to list."""


@dataclass
class Listing:
    files: list[str] = field(default_factory=list)
    """Regular files, sorted."""
    links: list[str] = field(default_factory=list)
    """Symbolic links, which a walk never follows."""
    folders: int = 0
    problems: list[str] = field(default_factory=list)
    stamps: dict[str, Stamp] = field(default_factory=dict)
    reusable: bool = True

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
        if listing is None or any(stamp(path) != taken for path, taken in listing.stamps.items()):
            listing = _Walk(self._root, include_ignored, deadline).run(folder)
        with self._lock:
            self._kept.pop(key, None)
            if listing.reusable:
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


@dataclass(frozen=True)
class _Scope:
    """What git knows inside one folder."""

    ignore_files: tuple[IgnoreFile, ...] = ()
    tracked: frozenset[str] = frozenset()
    """Tracked files and, with a closing slash, the folders that hold them."""
    ignored: bool = False


class _Walk:
    """Here a folder's path ends in a slash, unless it is the root."""

    def __init__(self, root: Root, include_ignored: bool, deadline: Deadline) -> None:
        self._root = root
        self._include_ignored = include_ignored
        self._deadline = deadline
        self._listing = Listing()

    def run(self, start: str) -> Listing:
        # The folder asked for is listed even if it is ignored, but the rules from above apply to what is in it.
        folder, scope = "", _Scope()
        for name in start.split("/") if start else ():
            self._watch(folder)
            present = {name for name in (".git", ".gitignore") if os.path.lexists(self._root.prefix + folder + name)}
            folder, scope = f"{folder}{name}/", self._enter(folder, present, scope)
        waiting = [(folder, scope)]
        while waiting:
            self._deadline.check()
            waiting += self._visit(*waiting.pop())
            if len(self._listing.files) > MAX_FILES:
                raise TooManyFiles(f"{start or 'The workspace'} holds over {MAX_FILES:,} files. Choose a subfolder.")
        self._listing.files.sort()
        return self._listing

    def _visit(self, folder: str, scope: _Scope) -> list[tuple[str, _Scope]]:
        listing = self._listing
        self._watch(folder)
        try:
            with os.scandir(self._root.prefix + folder) as scan:
                entries = {entry.name: entry for entry in scan}
        except OSError as error:
            listing.problems.append(f"{folder or '.'} cannot be listed: {error.strerror}")
            return []
        scope = self._enter(folder, entries.keys() & {".git", ".gitignore"}, scope)
        below = []
        for name, entry in entries.items():
            path = folder + name
            if self._root.secrets.of_entry(path):
                continue
            if is_folder := entry.is_dir(follow_symlinks=False):
                path += "/"
            ignored = scope.ignored or is_ignored(path, scope.ignore_files)
            if ignored and path not in scope.tracked:
                continue
            if not name.isascii() and _UNDECODED.search(name):
                listing.problems.append(f"the name {os.fsencode(path)!r} is not UTF-8")
            elif is_folder:
                below.append((path, replace(scope, ignored=True) if ignored else scope))
            elif entry.is_symlink():
                listing.links.append(path)
            elif entry.is_file():
                listing.files.append(path)
        listing.folders += len(below)
        return below

    def _enter(self, folder: str, present: set[str], scope: _Scope) -> _Scope:
        if self._include_ignored:
            return scope
        if ".git" in present:
            # Another repository: the rules of the one around it do not apply.
            scope = self._repository(folder)
        if ".gitignore" in present:
            rules = IgnoreFile.parse(folder, self._read(folder + ".gitignore"))
            scope = replace(scope, ignore_files=(rules, *scope.ignore_files))
        return scope

    def _repository(self, folder: str) -> _Scope:
        git = folder + ".git"
        if not os.path.isdir(self._root.prefix + git):
            # A submodule or a linked work tree names its git folder, which may lie where we must not go.
            named = os.fsdecode(self._read(git)).removeprefix("gitdir:").strip().replace("\0", "")
            real = os.path.realpath(os.path.join(self._root.prefix, folder, named))
            if not real.startswith(self._root.prefix):
                return _Scope()
            git = real.removeprefix(self._root.prefix)
        tracked = set()
        if index := self._read(f"{git}/index"):
            sha256 = re.search(rb"(?i)objectformat\s*=\s*sha256", self._read(f"{git}/config"))
            try:
                tracked = {folder + path for path in tracked_paths(index, 32 if sha256 else 20)}
            except ValueError as error:
                self._listing.problems.append(f"tracked files that are also ignored, as {git}/index is {error}")
        folders = tracked
        while folders := {path.rpartition("/")[0] for path in folders if "/" in path}:
            tracked |= {f"{path}/" for path in folders}
        return _Scope((IgnoreFile.parse(folder, self._read(f"{git}/info/exclude")),), frozenset(tracked))

    def _read(self, path: str) -> bytes:
        self._watch(path)
        # Git too treats a file of rules that it cannot read as empty.
        with suppress(Refusal), self._root.open(path) as file:
            return file.read(min(os.fstat(file.fileno()).st_size, _MAX_GIT_FILE_BYTES))
        return b""

    def _watch(self, path: str) -> None:
        # Without its closing slash, a folder that has become a link shows as changed.
        full = self._root.prefix + path.removesuffix("/")
        taken = self._listing.stamps[full] = stamp(full)
        self._listing.reusable &= settled(taken)
