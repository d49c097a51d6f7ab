"""A Python server object, driven through the SDK's kernel."""

import asyncio
import contextvars
import time
from functools import partial

from mcp.server.runner import modern_on_notify
from mcp.shared.jsonrpc_dispatcher import handler_exception_to_error_data

from moorage.config.settings import Settings
from moorage.config.targets import ServerSpec
from moorage.logs import about
from moorage.protocol import wire
from moorage.protocol.call import Call, current_call
from moorage.protocol.errors import INTERNAL_ERROR, HostError, StartError
from moorage.protocol.session import Session
from moorage.protocol.wire import Json
from moorage.servers.base import Server, log
from moorage.servers.python import sdk
from moorage.servers.python.auth import ServersOwnAuth
from moorage.servers.python.bus import bridge_of
from moorage.servers.python.context import CallContext, scope_class
from moorage.servers.python.kernel import Runner, cheapen_contexts
from moorage.servers.python.lifespans import Lifespan, lifespan_of
from moorage.servers.python.load import load
from moorage.servers.python.runners import Runners
from moorage.servers.python.shortcuts import Shortcuts

CLEANUP_SECONDS = 2
MAX_RETRY_SECONDS = 30


class PythonServer(Server):
    def __init__(self, spec: ServerSpec, settings: Settings) -> None:
        super().__init__(spec, settings)
        assert spec.python
        sdk.share_request_state_key()
        cheapen_contexts()
        self._hosted = hosted = sdk.take_apart(load(spec.python, spec.cwd), spec.python)
        self._kernel = hosted.kernel
        self._shortcuts: Shortcuts | None = None
        self._lifespan_context = contextvars.Context()
        self._runners = Runners(self._kernel, stateless=spec.isolation == "stateless")
        bus = sdk.open_bus(self._kernel, settings.max_streams)
        self._bridge = bridge_of(bus) if bus else None
        if settings.transport == "stdio":
            return  # As under the SDK, a server's HTTP auth and routes play no part on stdio.
        if hosted.guarded_app:
            self.auth = ServersOwnAuth(hosted.guarded_app(), hosted.custom_routes)
        if paths := [getattr(route, "path", repr(route)) for route in hosted.custom_routes]:
            self.log.warning('Server "%s" has custom routes, which are not served: %s', self.name, ", ".join(paths))

    async def run(self) -> None:
        try:
            async with lifespan_of(self._kernel, self.start_timeout, self.log) as lifespan:
                await self._serve_during(lifespan)
        except StartError as error:
            self.now_failed(str(error), fatal=True)
            self.retry_at = time.monotonic() + min(2**self.failed_starts, MAX_RETRY_SECONDS)
            self.failed_starts += 1

    async def _serve_during(self, lifespan: Lifespan) -> None:
        self._runners.lifespan_state, self._lifespan_context = lifespan.state, lifespan.context
        sdk.drop_idle_tracing(self._hosted)
        if self._hosted.high_level:
            self._shortcuts = Shortcuts(self._hosted.high_level, self._runners)
        announcers = self._bridge.announcers if self._bridge else []
        announcers.append(self._announce)
        try:
            self.now_ready()
            await lifespan.lasts_until(self.stopping)
            if self.tasks:
                await asyncio.wait(self.tasks, timeout=CLEANUP_SECONDS)
        finally:
            announcers.remove(self._announce)

    def start(self, call: Call) -> None:
        is_listen = call.method == wire.LISTEN and call.modern and call.id is not None
        if is_listen and self._bridge and sdk.nothing_sees_listens(self._hosted) and self._bridge.listen(call):
            return
        if call.id is None and self._shortcuts and self._shortcuts.would_do_nothing(call):
            return
        # As under the SDK, a handler sees the context variables of its HTTP request, or on stdio the lifespan's.
        context = None if call.request else self._lifespan_context.copy()
        self.tasks.add(self._loop.create_task(self._serve(call), context=context))

    def release(self, session: Session) -> None:
        if cleanup := self._runners.after_session(session):
            self.spawn(cleanup)

    def sweep(self, now: float) -> None:
        if self._shortcuts:
            self._shortcuts.look_again()

    def _announce(self, method: str, uri: str | None) -> None:
        if self.on_publish:
            self.on_publish(self, method, uri)

    def publish(self, method: str, uri: str | None) -> None:
        if self._bridge:
            self.spawn(self._bridge.publish_foreign(method, uri))

    def input_schema(self, tool: str) -> Json | None:
        lookup = self._kernel.get_tool_input_schema
        try:
            return None if lookup is None else lookup(tool) or {}  # type: ignore[return-value]
        except Exception:
            self.log.exception("get_tool_input_schema raised")  # As in the SDK, the call goes ahead.
            return {}

    def name_param(self, method: str) -> str | None:
        declared = self._kernel.get_method(method)
        return declared.name_param if declared else None

    async def _serve(self, call: Call) -> None:
        current_call.set(call)
        call.handed = time.monotonic()
        runner = None
        try:
            if call.done:
                return
            if self._shortcuts and call.id is not None and (shortcut := self._shortcuts.take(call)):
                call.finish(await shortcut)
                return
            with scope_class()() as scope:
                context = CallContext(call)
                call.on_abort, runner = partial(context.cancel, scope), self._runners.of(call, context)
                await self._through_kernel(call, context, runner)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            self._report(call, error)
        finally:
            if runner and (cleanup := self._runners.after_call(call, runner)):
                await cleanup
            self.tasks.discard(asyncio.current_task(self._loop))  # A callback would take another turn of the loop.

    async def _through_kernel(self, call: Call, context: CallContext, runner: Runner) -> None:
        if self._hosted.announce:
            self._hosted.announce(call.front)
        if call.id is not None:
            call.finish(await runner.on_request(context, call.method, call.params))
        elif call.modern and call.request:
            await modern_on_notify(self._kernel, runner.lifespan_state, call.version)(context, call.method, call.params)
        else:
            await runner.on_notify(context, call.method, call.params)

    def _report(self, call: Call, error: BaseException) -> None:
        if known := handler_exception_to_error_data(error):
            call.reject(known.model_dump(mode="json", by_alias=True, exclude_none=True))
        elif not (call.done and isinstance(error, asyncio.CancelledError)):
            log.error("The handler of %s raised", call.method, exc_info=error, extra=about(call))
            message = "Internal server error. The server's log has the details, under this request id."
            call.fail(HostError(200, message, code=INTERNAL_ERROR))
