"""Runs ripgrep on a list of files.

ripgrep never walks: it is given the listing's files, so it sees no secret name and follows no link, and there is one
set of ignore rules. Several single-threaded runs overlap and are read in turn. That keeps every core busy, yet gives
lines in path order, so a search can stop at a full page. A run that is ahead waits on its pipe, which bounds memory.
"""

import functools
import os
import re
import select
import shutil
import subprocess
import sysconfig
from collections import deque
from collections.abc import Generator, Iterator
from itertools import islice
from typing import NamedTuple

from moorage.builtin.deadline import Deadline
from moorage.builtin.errors import Refusal

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
MAX_COLUMNS = 300

_RUNS = min(CORES, 8)
_FEWEST_FILES = 100  # Fewer are searched sooner than another process starts.
_MOST_FILES = 4000
_MOST_CHARACTERS = 200_000  # Of one command line: within macOS's 1 MB at four bytes each.
_FLAGS = (
    *("--no-config", "--no-ignore", "--no-messages", "--no-mmap", "--threads=1", "--crlf"),
    *("--with-filename", "--null", "--line-number", "--column", "--no-heading", "--no-context-separator"),
    *(f"--max-columns={MAX_COLUMNS}", "--max-columns-preview"),
)
_RECORD = re.compile(
    rb'\./([^\0]*?)(?:\0(\d+)(?::(\d+):|-)([^\n]*)|: binary file matches \(found "\\0" byte around offset \d+\)\r?)\n'
)
# ripgrep reads a named file to its end even if it is binary, so the usual large ones are not named.
_MEDIA = tuple(
    f".{extension}"
    for extension in re.split(" ", "png jpg jpeg gif webp ico mp3 mp4 mov woff woff2 ttf zip gz xz zst jar so o pyc")
)


class BadRegex(Refusal):
    """ripgrep rejected the pattern."""


class Line(NamedTuple):
    path: bytes
    number: bytes
    """Empty when a binary file matched."""
    column: bytes
    """Empty for a line of context."""
    text: bytes


@functools.cache
def program() -> str:
    # The one installed with Moorage comes first: its environment need not be on PATH.
    if found := shutil.which("rg", path=sysconfig.get_path("scripts")) or shutil.which("rg"):
        return os.path.abspath(found)
    raise Refusal("Searching needs ripgrep, and the server has no `rg` on its PATH. Ask its operator to install it.")


class Ripgrep:
    def __init__(self, folder: str, options: list[str], deadline: Deadline) -> None:
        self._folder = folder
        self._command = [program(), *_FLAGS, *options, "--"]
        self._deadline = deadline
        self.missed_files = False

    def lines(self, paths: list[str]) -> Generator[Line, None, None]:
        """Close the generator to stop the search."""
        batches = _batches(paths)
        runs: deque[subprocess.Popen[bytes]] = deque()
        try:
            while True:
                runs.extend(map(self._start, islice(batches, _RUNS - len(runs))))
                if not runs:
                    return
                yield from self._read(runs[0])
                with runs.popleft() as run:
                    self._check(run)
        finally:
            for run in runs:
                with run:
                    run.kill()

    def _start(self, batch: list[str]) -> subprocess.Popen[bytes]:
        pipe = subprocess.PIPE
        return subprocess.Popen(
            self._command + batch, 0, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, cwd=self._folder, env={}
        )

    def _read(self, run: subprocess.Popen[bytes]) -> Iterator[Line]:
        assert run.stdout
        output = select.poll()
        output.register(run.stdout, select.POLLIN)
        rest = b""
        while True:
            self._deadline.check()
            if not output.poll(50):
                continue
            if not (data := run.stdout.read(1 << 16)):
                return
            data, end = rest + data, 0
            while record := _RECORD.match(data, end):
                end = record.end()
                yield Line._make(record.groups(b""))
            rest = data[end:]

    def _check(self, run: subprocess.Popen[bytes]) -> None:
        assert run.stderr
        complaint = run.stderr.read().decode(errors="replace").strip()
        if run.wait() < 0:
            raise Refusal("The search was killed, perhaps for lack of memory. Narrow it with pattern or directory.")
        if run.returncode > 1:
            # With --no-messages, ripgrep is silent about files, but not about its pattern.
            if complaint:
                causes = [line for line in complaint.splitlines() if line.startswith("error:")]
                raise BadRegex((causes or complaint.splitlines())[0].removeprefix("error: ").removeprefix("rg: "))
            self.missed_files = True


def _batches(paths: list[str]) -> Iterator[list[str]]:
    most = min(max(len(paths) // _RUNS + 1, _FEWEST_FILES), _MOST_FILES)
    start = 0
    while start < len(paths):
        batch = paths[start : start + most]
        while sum(map(len, batch)) > _MOST_CHARACTERS:
            batch = batch[: len(batch) * 3 // 4]
        start += len(batch)
        # A bare "-" would mean standard input, and so would no file at all.
        if named := ["./" + path for path in batch if not path.endswith(_MEDIA)]:
            yield named
