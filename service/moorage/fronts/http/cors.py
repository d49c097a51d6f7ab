"""Lets pages from the origins in MOORAGE_ALLOWED_ORIGINS call us."""

import re

from starlette.types import Message

from moorage.fronts.http.exchange import Exchange

_EXPOSED = b"mcp-session-id, mcp-protocol-version, www-authenticate, retry-after"
_HEADER_NAMES = re.compile(rb"[\w .,!#$%&'*+^`|~-]*")


def share(exchange: Exchange, origin: bytes) -> None:
    """Marks whatever response follows, errors included."""
    send = exchange.send
    marks = [
        (b"access-control-allow-origin", origin),
        (b"access-control-expose-headers", _EXPOSED),
        (b"vary", b"origin"),
    ]

    async def send_marked(message: Message) -> None:
        await send({**message, "headers": [*message["headers"], *marks]} if "status" in message else message)

    exchange.send = send_marked


async def answer_preflight(exchange: Exchange) -> None:
    # No fixed list would do: a tool names its own Mcp-Param-* headers.
    asked = exchange.headers.get(b"access-control-request-headers", b"")
    headers = [
        (b"access-control-allow-methods", b"GET, POST, DELETE"),
        (b"access-control-allow-headers", asked if _HEADER_NAMES.fullmatch(asked) else b""),
        (b"access-control-max-age", b"600"),
    ]
    await exchange.respond(204, headers=headers)
