"""Runs ripgrep on files from a listing.

ripgrep never walks the tree, so it follows no link and there is one set of ignore rules. It gets the files by name or,
which is a third cheaper, a folder when all the files directly in it are wanted.

Several single-threaded runs overlap and are read in turn. That keeps every core busy, yet gives lines in a fixed order,
so a search can stop at a full page. A run that is ahead waits on its pipe, which bounds memory.
"""

import functools
import math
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

_RUNS = min(CORES, 8) + 1  # One more, so that no core waits while the next run starts.
_FEWEST_FILES = 600  # Fewer are searched sooner than another process can start and compile the query.
_MOST_FILES = 12_000
_MOST_CHARACTERS = 200_000  # Of one command line: within macOS's 1 MB at four bytes each.
_FLAGS = (
    *("--no-config", "--no-ignore", "--no-messages", "--no-mmap", "--threads=1", "--crlf"),
    *("--hidden", "--max-depth=1", "--sort=path"),
    *("--with-filename", "--null", "--line-number", "--column", "--no-heading", "--no-context-separator"),
    *(f"--max-columns={MAX_COLUMNS}", "--max-columns-preview"),
)
_BINARY = rb': (?:binary file matches|WARNING: stopped searching binary file[ a-z]*) \(found "\\0" byte[ a-z]*\d+\)\r?'
_RECORD = re.compile(rb"\./([^\0]*?)(?:\0(\d+)(?::(\d+):|-)([^\n]*)|" + _BINARY + rb")\n")

Target = tuple[str, int]
"""A file or a folder, and how many files that is."""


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

    def lines(self, targets: list[Target]) -> Generator[Line, None, None]:
        """Close the generator to stop the search."""
        batches = _batches(targets)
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


def _batches(targets: list[Target]) -> Iterator[list[str]]:
    """Of equal size and in whole rounds, since an odd one at the end would run with the other cores idle."""
    total = sum(count for _, count in targets)
    rounds = math.ceil(total / (_RUNS * _MOST_FILES)) or 1
    most = max(math.ceil(total / (_RUNS * rounds)), _FEWEST_FILES)
    batch: list[str] = []
    files = characters = 0
    for path, count in targets:
        batch.append(f"./{path}")  # A bare "-" would mean standard input.
        files, characters = files + count, characters + len(path) + 10
        if files >= most or characters > _MOST_CHARACTERS:
            yield batch
            batch, files, characters = [], 0, 0
    if batch:
        yield batch
