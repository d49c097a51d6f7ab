"""A 2026-07-28 server, shared between its own kind of client and sessions."""

import asyncio
import functools
from collections.abc import Callable, Iterable

from moorage.protocol import ids, wire
from moorage.protocol.call import Call
from moorage.protocol.errors import METHOD_NOT_FOUND, HostError, failed
from moorage.protocol.paging import all_tools
from moorage.protocol.session import Question, Session
from moorage.protocol.wire import Json
from moorage.servers.relay import eras
from moorage.servers.relay.instance import Instance, Job, Outcome, result_of, settle, why_not
from moorage.servers.relay.shared import Shared, Wishes

MAX_ROUNDS = 1000
RETRY_SECONDS = 0.25
LISTEN_AGAIN_SECONDS = 1
_LISTS = ""  # Stands beside the URIs, for our subscription to changes of the lists.


class NewServer(Shared):
    def __init__(
        self, instance: Instance, on_established: Callable[[Instance], None], members: dict[Session, Wishes]
    ) -> None:
        self._listens: dict[str, Job] = {}  # Ours, on behalf of sessions.
        self._listening_to: dict[int, str] = {}
        self._unacknowledged: dict[str, list[Call]] = {}
        self._bare_outputs: dict[str, bool] = {}
        super().__init__(instance, on_established, members)

    def _shake_hands(self) -> None:
        self.instance.request("server/discover", {"_meta": eras.our_envelope()}, self._discovered)

    def _discovered(self, job: Job, outcome: Outcome) -> None:
        if (discovery := result_of(outcome)) is None:
            self.instance.end(why_not(self.instance, outcome))
        else:
            self._begin(eras.handshake_from_discovery(discovery))
            if self.members:
                self._watch(_LISTS, None)

    def start(self, call: Call) -> None:
        super().start(call)
        if call.method == "initialize" and call.result is not None:
            self._watch(_LISTS, None)

    def _forward(self, call: Call) -> None:
        if call.modern:
            self.instance.request(call.method, call.params, self._answered, call)
        else:
            self._send_round(call, {}, 1)

    def _answered(self, job: Job, outcome: Outcome) -> None:
        call = job.call
        assert call
        if (result := result_of(outcome)) is not None:
            self.track_tasks(call, result)
            if call.method == wire.LISTEN:
                result["_meta"] = wire.member(result, "_meta") | {wire.SUBSCRIPTION_KEY: call.id}
        settle(call, outcome)

    def _send_round(self, call: Call, inputs: Json, number: int) -> None:
        """A session's call, which takes a further round each time the server wants input."""
        if not call.done:
            level = self.wishes_of(call.session).log_level if call.session else None
            envelope = eras.envelope(call.session.handshake if call.session else {}, level)
            params = eras.with_meta(call.params, envelope) | inputs
            self.instance.request(
                call.method, params, lambda _, outcome: self._round_ended(call, outcome, number), call
            )

    def _round_ended(self, call: Call, outcome: Outcome, number: int) -> None:
        if (result := result_of(outcome)) is None:
            settle(call, outcome)
        elif result.get("resultType") != "input_required":
            self._finish_for_session(call, result)
        elif number >= MAX_ROUNDS:
            call.fail(failed(502, f"The server still wanted input after {MAX_ROUNDS} rounds."))
        else:
            self._gather_input(call, result, number + 1)

    def _finish_for_session(self, call: Call, result: Json) -> None:
        wrap: bool | None = False
        if call.method == "tools/list":
            self._note_outputs(wire.objects(result.get("tools")))
        elif call.method == "tools/call" and isinstance(result.get("structuredContent"), dict):
            wrap = self._bare_outputs.get(str(call.param("name")))
        if wrap is None:
            self.instance.server.spawn(self._finish_once_listed(call, result))
        else:
            call.finish(eras.result_for_old_client(call.method, result, wrap=wrap))

    async def _finish_once_listed(self, call: Call, result: Json) -> None:
        """The client may have had the tool's schema from another instance."""

        async def page_for(params: Json) -> Json | None:
            return result_of(await self.instance.ask("tools/list", params))

        self._note_outputs((await all_tools(eras.our_envelope(), page_for) or {}).values())
        wrap = self._bare_outputs.setdefault(str(call.param("name")), False)
        call.finish(eras.result_for_old_client(call.method, result, wrap=wrap))

    def _note_outputs(self, tools: Iterable[Json]) -> None:
        self._bare_outputs |= {str(tool.get("name")): eras.has_bare_output(tool) for tool in tools}

    def _gather_input(self, call: Call, result: Json, number: int) -> None:
        state = {"requestState": result["requestState"]} if "requestState" in result else {}
        questions = wire.member(result, "inputRequests")
        session = call.session
        if not questions:
            asyncio.get_running_loop().call_later(RETRY_SECONDS, self._send_round, call, state, number)
            return
        if session is None:
            call.fail(HostError(400, "The server wants input, which needs a session. Send `initialize` first."))
            return
        answers: Json = {}
        asked: list[str] = []

        def withdraw() -> None:
            for question_id in asked:
                session.withdraw(question_id)

        def on_reply(key: str, reply: Json) -> None:
            if "result" not in reply:
                withdraw()
                call.reject(reply["error"])
                return
            answers[key] = reply["result"]
            if len(answers) == len(questions):
                self._send_round(call, state | {"inputResponses": answers}, number)

        call.on_abort = withdraw
        for key in questions:
            question = wire.member(questions, key)
            params = eras.question_for_old_client(question, ids.mint())
            pending = Question(functools.partial(on_reply, key), None, call)
            asked.append(session.ask(str(question.get("method")), params, pending))

    def asked(self, question: Json, cause: int | None) -> None:
        self.instance.refuse(question, "A 2026-07-28 server may not send requests.", METHOD_NOT_FOUND)

    def notified(self, message: Json, cause: int | None) -> None:
        jobs, params = self.instance.jobs, wire.member(message, "params")
        ending = message["method"] == wire.CANCELLED  # How a server ends a subscription over stdio.
        subscription = params.get("requestId") if ending else wire.member(params, "_meta").get(wire.SUBSCRIPTION_KEY)
        if subscription is None:
            calls = (job for job in jobs.values() if job.call and job.call.method != wire.LISTEN)
            if message["method"] == eras.LOG:  # It logs only for a request that set a level.
                calls = (job for job in calls if job.call and self.log_level_of(job.call))
            self.pass_on(message, self.instance.cause_of(cause, calls))
        elif type(subscription) is not int or (job := jobs.get(subscription)) is None:
            pass
        elif ending:
            self.instance.receive({"id": subscription, "result": {"resultType": "complete"}})
        elif job.call:
            job.call.emit(message | {"params": eras.with_meta(params, {wire.SUBSCRIPTION_KEY: job.call.id})})
        elif (uri := self._listening_to.get(subscription)) is not None:
            self._tell_sessions(uri, message["method"], eras.without_meta(params, {wire.SUBSCRIPTION_KEY}))

    def _tell_sessions(self, uri: str, method: str, params: Json) -> None:
        if method == eras.ACKNOWLEDGED:
            for call in self._unacknowledged.pop(uri, ()):
                call.finish({})
            return
        for session in list(self.members if uri == _LISTS else self.watchers.get(uri, ())):
            session.emit(wire.notification(method, params or None))

    def _watch(self, uri: str, call: Call | None) -> None:
        wanted = self.members if uri == _LISTS else uri in self.watchers
        if wanted and uri not in self._listens and not self.instance.ended:
            wants = (
                dict.fromkeys(eras.LIST_CHANGES.values(), True) if uri == _LISTS else {"resourceSubscriptions": [uri]}
            )
            params = {"_meta": eras.our_envelope(), "notifications": wants}
            job = self._listens[uri] = self.instance.request(wire.LISTEN, params, self._listen_ended)
            self._listening_to[job.id] = uri
            self._unacknowledged[uri] = []
        if call and uri in self._unacknowledged:
            self._unacknowledged[uri].append(call)
        elif call:
            call.finish({})

    def _listen_ended(self, job: Job, outcome: Outcome) -> None:
        uri = self._listening_to.pop(job.id)
        del self._listens[uri]
        for call in self._unacknowledged.pop(uri, ()):
            self.subscribed(call, uri, outcome)
        if isinstance(outcome, HostError) or result_of(outcome) is not None:
            asyncio.get_running_loop().call_later(LISTEN_AGAIN_SECONDS, self._watch, uri, None)

    def _unwatch(self, uri: str) -> None:
        if job := self._listens.pop(uri, None):
            del self._listening_to[job.id]
            self.instance.cancel(job)
        for call in self._unacknowledged.pop(uri, ()):
            call.finish({})
