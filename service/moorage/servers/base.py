"""What the core asks of every kind of server."""

import asyncio
import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from contextvars import Context
from typing import Any, Literal, Protocol

from starlette.types import ASGIApp, Receive, Scope, Send

from moorage.config.settings import Settings
from moorage.config.targets import ServerSpec
from moorage.protocol.call import Call
from moorage.protocol.errors import HostError, busy
from moorage.protocol.session import Session
from moorage.protocol.wire import Json

log = logging.getLogger(__name__)

State = Literal["starting", "ready", "failed"]
Publisher = Callable[["Server", str, str | None], None]


class OwnAuth(Protocol):
    """The auth that a server brings with it."""

    def serves(self, path: str) -> bool:
        """Whether `path` is one of its public routes, such as its OAuth metadata."""

    async def public(self, scope: Scope, receive: Receive, send: Send) -> None: ...

    async def guard(self, scope: Scope, receive: Receive, send: Send, proceed: ASGIApp) -> None:
        """Calls `proceed` if the request is let in, and answers it otherwise."""

    def principal(self, scope: Scope) -> str: ...


class Server(ABC):
    auth: OwnAuth | None = None

    def __init__(self, spec: ServerSpec, settings: Settings) -> None:
        self.spec = spec
        self.name = spec.name
        self.settings = settings
        self.start_timeout = spec.start_timeout_seconds or settings.start_timeout_seconds
        self.state: State = "starting"
        self.problem: str | None = None
        self.fatal = False  # This copy of it cannot recover by waiting.
        self.retry_at = math.inf  # When a new copy should be tried, for a kind that cannot restart itself.
        self.failed_starts = 0
        self.settled = asyncio.Event()  # The first attempt to start has ended, either way.
        self.stopping = asyncio.Event()
        self.takes_work_until = math.inf
        self.keeps_sessions = spec.isolation in ("shared", "stateless")  # They outlive an instance.
        self.on_publish: Publisher | None = None
        self.calls = 0
        self.tools_changed = 0
        self.log = logging.LoggerAdapter(log, {"fields": {"server": spec.name}})
        self.tasks: set[asyncio.Task[Any]] = set()
        self._loop = asyncio.get_running_loop()

    @abstractmethod
    async def run(self) -> None:
        """Starts the server, and stops it once `stopping` is set."""

    @abstractmethod
    def start(self, call: Call) -> None:
        """Takes a request, which it must end, or a notification. May raise HostError if nothing has run."""

    @abstractmethod
    def release(self, session: Session) -> None:
        """Frees whatever it holds for a session that has ended."""

    def why_hopeless(self) -> str | None:
        """Why it cannot work, as far as that is known without starting it."""
        return self.problem if self.fatal else None

    def input_schema(self, tool: str) -> Json | None:
        """A tool's schema, `{}` for a tool without one, or None if only `tools/list` can tell."""
        return None

    def name_param(self, method: str) -> str | None:
        """For a method of the server's own, the parameter that the `Mcp-Name` header mirrors."""
        return None

    def adopt(self, session: Session) -> None:  # noqa: B027
        """Takes on a session whose handshake happened on another worker."""

    def instance_count(self) -> int:
        return int(self.state == "ready")

    def callers_with_instances(self) -> list[str]:
        return []

    def process_groups(self) -> list[int]:
        return []

    def occupy(self) -> None:  # noqa: B027
        """This worker holds a lease of the server's."""

    async def vacate(self, caller: str | None) -> None:  # noqa: B027
        """Returns once the instance of `caller`, or the one for everybody, has stopped."""

    def publish(self, method: str, uri: str | None) -> None:  # noqa: B027
        """Passes on to its subscribers a change that its copy on another worker published."""

    def sweep(self, now: float) -> None:  # noqa: B027
        """Housekeeping, several times a second."""

    def status(self) -> Json:
        return {"state": self.state, "isolation": self.spec.isolation, "problem": self.problem}

    def unavailable(self, retry_after: int = 5) -> HostError:
        return busy(f'Server "{self.name}" cannot serve: {self.problem}', retry_after=retry_after)

    def stop(self) -> None:
        self.stopping.set()
        self.settled.set()  # Releases the calls that wait for its start.

    def now_ready(self) -> None:
        if self.state == "failed":
            self.log.info('Server "%s" has recovered', self.name)
        self.state, self.problem, self.fatal, self.failed_starts = "ready", None, False, 0
        self.settled.set()

    def now_failed(self, problem: str, *, fatal: bool = False) -> None:
        self.state, self.problem, self.fatal = "failed", problem, fatal
        self.log.error('Server "%s" cannot serve: %s', self.name, problem)
        self.settled.set()

    def spawn(self, work: Coroutine[Any, Any, Any], context: Context | None = None) -> asyncio.Task[Any]:
        task = self._loop.create_task(work, context=context)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return task
