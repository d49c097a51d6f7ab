"""Reads git's ignore files and index, so that listings need no git program."""

import os
import re
import struct
from dataclasses import dataclass
from itertools import groupby

from moorage.builtin.workspace.globs import translate

_TRAILING_SPACES = re.compile(r"(?<![\\ ]) +$|(?<=\\ ) +$")


@dataclass(frozen=True)
class IgnoreFile:
    start: int
    """Where, in a workspace path, the part below this file's folder begins."""
    rules: list[tuple[bool, re.Pattern[str]]]
    """Whether to ignore, and what. The rule that decides comes first. Folders are matched with a closing slash."""

    @classmethod
    def parse(cls, folder: str, data: bytes) -> "IgnoreFile":
        lines = os.fsdecode(data).removeprefix("\ufeff").split("\n")
        globs = [_TRAILING_SPACES.sub("", line.removesuffix("\r")) for line in reversed(lines)]
        globs = [glob for glob in globs if glob and not glob.startswith("#")]
        runs = groupby(globs, key=lambda glob: not glob.startswith("!"))
        return cls(len(folder), [(ignore, _compile([glob.removeprefix("!") for glob in run])) for ignore, run in runs])


def _compile(globs: list[str]) -> re.Pattern[str]:
    names, paths = [], []
    for glob in globs:
        bare = glob.removesuffix("/")
        ending = "/" if glob.endswith("/") else "/?"
        if "/" in bare:
            paths.append(translate(bare) + ending)
        else:
            names.append(translate("/" + bare) + ending)
    # Most rules are bare names. Finding the last name once for all of them is several times faster.
    return re.compile("|".join([*paths, f"(?>.*/(?=.)|)(?:{'|'.join(names)})"]), re.DOTALL)


def is_ignored(path: str, files: tuple[IgnoreFile, ...]) -> bool:
    """`files` are the ignore files above `path`, nearest first."""
    for file in files:
        for ignore, pattern in file.rules:
            if pattern.fullmatch(path, file.start):
                return ignore
    return False


def tracked_paths(index: bytes, hash_size: int) -> list[str]:
    """The paths in a git index of version 2, 3 or 4; see gitformat-index(5). Raises ValueError for anything else."""
    try:
        signature, version, count = struct.unpack_from(">4sII", index)
        if signature != b"DIRC" or version not in (2, 3, 4):
            raise ValueError("not a git index")
        paths, path, offset = [], b"", 12
        for _ in range(count):
            flags = offset + 40 + hash_size
            start = flags + (4 if index[flags] & 0x40 else 2)
            if version == 4:
                dropped, start = _varint(index, start)
                end = index.index(0, start)
                path, offset = path[: len(path) - dropped] + index[start:end], end + 1
            else:
                end = index.index(0, start)
                path, offset = index[start:end], offset + (end - offset + 8) // 8 * 8
            paths.append(os.fsdecode(path))
    except (struct.error, IndexError) as error:
        raise ValueError("a truncated git index") from error
    return paths


def _varint(data: bytes, offset: int) -> tuple[int, int]:
    value = data[offset] & 0x7F
    while data[offset] & 0x80:
        offset += 1
        value = (value + 1) << 7 | data[offset] & 0x7F
    return value, offset + 1
