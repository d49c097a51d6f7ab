"""analyze_project's two steps: a digest of each file, then a report from all the digests."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TypeVar

from msgspec import Struct, msgpack

from moorage.builtin.analysis.advice import measured, worst_first
from moorage.builtin.analysis.graph import shortest_cycle, tangles
from moorage.builtin.analysis.imports import resolve, unit_of
from moorage.builtin.analysis.imports.project import Kind, Project
from moorage.builtin.analysis.languages import GRAMMARS, language_of
from moorage.builtin.analysis.model import MAX_ROWS, Cycle, Definition, Hotspot, Import, Package, ProjectReport, Used
from moorage.builtin.analysis.sources import outline_of
from moorage.builtin.budget import BUDGET, fit
from moorage.builtin.errors import Refusal, shorten
from moorage.builtin.workspace.root import Root
from moorage.builtin.workspace.stamps import Stamps
from moorage.builtin.workspace.text import EncodingName

T = TypeVar("T")


class Digest(Struct, array_like=True):
    path: str
    lines: int
    function_count: int
    worst: list[Definition]
    imports: list[Import]
    namespaces: list[str]
    parse_errors: bool


def digest_files(root: Root, paths: list[str], encoding: EncodingName) -> list[bytes | str]:
    """For each file its digest, packed so that the server can keep it cheaply; or why it was skipped."""
    digests: list[bytes | str] = []
    for path in paths:
        try:
            found = outline_of(root, path, encoding)
        except Refusal as refusal:
            digests.append(str(refusal))
            continue
        worst = heapq.nsmallest(MAX_ROWS, found.functions, key=worst_first)
        counts = found.lines.total, len(found.functions)
        digest = Digest(path, *counts, worst, found.imports, found.namespaces, found.error_line is not None)
        digests.append(msgpack.encode(digest))
    return digests


def report_project(
    root: Root, folder: str, results: list[bytes | str], workspace: list[str], rows: int
) -> tuple[ProjectReport, Stamps]:
    """The report, and the stamps of other files that it rests on."""
    decode = msgpack.Decoder(Digest).decode
    digests = [decode(result) for result in results if isinstance(result, bytes)]
    skipped = [result for result in results if isinstance(result, str)]
    broken = [digest.path for digest in digests if digest.parse_errors]
    project = Project(root, workspace, {digest.path: digest.namespaces for digest in digests})
    graph, packages, unresolved = _connect(project, digests)
    hubs = Counter(target for targets in graph.values() for target in targets)
    groups = sorted(tangles(graph), key=lambda group: (-len(group), min(group)))
    functions = sum(digest.function_count for digest in digests)
    candidates = ((digest.path, function) for digest in digests for function in digest.worst)
    worst = heapq.nsmallest(rows, candidates, key=lambda pair: worst_first(pair[1]))
    cuts = []

    def top(items: Sequence[T], total: int, what: str, share: int) -> list[T]:
        if len(shown := fit(items, BUDGET // share)) < total:
            cuts.append(f"{len(shown)} of {total} {what}")
        return shown

    hotspots = [Hotspot(path=path, **measured(function)) for path, function in worst]
    used = [Used(name=name, importers=count) for name, count in _most_common(hubs, rows)]
    cycles = [Cycle(path=_abridged(shortest_cycle(graph, group)), groupSize=len(group)) for group in groups[:rows]]
    external = [
        Package(name=n, ecosystem=family, importers=count) for (n, family), count in _most_common(packages, rows)
    ]
    report = ProjectReport(
        directory=folder or ".",
        files=len(digests),
        lines=sum(digest.lines for digest in digests),
        functions=functions,
        mostComplex=top(hotspots, functions, "functions", 2),
        hubs=top(used, len(hubs), "imported modules", 6),
        cycles=top(cycles, len(groups), "cycles", 6),
        externalPackages=top(external, len(packages), "packages", 6),
        filesWithParseErrors=len(broken),
        skippedFiles=len(skipped),
        truncated=bool(cuts),
        notes=[],
    )
    if cuts:
        report["notes"].append(f"Cut to {', '.join(cuts)}. For more, raise maxResults or analyse a subfolder.")
    if broken:
        report["notes"].append(f"{len(broken)} files had parse errors, such as {shorten(', '.join(broken[:3]))}.")
    if skipped:
        report["notes"].append(f"{len(skipped)} files were skipped. The first: {shorten(skipped[0], 400)}")
    if unresolved:
        report["notes"].append(f"{len(unresolved)} imports were not resolved, such as {shorten(unresolved[0], 400)}.")
    return report, project.consulted


def _connect(
    project: Project, digests: list[Digest]
) -> tuple[dict[str, set[str]], Counter[tuple[str, str]], list[str]]:
    """The import graph, how many files use each external package, and the imports that lead nowhere."""
    graph: dict[str, set[str]] = defaultdict(set)
    packages: Counter[tuple[str, str]] = Counter()
    unresolved = []
    for digest in digests:
        family, unit = GRAMMARS[language_of(digest.path)].family, unit_of(digest.path, digest.namespaces)
        used = set()
        for imported in digest.imports:
            target = resolve(project, digest.path, imported)
            if target.kind is Kind.THIRD_PARTY:
                used.add((target.package, family))
            elif target.kind is Kind.UNRESOLVED:
                unresolved.append(f"{imported.module} in {digest.path}")
            elif target.kind is Kind.LOCAL and not imported.declares:
                graph[unit].update([target.package] if target.package else target.files)
        graph[unit].discard(unit)
        packages.update(used)
    return graph, packages, unresolved


def _most_common(counts: Counter[T], rows: int) -> list[tuple[T, int]]:
    # Ties go by name, so that every process gives the same answer.
    return heapq.nsmallest(rows, counts.items(), key=lambda pair: (-pair[1], pair[0]))


def _abridged(cycle: list[str]) -> list[str]:
    start = fit(cycle[:-1], BUDGET // 12)
    return cycle if len(start) == len(cycle) - 1 else [*start, f"({len(cycle) - 1 - len(start)} more)", cycle[-1]]
