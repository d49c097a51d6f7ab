"""Python: packages, relative imports, and source roots such as `src/`."""

import sys
from collections import defaultdict
from posixpath import basename, dirname, join

from moorage.builtin.analysis.imports.project import (
    STANDARD,
    UNRESOLVED,
    Project,
    Target,
    ancestors,
    below,
    local,
    nearest,
    third_party,
)
from moorage.builtin.analysis.model import Import

# The code that is analysed may be for an older or newer Python than ours.
_OTHER_VERSIONS = """aifc annotationlib asynchat asyncore audioop cgi cgitb chunk compression crypt distutils imghdr imp
lib2to3 mailcap msilib nis nntplib ossaudiodev pipes smtpd sndhdr spwd sunau telnetlib uu xdrlib __main__"""
_STANDARD = sys.stdlib_module_names | set(_OTHER_VERSIONS.split())


def resolve(project: Project, path: str, imported: Import) -> Target:
    name = imported.module.lstrip(".")
    relative, members = name.replace(".", "/"), imported.members
    if level := len(imported.module) - len(name):
        return _find(project, below(dirname(path), "../" * (level - 1) + relative), members)
    top, _, rest = relative.partition("/")
    if top in _STANDARD:
        # Only a module in the root is taken to hide a standard one. Deeper, a `logging.py` is part of some package.
        hidden = _module(project, top) and not _module(project, "")
        return _find(project, relative, members) if hidden else STANDARD
    for folder in ancestors(path):
        if (
            not _module(project, folder, package=True)
            and (found := _find(project, join(folder, relative), members)).files
        ):
            return found
    if source_root := nearest(path, project.once(_tops).get(top, ())):
        return _find(project, join(dirname(source_root), relative), members)
    if top == basename(project.root.prefix[:-1]) and _module(project, ""):
        return _find(project, rest, members)
    return UNRESOLVED if _module(project, top) else third_party(top)


def _find(project: Project, stem: str, members: list[str]) -> Target:
    itself = _module(project, stem)
    return local(*[_module(project, join(stem, member)) or itself for member in members] or [itself])


def _module(project: Project, stem: str, package: bool = False) -> str | None:
    initial = join(stem, "__init__.py")
    return project.first(initial, f"{initial}i") or (None if package else project.first(f"{stem}.py", f"{stem}.pyi"))


def _tops(project: Project) -> dict[str, set[str]]:
    """By name, what can be imported from anywhere once it is installed: outermost packages, and all in a `src`."""
    tops = defaultdict(set)
    for initial in project.named("__init__.py"):
        if not any(_module(project, folder, package=True) for folder in ancestors(dirname(initial))):
            tops[basename(dirname(initial))].add(dirname(initial))
    for path in project.files:
        above, source, rest = f"/{path}".partition("/src/")
        if source and path.endswith(".py"):
            top = rest.partition("/")[0].removesuffix(".py")
            tops[top].add(f"{above}{source}{top}"[1:])
    return tops
