"""A connection to one running copy of a server."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Protocol

from moorage.config.targets import ServerSpec
from moorage.protocol.errors import HostError
from moorage.protocol.wire import Json
from moorage.servers.channels.chatter import Chatter


class Receiver(Protocol):
    def receive(self, message: Json, cause: int | None = None) -> None:
        """`cause` is the request on whose stream the message came, where the wire can tell."""

    def fail_request(self, request_id: int, failure: HostError) -> None: ...


class CannotStart(Exception):
    """The server cannot be started as it is configured."""


class Channel(ABC):
    group: int | None = None  # The process group, where the server runs on this machine.
    on_turned_away: Callable[[], None] | None = None  # A message was refused as the other era would refuse it.

    def __init__(self, spec: ServerSpec) -> None:
        self.chatter = Chatter(spec)

    @abstractmethod
    async def run(self, receiver: Receiver) -> str:
        """Carries messages until the server ends, or `close` is called. Returns how it ended."""

    @abstractmethod
    def send(self, message: Json) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    async def clean_up(self) -> None:  # noqa: B027
        """After `run`: returns once nothing of the server is left."""

    def backlog(self) -> int:
        """Bytes that the server has yet to read."""
        return 0

    def has_unread_input(self) -> bool:
        """As `backlog`, but also asks the system, where that can tell."""
        return False
