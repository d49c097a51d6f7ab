"""The short way to the tools of an MCPServer that nothing has customised.

Between a request and its tool the SDK builds a dozen objects that only middleware could see. Where there is none,
they are left out. Anything unusual takes the SDK's way, and the SDK words every error.
tests/unit/test_shortcuts.py compares the two. Like sdk.py, this depends on private names of the pinned version.
"""

import copy
import functools
from collections.abc import Awaitable
from operator import attrgetter
from types import FunctionType, MethodType
from typing import Any

from mcp.server import MCPServer
from mcp.server.connection import Connection
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.tools import Tool, ToolManager
from mcp.server.mcpserver.utilities.func_metadata import ArgModelBase, FuncMetadata
from mcp.server.request_state import RequestStateBoundary
from mcp_types import CallToolResult, RequestParams, RequestParamsMeta, methods
from pydantic import TypeAdapter

from moorage.protocol import wire
from moorage.protocol.call import Call
from moorage.protocol.wire import Json
from moorage.servers.python.context import CallContext, scope_class
from moorage.servers.python.kernel import MAX_ENVELOPE_BYTES, Runner, text_result
from moorage.servers.python.plans import Plan
from moorage.servers.python.runners import Runners

_USUAL_PARAMS = frozenset({"name", "arguments", "_meta"})
# The methods that a shortcut leaves out. A subclass, or a library that instruments the SDK, may have replaced one.
_OF_SERVER = ("_call_and_wrap_for_legacy", "_handle_call_tool", "call_tool", "_handle_list_tools", "list_tools")
_OF_MANAGER = ("call_tool", "get_tool", "list_tools")
_OF_METADATA = ("validate_arguments", "pre_parse_json", "call_fn", "convert_result")
_OF_KERNEL = ("create_initialization_options", "get_capabilities")
_introduced = attrgetter(
    "name", "version", "title", "description", "instructions", "website_url", "icons", "extensions"
)
_listed = attrgetter("name", "title", "description", "parameters", "output_schema", "annotations", "icons", "meta")


def _is_stock(method: object) -> bool:
    function = method.__func__ if type(method) is MethodType else method  # A proxy would pass `isinstance`.
    return type(function) is FunctionType and function.__globals__["__name__"].startswith("mcp.")


@functools.lru_cache(maxsize=256)
def _is_valid(meta: bytes, version: str) -> bool:
    """Whether the revision has tool calls with this `_meta`. A client mostly sends the same, but for its token."""
    params = {"name": "", "_meta": wire.decode(meta)} if meta else {"name": ""}
    try:
        methods.validate_client_request("tools/call", version, params)
    except (KeyError, ValueError):
        return False
    return True


