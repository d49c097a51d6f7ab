"""Outlines and measures a source file. Only parser processes import this.

Nothing here knows a language. Each has a query in `queries/` that marks syntax with these captures:

    @function, @class[.kind]   a definition, called by the match's @name, and a method's @owner
    @scope, @namespace[.file]  lends its @name to what is in it; a namespace can also be imported
    @import                    with its @module[.tree|.child], and any @member taken from it
    @comment
    @branch                    cyclomatic +1, unless the node is also @default; @discount gives -1
    @structure                 cognitive +1, and +1 for each level of nesting
    @step                      cognitive +1
    @nest                      a body: it is one level deeper
    @encloses                  what is inside it is one level deeper
    @chained                   the `if` of an `else if`: neither @structure nor @nest
    @logical, @operator        cyclomatic +1 for each operator, cognitive +1 for each run of like ones
    @atomic                    no @branch or @operator inside adds to cyclomatic
    @unmeasured                nothing inside counts

The query runs in C and finds the few nodes that matter. One pass over those, in source order, does the rest.
"""

import functools
import importlib
import re
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from importlib import resources

from tree_sitter import Language, Node, Parser, Query, QueryCursor

from moorage.builtin.analysis.languages import Grammar
from moorage.builtin.analysis.model import ANONYMOUS, Definition, Import, Lines, Outline
from moorage.builtin.analysis.names import name_in, text_of, use_paths
from moorage.builtin.errors import shorten

# What the captures of one node add up to. Definitions' captures are kept apart, with their names.
_MARKS = "branch default discount structure step nest encloses chained logical operator atomic unmeasured"
_BITS = {name: 1 << bit for bit, name in enumerate(_MARKS.split())}
BRANCH, DEFAULT, DISCOUNT, STRUCTURE, STEP, NEST, ENCLOSES, CHAINED, LOGICAL, OPERATOR, ATOMIC, UNMEASURED = (
    _BITS.values()
)

# What may stand before a name that is called.
_NOT_BARE = re.compile(rb"(?:\.|->|::|\b(?:def|new|fn|function) )\Z")
_ON_ITSELF = re.compile(rb"(?<![\w.])(?:self\.|cls\.|this\.|this->|Self::)\Z")

_Match = dict[str, list[Node]]


@functools.cache
def _load(grammar: Grammar) -> tuple[Parser, Query]:
    language = Language(getattr(importlib.import_module(grammar.module), grammar.entry)())
    folder = resources.files(__package__) / "queries"
    return Parser(language), Query(language, "".join((folder / f"{name}.scm").read_text() for name in grammar.queries))


def outline(text: str, grammar: Grammar) -> Outline:
    parser, query = _load(grammar)
    # Some grammars need a line end after the last line.
    source = text.encode() + b"\n" * (text[-1:] not in ("", "\n"))
    root = parser.parse(source).root_node
    if grammar.repair and (repaired := grammar.repair(source, root.has_error)) != source:
        source, root = repaired, parser.parse(repaired).root_node
    marks: dict[Node, int] = {}
    details: dict[Node, list[tuple[str, _Match]]] = {}
    comments = []
    for _, match in QueryCursor(query).matches(root):
        for capture, (node, *_) in match.items():
            if bit := _BITS.get(capture):
                marks[node] = marks.get(node, 0) | bit
            elif capture == "comment":
                comments.append(node.byte_range)
            elif capture.startswith(("function", "class", "scope", "namespace", "import")):
                marks.setdefault(node, 0)
                details.setdefault(node, []).append((capture, match))
    comments.sort()
    found = Outline(count_lines(source, comments), [], [], [], [], _first_error(root))
    _Pass(found, source, grammar, {end for _, end in comments}).run(marks, details)
    return found


def count_lines(source: bytes, comments: list[tuple[int, int]]) -> Lines:
    """A comment line holds a comment and nothing else."""
    code: list[bytes] = []
    position = 0
    for start, end in comments:
        if start >= position:
            code += source[position:start], b"\n" * source.count(b"\n", start, end)
            position = end
    code.append(source[position:])
    lines = source.splitlines()
    filled = sum(map(bool, map(bytes.strip, lines)))
    with_code = sum(map(bool, map(bytes.strip, b"".join(code).splitlines())))
    return Lines(len(lines), len(lines) - filled, filled - with_code)


def _first_error(node: Node) -> int | None:
    if not node.has_error:
        return None
    while child := next((child for child in node.children if child.has_error), None):
        node = child
    return node.start_point[0] + 1


@dataclass(slots=True)
class _Frame:
    """What holds until byte `end`."""

    end: int
    prefix: str = ""
    namespace: str = ""
    function: Definition | None = None
    depth: int = 0
    in_type: bool = False


@dataclass(slots=True)
class _Condition:
    """A logical expression. Its direct operands share `operators`; one in parentheses starts afresh."""

    start: int
    end: int
    operators: list[str] = field(default_factory=list)


