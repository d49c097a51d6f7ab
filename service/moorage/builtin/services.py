"""What the tools share while the server runs. None of it belongs to a client."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import TypeVar

from moorage.builtin.analysis.parsers import Parsers
from moorage.builtin.analysis.surveys import Surveys
from moorage.builtin.deadline import Deadline
from moorage.builtin.workspace.listing import Listings
from moorage.builtin.workspace.ripgrep import CORES
from moorage.builtin.workspace.root import Root

T = TypeVar("T")


class Services:
    def __init__(self, root: Root) -> None:
        self.root = root
        self.listings = Listings(root)
        self.file_parsers = Parsers(2)
        self.project_parsers = Parsers(min(CORES, 4), niceness=10)
        self.surveys = Surveys(root, self.listings, self.project_parsers, self.on_tree)
        # Two sets of threads, so that reading a file never queues behind walks of a large tree.
        self._file_threads = ThreadPoolExecutor(8, "builtin-file")
        self._tree_threads = ThreadPoolExecutor(4, "builtin-tree")

    async def on_file(self, work: Callable[[Deadline], T]) -> T:
        return await _run(self._file_threads, work)

    async def on_tree(self, work: Callable[[Deadline], T]) -> T:
        return await _run(self._tree_threads, work)

    def close(self) -> None:
        self.file_parsers.stop()
        self.project_parsers.stop()
        for threads in (self._file_threads, self._tree_threads):
            threads.shutdown(wait=False, cancel_futures=True)


async def _run(threads: ThreadPoolExecutor, work: Callable[[Deadline], T]) -> T:
    deadline = Deadline()
    try:
        return await asyncio.get_running_loop().run_in_executor(threads, work, deadline)
    finally:
        deadline.cancel()


running: list[Services] = []
"""For completions, whose handler the SDK gives no context."""


@asynccontextmanager
async def lifespan(_server: object) -> AsyncIterator[Services]:
    services = Services(Root.from_environment(os.environ))
    running.append(services)
    try:
        yield services
    finally:
        running.remove(services)
        services.close()
