"""Runs analyze_project, parsing only the files that changed since it last ran."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from moorage.builtin.analysis.languages import GRAMMARS, is_source, language_of
from moorage.builtin.analysis.model import ProjectReport
from moorage.builtin.analysis.parsers import ParserFailed, Parsers
from moorage.builtin.deadline import Deadline
from moorage.builtin.errors import shorten
from moorage.builtin.workspace.listing import MAX_FILES, Listings
from moorage.builtin.workspace.root import Root
from moorage.builtin.workspace.stamps import Stamp, Stamps, settled, stamp, unchanged
from moorage.builtin.workspace.text import EncodingName

_BATCH_FILES = 100
_BATCH_BYTES = 500_000

Progress = Callable[[int, int], Awaitable[None]]


@dataclass
class _Plan:
    folder: str
    encoding: EncodingName
    workspace: list[str]
    notes: list[str]
    results: dict[str, bytes | str] = field(default_factory=dict)
    """For every file in order: its digest, why it was skipped, or "" until it is parsed."""
    changed: dict[str, tuple[Stamp, bool]] = field(default_factory=dict)
    """The files to parse, each with its stamp and whether that had settled."""


@dataclass(frozen=True)
class _Finished:
    plan: _Plan
    rows: int
    consulted: Stamps
    report: ProjectReport

    def answers(self, plan: _Plan, rows: int) -> bool:
        return (
            (plan.folder, rows, plan.workspace) == (self.plan.folder, self.rows, self.plan.workspace)
            and plan.results == self.plan.results
            and unchanged(self.consulted)
        )


class Surveys:
    def __init__(
        self,
        root: Root,
        listings: Listings,
        parsers: Parsers,
        in_thread: Callable[[Callable[[Deadline], Any]], Awaitable[Any]],
    ) -> None:
        self._root = root
        self._listings = listings
        self._parsers = parsers
        self._in_thread = in_thread
        self._digests: dict[tuple[str, EncodingName], tuple[Stamp, bytes]] = {}
        self._last: _Finished | None = None
        # One survey has every core anyway, and the next one gains from what it parsed.
        self._turn = asyncio.Lock()

    async def run(self, directory: str, encoding: EncodingName, rows: int, progress: Progress) -> ProjectReport:
        async with self._turn:
            try:
                return await self._run(directory, encoding, rows, progress)
            finally:
                self._parsers.stop()

    async def _run(self, directory: str, encoding: EncodingName, rows: int, progress: Progress) -> ProjectReport:
        plan: _Plan = await self._in_thread(lambda deadline: self._plan(directory, encoding, deadline))
        total = len(plan.results)
        done = total - len(plan.changed)
        await progress(done, total)
        batches = _batches(plan)

        async def work() -> None:
            nonlocal done
            for batch in batches:
                await self._digest(batch, plan)
                done += len(batch)
                await progress(done, total)

        if plan.changed:
            async with asyncio.TaskGroup() as workers:
                for _ in range(self._parsers.size):
                    workers.create_task(work())
        last = self._last
        if last and await self._in_thread(lambda _: last.answers(plan, rows)):
            report = last.report
        else:
            report, consulted = await self._parsers.run(
                "report_project", self._root, plan.folder, list(plan.results.values()), plan.workspace, rows
            )
            self._last = _Finished(plan, rows, consulted, report)
        return {**report, "notes": report["notes"] + plan.notes}

    def _plan(self, directory: str, encoding: EncodingName, deadline: Deadline) -> _Plan:
        folder = self._root.folder(directory)
        listing = self._listings.of(folder, False, deadline)
        plan = _Plan(
            folder, encoding, self._listings.around(folder, deadline) if folder else listing.files, listing.notes()
        )
        if len(self._digests) > MAX_FILES:
            self._digests = {}  # Many are of files that are gone.
        unsupported = []
        for path in listing.files:
            if language_of(path) in GRAMMARS:
                deadline.check()
                now = stamp(self._root.prefix + path)
                then, digest = self._digests.get((path, encoding), (None, b""))
                plan.results[path] = digest if now == then else ""
                if now != then:
                    plan.changed[path] = now, settled(now)
            elif is_source(path):
                unsupported.append(path)
        if unsupported:
            plan.notes.append(
                f"{len(unsupported)} source files are in unsupported languages, such as {shorten(unsupported[0])}."
            )
        return plan

    async def _digest(self, batch: list[str], plan: _Plan) -> None:
        try:
            results = await self._parsers.run("digest_files", self._root, batch, plan.encoding)
        except ParserFailed as failure:
            if len(batch) == 1:
                plan.results[batch[0]] = f"{batch[0]}: {failure}"
                return
            # One file is to blame, and the others deserve their answer.
            for path in batch:
                await self._digest([path], plan)
            return
        for path, result in zip(batch, results, strict=True):
            plan.results[path] = result
            taken, reliable = plan.changed[path]
            if reliable and isinstance(result, bytes):
                self._digests[path, plan.encoding] = taken, result


def _batches(plan: _Plan) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for path, ((_, _, length, _), _) in plan.changed.items():
        batch.append(path)
        size += length
        if len(batch) == _BATCH_FILES or size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
