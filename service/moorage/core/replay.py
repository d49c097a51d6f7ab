"""The resumable streams of a worker. What they hold for nobody in particular is bounded in bytes and time.

Nearly every stream reaches its client whole, and is kept only in case its end was lost on the way. Those have a
quarter of the room and go first, so that a busy worker's chatter does not push out a result that somebody missed.
"""

import time
from collections import OrderedDict

from moorage.config.settings import Settings
from moorage.core.streams import Stream
from moorage.protocol import ids
from moorage.protocol.session import Session

STREAM_OVERHEAD = 1024
SOCKET_BYTES = 1024 * 1024  # More than this may still be on its way long after it was written.


class _Shelf:
    """Streams with their sizes and when they last changed, the oldest first."""

    def __init__(self) -> None:
        self.held: OrderedDict[Stream, tuple[int, float]] = OrderedDict()
        self.bytes = 0

    def put(self, stream: Stream, size: int) -> None:
        self.held[stream] = size, time.monotonic()
        self.bytes += size

    def remove(self, stream: Stream) -> None:
        self.bytes -= self.held.pop(stream, (0, 0))[0]

    def oldest(self) -> Stream:
        return next(iter(self.held))


class Replay:
    def __init__(self, settings: Settings) -> None:
        self._budget = settings.replay_bytes
        self._seconds = settings.replay_seconds
        self.streams: dict[str, Stream] = {}
        self._ids_of: dict[Session, set[str]] = {}
        self._delivered, self._owed = self._shelves = _Shelf(), _Shelf()

    @property
    def bytes(self) -> int:
        return self._delivered.bytes + self._owed.bytes

    def register(self, stream: Stream, session: Session, mark: str = "") -> None:
        stream.id, stream.session, stream.replay = ids.mint() + mark, session, self
        self.streams[stream.id] = stream
        self._ids_of.setdefault(session, set()).add(stream.id)

    def session_ended(self, session: Session) -> None:
        for stream_id in list(self._ids_of.get(session, ())):
            if not (stream := self.streams[stream_id]).is_resumable():
                self.discard(stream)

    def account(self, stream: Stream) -> None:
        size, delivered = stream.kept_bytes + STREAM_OVERHEAD, self._delivered
        if stream.closed and not stream.reader:
            size += stream.unsent_bytes
        self._unshelve(stream)
        is_delivered = stream.closed and not stream.unsent and size <= min(SOCKET_BYTES, self._budget / 4)
        (delivered if is_delivered else self._owed).put(stream, size)
        if size > self._budget:
            self._evict(stream)
        while delivered.bytes > self._budget / 4 or self.bytes > self._budget:
            self._evict((delivered if delivered.held else self._owed).oldest())

    def sweep(self, now: float) -> None:
        for shelf in self._shelves:
            while shelf.held and now - shelf.held[shelf.oldest()][1] >= self._seconds:
                self._evict(shelf.oldest())

    def _unshelve(self, stream: Stream) -> None:
        for shelf in self._shelves:
            shelf.remove(stream)

    def _evict(self, stream: Stream) -> None:
        stream.forget_sent()
        if stream.closed and not stream.reader:
            self.discard(stream)
        else:
            self._unshelve(stream)

    def discard(self, stream: Stream) -> None:
        self._unshelve(stream)
        if self.streams.pop(stream.id, None) and (session := stream.session):
            self._ids_of[session].remove(stream.id)
            if not self._ids_of[session]:
                del self._ids_of[session]
        stream.replay = None
