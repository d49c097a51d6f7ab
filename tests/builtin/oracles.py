"""Compares the parser's results with those of independent tools: ast, radon, complexipy and lizard."""

import ast
import os
import sysconfig
import tokenize
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import complexipy
import lizard
from lizard_ext.lizardcognitive import LizardExtension
from radon.visitors import ComplexityVisitor

from moorage.builtin.analysis.languages import GRAMMARS, language_of
from moorage.builtin.analysis.outline import outline


@dataclass
class Tally:
    """For each measure, how many cases were compared and which of them differed."""

    compared: Counter = field(default_factory=Counter)
    differences: list = field(default_factory=list)

    def check(self, measure, where, ours, theirs):
        self.compared[measure] += 1
        if ours != theirs:
            self.differences.append((measure, where, ours, theirs))

    def agreement(self, measure):
        return 1 - sum(difference[0] == measure for difference in self.differences) / self.compared[measure]


def standard_library(with_tests):
    """The path and text of each file that Python accepts: its test suite has some that are broken on purpose."""
    folder = Path(sysconfig.get_path("stdlib"))
    left_out = {"site-packages", "dist-packages"} | (set() if with_tests else {"test", "tests", "idle_test"})
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(set(folders) - left_out)
        for path in (Path(parent, name) for name in sorted(names) if name.endswith(".py")):
            try:
                with tokenize.open(path) as file:
                    compile(text := file.read(), path, "exec")
            except (SyntaxError, UnicodeError):
                continue
            yield path, text


def _lizard(path, text):
    analyzer = lizard.FileAnalyzer(lizard.get_extensions([LizardExtension()]))
    return analyzer.analyze_source_code(str(path), text).function_list


def _definitions(node, prefix=""):
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield prefix + child.name, child
            yield from _definitions(child, f"{prefix}{child.name}.")
        else:
            yield from _definitions(child, prefix)


def _imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, node.lineno) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield "." * node.level + (node.module or ""), node.lineno


def compare_python(tally, path, text, complexity=True):
    """Definitions and imports against ast. Complexity against the pairs of tools, where both of a pair agree."""
    tree, ours = ast.parse(text), outline(text, GRAMMARS["Python"])
    theirs = list(_definitions(tree))
    expected = {(name, isinstance(node, ast.ClassDef), node.lineno, node.end_lineno) for name, node in theirs}
    found = {(item.name, item.kind == "class", item.line, item.end_line) for item in ours.functions + ours.classes}
    tally.check("definitions", path, found - expected, expected - found)
    found, expected = {(item.module, item.line) for item in ours.imports}, set(_imports(tree))
    tally.check("imports", path, found - expected, expected - found)
    if not complexity:
        return
    by_line = {function.line: function for function in ours.functions}
    by_lizard = {function.start_line: function for function in _lizard(path, text)}
    by_complexipy = {f.line_end: f.complexity for f in complexipy.code_complexity(text, with_plans=False).functions}
    for name, node in theirs:
        function, other = by_line.get(node.lineno), by_lizard.get(node.lineno)
        if isinstance(node, ast.ClassDef) or not (function and other):
            continue
        where = f"{path}:{node.lineno} {name}"
        if ComplexityVisitor.from_ast(node).functions[0].complexity == other.cyclomatic_complexity:
            tally.check("cyclomatic", where, function.cyclomatic, other.cyclomatic_complexity)
        # complexipy reports only outermost functions, with the ones inside them added in.
        outermost = not any(f.line < function.line <= f.end_line for f in ours.functions)
        if outermost and by_complexipy.get(node.end_lineno) == other.cognitive_complexity:
            tally.check("cognitive", where, function.cognitive, other.cognitive_complexity)


def compare_with_lizard(tally, path, text):
    """Each function that lizard finds must end where one of ours does, and have its complexity."""
    ours = outline(text, GRAMMARS[language_of(str(path))])
    for other in _lizard(path, text):
        where = f"{path}:{other.start_line} {other.name}"
        same_end = [function for function in ours.functions if function.end_line == other.end_line]
        tally.check("found", where, bool(same_end), True)
        if same_end:
            function = min(same_end, key=lambda function: abs(function.line - other.start_line))
            tally.check("cyclomatic", where, function.cyclomatic, other.cyclomatic_complexity)
            tally.check("cognitive", where, function.cognitive, other.cognitive_complexity)
