"""What passes between the server and its parser processes."""

import struct
from typing import NotRequired

from msgspec import Struct
from typing_extensions import TypedDict

HEADER = struct.Struct("!Q")
"""A message is its length, then a pickle."""

ANONYMOUS = "(anonymous)"
MAX_ROWS = 100
"""The longest that a list in a project report may be."""


class Definition(Struct, array_like=True):
    name: str
    """With the classes, namespaces and functions around it: `Cart.add`."""
    kind: str
    line: int
    end_line: int
    cyclomatic: int = 1
    cognitive: int = 0
    nesting: int = 0


class Import(Struct, array_like=True):
    module: str
    line: int
    members: list[str]
    """What is taken from the module, where that may be a module too."""
    namespace: str
    """The namespace, or Rust inline module, that the import stands in."""
    declares: bool = False
    """Rust's `mod name;`, which says where code lives rather than what it needs."""


class Lines(Struct, array_like=True):
    total: int
    blank: int
    comment: int


class Outline(Struct, array_like=True):
    lines: Lines
    functions: list[Definition]
    classes: list[Definition]
    imports: list[Import]
    namespaces: list[str]
    error_line: int | None


class Symbol(TypedDict):
    name: str
    kind: str
    line: int
    endLine: int


class Imported(TypedDict):
    module: str
    line: int


class Dependency(Imported):
    files: NotRequired[list[str]]
    moreFiles: NotRequired[int]
    package: NotRequired[str]


class Measured(TypedDict):
    name: str
    line: int
    length: int
    cyclomatic: int
    cognitive: int
    nesting: int
    advice: NotRequired[str]


class FileReport(TypedDict):
    path: str
    language: str
    supported: bool
    parseErrors: bool
    totalLines: int
    blankLines: int
    commentLines: NotRequired[int]
    functions: NotRequired[list[Symbol]]
    classes: NotRequired[list[Symbol]]
    imports: NotRequired[list[Imported]]
    complexity: NotRequired[list[Measured]]
    local: NotRequired[list[Dependency]]
    standardLibrary: NotRequired[list[Dependency]]
    thirdParty: NotRequired[list[Dependency]]
    unresolved: NotRequired[list[Dependency]]
    truncated: bool
    nextCursor: NotRequired[str]
    notes: list[str]


class Hotspot(Measured):
    path: str


class Used(TypedDict):
    name: str
    importers: int


class Package(Used):
    ecosystem: str


class Cycle(TypedDict):
    path: list[str]
    groupSize: int


class ProjectReport(TypedDict):
    directory: str
    files: int
    lines: int
    functions: int
    mostComplex: list[Hotspot]
    hubs: list[Used]
    cycles: list[Cycle]
    externalPackages: list[Package]
    filesWithParseErrors: int
    skippedFiles: int
    truncated: bool
    notes: list[str]
