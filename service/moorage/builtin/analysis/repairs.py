"""Rewrites valid code that a grammar is known to misread. Every line keeps its number and its meaning."""

import re
import tokenize
from contextlib import suppress

_BRACKETS = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
_EXPORT_MACRO = re.compile(
    rb"\b(class|struct)[ \t]+[A-Z][A-Z0-9_]++(?=[ \t]+(?!final\b)\w++\s*+(?:final\s*+)?(?::(?!:)|\{))"
)


def drop_export_macros(source: bytes, _has_error: bool) -> bytes:
    """C++'s grammar reads `class EXPORT Name { ... }` as a function, and reports no error."""
    return _EXPORT_MACRO.sub(rb"\1", source)


def indent_continuations(source: bytes, has_error: bool) -> bytes:
    """Python ignores indentation inside brackets, but its grammar takes a line that starts further left for the end of
    the block, and then loses track of every class and function after it."""
    if not has_error:
        return source
    lines = source.decode().split("\n")
    depth, indent = 0, ""
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(iter([f"{line}\n" for line in lines]).__next__):
            row = token.start[0]
            if token.type == tokenize.NL and depth > 0 and row < len(lines):
                lines[row] = indent + lines[row]
            elif token.type == tokenize.INDENT:
                indent = max(indent, token.string, key=len)[:200]
            elif token.type == tokenize.OP:
                depth += _BRACKETS.get(token.string, 0)
    return "\n".join(lines).encode()
