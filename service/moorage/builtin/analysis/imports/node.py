"""JavaScript and TypeScript: relative paths, tsconfig aliases, and the packages of a monorepo."""

import json
from collections.abc import Iterator
from posixpath import dirname, join, splitext
from typing import Any

from moorage.builtin.analysis.imports.project import (
    STANDARD,
    UNRESOLVED,
    Project,
    Target,
    below,
    field,
    local,
    nearest,
    third_party,
)
from moorage.builtin.analysis.model import Import

_BUILT_IN = """assert async_hooks buffer child_process cluster console constants crypto dgram diagnostics_channel dns
domain events fs http http2 https inspector module net os path perf_hooks process punycode querystring readline repl
stream string_decoder sys timers tls trace_events tty url util v8 vm wasi worker_threads zlib"""
_STANDARD = frozenset(_BUILT_IN.split())
_EXTENSIONS = (".ts", ".tsx", ".js", ".jsx", ".mjs", ".cjs", ".d.ts", ".json")
# TypeScript imports a file by the name that it will have once compiled.
_SOURCES = {".js": (".ts", ".tsx", ".d.ts"), ".jsx": (".tsx",), ".mjs": (".mts",), ".cjs": (".cts",)}
_MAX_CONFIGS = 8


def resolve(project: Project, path: str, imported: Import) -> Target:
    module = imported.module.partition("?")[0]
    if module.startswith("."):
        return local(_file(project, below(dirname(path), module)))
    if module.startswith(("node:", "bun:")) or module.partition("/")[0] in _STANDARD:
        return STANDARD
    for candidate in _aliased(project.once(_aliases, dirname(path)), module):
        if file := _file(project, candidate):
            return local(file)
    if module.startswith(("@/", "~", "#", "/", "$")):
        return UNRESOLVED
    package = "/".join(module.split("/")[: 3 if "://" in module else 2 if module.startswith("@") else 1])
    if manifest := nearest(path, project.once(_packages).get(package, ())):
        inner = module.removeprefix(package).lstrip("/")
        entries = [inner, f"src/{inner}"] if inner else ["src", project.once(_main, manifest)]
        files = (_file(project, below(dirname(manifest), entry)) for entry in entries)
        return local(next(filter(None, files), manifest))
    return third_party(package)


def _file(project: Project, path: str) -> str | None:
    stem, extension = splitext(path)
    return project.first(
        path,
        *(stem + source for source in _SOURCES.get(extension, ())),
        *(base + ending for base in (path, join(path, "index")) for ending in _EXTENSIONS),
    )


def _aliased(aliases: dict[str, list[str]], module: str) -> Iterator[str]:
    for alias, targets in aliases.items():
        head, star, tail = alias.partition("*")
        if module.startswith(head) and module.endswith(tail) if star else module == alias:
            yield from (target.replace("*", module[len(head) : len(module) - len(tail)]) for target in targets)


def _aliases(project: Project, folder: str) -> dict[str, list[str]]:
    """The `paths` and `baseUrl` in force in a folder, most specific first."""
    config = project.first(join(folder, "tsconfig.json"), join(folder, "jsconfig.json"))
    if not config:
        return project.once(_aliases, dirname(folder)) if folder else {}
    base, paths_folder = None, folder
    paths: dict[str, object] = {}
    for origin, options in _options(project, config):
        if base is None and "baseUrl" in options:
            base = below(origin, field(options, "baseUrl", str))
        if not paths:
            paths, paths_folder = field(options, "paths", dict), origin
    aliases = {
        alias: [below(paths_folder if base is None else base, str(target)) for target in field(paths, alias, list)]
        for alias in sorted(paths, key=lambda alias: -len(alias.partition("*")[0]))
    }
    if base is not None:
        aliases.setdefault("*", []).append(join(base, "*"))
    return aliases


def _options(project: Project, config: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """The folder and compiler options of a config, then of those that it extends."""
    import json5  # Slow to import, and only needed here: a tsconfig may hold comments.

    waiting = [config]
    for _ in range(_MAX_CONFIGS):
        if not waiting:
            return
        folder, document = dirname(waiting[-1]), project.read(waiting.pop(), json5.loads)
        yield folder, field(document, "compilerOptions", dict)
        for name in field(document, "extends", list) or [field(document, "extends", str)]:
            parent = below(folder, str(name))
            waiting += filter(None, [project.first(parent, f"{parent}.json")])


def _manifest(project: Project, path: str) -> object:
    return project.read(path, json.loads)


def _main(project: Project, manifest: str) -> str:
    return field(project.once(_manifest, manifest), "main", str)


def _packages(project: Project) -> dict[str, list[str]]:
    packages: dict[str, list[str]] = {}
    for manifest in project.named("package.json"):
        packages.setdefault(field(project.once(_manifest, manifest), "name", str), []).append(manifest)
    return packages
