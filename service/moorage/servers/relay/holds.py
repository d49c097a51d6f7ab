"""Lets an old server ask a 2026-07-28 client for input.

That client cannot be sent a request. So its call ends with `input_required`, while the server's side of it is held
open here; the client's retry brings the answers and takes the held call over. The retry may never come.
"""

import asyncio
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field

from moorage.protocol import wire
from moorage.protocol.call import Call
from moorage.protocol.errors import INVALID_PARAMS, HostError
from moorage.protocol.wire import Json
from moorage.servers.relay.instance import Instance, Job, Outcome

MAX_QUESTIONS = 100


@dataclass
class _Hold:
    job: Job
    state: str = ""  # Names the hold while no call is attached to it.
    questions: dict[str, Json] = field(default_factory=dict)
    outcome: Outcome | None = None  # The server may give up waiting, and answer before the retry.
    expiry: asyncio.TimerHandle | None = None


class Holds:
    def __init__(self, instance: Instance, finish: Callable[[Call, Outcome], None]) -> None:
        self._instance = instance
        self._finish = finish
        self._by_job: dict[Job, _Hold] = {}
        self._by_state: dict[str, _Hold] = {}

    def hold(self, job: Job, question: Json) -> None:
        hold = self._by_job.get(job) or self._by_job.setdefault(job, _Hold(job))
        if len(hold.questions) >= MAX_QUESTIONS:
            self._instance.refuse(question, f"The client already has {MAX_QUESTIONS} requests to answer.")
            return
        hold.questions[secrets.token_hex(4)] = question
        if not hold.state:
            self._ask(hold)

    def _ask(self, hold: _Hold) -> None:
        assert hold.job.call
        hold.state = secrets.token_urlsafe(16)
        self._by_state[hold.state] = hold
        seconds = self._instance.server.settings.call_timeout_seconds
        hold.expiry = hold.expiry or asyncio.get_running_loop().call_later(seconds, self._expire, hold.job)
        requests = {
            key: {"method": question["method"], "params": wire.member(question, "params")}
            for key, question in hold.questions.items()
        }
        result = {"resultType": "input_required", "inputRequests": requests, "requestState": hold.state}
        hold.job.call.finish(result)

    def resume(self, call: Call) -> None:
        hold = self._by_state.pop(str(call.param("requestState")), None)
        if hold is None:
            problem = "The requestState has expired or was already used. Call again without it."
            call.fail(HostError(200, problem, code=INVALID_PARAMS))
            return
        job, hold.state = hold.job, ""
        job.call, job.token = call, call.meta.get("progressToken")
        call.on_abort = lambda: self._instance.cancel(job)
        if hold.outcome is not None:
            self.drop(job)
            self._finish(call, hold.outcome)
            return
        for key, answer in wire.member(call.params, "inputResponses").items():
            if isinstance(answer, dict) and (question := hold.questions.pop(key, None)):
                self._instance.channel.send({"jsonrpc": "2.0", "id": question["id"], "result": answer})
        if hold.questions:
            self._ask(hold)
        else:
            self.drop(job)

    def keeps(self, job: Job, outcome: Outcome) -> bool:
        """Whether the server's answer has to wait for the retry."""
        if hold := self._by_job.get(job):
            hold.outcome = outcome
            hold.questions.clear()
        return hold is not None

    def withdraw(self, question_id: object) -> None:
        for hold in self._by_job.values():
            hold.questions = {key: asked for key, asked in hold.questions.items() if asked["id"] != question_id}

    def _expire(self, job: Job) -> None:
        self.drop(job)
        self._instance.cancel(job)

    def drop(self, job: Job) -> None:
        if hold := self._by_job.pop(job, None):
            self._by_state.pop(hold.state, None)
            if hold.expiry:
                hold.expiry.cancel()
            for question in hold.questions.values():
                self._instance.refuse(question, "The client did not answer.")

    def clear(self) -> None:
        for job in list(self._by_job):
            self.drop(job)
