"""Reads source files for the parser."""

import functools

from moorage.builtin.analysis.languages import GRAMMARS, language_of
from moorage.builtin.analysis.model import Outline
from moorage.builtin.analysis.outline import count_lines, outline
from moorage.builtin.deadline import Deadline
from moorage.builtin.errors import Refusal
from moorage.builtin.workspace.root import Root
from moorage.builtin.workspace.text import EncodingName, read_chunks

MAX_CHARACTERS = 4_000_000


def read_source(root: Root, path: str, encoding: EncodingName = "utf-8") -> str:
    text = ""
    for chunk in read_chunks(root, path, encoding, Deadline()):
        text += chunk
        if len(text) > MAX_CHARACTERS:
            raise Refusal(f"{path} is too large to analyse: over {MAX_CHARACTERS:,} characters. Use search_code on it.")
    return text


def outline_of(root: Root, path: str, encoding: EncodingName = "utf-8") -> Outline:
    """In a language without a grammar, only the lines are counted."""
    return _outline(read_source(root, path, encoding), language_of(path))


# Callers ask about one file several times running. The key is the text itself, so an answer cannot be stale.
@functools.lru_cache(8)
def _outline(text: str, language: str) -> Outline:
    if grammar := GRAMMARS.get(language):
        return outline(text, grammar)
    return Outline(count_lines(text.encode(), []), [], [], [], [], None)
