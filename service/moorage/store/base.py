"""The contract of a store. It knows nothing of MCP: it holds values that expire, and carries bytes between workers."""

from abc import ABC, abstractmethod
from typing import Protocol

from moorage.protocol.errors import HostError

# Part of the name of everything that is stored or sent, so that a release never misreads another's format.
FORMAT = 1


class Unreachable(HostError):
    def __init__(self, setting: str = "MOORAGE_STORE_URL") -> None:
        problem = f"This needs the store ({setting}), which cannot be reached. Retry."
        super().__init__(503, problem, data={"retryable": True}, headers={"retry-after": "1"})


class Listener(Protocol):
    def connected(self) -> None:
        """At first, and after each outage. The store may have lost everything."""

    def disconnected(self) -> None: ...

    def received(self, data: bytes) -> None: ...


class Store(ABC):
    """Any method may raise Unreachable."""

    # After `connected`, how long the other workers may need to register again.
    settle_seconds: float = 0

    @abstractmethod
    async def run(self, listener: Listener) -> None:
        """Keeps this worker registered and receiving, until cancelled."""

    @abstractmethod
    async def workers(self) -> dict[str, bool]:
        """Each worker that counts as alive, this one included, and whether it can be sent to."""

    @abstractmethod
    async def send(self, worker: str, data: bytes) -> bool:
        """Successive sends to a worker arrive in order. False means that `data` certainly did not arrive."""

    @abstractmethod
    async def get(self, key: str) -> bytes | None: ...

    @abstractmethod
    async def put(self, key: str, value: bytes, seconds: float) -> None: ...

    @abstractmethod
    async def keep(self, key: str, value: bytes, seconds: float) -> bytes:
        """Stores `value` if there is none, makes the key last at least `seconds`, and returns what it holds."""

    @abstractmethod
    async def swap(self, key: str, expected: bytes, value: bytes, seconds: float) -> bytes:
        """Stores `value` if the key is absent or holds `expected`, and returns what it holds."""

    @abstractmethod
    async def delete(self, key: str, expected: bytes) -> None:
        """Only if the key holds `expected`."""

    def scoped(self, key: str) -> str:
        """The name for a key that only workers which can reach each other may share."""
        return key
