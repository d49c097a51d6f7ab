"""The short way to the tools of an MCPServer that nothing has customised.

Between a request and its tool the SDK builds a dozen objects that only middleware, or a tool that takes a context,
could see. Where there is neither, they are left out. Anything unusual takes the SDK's way, and the SDK words every
error. tests/unit/test_shortcuts.py compares the two. Like sdk.py, this depends on private names of the pinned version.
"""

import copy
import dis
import functools
import inspect
from collections.abc import Awaitable
from operator import attrgetter
from types import FunctionType, MethodType
from typing import Any

import anyio
from mcp.server import MCPServer
from mcp.server.connection import Connection
from mcp.server.mcpserver.tools import Tool, ToolManager
from mcp.server.mcpserver.utilities.func_metadata import ArgModelBase, FuncMetadata, _takes_text
from mcp.server.request_state import RequestStateBoundary
from mcp_types import CallToolResult, methods

from moorage.protocol import wire
from moorage.protocol.call import Call
from moorage.protocol.wire import Json
from moorage.servers.python.context import CallContext
from moorage.servers.python.kernel import MAX_ENVELOPE_BYTES, Runner, text_result

_USUAL_PARAMS = frozenset({"name", "arguments", "_meta"})
_SCALARS = (str, int, bool)
# The methods that a shortcut leaves out. A subclass, or a library that instruments the SDK, may have replaced one.
_OF_SERVER = ("_call_and_wrap_for_legacy", "_handle_call_tool", "call_tool", "_handle_list_tools", "list_tools")
_OF_MANAGER = ("call_tool", "get_tool", "list_tools")
_OF_METADATA = ("validate_arguments", "pre_parse_json", "call_fn", "convert_result")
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


def _never_waits(function: object) -> bool:
    is_coroutine = type(function) is FunctionType and function.__code__.co_flags & inspect.CO_COROUTINE
    return bool(is_coroutine) and all(step.opname != "YIELD_VALUE" for step in dis.get_instructions(function))  # type: ignore[arg-type]


class _Plan:
    """What the SDK works out about a tool at each call."""

    def __init__(self, tool: Tool) -> None:
        self.tool = tool
        self.never_waits = _never_waits(tool.fn)  # Then nothing could cancel it.
        self.metadata = metadata = tool.fn_metadata
        fields = metadata.arg_model.model_fields
        self.is_plain = (
            type(tool) is Tool
            and type(metadata) is FuncMetadata
            and not (tool.context_kwarg or tool.resolved_params or any(field.alias for field in fields.values()))
            and (tool.output_schema is None or tool.output_schema.get("type") == "object")
        )
        self.validate = metadata.arg_model.__pydantic_validator__.validate_python
        self.may_be_json = [name for name, field in fields.items() if not _takes_text(field)]
        # The types of result that need no converting or checking.
        self.is_structured = metadata.output_schema is not None and metadata.output_model is not None
        self.scalars: tuple[type, ...] = () if self.is_structured else _SCALARS
        if self.is_structured and metadata.wrap_output:
            declared = metadata.output_model.model_fields["result"]
            self.scalars = tuple(kind for kind in _SCALARS if declared.annotation is kind and not declared.metadata)
        self._made_from = dict(vars(tool)), dict(vars(metadata))

    def is_for(self, tool: Tool) -> bool:
        return tool is self.tool and (tool.__dict__, self.metadata.__dict__) == self._made_from

    def keywords(self, arguments: Json) -> Json:
        for name in self.may_be_json:
            if type(arguments.get(name)) is str:
                return self.metadata.validate_arguments(arguments)
        keywords: Json = self.validate(arguments).__dict__
        return keywords


