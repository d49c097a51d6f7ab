"""One contract, on both backends."""

import asyncio
import contextlib
import signal
import tempfile
from pathlib import Path

import pytest
import trustme
import valkey

from moorage.cluster import frames
from moorage.cluster.peers import Peers
from moorage.protocol import ids
from moorage.store.base import Unreachable
from moorage.store.embedded import Embedded
from moorage.store.valkey import Valkey
from tests.support.store import PASSWORD, ValkeyServer


class Member:
    def __init__(self, store):
        self.store = store
        self.events = asyncio.Queue()
        self.task = asyncio.create_task(store.run(self))

    def connected(self):
        self.events.put_nowait("connected")

    def disconnected(self):
        self.events.put_nowait("disconnected")

    def received(self, data):
        self.events.put_nowait(data)

    async def next(self):
        return await asyncio.wait_for(self.events.get(), 20)

    async def leave(self):
        self.task.cancel()
        await asyncio.gather(self.task, return_exceptions=True)


@contextlib.asynccontextmanager
async def joined(store):
    member = Member(store)
    try:
        assert await member.next() == "connected"
        yield member
    finally:
        await member.leave()


@pytest.fixture(params=["embedded", "valkey"])
def open_store(request, tmp_path):
    if request.param == "embedded":
        with tempfile.TemporaryDirectory() as run_dir:
            yield lambda worker: Embedded(worker, tmp_path, Path(run_dir))
    else:
        with ValkeyServer() as server:
            yield lambda worker: Valkey(worker, server.url)


@pytest.fixture
async def pair(open_store):
    async with joined(open_store("a")) as a, joined(open_store("b")) as b:
        yield a, b


async def gone(store, key):
    async with asyncio.timeout(20):
        while await store.get(key) is not None:
            await asyncio.sleep(0.02)
    return True


async def test_a_value_is_seen_by_all_until_it_expires_or_is_deleted(pair):
    a, b = (member.store for member in pair)
    await a.put("lasting", b"\x00\xff", 60)
    await a.put("brief", b"x", 0.2)
    assert await gone(b, "brief")
    assert await b.get("lasting") == b"\x00\xff"
    await b.delete("lasting", b"\x00\xff")
    assert await a.get("lasting") is None


async def test_an_empty_value_is_a_value(pair):
    a, b = (member.store for member in pair)
    await a.put("key", b"", 60)
    assert await b.get("key") == await b.keep("key", b"other", 60) == b""


@pytest.mark.parametrize("open_store", ["valkey"], indirect=True)  # File locks cannot tell two in one process apart.
async def test_a_batch_that_cannot_be_read_breaks_the_link_with_its_sender(open_store):
    peers, breaks = Peers(open_store(ids.worker)), asyncio.Queue()
    peers.on_break.append(lambda *news: breaks.put_nowait(news))
    async with joined(open_store("other")) as other:
        peers.start()
        await other.next()  # Its greeting.
        await other.store.send(ids.worker, frames.encode(("other", [["FromALaterRelease"]])))
        assert await asyncio.wait_for(breaks.get(), 20) == ("other", "cut")
        await peers.leave(1)


async def test_keep_neither_overwrites_nor_shortens(pair):
    a, b = (member.store for member in pair)
    assert await a.keep("key", b"first", 2) == b"first"
    assert await b.keep("key", b"second", 60) == b"first"
    await a.keep("key", b"third", 0.01)
    await a.put("clock", b"x", 2.1)
    assert await gone(a, "clock")
    assert await a.get("key") == b"first"


async def test_of_many_swaps_exactly_one_wins(pair):
    stores = [member.store for member in pair] * 10
    await stores[0].put("lease", b"dead", 60)
    held = await asyncio.gather(*(store.swap("lease", b"dead", b"%d" % n, 60) for n, store in enumerate(stores)))
    assert len(set(held)) == 1 and held[0] != b"dead"
    await stores[0].delete("lease", b"another's")
    assert await stores[1].get("lease") == held[0]
    await stores[0].delete("lease", held[0])
    assert await stores[1].swap("lease", b"anything", b"free", 60) == b"free"


async def test_messages_arrive_whole_and_in_order(pair):
    a, b = pair
    messages = [b"%d" % number * (1 if number % 50 else 500_000) for number in range(200)]
    for message in messages:
        assert await a.store.send("b", message)
    assert [await b.next() for _ in messages] == messages


async def test_a_worker_that_has_left_is_neither_listed_nor_reached(pair):
    a, b = pair
    await b.leave()
    assert await a.store.workers() == {"a": True}
    assert not await a.store.send("b", b"hello")
    assert not await a.store.send("nobody", b"hello")


async def test_what_is_stored_carries_the_format_in_its_name(tmp_path):
    with tempfile.TemporaryDirectory() as run_dir, ValkeyServer() as server:
        for store in (Embedded("a", tmp_path, Path(run_dir)), Valkey("a", server.url)):
            async with joined(store):
                await store.put("key", b"value", 60)
        with valkey.Valkey.from_url(server.url) as client:
            assert client.keys() == [b"moorage:1:0:key"]
    assert [path.name for path in tmp_path.glob("*.sqlite")] == ["store-1.sqlite"]


async def test_an_outage_is_announced_and_ends_by_itself():
    with ValkeyServer() as server:
        async with joined(Valkey("a", server.url)) as member:
            server.stop()
            assert await member.next() == "disconnected"
            with pytest.raises(Unreachable):
                await member.store.get("key")
            server.start()
            assert await member.next() == "connected"
            assert await member.store.workers() == {"a": True}


async def test_a_send_to_a_store_that_has_frozen_ends_in_an_outage():
    with ValkeyServer() as server:
        async with joined(Valkey("a", server.url)) as member:
            server.process.send_signal(signal.SIGSTOP)
            with pytest.raises(Unreachable):
                await asyncio.wait_for(member.store.send("b", b"hello"), 20)
            assert await member.next() == "disconnected"
            server.process.send_signal(signal.SIGCONT)
            assert await member.next() == "connected"
            assert await member.store.send("a", b"again") and await member.next() == b"again"


async def test_a_store_that_closes_idle_connections_causes_no_outage():
    with ValkeyServer("--timeout", 1) as server:
        async with joined(Valkey("a", server.url)) as member:
            idle, writer = await asyncio.open_connection("127.0.0.1", server.port)
            assert await asyncio.wait_for(idle.read(), 20) == b""
            writer.close()
            assert await member.store.send("a", b"still here") and await member.next() == b"still here"


async def test_valkey_is_reached_over_tls_with_a_password(tmp_path, caplog):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "server.pem")
    options = ("--tls-cert-file", pem, "--tls-key-file", pem, "--tls-auth-clients", "no")
    with ValkeyServer(*options, tls=True) as server:
        trusting = f"{server.url}?ssl_ca_certs={tmp_path / 'ca.pem'}"
        async with joined(Valkey("a", trusting)) as member:
            assert await member.store.keep("key", b"value", 60) == b"value"
            assert await member.store.send("a", b"x" * 500_000) and await member.next() == b"x" * 500_000
        for url, cause in (
            (server.url, "certificate verify failed"),
            (trusting.replace(PASSWORD, "wrong"), "password"),
            (trusting.replace("127.0.0.1", "localhost"), "mismatch"),
        ):
            member = Member(Valkey("b", url))
            async with asyncio.timeout(20):
                while cause not in caplog.text:
                    await asyncio.sleep(0.02)
            await member.leave()
            assert member.events.empty()
    assert PASSWORD not in caplog.text
