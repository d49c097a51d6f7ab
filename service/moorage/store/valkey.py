"""The store for many machines: Valkey or Redis, with a pub/sub channel for each worker."""

import asyncio
import contextlib
import logging
import threading
from typing import Any

import valkey
import valkey.asyncio

from moorage.protocol.errors import StartError
from moorage.store.base import FORMAT, Listener, Store, Unreachable
from moorage.store.valkey_link import Link
from moorage.telemetry.metrics import store_duration

log = logging.getLogger(__name__)

BEAT_SECONDS = 0.5
ALIVE_SECONDS = 5
RECONNECT_SECONDS = 0.25
TIMEOUT_SECONDS = 2
CONNECTIONS = 16

_ERRORS = (valkey.ValkeyError, OSError, TimeoutError)

# Times are the store's own, so the machines' clocks need not agree.
_BEAT = """
local now = tonumber(redis.call('TIME')[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
return redis.call('ZADD', KEYS[1], now + ARGV[2], ARGV[1])
"""
_KEEP = """
local held = redis.call('GET', KEYS[1])
if not held then redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2]) return ARGV[1] end
if redis.call('PTTL', KEYS[1]) < tonumber(ARGV[2]) then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
return held
"""
# A worker that is not registered has not noticed yet that the store was emptied, and may take nothing.
_SWAP = """
if not redis.call('ZSCORE', KEYS[2], ARGV[4]) then return false end
local held = redis.call('GET', KEYS[1])
if held and held ~= ARGV[1] then return held end
redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])
return ARGV[2]
"""
_DELETE = "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end"


def _milliseconds(seconds: float) -> int:
    return max(1, round(seconds * 1000))


class Valkey(Store):
    settle_seconds = 2

    def __init__(self, worker: str, url: str) -> None:
        self._worker = worker
        self._url = url
        self._options: dict[str, Any] = {"socket_timeout": TIMEOUT_SECONDS, "socket_connect_timeout": TIMEOUT_SECONDS}
        if url.startswith(("valkeys:", "rediss:")):
            self._options["ssl_check_hostname"] = True  # Off by default, which accepts anybody's valid certificate.
        try:
            pool = valkey.asyncio.BlockingConnectionPool.from_url(url, max_connections=CONNECTIONS, **self._options)
        except ValueError as error:
            raise StartError(f"MOORAGE_STORE_URL is not valid: {error}") from None
        self._client: Any = valkey.asyncio.Valkey(connection_pool=pool)
        # Channels are common to all databases, so the name keeps two deployments on one server apart.
        self._prefix = f"moorage:{FORMAT}:{pool.connection_kwargs.get('db', 0)}:"
        self._roster = f"{self._prefix}workers"
        self._up = False

    async def run(self, listener: Listener) -> None:
        complaint = None
        try:
            while True:
                try:
                    await self._stay_connected(listener)
                except _ERRORS as error:
                    was_up, self._up = self._up, False
                    if was_up:
                        listener.disconnected()
                    if was_up or complaint is not type(error):
                        log.error("The store cannot be reached: %s", str(error) or "it did not answer")
                    complaint = type(error)
                    await self._client.connection_pool.disconnect(inuse_connections=False)
                    await asyncio.sleep(RECONNECT_SECONDS)
        finally:
            with contextlib.suppress(Unreachable):
                await self._command("ZREM", self._roster, self._worker)
            await self._client.connection_pool.disconnect()

    async def _stay_connected(self, listener: Listener) -> None:
        stop, tasks = threading.Event(), []
        with contextlib.ExitStack() as links:
            try:
                # A connection that has subscribed cannot publish.
                inbox, self._outbox = [links.enter_context(await self._link(listener)) for _ in range(2)]
                tasks += [asyncio.create_task(link.watch()) for link in (inbox, self._outbox)]
                async with asyncio.timeout(TIMEOUT_SECONDS):
                    if isinstance(refusal := await inbox.ask("SUBSCRIBE", self._prefix + self._worker), Exception):
                        raise refusal
                await self._client.execute_command("EVAL", _BEAT, 1, self._roster, self._worker, ALIVE_SECONDS)
                self._up = True
                listener.connected()
                tasks.append(asyncio.create_task(asyncio.to_thread(self._beat, stop)))
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                done.pop().result()
            finally:
                stop.set()
                for watch in tasks[:2]:
                    watch.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)

    async def _link(self, listener: Listener) -> contextlib.closing[Link]:
        connection = self._client.connection_pool.make_connection()
        await connection.connect()
        return contextlib.closing(Link(connection, listener.received))

    def _beat(self, stop: threading.Event) -> None:
        """In a thread, so that a tool that blocks the event loop does not cost this worker its instances."""
        with contextlib.closing(valkey.Valkey.from_url(self._url, **self._options)) as client:
            while not stop.wait(BEAT_SECONDS):
                beat: Any = client.pipeline(transaction=False)
                beat.execute_command("EVAL", _BEAT, 1, self._roster, self._worker, ALIVE_SECONDS)
                beat.execute_command("PUBSUB", "NUMSUB", self._prefix + self._worker)
                was_missing, (_, subscribed) = beat.execute()
                if was_missing or not subscribed:
                    raise ConnectionError("it had forgotten this worker")

    async def _command(self, *words: object) -> Any:
        if not self._up:
            raise Unreachable
        try:
            with store_duration.timing():
                return await self._client.execute_command(*words)
        except valkey.ResponseError as error:
            log.error("The store refused %s: %s", words[0], error)
            raise Unreachable from None
        except _ERRORS:
            raise Unreachable from None

    async def workers(self) -> dict[str, bool]:
        names = [name.decode() for name in await self._command("ZRANGE", self._roster, 0, -1)]
        if self._worker not in names:
            raise Unreachable
        counts = await self._command("PUBSUB", "NUMSUB", *(self._prefix + name for name in names))
        return {name: bool(count) for name, count in zip(names, counts[1::2], strict=True)}

    async def send(self, worker: str, data: bytes) -> bool:
        if not self._up:
            return False
        receivers = await self._outbox.ask("PUBLISH", self._prefix + worker, data)
        if type(receivers) is not int:
            if receivers:
                log.error("The store refused PUBLISH: %s", receivers)
            raise Unreachable
        return bool(receivers)

    async def get(self, key: str) -> bytes | None:
        value: bytes | None = await self._command("GET", self._prefix + key)
        return value

    async def put(self, key: str, value: bytes, seconds: float) -> None:
        await self._command("PSETEX", self._prefix + key, _milliseconds(seconds), value)

    async def keep(self, key: str, value: bytes, seconds: float) -> bytes:
        return bytes(await self._command("EVAL", _KEEP, 1, self._prefix + key, value, _milliseconds(seconds)))

    async def swap(self, key: str, expected: bytes, value: bytes, seconds: float) -> bytes:
        keys = self._prefix + key, self._roster
        held = await self._command("EVAL", _SWAP, 2, *keys, expected, value, _milliseconds(seconds), self._worker)
        if held is None:
            raise Unreachable
        return bytes(held)

    async def delete(self, key: str, expected: bytes) -> None:
        await self._command("EVAL", _DELETE, 1, self._prefix + key, expected)
