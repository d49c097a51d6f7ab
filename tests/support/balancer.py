"""A load balancer that knows nothing of sessions."""

import asyncio
import contextlib
import itertools
import threading

from tests.support.host import free_port, wait_for
from tests.support.targets import is_listening


class Balancer:
    """Gives each new connection to the next of `ports`. Data takes `lag` seconds each way."""

    def __init__(self, *ports, lag=0):
        self._lag = lag
        self._turns = itertools.cycle(ports)
        self.port = free_port()
        self._clients = set()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), daemon=True)
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        self._thread.start()
        wait_for(lambda: is_listening(self.port))
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join(5)

    def cut_and_send_to(self, port):
        """Returns once every open connection is cut."""

        async def cut():
            self._turns = itertools.repeat(port)
            for client in self._clients:
                client.transport.abort()

        asyncio.run_coroutine_threadsafe(cut(), self._loop).result()

    async def _run(self):
        self._loop = asyncio.get_running_loop()
        server = await asyncio.start_server(self._connect, "127.0.0.1", self.port, backlog=1024)
        await asyncio.to_thread(self._stop.wait)
        server.close()

    async def _connect(self, reader, writer):
        self._clients.add(writer)
        upstream_reader, upstream_writer = await asyncio.open_connection("127.0.0.1", next(self._turns))
        both_ways = self._copy(reader, upstream_writer), self._copy(upstream_reader, writer)
        await asyncio.gather(*both_ways, return_exceptions=True)
        self._clients.remove(writer)

    async def _copy(self, reader, writer):
        with contextlib.closing(writer):
            while data := await reader.read(65536):
                await asyncio.sleep(self._lag)
                writer.write(data)
                await writer.drain()
