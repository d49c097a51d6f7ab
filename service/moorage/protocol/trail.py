"""The debug log of every message between us and a client. `logs.configure` switches it on."""

from collections.abc import Callable
from typing import Any

from moorage.protocol.wire import Json


def _nothing(direction: str, message: Json, subject: Any) -> None: ...


note: Callable[[str, Json, Any], None] = _nothing
