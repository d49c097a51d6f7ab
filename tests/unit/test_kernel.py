"""The shortcuts in moorage.servers.python.kernel give exactly what the SDK's own code does."""

import datetime
import json

import mcp_types as types
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp.server import Server
from mcp.server.caching import CacheHint
from mcp.server.connection import Connection
from mcp.server.mcpserver import Context
from mcp.server.runner import ServerRunner
from mcp.shared.exceptions import MCPError

from moorage.protocol import wire
from moorage.servers.python import kernel
from tests.support.values import json_values

SDK_INIT_CONTEXT = Context.__init__  # Collection comes before any test hosts a server.

VERSIONS = [*wire.SESSION_VERSIONS, wire.MODERN_VERSION]
SERVERS = [
    Server("plain", version="1"),
    Server("rich", icons=[types.Icon(src="data:,")], cache_hints={"tools/list": CacheHint(ttl_ms=5, scope="public")}),
]
quick = settings(derandomize=True, database=None, deadline=None, max_examples=300)

objects = st.dictionaries(st.text(max_size=3), json_values(), max_size=3)
not_json = st.sampled_from([datetime.date(2027, 1, 2), (1, 2), float("nan"), b"bytes", types.Icon(src="data:,")])
blocks = st.one_of(
    st.text().map(lambda text: types.TextContent(type="text", text=text)),
    st.just(types.TextContent(type="text", text="noted", annotations=types.Annotations(priority=1))),
    st.just(types.TextContent(type="text", text="marked", _meta={"a": None})),
    st.just(types.ImageContent(type="image", data="AA==", mime_type="image/png")),
)
results = st.fixed_dictionaries(
    {"content": st.lists(blocks, max_size=2)},
    optional={
        "structured_content": objects | json_values() | st.fixed_dictionaries({"value": not_json}),
        "is_error": st.booleans(),
        "_meta": st.none() | objects | st.fixed_dictionaries({}, optional={"a": not_json, wire.SERVER_KEY: objects}),
    },
).map(lambda fields: types.CallToolResult(**fields))
tools = st.builds(
    lambda name, more: types.Tool(name=name, input_schema=more | {"type": "object"}), st.sampled_from("ab"), objects
)
listings = st.fixed_dictionaries(
    {"tools": st.lists(tools, max_size=2)}, optional={"ttl_ms": st.sampled_from([0, 9]), "next_cursor": st.just("more")}
).map(lambda fields: types.ListToolsResult(**fields))


def shaped(runner_type, server, method, version, result):
    runner = runner_type(server, Connection.from_envelope(version, None, None), None)
    try:
        return json.loads(wire.encode(runner._serialize(method, version, result)))
    except MCPError as error:
        return error.error


@quick
@given(
    st.sampled_from(SERVERS),
    st.sampled_from(VERSIONS),
    results.map(lambda r: ("tools/call", r)) | listings.map(lambda r: ("tools/list", r)),
)
def test_a_result_is_shaped_as_the_sdk_shapes_it(server, version, answer):
    method, result = answer
    expected = shaped(ServerRunner, server, method, version, result)
    assert [shaped(kernel.Runner, server, method, version, result) for _ in range(2)] == [expected] * 2


@pytest.mark.parametrize("value", [None, float("nan"), 1.5, {"inner": None}, [float("nan")], "text", True])
@pytest.mark.parametrize("version", VERSIONS)
def test_a_results_own_meta_is_kept_as_the_sdk_keeps_it(version, value):
    result = types.CallToolResult(content=[], _meta={"own": value, "other": 1})
    ours, theirs = (shaped(kind, SERVERS[0], "tools/call", version, result) for kind in (kernel.Runner, ServerRunner))
    assert ours == theirs


def test_middleware_that_edits_a_listing_does_not_edit_the_next():
    runner = kernel.Runner(SERVERS[0], Connection.from_envelope(wire.MODERN_VERSION, None, None), None)
    listing = types.ListToolsResult(tools=[types.Tool(name="a", input_schema={"type": "object"})])
    runner._serialize("tools/list", wire.MODERN_VERSION, listing)["tools"].clear()
    assert len(runner._serialize("tools/list", wire.MODERN_VERSION, listing)["tools"]) == 1


@pytest.mark.parametrize("client", [None, {"name": "a", "version": "1"}, "malformed"])
def test_calls_with_one_envelope_share_no_state(client):
    meta = {wire.CLIENT_KEY: client, wire.CAPABILITIES_KEY: {"elicitation": {}}}
    one, other = (kernel.connection_for(wire.MODERN_VERSION, "alice", meta) for _ in range(2))
    expected = Connection.from_envelope(wire.MODERN_VERSION, client, {"elicitation": {}})
    by_identity = ("initialized", "exit_stack")
    assert vars(one).keys() == vars(expected).keys() and one.initialize_accepted
    assert all(getattr(one, name) == value for name, value in vars(expected).items() if name not in by_identity)
    assert one.state is not other.state and one.exit_stack is not other.exit_stack


class OwnContext(Context):
    _own: int = 5
    size: int = 1


@pytest.mark.parametrize(("kind", "fields"), [(Context, {}), (OwnContext, {}), (OwnContext, {"size": "2"})])
def test_a_context_is_what_the_sdk_would_build(kind, fields):
    ours, theirs = object.__new__(kind), object.__new__(kind)
    parts = {"request_context": "request", "mcp_server": "server", "subscriptions": "bus", **fields}
    kernel._init_context(ours, **parts)
    SDK_INIT_CONTEXT(theirs, **parts)
    assert SDK_INIT_CONTEXT is not kernel._init_context
    assert ours.__getstate__() == theirs.__getstate__()
    assert ours.model_copy().mcp_server == "server"
