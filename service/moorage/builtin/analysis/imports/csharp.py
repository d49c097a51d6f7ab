"""C#: `using` names a namespace, which any number of files may declare."""

import re
from collections import defaultdict
from contextlib import suppress

from moorage.builtin.analysis.imports.project import STANDARD, Kind, Project, Target, local, third_party
from moorage.builtin.analysis.model import Import
from moorage.builtin.analysis.sources import outline_of
from moorage.builtin.errors import Refusal

_STANDARD = ("System.", "Microsoft.CSharp.", "Microsoft.VisualBasic.", "Microsoft.Win32.")
_MENTION = re.compile(r"namespace\s+(?:\w+\.)*+(\w+)")


def resolve(project: Project, path: str, imported: Import) -> Target:
    name = imported.module.removeprefix("global::").partition("<")[0]
    if f"{name}.".startswith(_STANDARD):
        return STANDARD
    # Inside a namespace, a name may be relative to it or to one around it.
    scope = imported.namespace.split(".") if imported.namespace else []
    for depth in range(len(scope), -1, -1):
        namespace = ".".join([*scope[:depth], name])
        if files := project.once(_declaring, namespace):
            return Target(Kind.LOCAL, files, namespace)
    # `using static` and aliases name a type, whose file is usually named after it.
    namespace, _, member = name.rpartition(".")
    if files := [file for file in project.once(_declaring, namespace) if f"/{file}".endswith(f"/{member}.cs")]:
        return local(*files)._replace(package=namespace)
    return third_party(".".join(name.split(".")[:2]))


def _declaring(project: Project, namespace: str) -> list[str]:
    candidates = project.once(_mentions).get(namespace.rpartition(".")[2], ())
    return [path for path in candidates if namespace in project.once(_namespaces, path)]


def _mentions(project: Project) -> dict[str, list[str]]:
    """By a namespace's last name, the files that may declare it. This spares parsing all the others."""
    mentions = defaultdict(list)
    for path in project.files:
        if path in project.namespaces and path.endswith(".cs"):
            names = [namespace.rpartition(".")[2] for namespace in project.namespaces[path]]
        else:
            names = _MENTION.findall(project.read(path) or "") if path.endswith(".cs") else []
        for name in set(names):
            mentions[name].append(path)
    return mentions


def _namespaces(project: Project, path: str) -> list[str]:
    with suppress(Refusal):
        return project.namespaces[path] if path in project.namespaces else outline_of(project.root, path).namespaces
    return []
