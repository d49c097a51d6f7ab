"""A connection to Valkey for the messages between workers.

The client library opens it, with its TLS and password, and is then left out. Its layers would cost more than the
calls that a message carries, and it would reconnect silently, which hides that messages were lost.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any

import libvalkey
import valkey

PATIENCE_SECONDS = 2


class Link(asyncio.Protocol):
    def __init__(self, connection: Any, on_message: Callable[[bytes], None]) -> None:
        """Takes over a connection of the client library's."""
        self._connection = connection
        self._transport: asyncio.Transport = connection._writer.transport
        self._former = self._transport.get_protocol()
        self._transport.set_protocol(self)
        self._on_message = on_message
        self._loop = asyncio.get_running_loop()
        self._reader = libvalkey.Reader(replyError=valkey.ResponseError)
        self._waiting: deque[asyncio.Future[Any]] = deque()
        self._progress = 0
        self._lost = self._loop.create_future()

    def ask(self, *words: str | bytes) -> "asyncio.Future[Any]":
        """The reply, which may be a ResponseError. None if the connection was lost first."""
        reply = self._loop.create_future()
        if self._transport.is_closing():
            reply.set_result(None)
        else:
            self._waiting.append(reply)
            self._transport.write(libvalkey.pack_command(words))
        return reply

    def data_received(self, data: bytes) -> None:
        self._progress += 1
        self._reader.feed(data)
        while (reply := self._reader.gets()) is not False:
            if isinstance(reply, list) and reply[0] == b"message":
                self._on_message(reply[2])
            elif self._waiting and not (asker := self._waiting.popleft()).done():
                asker.set_result(reply)

    def connection_lost(self, exc: Exception | None) -> None:
        self._former.connection_lost(exc)
        self._lost.set_result(None)
        for asker in self._waiting:
            if not asker.done():
                asker.set_result(None)

    async def watch(self) -> None:
        """Raises once the connection is lost, or silent. It counts in steps, so a blocked loop is no silence."""
        strikes, seen = 0, -1
        while strikes < 4:
            await asyncio.wait([self._lost], timeout=PATIENCE_SECONDS / 4)
            if self._lost.done():
                raise ConnectionError("it closed the connection")
            strikes, seen = strikes + 1 if self._waiting and seen == self._progress else 0, self._progress
            if not self._waiting:
                self.ask("PING")  # Valkey, or whatever is in between, may close a connection that is idle.
        raise TimeoutError

    def close(self) -> None:
        self._transport.abort()
        self._connection._close()
