"""Reads files as text. Nothing is guessed: bytes that do not fit the encoding are refused, with the cause."""

import codecs
import io
from collections.abc import Iterator
from dataclasses import dataclass

from moorage.builtin.deadline import Deadline
from moorage.builtin.errors import Refusal, shorten
from moorage.builtin.workspace.root import Root, secret_refusal
from moorage.builtin.workspace.secrecy import secret_content

_CHUNK = 1 << 18
_OVERLAP = 512  # Longer than anything that `secret_content` looks for.


class Binary(Refusal):
    """The file is not text in any encoding."""


def read_chunks(root: Root, path: str, encoding: str, deadline: Deadline, errors: str = "strict") -> Iterator[str]:
    """The text in pieces, without a byte order mark and with "\\n" for every line end.

    A later piece may still raise a refusal, so show nothing before the last.
    """
    with root.open(path) as file:
        try:
            reader = io.TextIOWrapper(file, encoding, errors)
        except (LookupError, ValueError):
            raise Refusal(f"Unknown encoding {shorten(encoding)!r}. Use one such as utf-8, utf-16 or gbk.") from None
        try:
            before = ""
            chunk = reader.read(_CHUNK).removeprefix("\ufeff")
            while chunk:
                if "\0" in chunk:
                    raise UnicodeError
                if (reason := secret_content(path, before + chunk)) and not root.secrets.allows(path):
                    raise secret_refusal(path, f"it holds {reason}")
                yield chunk
                deadline.check()
                before, chunk = chunk[-_OVERLAP:], reader.read(_CHUNK)
        except UnicodeError as error:
            file.seek(0)
            raise _not_text(path, encoding, file.read(8192), isinstance(error, UnicodeDecodeError)) from None


def _not_text(path: str, encoding: str, head: bytes, undecodable: bool) -> Refusal:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return Refusal(f'{path} is not {encoding}: it starts with a UTF-16 byte order mark. Pass encoding="utf-16".')
    if b"\0" in head or not undecodable:
        return Binary(
            f"{path} is a binary file (it holds NUL bytes); file_stats gives its size. "
            'If it is UTF-16 without a byte order mark, pass encoding="utf-16-le".'
        )
    return Refusal(
        f'{path} is not valid {encoding} text. Pass its encoding, such as encoding="gbk" or "cp1252", unless it is binary.'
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