class Shortcuts:
    def __init__(self, server: MCPServer, runners: Runners) -> None:
        self._server = server
        self._runners = runners
        meta = TypeAdapter[RequestParamsMeta | None](RequestParamsMeta | None, config=RequestParams.model_config)
        self._read_meta = meta.validator.validate_python
        self._kernel = kernel = server._lowlevel_server
        self._shaper = self._runner(wire.MODERN_VERSION)
        self._plans: dict[str, Plan] = {}
        self._results: dict[tuple[str, str], tuple[object, Json]] = {}
        self._middleware = [step for step in kernel.middleware if type(step) is RequestStateBoundary]
        self.look_again()

    def look_again(self) -> None:
        """Finds the methods whose handlers are still the SDK's own."""
        server, kernel = self._server, self._kernel
        owners = (server, _OF_SERVER), (server._tool_manager, _OF_MANAGER), (FuncMetadata, _OF_METADATA)
        left_out = [getattr(owner, name) for owner, names in owners for name in names]
        left_out += [Tool.run, ArgModelBase.model_dump_one_level]
        self._manager = server._tool_manager
        self._has_stock_handshake = all(_is_stock(getattr(kernel, name)) for name in _OF_KERNEL)
        stock = {"tools/call": (server._handle_call_tool,), "tools/list": server._handle_list_tools}
        self._handlers = {
            method: entry
            for method, entry in kernel._request_handlers.items()
            if method in stock and getattr(entry.handler, "args", entry.handler) == stock[method]
            if all(map(_is_stock, [*left_out, getattr(entry.handler, "func", entry.handler)]))
        }

    def would_do_nothing(self, call: Call) -> bool:
        """Whether a notification only ends a handshake, of which a runner that is opened later knows anyway."""
        kernel, session = self._kernel, call.session
        if call.method != "notifications/initialized" or call.params or kernel.get_notification_handler(call.method):
            return False
        is_watched = kernel._handler_wrappers or kernel.middleware != self._middleware
        return bool(session and session.version and session.state is None and not is_watched)

    def take(self, call: Call) -> Awaitable[Json] | None:
        """The way to the call's result, or None for the SDK's."""
        kernel, params, session = self._kernel, call.params or {}, call.session
        if kernel._handler_wrappers or kernel.middleware != self._middleware:
            return None
        if (entry := self._handlers.get(call.method)) is None:
            return self._welcome(call) if call.method == "initialize" else None
        if entry is not kernel._request_handlers.get(call.method) or not _USUAL_PARAMS.issuperset(params):
            return None
        meta = b""
        if "_meta" in params:
            has_token = wire.is_id(call.meta.get("progressToken"))
            meta = wire.encode(call.meta | {"progressToken": 0} if has_token else params["_meta"])
        if len(meta) > MAX_ENVELOPE_BYTES or not _is_valid(meta, call.version):
            return None
        if session and session.version is None and not call.modern:
            return None
        if call.method == "tools/list":
            return None if params.keys() - {"_meta"} else self._list(call)
        name, arguments = call.name, params.get("arguments", {})
        if name is None or type(arguments) is not dict or (tool := self._manager._tools.get(name)) is None:
            return None
        plan = self._plans.get(name)
        if plan is None or not plan.is_for(tool):
            if len(self._plans) > len(self._manager._tools):
                self._plans.clear()  # Some are for tools that have gone.
            plan = self._plans[name] = Plan(tool)
        if not plan.is_plain:
            return None
        return self._call_in_context(call, plan, arguments) if tool.context_kwarg else self._call(call, plan, arguments)

    async def _call_in_context(self, call: Call, plan: Plan, arguments: Json) -> Json:
        channel, server = CallContext(call), self._server
        runner = self._runners.of(call, channel)
        meta = self._read_meta(call.param("_meta"), by_name=False)
        request = runner._make_context(channel, call.method, call.params, meta, runner.connection.protocol_version)
        context: Context[Any, Any] = Context(
            request_context=request, mcp_server=server, subscriptions=server._subscriptions
        )
        try:
            return await self._call(call, plan, arguments, context)
        finally:
            if cleanup := self._runners.after_call(call, runner):
                await cleanup

    async def _call(self, call: Call, plan: Plan, arguments: Json, context: object = None) -> Json:
        tool = plan.tool
        try:
            keywords = plan.keywords(arguments)
        except Exception as error:
            return await self._replay(call, tool, error, of_arguments=True)
        if tool.context_kwarg:
            keywords[tool.context_kwarg] = context
        try:
            if plan.never_waits:
                value = await tool.fn(**keywords)
            else:
                with scope_class()() as scope:
                    call.on_abort = scope.cancel
                    value = await (
                        tool.fn(**keywords) if tool.is_async else plan.metadata.call_fn(tool.fn, False, keywords)
                    )
                if scope.cancelled_caught:
                    return {}  # The call has ended already.
            if type(value) in plan.scalars:
                text = value if type(value) is str else wire.encode(value).decode()
                return self._shaper.complete(
                    call.version, text_result([text], {"result": value} if plan.is_structured else None)
                )
            result: object = plan.metadata.convert_result(value)
        except Exception as error:
            return await self._replay(call, tool, error)
        if isinstance(result, CallToolResult):
            return self._shaper.shape_tool_result(call.version, result, is_dumped=result is not value)
        return await self._replay(call, tool, result)

    def _replay(self, call: Call, tool: Tool, outcome: object, *, of_arguments: bool = False) -> Awaitable[Json]:
        """Takes the SDK's way after all, to a stand-in that only repeats what was returned or raised."""

        def repeat(*_: object) -> Any:
            if isinstance(outcome, Exception):
                raise outcome
            return outcome

        async def function(**_: object) -> object:
            return repeat()

        bare = FuncMetadata(arg_model=ArgModelBase)
        if of_arguments:
            vars(bare)["validate_arguments"] = repeat
        server = copy.copy(self._server)
        server._tool_manager = ToolManager()
        server._tool_manager._tools[call.param("name")] = tool.model_copy(
            update={"fn": function, "is_async": True, "fn_metadata": bare}
        )
        channel = CallContext(call)
        runner = copy.copy(self._runners.of(call, channel))
        runner._wrap = lambda _: server._handle_call_tool  # type: ignore[method-assign, assignment]
        result: Awaitable[Any] = runner.on_request(channel, call.method, call.params)
        return result

    def _list(self, call: Call) -> Awaitable[Json]:
        return self._repeat(call, call.version, list(map(_listed, self._manager._tools.values())))

    def _welcome(self, call: Call) -> Awaitable[Json] | None:
        """The session then has no runner until something needs one."""
        if call.modern or call.session is None or call.session.state or not self._has_stock_handshake:
            return None
        try:
            methods.validate_client_request(call.method, call.version, call.params)
            _, version = Runner._negotiate_initialize(call.params)
        except (KeyError, ValueError):
            return None
        return self._repeat(call, version, (_introduced(self._kernel), *self._kernel._request_handlers))

    async def _repeat(self, call: Call, version: str, source: object) -> Json:
        """Nothing on the way out edits a result, so the same one serves for as long as its source is the same."""
        source = source, self._kernel.cache_hints.get(call.method)
        known, result = self._results.get((call.method, version), (None, {}))
        if known != source:
            result = await self._runner(call.version).on_request(CallContext(call), call.method, call.params)
            self._results[call.method, version] = copy.deepcopy(source), result
        return result

    def _runner(self, version: str) -> Runner:
        return Runner(self._kernel, Connection.from_envelope(version, None, None), None)
