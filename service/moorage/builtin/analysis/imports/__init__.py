"""Says where an import leads. Each family of languages has its own rules, and so its own module."""

from collections.abc import Callable
from posixpath import dirname

from moorage.builtin.analysis.imports import c, csharp, go, java, node, python, rust
from moorage.builtin.analysis.imports.project import Project, Target
from moorage.builtin.analysis.languages import GRAMMARS, language_of
from moorage.builtin.analysis.model import Import

_RESOLVERS: dict[str, Callable[[Project, str, Import], Target]] = {
    "c": c.resolve,
    "csharp": csharp.resolve,
    "go": go.resolve,
    "java": java.resolve,
    "node": node.resolve,
    "python": python.resolve,
    "rust": rust.resolve,
}


def resolve(project: Project, path: str, imported: Import) -> Target:
    return _RESOLVERS[GRAMMARS[language_of(path)].family](project, path, imported)


def unit_of(path: str, namespaces: list[str]) -> str:
    """A file's node in the import graph: what others name to import it."""
    if go.is_package_member(path):
        return f"{dirname(path) or '.'}/"
    return namespaces[0] if namespaces and language_of(path) == "C#" else path
