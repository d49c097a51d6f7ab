"""The store of a process that has no peers and no disk. It keeps nothing."""

from moorage.store.base import Listener, Store


class Alone(Store):
    async def run(self, listener: Listener) -> None:
        listener.connected()

    async def workers(self) -> dict[str, bool]:
        return {}

    async def send(self, worker: str, data: bytes) -> bool:
        return False

    async def get(self, key: str) -> bytes | None:
        return None

    async def put(self, key: str, value: bytes, seconds: float) -> None: ...

    async def keep(self, key: str, value: bytes, seconds: float) -> bytes:
        return value

    async def swap(self, key: str, expected: bytes, value: bytes, seconds: float) -> bytes:
        return value

    async def delete(self, key: str, expected: bytes) -> None: ...
