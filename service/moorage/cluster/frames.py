"""What workers say to each other, and what they store. A change here that is not an addition needs a new FORMAT."""

from typing import Literal

import msgspec

Standing = Literal["starting", "ready", "draining"]
Headers = list[tuple[bytes, bytes]]


class Frame(msgspec.Struct, tag=True, array_like=True, gc=False):
    pass


class Hello(Frame):
    standing: Standing
    epoch: int  # Changes when frames from its sender may have been lost.


class Bye(Frame):
    """Its sender has begun every request that it will. Any other is safe to send elsewhere."""


class Sync(Frame):
    """Answer once what came before this has taken effect."""

    number: int


class Synced(Frame):
    number: int


class Request(Frame):
    """An HTTP request, from the worker that received it (its carrier) to the one that must serve it."""

    id: int
    method: str
    path: str
    query: bytes
    headers: Headers
    client: tuple[str, int] | None
    body: bytes
    trace: str  # The `traceparent` to go on from, if the request is sampled.


class Response(Frame):
    """A piece of the answer. The first has the status and headers."""

    id: int
    status: int
    headers: Headers
    body: bytes
    more: bool


class Reply(Frame):
    """The whole of the usual answer: JSON, or else nothing."""

    id: int
    body: bytes


class Pending(Frame):
    """An HTTP+SSE stream now owes this call an answer, or no longer does. If the owner dies, the carrier gives it."""

    id: int
    request_id: bytes
    owed: bool


class Moved(Frame):
    """The request did not run, and belongs elsewhere."""

    id: int


class Taken(Frame):
    """The client has read this much more of the answer."""

    id: int
    size: int


class Left(Frame):
    """The client has disconnected."""

    id: int


class WindDown(Frame):
    """The carrier is draining: end this stream as soon as no call depends on it."""

    id: int


class SessionRecord(msgspec.Struct, gc=False):
    id: str
    server: str
    caller: str
    version: str
    handshake: bytes  # JSON, as the client sent it.
    lists: list[str] = []  # The lists whose changes the server announces.
    uris: list[str] = []
    log_level: str | None = None


class SavedStream(msgspec.Struct):
    session: str
    server: str
    caller: str
    skipped: int  # How many events came before these.
    events: list[bytes]


class SessionNews(Frame):
    record: SessionRecord
    holds_stream: bool  # The sender has the session's GET stream.
    method: str | None = None  # With `value`, what the client has just changed.
    value: str | None = None


class SessionEnded(Frame):
    session: str


class SessionEvent(Frame):
    session: str
    message: bytes


class Cancel(Frame):
    session: str
    request_id: bytes


class Changed(Frame):
    """A Python server published a change."""

    server: str
    method: str
    uri: str | None


class Listen(Frame):
    """Open this `subscriptions/listen` on your instance too. With no message, close it."""

    id: str
    server: str = ""
    caller: str = ""
    message: bytes = b""


class Heard(Frame):
    id: str
    message: bytes


class Spent(Frame):
    """How many requests each caller has sent to this worker since it last said."""

    counts: dict[str, int]


AnyFrame = (
    Hello | Bye | Sync | Synced | Request | Response | Reply | Pending | Moved | Taken | Left | WindDown
    | SessionNews | SessionEnded | SessionEvent | Cancel | Changed | Listen | Heard | Spent
)  # fmt: skip

encode = msgspec.msgpack.Encoder().encode
decode_batch = msgspec.msgpack.Decoder(tuple[str, list[AnyFrame]]).decode
