"""Rust: a path walks down a crate's modules, and the deepest one that is a file is the answer."""

import tomllib
from posixpath import basename, dirname, join

from moorage.builtin.analysis.imports.project import (
    STANDARD,
    UNRESOLVED,
    Project,
    Target,
    ancestors,
    field,
    local,
    nearest,
    third_party,
)
from moorage.builtin.analysis.model import Import

_STANDARD = frozenset({"std", "core", "alloc", "proc_macro", "test"})
# Each file in these folders of a package is a crate of its own.
_CRATE_FOLDERS = ("tests", "examples", "benches", "src/bin")


def resolve(project: Project, path: str, imported: Import) -> Target:
    first, *rest = imported.module.removeprefix("::").split("::")
    top, top_file = _crate_of(project, path)
    own = dirname(path) if path == top_file or basename(path) in ("mod.rs", "main.rs") else path.removesuffix(".rs")
    here = join(own, *imported.namespace.split(".")) if imported.namespace else own
    if imported.declares:
        return local(_file(project, join(here, *rest)))
    if first in _STANDARD:
        return STANDARD
    if first == "crate":
        here = top
    elif first in ("self", "super") or _file(project, join(here, first)) or first[:1].isupper():
        rest.insert(0, first)
    elif library := nearest(path, project.once(_libraries).get(first, ())):
        here, top, top_file = dirname(library), dirname(library), library
    elif f"mod {first} {{" in project.once(_text, path):
        return local(path)
    else:
        return third_party(first)
    return _descend(project, here, rest, top, top_file)


def _descend(project: Project, here: str, names: list[str], top: str, top_file: str) -> Target:
    for name in names:
        here = dirname(here) if name == "super" else here if name == "self" else join(here, name)
    for module in (here, *ancestors(here)):
        if module == top:
            return local(top_file)
        if file := _file(project, module):
            return local(file)
    return UNRESOLVED


def _file(project: Project, module: str) -> str | None:
    return project.first(f"{module}.rs", join(module, "mod.rs"))


def _text(project: Project, path: str) -> str:
    return project.read(path) or ""


def _crate_of(project: Project, path: str) -> tuple[str, str]:
    """The folder of the crate's top modules, and its root file."""
    folder = dirname(path)
    manifests = (join(f"/{folder}".removesuffix(f"/{name}")[1:], "Cargo.toml") for name in _CRATE_FOLDERS)
    if basename(path) not in ("lib.rs", "main.rs") and not project.first(*manifests):
        for above in ancestors(path):
            if root := project.first(join(above, "lib.rs"), join(above, "main.rs")):
                return above, root
    return folder, path


def _libraries(project: Project) -> dict[str, list[str]]:
    """The root files of the workspace's library crates, by the name that code uses."""
    libraries: dict[str, list[str]] = {}
    for manifest in project.named("Cargo.toml"):
        document = project.read(manifest, tomllib.loads)
        library = field(document, "lib", dict)
        name = field(library, "name", str) or field(field(document, "package", dict), "name", str)
        if root := project.first(join(dirname(manifest), field(library, "path", str) or "src/lib.rs")):
            libraries.setdefault(name.replace("-", "_"), []).append(root)
    return libraries
