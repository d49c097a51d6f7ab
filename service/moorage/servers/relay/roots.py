"""Whose roots an old server gets. It keeps them, and asks for them outside any call: at its start, and on a change."""

from collections.abc import Iterable

from moorage.protocol import wire
from moorage.protocol.session import Session

LIST = "roots/list"
CHANGED = "notifications/roots/list_changed"
NOT_FOR_ALL = "Moorage gives no roots to an instance that callers share. Use the `session` or `caller` isolation mode."


def offering(sessions: Iterable[Session]) -> list[Session]:
    return [session for session in sessions if wire.member(session.handshake, "capabilities").get("roots") is not None]


def why_none(sessions: int) -> str:
    """For a request that no call accounts for, when that many sessions offer roots."""
    if sessions:
        advice = "Close the others, or give each an instance with the `session` isolation mode."
        return f"{sessions} sessions of this caller offer roots, and Moorage cannot tell whose are meant. {advice}"
    return "No session of this caller offers roots. A 2026-07-28 client can be asked for them only during its call."
