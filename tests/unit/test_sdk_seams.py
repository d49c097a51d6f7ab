"""The private names of the mcp SDK and of FastMCP that moorage.servers.python.sdk relies on still mean the same."""

import contextvars
import subprocess
import sys

import fastmcp
import pytest
from mcp.server import MCPServer, Server
from mcp.server.connection import Connection
from mcp.server.request_state import InvalidRequestState, RequestStateSecurity
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from starlette.applications import Starlette

from moorage.protocol.errors import StartError
from moorage.servers.python import sdk
from moorage.servers.python.auth import ServersOwnAuth
from tests.servers import objects


@pytest.mark.parametrize(
    ("name", "routes", "guarded"),
    [
        ("low", [], False),
        ("sdk_guarded", ["/callback"], True),
        ("fast", ["/hook"], False),
        ("fast_guarded", ["/hook"], True),
    ],
)
def test_a_server_comes_apart_into_its_kernel_routes_and_auth(name, routes, guarded):
    hosted = sdk.take_apart(getattr(objects, name), name)
    assert isinstance(hosted.kernel, Server) and hosted.kernel.name == name
    assert [route.path for route in hosted.custom_routes] == routes
    assert (hosted.guarded_app is not None) == guarded
    if guarded:
        auth = ServersOwnAuth(hosted.guarded_app(), hosted.custom_routes)
        assert not any(map(auth.serves, ["/mcp", *routes]))


def test_a_verifier_is_noticed_even_without_auth_settings():
    server = MCPServer()
    assert server._token_verifier is None and sdk.take_apart(server, "plain").guarded_app is None
    server._token_verifier = objects.Verifier()
    assert sdk.take_apart(server, "patched").guarded_app


def test_auth_that_cannot_be_enforced_is_refused():
    with pytest.raises(StartError, match="cannot enforce"):
        ServersOwnAuth(Starlette(), [])


@pytest.mark.parametrize(
    ("front", "transport"),
    [("stdio", "stdio"), ("sse", "sse"), ("sessions", "streamable-http"), ("stateless", "streamable-http")],
)
def test_fastmcp_is_told_which_transport_a_call_came_by(front, transport):
    context = contextvars.Context()
    context.run(sdk.take_apart(objects.fast, "fast").announce, front)
    assert context.run(lambda: fastmcp.Context(objects.fast).transport) == transport


def test_only_the_sdks_idle_tracing_is_dropped_from_the_middleware(monkeypatch):
    monkeypatch.setattr(sdk.trace, "get_tracer_provider", sdk.trace.ProxyTracerProvider)
    kernel = Server("traced")
    assert [type(step) for step in kernel.middleware] == [sdk.OpenTelemetryMiddleware]
    kernel.middleware.append(objects.stamp)
    sdk.drop_idle_tracing(sdk.Hosted(kernel))
    assert kernel.middleware == [objects.stamp]


@pytest.mark.parametrize(
    ("provider", "mode"), [(sdk.trace.ProxyTracerProvider, "propagation_only"), (object, "native")]
)
async def test_fastmcp_makes_spans_only_where_its_author_records_them(monkeypatch, provider, mode):
    server = fastmcp.FastMCP("traced")
    server.tool(lambda: fastmcp.telemetry.telemetry_mode(), name="mode")
    with monkeypatch.context() as patch:
        patch.setattr(sdk.trace, "get_tracer_provider", provider)
        sdk.drop_idle_tracing(sdk.take_apart(server, "traced"))
    async with fastmcp.Client(server) as client:
        assert (await client.call_tool("mode")).content[0].text == mode


def test_a_connection_has_cleanup_once_something_is_on_its_exit_stack():
    connection = Connection.from_envelope("2026-07-28", None, {})
    assert not sdk.has_cleanup(connection)
    connection.exit_stack.callback(print)
    assert sdk.has_cleanup(connection)


def test_the_servers_own_bus_is_found_and_our_limit_on_streams_replaces_only_the_default():
    bus = InMemorySubscriptionBus()
    default, chosen = ListenHandler(bus), ListenHandler(bus, max_subscriptions=3)
    for handler in (default, chosen):
        assert sdk.open_bus(Server("listening", on_subscriptions_listen=handler), 7) is bus
    assert (default._max_subscriptions, chosen._max_subscriptions) == (7, 3)
    assert isinstance(sdk.open_bus(sdk.take_apart(MCPServer(), "plain").kernel, 7), InMemorySubscriptionBus)


def test_servers_with_no_key_of_their_own_come_to_share_one(monkeypatch):
    def crosses():
        return RequestStateSecurity.ephemeral().codec.unseal(RequestStateSecurity.ephemeral().codec.seal(b"state"))

    monkeypatch.setattr(RequestStateSecurity, "ephemeral", vars(RequestStateSecurity)["ephemeral"])  # To restore it.
    with pytest.raises(InvalidRequestState):
        crosses()
    sdk.share_request_state_key()
    assert crosses() == b"state"


def test_a_revisions_models_are_built_when_first_used():
    program = """
import moorage.servers.python.server
from mcp_types import _v2025_11_25 as revision
model = revision.ListPromptsResult
print(model.__pydantic_complete__, model.model_validate({"prompts": []}).prompts)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False []\n"