class _Pass:
    def __init__(self, found: Outline, source: bytes, grammar: Grammar, comment_ends: set[int]) -> None:
        self._found = found
        self._source = source
        self._grammar = grammar
        self._comment_ends = comment_ends
        self._atomic_until = 0
        self._conditions: list[_Condition] = []
        self._self_calls: list[tuple[Definition, Node, Node]] = []

    def run(self, marks: dict[Node, int], details: dict[Node, list[tuple[str, _Match]]]) -> None:
        frames = [_Frame(len(self._source) + 1)]
        # Of two nodes with one range, such as a block and its only statement, the outer has more descendants.
        for node in sorted(marks, key=lambda node: (node.start_byte, -node.descendant_count)):
            start = node.start_byte
            while frames[-1].end <= start:
                frames.pop()
            frame, mark = frames[-1], marks[node]
            if mark and frame.function and (inner := self._measure(node, mark, frame, frame.function)):
                frames.append(frame := inner)
            if (matches := details.get(node)) and (inner := self._record(node, matches, frame)):
                frames.append(inner)
        self._count_recursion(details.keys())

    def _count_recursion(self, definitions: Container[Node]) -> None:
        uses = Counter(function.name for function in self._found.functions)
        counted = set()
        for function, node, call in self._self_calls:
            # A call from one overload to another looks like recursion, and usually is not.
            if node in counted or (self._grammar.overloads and uses[function.name] > 1):
                continue
            while call not in definitions and call.parent:
                call = call.parent
            if call == node:
                function.cognitive += 1
                counted.add(node)

    def _measure(self, node: Node, mark: int, frame: _Frame, function: Definition) -> _Frame | None:
        if mark & UNMEASURED:
            return _Frame(node.end_byte, frame.prefix, frame.namespace)
        if mark & CHAINED:
            mark &= ~(STRUCTURE | NEST)
        if mark & (BRANCH | OPERATOR) and not mark & DEFAULT and node.start_byte >= self._atomic_until:
            function.cyclomatic += 1
        if mark & ATOMIC:
            self._atomic_until = node.end_byte
        if mark & DISCOUNT and node.named_child_count:
            function.cyclomatic -= 1
        if mark & STEP:
            function.cognitive += 1
        depth = frame.depth + bool(mark & NEST)
        if mark & STRUCTURE:
            function.cognitive += 1 + depth
        if mark & (LOGICAL | OPERATOR):
            self._logic(node, mark, function)
        if mark & (NEST | ENCLOSES):
            depth += bool(mark & ENCLOSES)
            function.nesting = max(function.nesting, depth)
            return _Frame(node.end_byte, frame.prefix, frame.namespace, function, depth)
        return None

    def _logic(self, node: Node, mark: int, function: Definition) -> None:
        conditions, (start, end) = self._conditions, node.byte_range
        while conditions and conditions[-1].end <= start:
            conditions.pop()
        if mark & LOGICAL:
            operand = conditions and (conditions[-1].start == start or conditions[-1].end == end)
            conditions.append(_Condition(start, end, conditions[-1].operators if operand else []))
        else:
            operators = conditions[-1].operators
            function.cognitive += operators[-1:] != [node.type]
            operators.append(node.type)

    def _record(self, node: Node, matches: list[tuple[str, _Match]], frame: _Frame) -> _Frame | None:
        if matches[0][0] == "import":
            self._import(node, [match for _, match in matches], frame.namespace)
            return None
        # Several patterns may fit one definition. The name that starts first, then ends first, is the one in use.
        named = [(match["name"][0].byte_range, index) for index, (_, match) in enumerate(matches) if "name" in match]
        capture, match = matches[min(named)[1] if named else 0]
        role, _, kind = capture.partition(".")
        name = text_of(name_in(match["name"][0])) if named else ANONYMOUS
        owner = f"{text_of(match['owner'][0])}." if "owner" in match else ""
        full = shorten(frame.prefix + owner + name.replace("::", "."), 300)
        inner = _Frame(node.end_byte, f"{full}." if named else frame.prefix, frame.namespace)
        if role == "namespace":
            inner.namespace = shorten(f"{frame.namespace}.{name}".removeprefix("."), 300)
            inner.end = len(self._source) if kind == "file" else inner.end
            self._found.namespaces.append(inner.namespace)
        elif role == "function":
            method = frame.in_type or bool(owner)
            inner.function = Definition(full, "method" if method else "function", *self._span(node))
            self._found.functions.append(inner.function)
            if named:
                self._self_calls += [(inner.function, node, call) for call in self._calls(node, name, method)]
        else:
            inner.in_type = True
            if role == "class":
                self._found.classes.append(Definition(full, kind or "class", *self._span(node)))
        return inner

    def _import(self, node: Node, matches: list[_Match], namespace: str) -> None:
        line = node.start_point[0] + 1
        members: dict[str, list[str]] = {}
        for match in matches:
            for tree in match.get("module.tree", ()):
                members |= {path: [] for path in use_paths(tree)}
            for child in match.get("module.child", ()):
                self._found.imports.append(Import(f"self::{text_of(child)}", line, [], namespace, declares=True))
            for module in match.get("module", ()):
                members.setdefault(text_of(module), []).extend(map(text_of, match.get("member", ())))
        self._found.imports += [Import(module, line, names, namespace) for module, names in members.items()]

    def _span(self, node: Node) -> tuple[int, int]:
        last = node
        # Python's grammar counts the comments after a body as part of it.
        while last.end_byte in self._comment_ends and (code := [c for c in last.children if not c.is_extra]):
            last = code[-1]
        return node.start_point[0] + 1, last.end_point[0] + 1

    def _calls(self, node: Node, name: str, method: bool) -> Iterator[Node]:
        """Calls of a function within its own body. Searching the bytes is much cheaper than capturing every call."""
        body = node.child_by_field_name("body") or node
        call, (position, end) = name.rpartition("::")[2].encode() + b"(", body.byte_range
        while (position := self._source.find(call, position, end)) >= 0:
            start, position = position, position + len(call)
            word = body.descendant_for_byte_range(start, position - 1)
            if word and word.byte_range == (start, position - 1) and word.type.endswith("identifier"):
                before = self._source[max(start - 8, 0) : start]
                if _ON_ITSELF.search(before) if _NOT_BARE.search(before) else not method or self._grammar.overloads:
                    yield word
