"""What the resolvers may know about the workspace. Every answer is a file from its listing, so none leads outside."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum
from functools import cached_property
from posixpath import basename, commonpath, dirname, join, normpath
from typing import Any, NamedTuple, TypeVar, cast

from moorage.builtin.analysis.sources import read_source
from moorage.builtin.errors import Refusal
from moorage.builtin.workspace.root import Root
from moorage.builtin.workspace.stamps import Stamps, watch

T = TypeVar("T")


class Kind(Enum):
    """The values name the sections of a report."""

    LOCAL = "local"
    STANDARD = "standardLibrary"
    THIRD_PARTY = "thirdParty"
    UNRESOLVED = "unresolved"


class Target(NamedTuple):
    kind: Kind
    files: Sequence[str] = ()
    package: str = ""
    """A third party's package, or the local package or namespace that `files` make up."""


STANDARD = Target(Kind.STANDARD)
UNRESOLVED = Target(Kind.UNRESOLVED)


def local(*files: str | None) -> Target:
    found = list(dict.fromkeys(filter(None, files)))
    return Target(Kind.LOCAL, found) if found else UNRESOLVED


def third_party(package: str) -> Target:
    return Target(Kind.THIRD_PARTY, package=package)


def below(folder: str, relative: str) -> str:
    """A path as the listing spells it."""
    path = normpath(join(folder, relative))
    return "" if path == "." else path


def ancestors(path: str) -> Iterator[str]:
    """The folders above `path`, nearest first, ending with the root."""
    while path:
        path = path.rpartition("/")[0]
        yield path


def nearest(path: str, candidates: Iterable[str]) -> str | None:
    """The candidate that shares the most folders with `path`; of equals, the shortest."""
    return min(candidates, key=lambda other: (-len(commonpath([path, other])), len(other), other), default=None)


def field(document: object, name: str, kind: type[T]) -> T:
    """A member of a manifest, or an empty one: manifests are other people's input, and may hold anything."""
    value = document.get(name) if isinstance(document, dict) else None
    return value if isinstance(value, kind) else kind()


class Project:
    def __init__(self, root: Root, files: list[str], namespaces: dict[str, list[str]] | None = None) -> None:
        self.root = root
        self.files = files
        self.namespaces = namespaces or {}
        """Of the files that are parsed already."""
        self.consulted: Stamps = {}
        self._memory: dict[tuple[object, ...], object] = {}

    def once(self, derive: Callable[..., T], *arguments: str) -> T:
        """`derive(project, *arguments)`, worked out the first time that it is asked for."""
        key = derive, *arguments
        if key not in self._memory:
            self._memory[key] = derive(self, *arguments)
        return cast(T, self._memory[key])

    def first(self, *paths: str) -> str | None:
        return next((path for path in paths if path in self._present), None)

    def named(self, name: str) -> list[str]:
        return self._by_name.get(name, [])

    def ending(self, tail: str) -> list[str]:
        """The files whose path ends with the whole names in `tail`."""
        return self.once(_ending, tail)

    def inside(self, folder: str) -> list[str]:
        return self._by_folder.get(folder, [])

    def read(self, path: str, parse: Callable[[str], Any] = str) -> Any:
        """A file's text, parsed; None if it cannot be read or parsed."""
        if self.root.prefix + path not in self.consulted:
            watch(self.consulted, self.root.prefix + path)
        try:
            return parse(read_source(self.root, path))
        except (Refusal, ValueError, RecursionError):
            return None

    @cached_property
    def _present(self) -> set[str]:
        return set(self.files)

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        return _grouped(self.files, basename)

    @cached_property
    def _by_folder(self) -> dict[str, list[str]]:
        return _grouped(self.files, dirname)


def _ending(project: Project, tail: str) -> list[str]:
    return [path for path in project.named(basename(tail)) if f"/{path}".endswith(f"/{tail}")]


def _grouped(paths: list[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for path in paths:
        groups[key(path)].append(path)
    return groups
