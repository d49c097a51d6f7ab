"""A call that takes a shortcut ends exactly as it does through the SDK's own runner."""

import asyncio
import dataclasses
import datetime
import functools
import json
from typing import Annotated, Any

import anyio
import mcp_types as types
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp.server.caching import CacheHint
from mcp.server.connection import Connection
from mcp.server.extension import Extension
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.mcpserver.tools import ToolManager
from mcp.server.request_state import RequestStateSecurity
from mcp.server.runner import ServerRunner
from mcp.shared.exceptions import MCPError
from mcp.shared.jsonrpc_dispatcher import handler_exception_to_error_data
from pydantic import AfterValidator, BaseModel, Field

from moorage.protocol import wire
from moorage.protocol.call import Call, Collector
from moorage.protocol.errors import cancelled
from moorage.protocol.session import Session
from moorage.servers.python import sdk
from moorage.servers.python.context import CallContext
from moorage.servers.python.runners import Runners
from moorage.servers.python.shortcuts import Shortcuts
from tests.support.client import handshake
from tests.support.values import json_values, seeded

VERSIONS = [*wire.SESSION_VERSIONS, wire.MODERN_VERSION]
ENVELOPE = {wire.VERSION_KEY: wire.MODERN_VERSION, wire.CAPABILITIES_KEY: {}}
LIFESPAN = {"made": "by the lifespan"}


class Point(BaseModel):
    x: int
    label: str | None = None


@dataclasses.dataclass
class Pair:
    left: int


TYPES = [
    int, str, bool, float, None, Any, dict, dict[str, int], list[int], int | None, Point, Pair,
    Annotated[int, AfterValidator(abs)], Annotated[str, Field(max_length=2)],
]  # fmt: skip
SPECIAL = {
    "point": Point(x=1),
    "pair": Pair(2),
    "nan": float("nan"),
    "nested": {
        "none": None,
        "nan": [float("inf")],
        "point": Point(x=1),
        "day": datetime.date(2027, 1, 2),
        "bytes": b"a",
    },
    "own": types.CallToolResult(content=[], structured_content={"x": 1, "result": Point(x=1)}),
    "image": Image(data=b"\0", format="png"),
    "block": types.TextContent(type="text", text="a block"),
    "whole": types.CallToolResult(content=[], is_error=True),
    "more": types.InputRequiredResult(request_state="a secret"),
    "refused": ToolError("It cannot be done"),
    "crashed": KeyError("a secret"),
    "protocol": MCPError(-32000, "The server's own error", {"a": 1}),
}
runs = []


def answer(value):
    runs.append(value)
    outcome = SPECIAL.get(value, value) if isinstance(value, str) else value
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def seen_in(ctx):
    request, session = ctx.request_context, ctx.session
    parts = {field.name: getattr(request, field.name) for field in dataclasses.fields(request)}
    parts["session"] = session.client_params, session.client_capabilities, sorted(session._allowed_log_levels)
    return type(ctx), parts, ctx.mcp_server.name, ctx._bus, ctx.input_responses, ctx.request_state, ctx.request_id


def tool_of(style, annotations):
    def in_thread(value, more=7):
        return answer(value)

    async def at_once(value, more=7):
        return answer(value)

    async def waiting(value, more=7):
        await asyncio.sleep(0)
        return answer(value)

    def with_context_in_thread(value, ctx, more=7):
        runs.append(seen_in(ctx))
        return answer(value)

    async def with_context(value, ctx, more=7):
        runs.append(seen_in(ctx))
        await ctx.report_progress(1)
        return answer(value)

    tool = (in_thread, at_once, waiting, with_context_in_thread, with_context)[style]
    tool.__annotations__ = annotations | ({"ctx": Context} if style > 2 else {})
    return tool


