"""Each kind of Python server object, with a lifespan, middleware, and a tool that reports what its handler sees."""

import json
import os
from contextlib import asynccontextmanager

import fastmcp
import mcp_types as types
from fastmcp.server import dependencies
from fastmcp.server.auth.providers.jwt import StaticTokenVerifier
from fastmcp.server.middleware import Middleware
from mcp.server import MCPServer, Server
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import Context
from starlette.responses import PlainTextResponse

SCOPES = {"alice": ["use"], "bob": ["use"], "guest": []}


def lifespan_of(name):
    def note(event):
        with open(os.environ.get("LIFESPAN_LEDGER", os.devnull), "a") as ledger:
            ledger.write(f"{name} {event}\n")

    @asynccontextmanager
    async def lifespan(server):
        note("started")
        try:
            yield {"pool": "open"}
        finally:
            note("stopped")

    return lifespan


async def stamp(ctx, call_next):
    result = await call_next(ctx)
    return result | {"_meta": result.get("_meta", {}) | {"stamped": True}} if ctx.method == "tools/call" else result


async def view(request, token, state):
    return {
        "method": request.method,
        "header": request.headers.get("x-trace"),
        "authorization": request.headers.get("authorization"),
        "client": request.client.host,
        "token": token and [token.token, token.client_id, token.scopes],
        "user": request.user.access_token.token if token else None,
        "lifespan": state,
    }


class Verifier:
    async def verify_token(self, token):
        return AccessToken(token=token, client_id="app", scopes=SCOPES[token]) if token in SCOPES else None


def sdk_server(name, **auth):
    server = MCPServer(name, lifespan=lifespan_of(name), middleware=[stamp], **auth)

    @server.tool()
    async def look(ctx: Context) -> str:
        context = ctx.request_context
        return json.dumps(await view(context.request, get_access_token(), context.lifespan_context))

    @server.custom_route("/callback", methods=["GET"])
    async def callback(request):
        return PlainTextResponse("custom")

    return server


async def call_tool(ctx, params):
    text = json.dumps(await view(ctx.request, get_access_token(), ctx.lifespan_context))
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)])


class Stamp(Middleware):
    async def on_initialize(self, context, call_next):
        await context.fastmcp_context.set_state("greeted", dependencies.get_http_headers().get("x-trace"))
        return await call_next(context)

    async def on_call_tool(self, context, call_next):
        result = await call_next(context)
        result.meta = {"stamped": True}
        return result


def fast_server(name, auth=None):
    server = fastmcp.FastMCP(name, lifespan=lifespan_of(name), middleware=[Stamp()], auth=auth)

    @server.tool
    async def look(ctx: fastmcp.Context) -> str:
        seen = await view(dependencies.get_http_request(), dependencies.get_access_token(), ctx.lifespan_context)
        seen |= {"transport": ctx.transport, **{key: await ctx.get_state(key) for key in ("earlier", "greeted")}}
        await ctx.set_state("earlier", seen["header"])
        return json.dumps(seen)

    @server.custom_route("/hook", methods=["GET"])
    async def hook(request):
        return PlainTextResponse("custom")

    return server


@asynccontextmanager
async def no_database(server):
    raise ConnectionError("the database is down")
    yield


settings = AuthSettings(
    issuer_url="https://issuer.test",
    resource_server_url="https://resource.test/mcp",
    required_scopes=["use"],
    validate_token_resource=False,
)
tokens = {token: {"client_id": "app", "scopes": scopes} for token, scopes in SCOPES.items()}

low = Server("low", lifespan=lifespan_of("low"), on_call_tool=call_tool)
low.middleware.append(stamp)
sdk_guarded = sdk_server("sdk_guarded", auth=settings, token_verifier=Verifier())
fast = fast_server("fast")
fast_guarded = fast_server("fast_guarded", StaticTokenVerifier(tokens, required_scopes=["use"]))
doomed = MCPServer("doomed", lifespan=no_database)
