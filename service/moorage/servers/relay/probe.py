"""Finds out which era a server speaks, which also shows that it starts."""

import asyncio
from typing import NamedTuple

from moorage.protocol import wire
from moorage.protocol.errors import HostError, StartError
from moorage.servers.relay import eras
from moorage.servers.relay.instance import Instance, Outcome, result_of, why_not

# An old server may ignore what it does not know. After this we ask in its terms too.
SILENCE_SECONDS = 3
POLL_SECONDS = 0.05


class Finding(NamedTuple):
    modern: bool
    untouched: bool  # The instance has not been sent `initialize`.


async def probe(instance: Instance, *, discover: bool, always_shake_hands: bool) -> Finding:
    """Raises StartError."""
    instance.expect_handshake()
    discovery = await _discover(instance) if discover else None
    if discovery and discovery.done() and (is_modern(discovery.result()) or not always_shake_hands):
        return Finding(is_modern(discovery.result()), untouched=True)
    handshake = await instance.ask("initialize", eras.our_handshake(roots=False))
    if result_of(handshake) is None and discovery:
        await asyncio.wait([discovery], timeout=SILENCE_SECONDS)
    if discovery and discovery.done() and not instance.ended and is_modern(discovery.result()):
        return Finding(modern=True, untouched=False)
    if result_of(handshake) is None:
        raise StartError(why_not(instance, handshake))
    return Finding(modern=False, untouched=False)


async def _discover(instance: Instance) -> asyncio.Future[Outcome]:
    """Returns once it is answered or ignored. A server that has not read it is neither: it is still starting."""
    params = {"_meta": eras.our_envelope()}
    discovery = instance.ask("server/discover", params)
    await _wait_once_read(instance, discovery, SILENCE_SECONDS / 3)
    if not discovery.done():
        instance.ask("server/discover", params)  # Some read one message ahead while they start, but not two.
        await _wait_once_read(instance, discovery, SILENCE_SECONDS * 2 / 3)
    return discovery


async def _wait_once_read(instance: Instance, answer: asyncio.Future[Outcome], seconds: float) -> None:
    while not answer.done() and instance.channel.has_unread_input():
        await asyncio.wait([answer], timeout=POLL_SECONDS)
    await asyncio.wait([answer], timeout=seconds)


def is_modern(outcome: Outcome) -> bool:
    if isinstance(outcome, HostError):
        raise StartError(str(outcome))
    versions = wire.member(outcome, "result").get("supportedVersions")
    return isinstance(versions, list) and wire.MODERN_VERSION in versions