def hosted(*tools, kind=MCPServer, **options):
    server = kind("shortcuts", log_level=None, **options)
    for tool in tools:
        server.add_tool(tool, name="tool")
    sdk.drop_idle_tracing(sdk.Hosted(server._lowlevel_server))
    runners = Runners(server._lowlevel_server, stateless=False)
    runners.lifespan_state = LIFESPAN
    return server, Shortcuts(server, runners)


def call_of(params, version=wire.SESSION_VERSIONS[-1], method="tools/call"):
    return Call(wire.request(1, method, params), Collector(), "shortcuts", "sessions", version)


async def ending(work):
    try:
        result = json.loads(wire.encode(await work))
    except Exception as error:
        return handler_exception_to_error_data(error) or type(error)
    assert "a secret" not in str(result)
    return result | {"requestState": "requestState" in result}  # Each sealing of a state differs.


def through_sdk(server, call):
    client = call.meta.get(wire.CLIENT_KEY), call.meta.get(wire.CAPABILITIES_KEY)
    runner = ServerRunner(server._lowlevel_server, Connection.from_envelope(call.version, *client), LIFESPAN)
    return runner.on_request(CallContext(call), call.method, call.params)


async def compare(server, shortcuts, call):
    """Returns whether there was a shortcut."""
    runs.clear()
    expected = await ending(through_sdk(server, call)), repr(runs)
    runs.clear()
    if work := shortcuts.take(call):
        assert (await ending(work), repr(runs)) == expected
    else:
        assert not runs
    return work is not None


def test_results_errors_and_what_the_tool_is_given_are_the_sdks():
    taken = []

    @settings(seeded, max_examples=600)
    @given(
        st.sampled_from(VERSIONS),
        st.integers(0, 4),
        st.just(Any) | st.sampled_from(TYPES),
        st.just({}) | st.sampled_from(TYPES).map(lambda kind: {"return": kind}),
        st.sampled_from([*SPECIAL, "[1]", '{"x": 1}', "5", "null", -3, True, {"x": 2}, 2**70]) | json_values(),
        st.sampled_from([{}, {"more": 1}, {"more": "2"}, {"unknown": 1}]),
    )
    def check(version, style, takes, returns, value, more):
        server, shortcuts = hosted(tool_of(style, {"value": takes, "more": int} | returns))
        params = {"name": "tool", "arguments": {"value": value} | more, "_meta": ENVELOPE}
        taken.append(asyncio.run(compare(server, shortcuts, call_of(params, version))))

    check()
    assert sum(taken) > len(taken) / 2


@pytest.mark.parametrize("version", VERSIONS[-2:])
@pytest.mark.parametrize("returns", [int, str, bool, Annotated[int, AfterValidator(abs)], Point, dict[str, Any], Any])
async def test_each_kind_of_outcome_under_each_kind_of_declaration(version, returns):
    server, shortcuts = hosted(tool_of(1, {"value": Any, "return": returns}))
    for value in [*SPECIAL, -3, "text", True, None, [1, "a"], {"x": 1}]:
        params = {"name": "tool", "arguments": {"value": value}, "_meta": ENVELOPE}
        assert await compare(server, shortcuts, call_of(params, version))


@pytest.mark.parametrize("version", VERSIONS)
async def test_a_context_holds_what_the_sdks_would(version):
    server, shortcuts = hosted(tool_of(4, {}))
    client = {wire.CLIENT_KEY: {"name": "a client", "version": "1"}, wire.CAPABILITIES_KEY: {"elicitation": {}}}
    for more in ({}, client, {"progressToken": 5}, {"progress_token": "a", "own": [1]}, {wire.LOG_LEVEL_KEY: "error"}):
        params = {"name": "tool", "arguments": {"value": "a", "ctx": "forged"}, "_meta": ENVELOPE | more}
        assert await compare(server, shortcuts, call_of(params, version))
        assert runs[0][1]["lifespan_context"] is LIFESPAN


