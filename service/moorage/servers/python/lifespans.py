"""A server object's lifespan, which runs once however many of our servers are made from the object.

An edit makes a second while the first still serves. FastMCP would only count the second entry, and close everything
when the first left.
"""

import asyncio
import contextlib
import contextvars
import logging
from collections.abc import AsyncIterator
from typing import Any

from mcp.server import Server

from moorage import logs
from moorage.protocol.errors import StartError

Log = logging.LoggerAdapter[logging.Logger]


class Lifespan:
    def __init__(self, kernel: Server[Any], seconds: float, log: Log, predecessor: "Lifespan | None") -> None:
        self.state: object = None
        self.context = contextvars.Context()
        self.problem: str | None = None
        self.entered = asyncio.Event()
        self.unwanted = asyncio.Event()
        self.users = 0
        self.task: asyncio.Task[None] = asyncio.create_task(self._live(kernel, seconds, log, predecessor))

    async def _live(self, kernel: Server[Any], seconds: float, log: Log, predecessor: "Lifespan | None") -> None:
        try:
            async with asyncio.timeout(seconds) as deadline:
                if predecessor:
                    await asyncio.wait([predecessor.task])
                async with kernel.lifespan(kernel) as self.state:
                    deadline.reschedule(None)
                    self.context = contextvars.copy_context()
                    logs.revive()
                    self.entered.set()
                    await self.unwanted.wait()
        except (Exception, SystemExit, BaseExceptionGroup) as error:
            logs.revive()
            if deadline.expired():
                advice = "Read its log, or raise MOORAGE_START_TIMEOUT_SECONDS."
                self.problem = f"Its lifespan had not started after {seconds:g}s. {advice}"
                return
            log.exception("The lifespan failed")
            cause: BaseException = error
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
            self.problem = f"Its lifespan raised {type(cause).__name__}: {cause}"

    async def lasts_until(self, event: asyncio.Event) -> None:
        """Raises StartError if the lifespan ends first."""
        waiting = asyncio.create_task(event.wait())
        try:
            await asyncio.wait([waiting, self.task], return_when=asyncio.FIRST_COMPLETED)
        finally:
            waiting.cancel()
        if self.task.done():
            raise StartError(self.problem or "Its lifespan ended by itself.")


_latest: dict[Server[Any], Lifespan] = {}


@contextlib.asynccontextmanager
async def lifespan_of(kernel: Server[Any], seconds: float, log: Log) -> AsyncIterator[Lifespan]:
    """Raises StartError."""
    lifespan = _latest.get(kernel)
    if lifespan is None or lifespan.task.done() or lifespan.unwanted.is_set():
        closing = lifespan if lifespan and not lifespan.task.done() else None
        lifespan = _latest[kernel] = Lifespan(kernel, seconds, log, closing)
    lifespan.users += 1
    try:
        await lifespan.lasts_until(lifespan.entered)
        yield lifespan
    finally:
        lifespan.users -= 1
        if not lifespan.users:
            lifespan.unwanted.set()
            if not lifespan.entered.is_set():
                lifespan.task.cancel()
            await asyncio.wait([lifespan.task])
