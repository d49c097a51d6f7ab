"""A server gives every new client the same long list of tools, which is decoded once.

Each message gets a result of its own, but what is nested in it is shared. The relay edits nothing that deep.
"""

import functools
from typing import Any

import msgspec

from moorage.protocol import wire

HEAD_BYTES = 512
SIZES = range(4 * 1024, 512 * 1024)

_members_of = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode_once = functools.lru_cache(maxsize=8)(wire.decode)


def decode(data: bytes) -> Any:
    """As `wire.decode`."""
    if len(data) not in SIZES or data.find(b'"tools":', 0, HEAD_BYTES) < 0:
        return wire.decode(data)
    try:
        members = _members_of(data)
    except ValueError:
        return wire.decode(data)
    return {name: _result(raw) if name == "result" else wire.decode(bytes(raw)) for name, raw in members.items()}


def _result(raw: msgspec.Raw) -> Any:
    result = _decode_once(bytes(raw))
    return dict(result) if type(result) is dict else result