async def test_a_state_is_bound_to_the_principal_that_the_servers_own_function_finds():
    def principal(request):
        runs.append((request.lifespan_context, request.session.client_capabilities))
        return "someone"

    security = RequestStateSecurity(keys=[b"k" * 32], bind_principal=principal)
    server, shortcuts = hosted(tool_of(1, {}), request_state_security=security)
    params = {"name": "tool", "arguments": {"value": "more"}, "_meta": ENVELOPE}
    assert await compare(server, shortcuts, call_of(params, wire.MODERN_VERSION))
    assert runs[-1][0] is LIFESPAN


@pytest.mark.parametrize("style", [1, 4])
@pytest.mark.parametrize("version", VERSIONS)
async def test_a_request_that_the_sdk_would_refuse_runs_no_tool(version, style):
    server, shortcuts = hosted(tool_of(style, {}))
    good = {"name": "tool", "arguments": {"value": "a"}, "_meta": ENVELOPE | {"progressToken": 5}}
    assert await compare(server, shortcuts, call_of(good, version))
    metas = [None, 5, {}, {wire.VERSION_KEY: 5}, *(ENVELOPE | {"progressToken": each} for each in (1.5, [], True, "a"))]
    changes = [{"name": 5}, {"name": "other"}, {"arguments": []}, {"arguments": None}, {"requestState": "x"}]
    for change in [*changes, {"task": 5}, *({"_meta": meta} for meta in metas)]:
        await compare(server, shortcuts, call_of(good | change, version))
    await compare(server, shortcuts, call_of({"name": "tool", "arguments": {"value": "a"}}, version))


async def passes(ctx, call_next):
    return await call_next(ctx)


class Subclass(MCPServer):
    async def call_tool(self, name, arguments, context=None):
        return await super().call_tool(name, arguments, context)


class Intercepts(Extension):
    identifier = "test.example/intercepts"

    async def intercept_tool_call(self, params, ctx, call_next):
        return await call_next(ctx)


async def test_whatever_could_notice_a_shortcut_rules_it_out(monkeypatch):
    call, tool = call_of({"name": "tool", "arguments": {"value": "a"}}), tool_of(1, {})
    plain, later, replaced = hosted(tool), hosted(tool), hosted(tool)
    later[0]._lowlevel_server.middleware.append(passes)
    replaced[0]._lowlevel_server.add_request_handler("tools/call", types.CallToolRequestParams, passes)
    customised = [
        hosted(tool, middleware=[passes]),
        hosted(tool, kind=Subclass),
        hosted(tool, extensions=[Intercepts()]),
        later,
        replaced,
    ]
    original = ToolManager.call_tool
    monkeypatch.setattr(ToolManager, "call_tool", functools.wraps(original)(lambda *a, **k: original(*a, **k)))
    assert [shortcuts.take(call) for _, shortcuts in [*customised, hosted(tool)]] == [None] * 6
    assert await compare(*plain, call)


class Proxy:
    """Passes for the method that it wraps, as the wrappers of tracing libraries do."""

    def __init__(self, method):
        self.__func__, self.method = method.__func__, method

    __class__ = property(lambda self: type(self.method))


def test_a_guard_that_is_put_in_later_and_passes_for_the_sdks_method_is_noticed():
    server, shortcuts = hosted(tool_of(1, {}))
    server._tool_manager.call_tool = Proxy(server._tool_manager.call_tool)
    shortcuts.look_again()
    assert shortcuts.take(call_of({"name": "tool", "arguments": {"value": "a"}})) is None


@pytest.mark.parametrize("error", [ValueError("no"), KeyError("no"), MCPError(-32000, "no")])
async def test_a_validator_that_refuses_is_asked_once(error):
    def refuse(value):
        runs.append("validated")
        raise error

    server, shortcuts = hosted(tool_of(1, {"value": Annotated[str, AfterValidator(refuse)]}))
    assert await compare(server, shortcuts, call_of({"name": "tool", "arguments": {"value": "a"}}))


