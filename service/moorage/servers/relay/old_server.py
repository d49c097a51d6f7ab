"""A server of the sessions era, shared between sessions and 2026-07-28 clients."""

import asyncio
from collections.abc import Callable

from moorage.protocol import wire
from moorage.protocol.call import Call
from moorage.protocol.errors import METHOD_NOT_FOUND, HostError
from moorage.protocol.session import Session
from moorage.protocol.wire import Json
from moorage.servers.relay import eras, roots
from moorage.servers.relay.holds import Holds
from moorage.servers.relay.instance import Instance, Job, Outcome, result_of, settle, why_not
from moorage.servers.relay.shared import MAX_SUBSCRIPTIONS, Shared, Wishes, too_many_subscriptions

WHOSE_REQUEST = (
    "Moorage cannot tell which client this request is for: the instance has no call in flight, or calls of several "
    "clients. Retry the call, or give each client an instance with {} isolation mode."
)


class OldServer(Shared):
    def __init__(
        self, instance: Instance, on_established: Callable[[Instance], None], members: dict[Session, Wishes]
    ) -> None:
        self._listens: dict[Call, Json] = {}
        self._holds = Holds(instance, self._finish)
        super().__init__(instance, on_established, members)

    def _shake_hands(self) -> None:
        # A server keeps the roots that it is given, so one caller's would come to apply to all.
        self.instance.request("initialize", eras.our_handshake(roots=not self.across_callers), self._shaken)

    def _shaken(self, job: Job, outcome: Outcome) -> None:
        if (handshake := result_of(outcome)) is None:
            self.instance.end(why_not(self.instance, outcome))
            return
        self.instance.channel.send(wire.notification("notifications/initialized"))
        if "logging" in wire.member(handshake, "capabilities"):
            self.instance.ask("logging/setLevel", {"level": "debug"})  # Each client's own level is applied here.
        self._begin(handshake)

    def release(self, session: Session) -> None:
        super().release(session)
        if not self.across_callers and len(roots.offering(self.members)) == 1:
            self.roots_changed(session)

    def roots_changed(self, session: Session) -> None:
        if not self.across_callers and roots.offering([session]):
            self.instance.channel.send(wire.notification(roots.CHANGED))

    def in_use(self) -> bool:
        return bool(self._listens) or super().in_use()

    def ended(self, failure: HostError) -> None:
        super().ended(failure)
        self._holds.clear()
        for call in list(self._listens):
            call.fail(failure)

    def job_ended(self, job: Job) -> None:
        self._holds.drop(job)

    def _forward(self, call: Call) -> None:
        if not call.modern:
            self.instance.request(call.method, call.params, self._answered, call)
        elif call.method == "server/discover":
            self._finish(call, {"result": eras.discovery_from_handshake(self.handshake)})
        elif call.method == wire.LISTEN:
            self._listen(call)
        elif call.param("requestState") is not None:
            self._holds.resume(call)
        else:
            self.instance.request(call.method, eras.params_for_old_server(call.params), self._answered, call)

    def _answered(self, job: Job, outcome: Outcome) -> None:
        assert job.call
        if not self._holds.keeps(job, outcome):
            self._finish(job.call, outcome)

    def _finish(self, call: Call, outcome: Outcome) -> None:
        if (result := result_of(outcome)) is not None:
            self.track_tasks(call, result)
        if not call.modern or isinstance(outcome, HostError):
            settle(call, outcome)
        elif result is None:
            call.reject(eras.error_for_new_client(outcome["error"]))
        else:
            call.finish(eras.result_for_new_client(call.method, result, wire.member(self.handshake, "serverInfo")))

    def asked(self, question: Json, cause: int | None) -> None:
        job, owner, method = self.instance.cause_of(cause), self.owner_of_task_in(question), question["method"]
        call = job.call if job else None
        if method == roots.LIST and self.across_callers:
            self.instance.refuse(question, roots.NOT_FOR_ALL, METHOD_NOT_FOUND)
        elif method == roots.LIST and not (call and _can_answer(call, question)):
            self._ask_for_roots(question)
        elif job is None or call is None or (owner and owner[0] != call.caller):
            remedy = "the `session` or `caller`" if self.across_callers else "a session in the `session`"
            self.instance.refuse(question, WHOSE_REQUEST.format(remedy))
        elif not _can_answer(call, question):
            self.instance.refuse(question, f"The client does not support {method}.", METHOD_NOT_FOUND)
        elif call.modern:
            self._holds.hold(job, question)
        elif call.session:
            self.pass_question(question, call.session, call)

    def _ask_for_roots(self, question: Json) -> None:
        if len(sessions := roots.offering(self.members)) == 1:
            self.pass_question(question, sessions[0], None)
        else:
            self.instance.refuse(question, roots.why_none(len(sessions)))

    def notified(self, message: Json, cause: int | None) -> None:
        method = message["method"]
        if method == wire.CANCELLED:
            self.withdraw_question(message)
            self._holds.withdraw(wire.member(message, "params").get("requestId"))
        elif method == eras.RESOURCE_UPDATED:
            self._tell(message, [*self.watchers_of(message)])
        elif wanted := eras.LIST_CHANGES.get(method):
            self._tell(message, [*self.members, *(call for call, wants in self._listens.items() if wanted in wants)])
        else:
            self.pass_on(message, self.instance.cause_of(cause))

    def _tell(self, message: Json, clients: list[Session | Call]) -> None:
        for client in clients:
            if isinstance(client, Session):
                client.emit(message)
            elif client in self._listens:
                params = eras.with_meta(wire.member(message, "params"), {wire.SUBSCRIPTION_KEY: client.id})
                client.emit(message | {"params": params})

    def _listen(self, call: Call) -> None:
        requested = wire.member(call.params, "notifications")
        honoured = eras.honoured_filter(requested, wire.member(self.handshake, "capabilities"))
        uris: list[str] = honoured.get("resourceSubscriptions", [])
        if len(uris) > MAX_SUBSCRIPTIONS:
            call.fail(too_many_subscriptions())
            return

        def stop() -> None:
            self._listens.pop(call, None)
            self.remove_watcher(uris, call)

        call.on_abort = stop
        for uri in uris:
            self.watchers.setdefault(uri, set()).add(call)
        answers = [self.instance.ask("resources/subscribe", {"uri": uri}) for uri in uris]
        self.instance.server.spawn(self._acknowledge(call, honoured, dict(zip(uris, answers, strict=True))))

    async def _acknowledge(self, call: Call, honoured: Json, answers: dict[str, asyncio.Future[Outcome]]) -> None:
        """Only once the server has agreed, so that no update after the acknowledgement is missed."""
        accepted = []
        for uri, answer in answers.items():
            if isinstance(outcome := await answer, HostError):
                call.abort(outcome)
            elif result_of(outcome) is not None:
                accepted.append(uri)
        if not call.done:
            self._listens[call] = honoured | ({"resourceSubscriptions": accepted} if answers else {})
            self._tell(wire.notification(eras.ACKNOWLEDGED, {"notifications": self._listens[call]}), [call])

    def _watch(self, uri: str, call: Call | None) -> None:
        if call:
            self.instance.request(
                call.method, call.params, lambda _, outcome: self.subscribed(call, uri, outcome), call
            )
        else:
            self.instance.ask("resources/subscribe", {"uri": uri})

    def _unwatch(self, uri: str) -> None:
        self.instance.ask("resources/unsubscribe", {"uri": uri})


def _can_answer(call: Call, question: Json) -> bool:
    method = question["method"]
    if call.modern:
        able = method in eras.CAPABILITY_FOR and call.method in eras.TAKES_INPUT
        capabilities = wire.member(call.meta, wire.CAPABILITIES_KEY)
    else:
        able = call.session is not None
        capabilities = wire.member(call.session.handshake, "capabilities") if call.session else {}
    return able and eras.can_answer(capabilities, method, wire.member(question, "params"))
