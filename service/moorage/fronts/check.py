"""`moorage check`: starts each server once, and talks to it as a client would."""

import asyncio
from typing import NamedTuple

from moorage import __version__
from moorage.config.settings import Settings
from moorage.config.targets import ServerSpec
from moorage.core.host import Host
from moorage.protocol import wire
from moorage.protocol.call import LOCAL, Call, Collector
from moorage.protocol.wire import Json
from moorage.servers.base import Server


class Verdict(NamedTuple):
    server: str
    works: bool
    detail: str


async def try_servers(specs: list[ServerSpec], settings: Settings) -> list[Verdict]:
    host = Host(settings)
    host.start(specs)
    try:
        return await asyncio.gather(*(_try(host, server) for server in host.catalog.servers.values()))
    finally:
        await host.stop()


async def _try(host: Host, server: Server) -> Verdict:
    await server.settled.wait()
    if server.problem:
        return Verdict(server.name, False, server.problem)
    session = host.open_session(server, Collector(), front="check", caller=LOCAL)

    async def send(message: Json) -> Call:
        outlet = Collector()
        version = session.version or wire.SESSION_VERSIONS[-1]
        call = Call(message, outlet, server=server.name, front=session.front, version=version, session=session)
        host.dispatch(server, call)
        if call.id is not None:
            await outlet.ended.wait()
        return call

    client = {"name": "moorage-check", "version": __version__}
    handshake = {"protocolVersion": wire.SESSION_VERSIONS[-1], "capabilities": {}, "clientInfo": client}
    call = await send(wire.request(1, "initialize", handshake))
    about = wire.member(call.result, "serverInfo")
    if "tools" in wire.member(call.result, "capabilities"):
        await send(wire.notification("notifications/initialized"))
        call = await send(wire.request(2, "tools/list"))
    if call.result is None:
        return Verdict(server.name, False, f"{call.method} failed: {(call.error or {}).get('message')!r}")
    tools = f"{len(wire.objects(call.result.get('tools')))}{'+' if call.result.get('nextCursor') else ''} tools"
    title = repr(f"{about.get('name')} {about.get('version') or ''}".strip())
    return Verdict(server.name, True, f"{title}, {tools}, isolation {server.spec.isolation}")