async def test_a_tool_that_is_edited_or_replaced_is_the_one_that_runs():
    async def other(value: str):
        return "the other"

    server, shortcuts = hosted(tool_of(1, {"return": str}))
    call = call_of({"name": "tool", "arguments": {"value": "a"}})
    assert await compare(server, shortcuts, call)
    server._tool_manager.get_tool("tool").fn_metadata.output_model = None
    assert await compare(server, shortcuts, call)
    server.remove_tool("tool")
    assert not await compare(server, shortcuts, call)
    server.add_tool(other, name="tool")
    assert await compare(server, shortcuts, call)


async def test_a_cancelled_tool_is_stopped_and_its_shielded_clean_up_is_not():
    began, steps = asyncio.Event(), []

    async def slow():
        try:
            began.set()
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.sleep(0.01)
                steps.append("cleaned up")

    call = call_of({"name": "tool"})
    running = asyncio.ensure_future(hosted(slow)[1].take(call))
    await began.wait()
    call.abort(cancelled())
    await asyncio.wait_for(running, 20)
    assert steps == ["cleaned up"]


@pytest.mark.parametrize("version", VERSIONS)
async def test_the_list_follows_every_change_to_the_tools(version):
    server, shortcuts = hosted(tool_of(1, {"return": list[int]}))
    tool, call = server._tool_manager.get_tool("tool"), call_of({"_meta": ENVELOPE}, version, "tools/list")
    for change in (
        lambda: None,
        lambda: server.add_tool(tool_of(0, {}), name="second"),
        lambda: setattr(tool, "description", "New"),
        lambda: tool.parameters["properties"]["value"].update(enum=["a"]),
        lambda: setattr(tool, "annotations", types.ToolAnnotations(read_only_hint=True)),
        lambda: setattr(tool.annotations, "read_only_hint", False),
        lambda: server._lowlevel_server.cache_hints.update({"tools/list": CacheHint(ttl_ms=5, scope="public")}),
        lambda: server.remove_tool("second"),
    ):
        change()
        assert await compare(server, shortcuts, call) and await compare(server, shortcuts, call)


def in_session(params, method="initialize"):
    call = call_of(params, method=method)
    call.session = Session("a session", Collector(), server="shortcuts", front="sessions", caller="local")
    return call


async def test_the_handshake_follows_every_change_to_the_server():
    server, shortcuts = hosted(tool_of(1, {}))
    kernel = server._lowlevel_server
    for change in (
        lambda: None,
        lambda: setattr(kernel, "instructions", "New"),
        lambda: setattr(kernel, "icons", [types.Icon(src="data:,")]),
        lambda: setattr(kernel.icons[0], "mime_type", "image/png"),
        lambda: kernel.extensions.update({"test.example/new": {}}),
        lambda: server.completion()(passes),
    ):
        change()
        for version in [*VERSIONS, "1999-01-01"] * 2:
            assert await compare(server, shortcuts, in_session(handshake(version)["params"]))


async def test_a_handshake_that_is_wrong_or_that_anything_could_notice_is_the_sdks():
    good, plain, own_options = handshake()["params"], hosted()[1], hosted()
    for wrong in (None, {}, good | {"capabilities": 5}, good | {"clientInfo": {}}, good | {"protocolVersion": 5}):
        assert plain.take(in_session(wrong)) is None
    own_options[0]._lowlevel_server.create_initialization_options = lambda: None
    own_options[1].look_again()
    assert own_options[1].take(in_session(good)) is hosted(middleware=[passes])[1].take(in_session(good)) is None


def test_the_end_of_a_handshake_is_passed_over_only_where_nothing_listens():
    call, listening = in_session(None, "notifications/initialized"), hosted()
    call.session.version = call.version
    listening[0]._lowlevel_server.add_notification_handler(call.method, types.NotificationParams, passes)
    servers = hosted(), listening, hosted(middleware=[passes])
    assert [shortcuts.would_do_nothing(call) for _, shortcuts in servers] == [True, False, False]
