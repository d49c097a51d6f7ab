"""One running copy of a relayed server, and the requests that it owes an answer to.

Requests and progress go out under ids that we mint, so whatever ids clients choose, an answer finds only its asker.
"""

from __future__ import annotations

import asyncio
import itertools
import random
import time
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import msgspec

from moorage.protocol import wire
from moorage.protocol.call import Call
from moorage.protocol.errors import INTERNAL_ERROR, HostError, busy, failed
from moorage.protocol.session import Session
from moorage.protocol.wire import Json
from moorage.servers.base import Server
from moorage.servers.channels.base import CannotStart, Channel

if TYPE_CHECKING:
    from moorage.servers.relay.dialect import Dialect

CANCELLED_LINGERS_SECONDS = 2  # A cancelled call may still speak, and must not be taken for somebody else's.
MAX_TASK_TOKENS = 1000

Outcome = Json | HostError


class Job(msgspec.Struct, eq=False):
    """A request of ours. `call` is None if we made it for ourselves."""

    id: int
    call: Call | None
    on_reply: Callable[[Job, Outcome], object]
    token: object = None


class Instance:
    def __init__(self, server: Server, channel: Channel, on_end: Callable[[Instance], None], delay: float = 0) -> None:
        self.server = server
        self.channel = channel
        self.dialect: Dialect | None = None
        self.jobs: dict[int, Job] = {}
        self.active = self.born = time.monotonic()
        self.wanted = self.born  # When it was first asked for a handshake.
        self.established = False  # It has answered a handshake.
        self.problem: str | None = None  # How it ended, unless we stopped it.
        self.fatal = False
        self.ended = False
        self._on_end = on_end
        # Far from the small numbers in results, for when an id has to be picked out of a message's text.
        self._ids = itertools.count(random.randrange(10**8, 10**9))
        self._cancelled: dict[tuple[str, str | None], float] = {}  # When each client last cancelled a call.
        self._task_tokens: OrderedDict[int, tuple[Session, object]] = OrderedDict()
        self._deadline: asyncio.TimerHandle | None = None
        self.life = server.spawn(self._live(delay))

    async def _live(self, delay: float) -> None:
        """Leaves no cycle behind: an idle worker never collects those, and they would hold their sessions."""
        try:
            await asyncio.sleep(delay)
            self.end(f"It {await self.channel.run(weakref.proxy(self))}.")
        except CannotStart as error:
            self.fatal = True
            self.end(str(error))
        finally:
            await self.channel.clean_up()
            self.dialect = self.channel.on_turned_away = None

    def expect_handshake(self) -> None:
        seconds, self.wanted = self.server.start_timeout, time.monotonic()
        problem = f"It was not ready after {seconds:g}s. Read its log, or raise MOORAGE_START_TIMEOUT_SECONDS."
        self._deadline = self._deadline or asyncio.get_running_loop().call_later(seconds, self.end, problem)

    def handshake_done(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None

    def end(self, problem: str | None = None) -> None:
        """Fails its calls at once. The process is then stopped in the background."""
        if self.ended:
            return
        self.ended, self.problem = True, problem
        self.handshake_done()
        self.channel.close()
        failure = failed(502, f'Server "{self.server.name}" ended during the call. {problem or "It was stopped."}')
        for job_id in list(self.jobs):
            self.fail_request(job_id, failure)
        if self.dialect:
            self.dialect.ended(failure)
        self._on_end(self)

    def request(
        self, method: str, params: Json | None, on_reply: Callable[[Job, Outcome], object], call: Call | None = None
    ) -> Job:
        job = Job(next(self._ids), call, on_reply)
        self.jobs[job.id] = job
        if call:
            call.on_abort = lambda: self.cancel(job)
            call.handed = call.handed or time.monotonic()
            if params and (token := call.meta.get("progressToken")) is not None:
                job.token = token
                params = params | {"_meta": wire.member(params, "_meta") | {"progressToken": job.id}}
        if self.ended:
            failure = failed(502, f'Server "{self.server.name}" has ended. {self.problem or ""}')
            asyncio.get_running_loop().call_soon(self.fail_request, job.id, failure)
        else:
            self.channel.send(wire.request(job.id, method, params))
        return job

    def ask(self, method: str, params: Json | None) -> asyncio.Future[Outcome]:
        """A request of our own."""
        future: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self.request(method, params, lambda _, outcome: None if future.done() else future.set_result(outcome))
        return future

    def cancel(self, job: Job) -> None:
        if self.jobs.pop(job.id, None):
            self.active = time.monotonic()
            if job.call:
                self._forget_old_cancellations()
                self._cancelled[_client_of(job.call)] = self.active
            self.channel.send(wire.notification(wire.CANCELLED, {"requestId": job.id}))
            if self.dialect:
                self.dialect.job_ended(job)

    def refuse(self, question: Json, why: str, code: int = INTERNAL_ERROR) -> None:
        self._reply(wire.error_reply(question["id"], {"code": code, "message": why}))

    def _reply(self, reply: Json) -> None:
        if not self._is_behind():  # A server that asks and never reads would fill our memory.
            self.channel.send(reply)

    def _is_behind(self) -> bool:
        return self.channel.backlog() > self.server.settings.max_backlog_bytes

    def check_backlog(self) -> None:
        if self._is_behind():
            problem = "has left more than MOORAGE_MAX_BACKLOG_BYTES of its input unread"
            raise busy(f'Server "{self.server.name}" {problem}. Retry later.')

    def receive(self, message: Json, cause: int | None = None) -> None:
        method = message.get("method")
        if method is None:
            self._answered(message)
        elif method == wire.PROGRESS:
            self._progressed(message)
        elif self.ended or not isinstance(method, str):
            pass
        elif "id" not in message:
            if method == "notifications/tools/list_changed":
                self.server.tools_changed += 1
            if self.dialect:
                self.dialect.notified(message, cause)
        elif method == "ping":
            self._reply({"jsonrpc": "2.0", "id": message["id"], "result": {}})
        elif self.dialect and wire.is_id(message["id"]):
            self.dialect.asked(message, cause)
        else:
            self.refuse(message, "No client is connected.")

    def _answered(self, reply: Json) -> None:
        job_id = reply.get("id")
        if type(job_id) is str and job_id.isdecimal() and len(job_id) < 20:
            job_id = int(job_id)  # Some servers echo a number as a string, and the official clients allow it.
        if type(job_id) is not int:
            return
        if type(reply.get("result")) is not dict and type(reply.get("error")) is not dict:
            self.fail_request(job_id, failed(502, f'Server "{self.server.name}" answered with no result or error.'))
        elif job := self.jobs.pop(job_id, None):
            self.active = time.monotonic()
            # A task goes on reporting progress after the answer that announces it.
            if job.token is not None and job.call and job.call.session and "task" in wire.member(reply, "result"):
                self._task_tokens[job_id] = job.call.session, job.token
                if len(self._task_tokens) > MAX_TASK_TOKENS:
                    self._task_tokens.popitem(last=False)
            job.on_reply(job, reply)

    def fail_request(self, request_id: int, failure: HostError) -> None:
        if job := self.jobs.pop(request_id, None):
            job.on_reply(job, failure)

    def _progressed(self, message: Json) -> None:
        params = wire.member(message, "params")
        if type(token := params.get("progressToken")) is not int:
            return
        if (job := self.jobs.get(token)) and job.call and job.token is not None:
            params["progressToken"] = job.token
            job.call.emit(message)
        elif token in self._task_tokens:
            session, params["progressToken"] = self._task_tokens[token]
            session.emit(message)

    def cause_of(self, cause: int | None, suspects: Iterable[Job] | None = None) -> Job | None:
        """The call behind a request or log of the server's. Where it could be another client's, there is none."""
        if cause is not None:
            return self.jobs.get(cause)
        found, client = None, None
        for job in self.jobs.values() if suspects is None else suspects:
            if call := job.call:
                # Nothing tells two 2026-07-28 clients apart, so each of their calls counts as a client.
                this_client = call.session if call.session and not call.modern else job
                if client is not None and this_client is not client:
                    return None
                found, client = job, this_client
        self._forget_old_cancellations()
        return found if found and found.call and not self._may_be_mistaken_for_cancelled(found.call) else None

    def _may_be_mistaken_for_cancelled(self, call: Call) -> bool:
        """A caller's later call is trusted, since a client that cancels and tries again must be able to."""
        own_caller, own_session = _client_of(call)
        return any(
            caller != own_caller or (call.started < when and (session is None or session != own_session))
            for (caller, session), when in self._cancelled.items()
        )

    def _forget_old_cancellations(self) -> None:
        since = time.monotonic() - CANCELLED_LINGERS_SECONDS
        self._cancelled = {client: when for client, when in self._cancelled.items() if when > since}


def _client_of(call: Call) -> tuple[str, str | None]:
    return call.caller, call.session.id if call.session else None


def settle(call: Call, outcome: Outcome) -> None:
    """Ends a call with the server's answer, unchanged."""
    if isinstance(outcome, HostError):
        call.fail(outcome)
    elif type(result := outcome.get("result")) is dict:
        call.finish(result)
    else:
        call.reject(outcome["error"])


def result_of(outcome: Outcome) -> Json | None:
    result = None if isinstance(outcome, HostError) else outcome.get("result")
    return result if type(result) is dict else None


def why_not(instance: Instance, outcome: Outcome) -> str:
    if isinstance(outcome, HostError):
        return str(outcome)
    reason = str(wire.member(outcome, "error").get("message")).encode(errors="replace")
    return f"It refused the handshake: {instance.channel.chatter.text(reason)[:200]}"
