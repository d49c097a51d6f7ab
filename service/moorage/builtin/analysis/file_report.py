"""One page of analyze_file's answer."""

from collections.abc import Iterator, Mapping
from typing import Any, cast

from moorage.builtin.analysis.advice import measured, worst_first
from moorage.builtin.analysis.imports import resolve
from moorage.builtin.analysis.imports.project import Kind, Project
from moorage.builtin.analysis.languages import GRAMMARS, language_of
from moorage.builtin.analysis.model import ANONYMOUS, Dependency, FileReport, Imported, Outline, Symbol
from moorage.builtin.analysis.sources import outline_of
from moorage.builtin.budget import cursor_after, fit, how_to_continue, place_of
from moorage.builtin.errors import Refusal
from moorage.builtin.workspace.root import Root
from moorage.builtin.workspace.text import EncodingName

MAX_FILES_PER_IMPORT = 10

_SECTIONS = {
    "structure": ("imports", "classes", "functions"),
    "complexity": ("complexity",),
    "dependencies": tuple(kind.value for kind in Kind),
}

_Entry = tuple[str, Mapping[str, Any]]
"""The section of the report that a row belongs in, and the row."""


def report_file(
    root: Root, given: str, analysis: str, encoding: EncodingName, cursor: str | None, workspace: list[str]
) -> FileReport:
    path = root.file(given)
    cursor_path, skipped = place_of(cursor)
    if cursor_path not in ("", path):
        raise Refusal("The cursor belongs to another file. Leave it out to start from the beginning.")
    found = outline_of(root, path, encoding)
    language = language_of(path)
    report = FileReport(
        path=path,
        language=language,
        supported=language in GRAMMARS,
        parseErrors=found.error_line is not None,
        totalLines=found.lines.total,
        blankLines=found.lines.blank,
        truncated=False,
        notes=[],
    )
    if language not in GRAMMARS:
        report["notes"].append(
            f"This file's language is unsupported, so only its lines were counted. Supported: {', '.join(GRAMMARS)}."
        )
        return report
    report["commentLines"] = found.lines.comment
    if found.error_line:
        report["notes"].append(
            f"The parse had errors, the first at line {found.error_line}, so results nearby may be missing or wrong. "
            "The cause is a syntax error, a macro, or syntax that the grammar lacks."
        )
    if analysis == "structure":
        entries = sorted(_structure(found), key=lambda entry: entry[1]["line"])
    elif analysis == "complexity":
        entries = [("complexity", measured(function)) for function in sorted(found.functions, key=worst_first)]
    else:
        entries = list(_dependencies(found, path, Project(root, workspace)))
    shown = fit(entries[skipped:])
    for section in _SECTIONS[analysis]:
        cast(dict[str, Any], report)[section] = [row for name, row in shown if name == section]
    if (end := skipped + len(shown)) < len(entries):
        report["truncated"], report["nextCursor"] = True, cursor_after(path, end)
        report["notes"].append(
            f"Cut to entries {skipped + 1}-{end} of {len(entries)}. {how_to_continue(report['nextCursor'])}"
        )
    return report


def _structure(found: Outline) -> Iterator[_Entry]:
    for imported in found.imports:
        yield "imports", Imported(module=imported.module, line=imported.line)
    for section, definitions in (("classes", found.classes), ("functions", found.functions)):
        for item in definitions:
            if not item.name.endswith(ANONYMOUS):
                yield section, Symbol(name=item.name, kind=item.kind, line=item.line, endLine=item.end_line)


def _dependencies(found: Outline, path: str, project: Project) -> Iterator[_Entry]:
    for imported in found.imports:
        target = resolve(project, path, imported)
        row = Dependency(module=imported.module, line=imported.line)
        if target.kind is Kind.LOCAL:
            row["files"] = fit(target.files[:MAX_FILES_PER_IMPORT], 4000)
            if more := len(target.files) - len(row["files"]):
                row["moreFiles"] = more
        elif target.kind is Kind.THIRD_PARTY:
            row["package"] = target.package
        yield target.kind.value, row
