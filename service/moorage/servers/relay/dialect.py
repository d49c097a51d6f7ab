"""How an instance is spoken to, and the simplest case: one session, passed straight through."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from moorage.protocol import wire
from moorage.protocol.call import Call
from moorage.protocol.errors import HostError
from moorage.protocol.session import Question, Session
from moorage.protocol.wire import Json, RequestId
from moorage.servers.relay.instance import Instance, Job, Outcome, result_of, settle

MAX_QUESTIONS = 1000


class Dialect(ABC):
    def __init__(self, instance: Instance, on_established: Callable[[Instance], None]) -> None:
        self.instance = instance
        self._on_established = on_established
        self._questions: dict[RequestId, tuple[Session, str]] = {}  # By the server's id: whom we asked, under which.
        instance.dialect = self
        instance.expect_handshake()

    @abstractmethod
    def start(self, call: Call) -> None:
        """A client's request or notification."""

    @abstractmethod
    def asked(self, question: Json, cause: int | None) -> None:
        """The server's request."""

    @abstractmethod
    def notified(self, message: Json, cause: int | None) -> None:
        """The server's notification."""

    @abstractmethod
    def sessions(self) -> list[Session]: ...

    def job_ended(self, job: Job) -> None:  # noqa: B027
        """A request of ours has been cancelled."""

    def ended(self, failure: HostError) -> None:
        for session, question_id in self._questions.values():
            session.withdraw(question_id)
        self._questions.clear()

    def in_use(self) -> bool:
        jobs = self.instance.jobs.values()
        return any(job.call for job in jobs) or any(session.readers or session.calls for session in self.sessions())

    def established(self) -> None:
        self.instance.handshake_done()
        self.instance.established = True
        self._on_established(self.instance)

    def pass_question(self, question: Json, session: Session, call: Call | None) -> None:
        if len(self._questions) >= MAX_QUESTIONS:
            self.instance.refuse(question, f"The client already has {MAX_QUESTIONS} requests to answer.")
            return
        own_id, channel = question["id"], self.instance.channel
        params = wire.member(question, "params")
        token = wire.member(params, "_meta").get("progressToken")

        def on_reply(reply: Json) -> None:
            self._questions.pop(own_id, None)
            channel.send(reply | {"id": own_id})

        def on_progress(message: Json) -> None:
            channel.send(message | {"params": message["params"] | {"progressToken": token}})

        pending = Question(on_reply, None if token is None else on_progress, call)
        self._questions[own_id] = session, session.ask(question["method"], question.get("params"), pending)

    def withdraw_question(self, message: Json) -> None:
        own_id = wire.member(message, "params").get("requestId")
        if wire.is_id(own_id) and (asked := self._questions.pop(own_id, None)):  # type: ignore[arg-type]
            asked[0].withdraw(asked[1])

    def pass_notification(self, call: Call) -> None:
        # These two carry the client's ids. The core has already applied them, under ours.
        if call.method not in (wire.CANCELLED, wire.PROGRESS):
            self.instance.channel.send(wire.notification(call.method, call.params))


def settle_job(job: Job, outcome: Outcome) -> None:
    assert job.call
    settle(job.call, outcome)


class Exclusive(Dialect):
    """The server sees its client's own handshake, just as it would over stdio."""

    def __init__(
        self,
        instance: Instance,
        on_established: Callable[[Instance], None],
        session: Session,
        translates: Callable[[Call, Json], bool],
    ) -> None:
        super().__init__(instance, on_established)
        self._session = session
        self._translates = translates  # Whether another dialect takes over a handshake that got this error.

    def sessions(self) -> list[Session]:
        return [self._session]

    def start(self, call: Call) -> None:
        if call.id is None:
            self.pass_notification(call)
        else:
            on_reply = self._handshake_answered if call.method == "initialize" else settle_job
            self.instance.request(call.method, call.params, on_reply, call)

    def _handshake_answered(self, job: Job, outcome: Outcome) -> None:
        assert job.call
        error = wire.member(outcome, "error")
        if result_of(outcome) is None and not isinstance(outcome, HostError) and self._translates(job.call, error):
            return
        settle(job.call, outcome)
        if not isinstance(outcome, HostError):
            self.established()

    def asked(self, question: Json, cause: int | None) -> None:
        self.pass_question(question, self._session, self._call_behind(cause))

    def notified(self, message: Json, cause: int | None) -> None:
        method = message["method"]
        if method == wire.CANCELLED:
            self.withdraw_question(message)
        else:
            # On a call's stream it also reaches a client that has opened no stream of its own.
            stands_alone = method in wire.CHANGES and self._session.readers
            self._session.emit(message, None if stands_alone else self._call_behind(cause))

    def _call_behind(self, cause: int | None) -> Call | None:
        job = self.instance.cause_of(cause)
        return job.call if job and job.call and job.call.method != "initialize" else None
