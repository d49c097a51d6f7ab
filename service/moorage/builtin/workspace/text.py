"""Reads files as text. Nothing is guessed: bytes that do not fit the encoding are refused, with the cause."""

import codecs
import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from moorage.builtin.deadline import Deadline
from moorage.builtin.errors import Refusal
from moorage.builtin.workspace.root import Root, secret_refusal
from moorage.builtin.workspace.secrecy import secret_content

# Spelled so that both Python and ripgrep know them.
EncodingName = Literal[
    "utf-8", "utf-16", "utf-16le", "utf-16be", "gbk", "gb18030", "big5", "shift_jis", "euc-kr", "windows-1251",
    "windows-1252",
]  # fmt: skip

CHUNK = 1 << 18
_OVERLAP = 1024  # Longer than a key's header and first line, even in UTF-16.


def read_bytes(root: Root, path: str, deadline: Deadline) -> Iterator[bytes]:
    """The file in pieces. A later piece may show it to be a secret, so show nothing before the last."""
    with root.open(path) as file:
        before = b""
        while chunk := file.read(CHUNK):
            if (reason := secret_content(path, before + chunk)) and not root.secrets.allows(path):
                raise secret_refusal(path, f"it holds {reason}")
            yield chunk
            deadline.check()
            before = chunk[-_OVERLAP:]


def read_chunks(root: Root, path: str, encoding: EncodingName, deadline: Deadline) -> Iterator[str]:
    """The text of `read_bytes`, without a byte order mark and with "\\n" for every line end."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    head = b""
    for data in chain(read_bytes(root, path, deadline), [b""]):
        first, head = not head, head or data
        try:
            text = decoder.decode(data, final=not data)
        except UnicodeError:
            raise _not_text(path, encoding, head, holds_nul=b"\0" in head) from None
        if "\0" in text:
            raise _not_text(path, encoding, head, holds_nul=True)
        if text := text.removeprefix("\ufeff") if first else text:
            yield text


def _not_text(path: str, encoding: str, head: bytes, holds_nul: bool) -> Refusal:
    if encoding != "utf-16" and head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return Refusal(f'{path} is not {encoding}: it starts with a UTF-16 byte order mark. Pass encoding="utf-16".')
    if holds_nul:
        return Refusal(
            f"{path} is a binary file (it holds NUL bytes); file_stats gives its size. "
            'If it is UTF-16 without a byte order mark, pass encoding="utf-16le".'
        )
    return Refusal(
        f'{path} is not valid {encoding}: it is binary, or text in another encoding. Pass that, as in encoding="gbk".'
    )


@dataclass(frozen=True)
class Excerpt:
    lines: list[str]
    """The last may be incomplete, if the limit on characters was reached."""
    total: int


def read_lines(chunks: Iterator[str], first: int, count: int, characters: int, column: int = 1) -> Excerpt:
    """Up to `count` lines from line `first`, in bounded memory however long the file and its lines are."""
    kept, ends, last, skip = "", 0, "\n", column - 1
    for chunk in chunks:
        before = first - 1 - ends
        here = chunk.count("\n")
        if before <= here and len(kept) <= characters and ends < first - 1 + count:
            wanted = chunk.split("\n", max(before, 0))[-1]
            skipped = min(skip, len(wanted.partition("\n")[0])) if skip else 0
            skip = 0 if "\n" in wanted else skip - skipped
            kept += wanted[skipped : skipped + characters + 1]
        ends, last = ends + here, chunk[-1]
    total = ends + (last != "\n")
    return Excerpt(kept.split("\n", count)[: max(0, min(count, total - first + 1))], total)
