"""uvicorn, with its listener and its shutdown under the worker's control."""

import asyncio
import socket
import time
from typing import cast

import uvicorn

from moorage.process.connection import Connection

TICKS_BETWEEN_SWEEPS = 20


class Listening(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, listeners: list[socket.socket]) -> None:
        super().__init__(config)
        self._listeners = listeners
        self._accepting = False
        self._ticking: asyncio.Task[None] | None = None
        self.servers = []
        config.load()
        self.lifespan = config.lifespan_class(config)

    async def accept(self, wanted: bool) -> None:
        """Connections that are already open are served either way."""
        self._ticking = self._ticking or asyncio.create_task(self.main_loop())
        if wanted and not self._accepting:
            await self.startup(sockets=[listener.dup() for listener in self._listeners])
        elif not wanted:
            for server in self.servers:
                server.close()
        self._accepting = wanted

    async def on_tick(self, counter: int) -> bool:
        if counter % TICKS_BETWEEN_SWEEPS == 0:
            now = time.monotonic()
            for connection in list(self.server_state.connections):
                cast(Connection, connection).close_if_idle(now)
        return await super().on_tick(counter)

    def retire_connections(self) -> None:
        """Each ends after its next response. Closed while idle, it could take with it a request just being sent."""
        if not self.server_state.lame_duck:
            self.server_state.lame_duck = True
            for connection in list(self.server_state.connections):
                connection.retire(within=1)

    async def stop(self) -> None:
        self.should_exit = True
        await self.shutdown(sockets=self._listeners)
        if self._ticking:
            await self._ticking
