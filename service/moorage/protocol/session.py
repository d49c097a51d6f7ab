"""A session: what one client of the handshake era shares between its calls."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from moorage.protocol import ids, trail, wire
from moorage.protocol.call import Call, Outlet
from moorage.protocol.errors import INTERNAL_ERROR
from moorage.protocol.wire import Json

STREAMABLE = "sessions"  # The name of the front that is Streamable HTTP with sessions.


class Question(NamedTuple):
    """A server's request that the client has yet to answer."""

    on_reply: Callable[[Json], object]
    on_progress: Callable[[Json], object] | None
    call: Call | None


class Session:
    __slots__ = (
        "active", "caller", "calls", "ended", "front", "handed_over", "handshake", "id", "on_lost", "opened", "outlet",
        "questions", "readers", "server", "short_id", "state", "version",
    )  # fmt: skip

    def __init__(self, session_id: str, outlet: Outlet, *, server: str, front: str, caller: str) -> None:
        self.id = session_id
        self.short_id = session_id[-8:]  # Enough to follow a session in logs and traces, and not enough to use it.
        self.outlet = outlet  # For messages that belong to no call.
        self.server = server
        self.front = front
        self.caller = caller
        self.version: str | None = None  # Set once `initialize` has succeeded.
        self.handshake: Json = {}
        self.calls: dict[Call, None] = {}
        self.questions: dict[str, Question] = {}
        self.readers = 0
        self.active = self.opened = time.monotonic()
        self.ended = False
        self.handed_over = False  # It ended here because this worker did, so its client may still fetch results.
        self.state: Any = None  # The hosted server's side of the session.
        self.on_lost: Callable[[Session, str], None] | None = None

    def emit(self, message: Json, call: Call | None = None) -> None:
        """Sends on the stream of `call` while that is open, and otherwise on the session's own."""
        if call and not call.done and call.outlet.carries_events():
            call.emit(message)
        elif not self.ended:
            trail.note("Sent", message, self)
            self.outlet.send(wire.encode(message))

    def ask(self, method: str, params: Json | None, question: Question) -> str:
        """Sends a server's request to the client, and returns the id that we gave it."""
        question_id = ids.mint()
        if question.on_progress:
            params = {**(params or {}), "_meta": wire.member(params, "_meta") | {"progressToken": question_id}}
        self.questions[question_id] = question
        self.emit(wire.request(question_id, method, params), question.call)
        if self.ended:
            self.drop_questions()
        return question_id

    def withdraw(self, question_id: str) -> None:
        if question := self.questions.pop(question_id, None):
            self.emit(wire.notification(wire.CANCELLED, {"requestId": question_id}), question.call)

    def answer(self, reply: Json) -> None:
        trail.note("Received", reply, self)
        if question := self.questions.pop(reply["id"], None):
            question.on_reply(reply)

    def drop_questions(self) -> None:
        error = {"code": INTERNAL_ERROR, "message": "The client went away before it answered."}
        for question_id in list(self.questions):
            self.answer(wire.error_reply(question_id, error))

    def lose(self, why: str) -> None:
        """For a server that can no longer serve this session."""
        if self.on_lost:
            self.on_lost(self, why)
