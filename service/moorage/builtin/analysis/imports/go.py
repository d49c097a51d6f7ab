"""Go: an import names a folder of a module that a go.mod declares."""

import re
from posixpath import dirname

from moorage.builtin.analysis.imports.project import (
    STANDARD,
    UNRESOLVED,
    Kind,
    Project,
    Target,
    ancestors,
    below,
    nearest,
    third_party,
)
from moorage.builtin.analysis.model import Import

_MODULE = re.compile(r'^module[ \t]+"?([^\s"]+)', re.MULTILINE)
_REQUIRED = re.compile(r"^(?:require)?[ \t]*+(\S++)[ \t]+v\d", re.MULTILINE)


def is_package_member(path: str) -> bool:
    return path.endswith(".go") and not path.endswith("_test.go")


def resolve(project: Project, path: str, imported: Import) -> Target:
    name = imported.module
    if name.startswith("."):
        return _package(project, below(dirname(path), name))
    modules, required = project.once(_modules)
    prefixes = [name, *ancestors(name)][:-1]
    for prefix in prefixes:
        if manifest := nearest(path, modules.get(prefix, ())):
            return _package(project, below(dirname(manifest), name[len(prefix) + 1 :]))
        if prefix in required:
            return third_party(prefix)
    # The go command's own test: only other people's paths start with a host name.
    return third_party("/".join(name.split("/")[:3])) if "." in name.partition("/")[0] else STANDARD


def _package(project: Project, folder: str) -> Target:
    files = list(filter(is_package_member, project.inside(folder)))
    return Target(Kind.LOCAL, files, f"{folder or '.'}/") if files else UNRESOLVED


def _modules(project: Project) -> tuple[dict[str, list[str]], set[str]]:
    """The go.mod files by the module that they declare, and all the modules that they require."""
    modules: dict[str, list[str]] = {}
    required = set()
    for manifest in project.named("go.mod"):
        text = project.read(manifest) or ""
        if declared := _MODULE.search(text):
            modules.setdefault(declared[1], []).append(manifest)
        required.update(_REQUIRED.findall(text))
    return modules, required
