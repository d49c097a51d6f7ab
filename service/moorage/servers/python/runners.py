"""The SDK's side of each client: a runner for each session, and one for each call outside any."""

from collections import OrderedDict
from collections.abc import Coroutine
from typing import Any

from mcp.server import Server
from mcp.server.connection import Connection, NotifyOnlyOutbound
from mcp.server.runner import aclose_shielded
from mcp_types import InitializeRequestParams

from moorage.protocol.call import Call
from moorage.protocol.session import STREAMABLE, Session
from moorage.servers.python import sdk
from moorage.servers.python.context import CallContext, SessionChannel
from moorage.servers.python.kernel import Runner, connection_for

KEPT_RUNNERS = 1024

Cleanup = Coroutine[Any, Any, None] | None


class Runners:
    def __init__(self, kernel: Server[Any], *, stateless: bool) -> None:
        self._kernel = kernel
        self.lifespan_state: object = None
        self._stateless = stateless
        self._kept: OrderedDict[Session, None] = OrderedDict()

    def of(self, call: Call, context: CallContext) -> Runner:
        session = call.session
        if call.modern or session is None:
            connection = connection_for(call.version, call.caller, call.meta)
            if call.request is None:
                connection.outbound = NotifyOnlyOutbound(context)
            return Runner(self._kernel, connection, self.lifespan_state)
        runner: Runner = session.state or self._open(session)
        return runner

    def after_call(self, call: Call, runner: Runner) -> Cleanup:
        return _cleanup(runner) if call.modern or call.session is None else None

    def after_session(self, session: Session) -> Cleanup:
        self._kept.pop(session, None)
        runner, session.state = session.state, None
        return runner and _cleanup(runner)

    def _open(self, session: Session) -> Runner:
        session_id = session.id if session.front == STREAMABLE else None
        connection = Connection.for_loop(SessionChannel(session), session_id=session_id)
        if session.version:
            connection.protocol_version = session.version
            connection.client_params = InitializeRequestParams.model_validate(session.handshake, by_name=False)
            connection.initialized.set()
        runner = Runner(self._kernel, connection, self.lifespan_state)
        if not session.ended:
            session.state = runner
            if self._stateless:
                self._kept[session] = None
                self._shed()
        return runner

    def _shed(self) -> None:
        """An idle session of a `stateless` server needs none: it is rebuilt, as it would be on another worker."""
        while len(self._kept) > KEPT_RUNNERS:
            session, _ = self._kept.popitem(last=False)
            connection = session.state.connection
            if session.version and not (session.calls or connection.state or sdk.has_cleanup(connection)):
                session.state = None


def _cleanup(runner: Runner) -> Cleanup:
    return aclose_shielded(runner.connection) if sdk.has_cleanup(runner.connection) else None
