"""An instance that we shake hands with ourselves, to serve several clients or those of the other era.

What a session would set on a server of its own (its log level, its subscriptions) is kept here, for each.
"""

import logging
from abc import abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from moorage.protocol import wire
from moorage.protocol.call import Call
from moorage.protocol.errors import INVALID_PARAMS, METHOD_NOT_FOUND, HostError
from moorage.protocol.session import Session
from moorage.protocol.wire import Json
from moorage.servers.relay import eras
from moorage.servers.relay.dialect import Dialect
from moorage.servers.relay.instance import Instance, Job, Outcome, result_of, settle

MAX_SUBSCRIPTIONS = 1000
MAX_TASKS = 100_000
RELATED_TASK_KEY = "io.modelcontextprotocol/related-task"


@dataclass(slots=True)
class Wishes:
    log_level: str = "debug"  # A session gets every log until it asks for fewer.
    uris: set[str] = field(default_factory=set)


class Shared(Dialect):
    def __init__(
        self, instance: Instance, on_established: Callable[[Instance], None], members: dict[Session, Wishes]
    ) -> None:
        super().__init__(instance, on_established)
        self.members = members  # Those of a `shared` or `stateless` server outlive its instance.
        self.handshake: Json = {}
        self.across_callers = instance.server.keeps_sessions
        self.watchers: dict[str, set[Session | Call]] = {}
        self._tasks: OrderedDict[str, tuple[str, Session | None]] = OrderedDict()
        self._waiting: list[Call] | None = []
        self._shake_hands()

    @abstractmethod
    def _shake_hands(self) -> None:
        """Ends by calling `_begin`, or by ending the instance."""

    @abstractmethod
    def _forward(self, call: Call) -> None: ...

    @abstractmethod
    def _watch(self, uri: str, call: Call | None) -> None:
        """Asks the server for a resource's updates, and ends `call` with its answer."""

    @abstractmethod
    def _unwatch(self, uri: str) -> None: ...

    def _begin(self, handshake: Json) -> None:
        self.handshake = handshake
        for session, wishes in self.members.items():
            for uri in wishes.uris:
                self.add_watcher(uri, session, None)
        self.established()
        waiting, self._waiting = self._waiting or [], None
        for call in waiting:
            if not call.done:
                self.start(call)

    def sessions(self) -> list[Session]:
        return list(self.members)

    def in_use(self) -> bool:
        return bool(self._waiting) or super().in_use()

    def ended(self, failure: HostError) -> None:
        super().ended(failure)
        for call in self._waiting or ():
            call.fail(failure)

    def start(self, call: Call) -> None:
        if call.id is None:
            if self._waiting is None:
                self._notify(call)
        elif self._waiting is not None:
            self._waiting.append(call)
        elif call.method in (eras.SESSION_ONLY_METHODS if call.modern else eras.MODERN_ONLY_METHODS):
            problem = f"Method not found: protocol version {call.version} has no {call.method}."
            call.fail(HostError(404 if call.modern else 200, problem, code=METHOD_NOT_FOUND))
        elif call.method in eras.SESSION_ONLY_METHODS:
            self._answer_for_server(call)
        elif call.method.startswith("tasks/") and not self._may_see(call.caller, call.param("taskId")):
            call.fail(HostError(404 if call.modern else 200, "There is no such task.", code=INVALID_PARAMS))
        else:
            self._forward(call)

    def _notify(self, call: Call) -> None:
        if not call.method.startswith(("notifications/init", "notifications/roots")):
            self.pass_notification(call)
        elif call.session in self.members:
            self.roots_changed(call.session)

    def roots_changed(self, session: Session) -> None:
        """A session has finished its handshake, or says that they have."""

    def _answer_for_server(self, call: Call) -> None:
        session, method, uri = call.session, call.method, call.param("uri")
        if method == "ping":
            call.finish({})
        elif session is None:
            call.fail(HostError(400, f"{method} needs a session. Send `initialize` first."))
        elif method == "initialize":
            self.members[session] = Wishes()
            call.finish(eras.handshake_for(self.handshake, call.param("protocolVersion")))
        elif method == "logging/setLevel" and call.param("level") in eras.LOG_LEVELS:
            self.wishes_of(session).log_level = call.param("level")
            call.finish({})
        elif method == "logging/setLevel" or not isinstance(uri, str):
            needed = f'a "level", one of {", ".join(eras.LOG_LEVELS)}' if method == "logging/setLevel" else 'a "uri"'
            call.fail(HostError(200, f"{method} needs {needed}.", code=INVALID_PARAMS))
        elif method == "resources/unsubscribe":
            self.wishes_of(session).uris.discard(uri)
            self.remove_watcher([uri], session)
            call.finish({})
        elif len(self.wishes_of(session).uris) >= MAX_SUBSCRIPTIONS:
            call.fail(too_many_subscriptions())
        else:
            self.wishes_of(session).uris.add(uri)
            self.add_watcher(uri, session, call)

    def wishes_of(self, session: Session) -> Wishes:
        return self.members.get(session) or self.members.setdefault(session, Wishes())

    def release(self, session: Session) -> None:
        if wishes := self.members.pop(session, None):
            self.remove_watcher(wishes.uris, session)

    def add_watcher(self, uri: str, watcher: Session | Call, call: Call | None) -> None:
        first = uri not in self.watchers
        self.watchers.setdefault(uri, set()).add(watcher)
        if first or call:
            self._watch(uri, call)

    def remove_watcher(self, uris: Iterable[str], watcher: Session | Call) -> None:
        for uri in uris:
            if (watchers := self.watchers.get(uri)) is not None:
                watchers.discard(watcher)
                if not watchers:
                    del self.watchers[uri]
                    self._unwatch(uri)

    def subscribed(self, call: Call, uri: str, outcome: Outcome) -> None:
        if result_of(outcome) is None and call.session:
            self.wishes_of(call.session).uris.discard(uri)
            self.remove_watcher([uri], call.session)
        settle(call, outcome)

    def watchers_of(self, message: Json) -> set[Session | Call]:
        """An update may name something inside the resource that was subscribed to."""
        uri = str(wire.member(message, "params").get("uri"))
        cuts = [at for at, character in enumerate(uri[:2000]) if character in "/?#"]
        names = [uri, *(uri[:at] for at in cuts), *(uri[: at + 1] for at in cuts)]
        return {watcher for name in names for watcher in self.watchers.get(name, ())}

    def log_level_of(self, call: Call) -> object:
        if call.modern:
            return call.meta.get(wire.LOG_LEVEL_KEY)
        return self.wishes_of(call.session).log_level if call.session else None

    def owner_of_task_in(self, message: Json) -> tuple[str, Session | None] | None:
        params = wire.member(message, "params")
        related = wire.member(wire.member(params, "_meta"), RELATED_TASK_KEY)
        return self._tasks.get(str(params.get("taskId", related.get("taskId"))))

    def pass_on(self, message: Json, job: Job | None) -> None:
        """A log, or a notification that we do not know. It goes to the client that it is about, or to none."""
        params, owner = wire.member(message, "params"), self.owner_of_task_in(message)
        if owner and (session := owner[1]):
            level = self.members.get(session, Wishes()).log_level
            if message["method"] != eras.LOG or eras.shows_log(level, params.get("level")):
                session.emit(message)
        elif job and job.call and (owner is None or owner[0] == job.call.caller):
            if message["method"] != eras.LOG or eras.shows_log(self.log_level_of(job.call), params.get("level")):
                job.call.emit(message)
        elif message["method"] == eras.LOG:
            self.instance.channel.chatter.note(wire.encode(params), logging.INFO, "A log for no one client: %s")

    def track_tasks(self, call: Call, result: Json) -> None:
        """A task belongs to its caller, though the server sees only one client."""
        if task_id := wire.task_id_in(result):
            self._tasks[task_id] = call.caller, None if call.modern else call.session
            if len(self._tasks) > MAX_TASKS:
                self._tasks.popitem(last=False)
        elif call.method == "tasks/list":
            tasks = wire.objects(result.get("tasks"))
            result["tasks"] = [task for task in tasks if self._may_see(call.caller, str(task.get("taskId")))]

    def _may_see(self, caller: str, task_id: object) -> bool:
        return task_id is None or not self.across_callers or self._tasks.get(str(task_id), ("",))[0] == caller


def too_many_subscriptions() -> HostError:
    return HostError(400, f"A client may subscribe to at most {MAX_SUBSCRIPTIONS} resources of a shared server.")