class Shortcuts:
    def __init__(self, server: MCPServer) -> None:
        self._server = server
        self._kernel = kernel = server._lowlevel_server
        self._shaper = self._runner(wire.MODERN_VERSION)
        self._plans: dict[str, _Plan] = {}
        self._listings: dict[str, tuple[object, Json]] = {}
        self._middleware = [step for step in kernel.middleware if type(step) is RequestStateBoundary]
        self.look_again()

    def look_again(self) -> None:
        """Finds the methods whose handlers are still the SDK's own."""
        server, kernel = self._server, self._kernel
        owners = (server, _OF_SERVER), (server._tool_manager, _OF_MANAGER), (FuncMetadata, _OF_METADATA)
        left_out = [getattr(owner, name) for owner, names in owners for name in names]
        left_out += [Tool.run, ArgModelBase.model_dump_one_level]
        self._manager = server._tool_manager
        stock = {"tools/call": (server._handle_call_tool,), "tools/list": server._handle_list_tools}
        self._handlers = {
            method: entry
            for method, entry in kernel._request_handlers.items()
            if method in stock and getattr(entry.handler, "args", entry.handler) == stock[method]
            if all(map(_is_stock, [*left_out, getattr(entry.handler, "func", entry.handler)]))
        }

    def take(self, call: Call) -> Awaitable[Json] | None:
        """The way to the call's result, or None for the SDK's."""
        kernel, params, session = self._kernel, call.params or {}, call.session
        entry = self._handlers.get(call.method)
        if entry is None or entry is not kernel._request_handlers.get(call.method) or kernel._handler_wrappers:
            return None
        if kernel.middleware != self._middleware or not _USUAL_PARAMS.issuperset(params):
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
            plan = self._plans[name] = _Plan(tool)
        return self._call(call, plan, arguments) if plan.is_plain else None

    async def _call(self, call: Call, plan: _Plan, arguments: Json) -> Json:
        tool = plan.tool
        try:
            keywords = plan.keywords(arguments)
        except Exception as error:
            return await self._replay(call, tool, error, of_arguments=True)
        try:
            if plan.never_waits:
                value = await tool.fn(**keywords)
            else:
                with anyio.CancelScope() as scope:
                    call.on_abort = scope.cancel
                    value = await plan.metadata.call_fn(tool.fn, tool.is_async, keywords)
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
            return self._shaper._serialize(call.method, call.version, result)
        return await self._replay(call, tool, result)

    def _replay(self, call: Call, tool: Tool, outcome: object, *, of_arguments: bool = False) -> Awaitable[Json]:
        """Takes the SDK's way after all, to a stand-in that only repeats what was returned or raised."""

        def repeat(*_: object) -> Any:
            if isinstance(outcome, Exception):
                raise outcome
            return outcome

        async def function() -> object:
            return repeat()

        bare = FuncMetadata(arg_model=ArgModelBase)
        if of_arguments:
            vars(bare)["validate_arguments"] = repeat
        server = copy.copy(self._server)
        server._tool_manager = ToolManager()
        server._tool_manager._tools[call.param("name")] = tool.model_copy(
            update={"fn": function, "is_async": True, "fn_metadata": bare}
        )
        runner = self._runner(call.version)
        runner._wrap = lambda _: server._handle_call_tool  # type: ignore[method-assign, assignment]
        return self._ask(runner, call)

    async def _list(self, call: Call) -> Json:
        """Nothing on the way out edits a result, so the same one serves for as long as the tools are the same."""
        tools, hint = list(map(_listed, self._manager._tools.values())), self._kernel.cache_hints.get(call.method)
        known, result = self._listings.get(call.version, (None, {}))
        if known != (tools, hint):
            result = await self._ask(self._runner(call.version), call)
            self._listings[call.version] = copy.deepcopy((tools, hint)), result
        return result

    def _runner(self, version: str) -> Runner:
        return Runner(self._kernel, Connection.from_envelope(version, None, None), None)

    def _ask(self, runner: Runner, call: Call) -> Awaitable[Json]:
        result: Awaitable[Any] = runner.on_request(CallContext(call, anyio.CancelScope()), call.method, call.params)
        return result
