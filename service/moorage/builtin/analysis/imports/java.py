"""Java: a class's file lies in folders named after its package."""

from itertools import takewhile
from posixpath import dirname

from moorage.builtin.analysis.imports.project import STANDARD, Kind, Project, Target, local, nearest, third_party
from moorage.builtin.analysis.model import Import

# The rest of `javax`, such as servlet and inject, is not in the JDK.
_JAVAX = """accessibility annotation.processing crypto imageio lang management naming net print rmi script security
smartcardio sound sql swing tools xml"""
_STANDARD = (
    *("java.", "jdk.", "sun.", "com.sun.", "org.ietf.jgss.", "org.w3c.dom.", "org.xml.sax."),
    *(f"javax.{name}." for name in _JAVAX.split()),
)


def resolve(project: Project, path: str, imported: Import) -> Target:
    names = imported.module.split(".")
    if imported.members and (folder := nearest(path, project.once(_folders, "/".join(names)))):
        files = [file for file in project.inside(dirname(folder)) if file.endswith(".java")]
        return Target(Kind.LOCAL, files, folder)
    # The last names may be nested classes or static members.
    for end in range(len(names), 1, -1):
        if file := nearest(path, project.ending("/".join(names[:end]) + ".java")):
            return local(file)
    if f"{imported.module}.".startswith(_STANDARD):
        return STANDARD
    return third_party(".".join(list(takewhile(str.islower, names))[:3] or names[:1]))


def _folders(project: Project, package: str) -> list[str]:
    return [folder for folder in project.once(_source_folders) if f"/{folder}".endswith(f"/{package}/")]


def _source_folders(project: Project) -> list[str]:
    return sorted({f"{dirname(path)}/" for path in project.files if path.endswith(".java")})
