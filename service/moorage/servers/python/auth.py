"""Enforces the auth that a server object brings. Driving its kernel skips the HTTP layer where that lives."""

from mcp.server.auth.middleware.bearer_auth import RequireAuthMiddleware
from mcp.server.auth.provider import principal_components
from starlette.applications import Starlette
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from moorage.access.keys import digest
from moorage.protocol import wire
from moorage.protocol.errors import StartError

_PROCEED = "moorage.proceed"


async def _proceed(scope: Scope, receive: Receive, send: Send) -> None:
    await scope.pop(_PROCEED)(scope, receive, send)


class ServersOwnAuth:
    """Runs the server's own middleware and guard, unchanged, with our fronts in place of its transport."""

    def __init__(self, app: Starlette, custom_routes: list[BaseRoute]) -> None:
        routes = [route for route in app.routes if isinstance(route, Route) and route not in custom_routes]
        guards = [route.app for route in routes if isinstance(route.app, RequireAuthMiddleware)]
        if len(guards) != 1:
            raise StartError("It has auth of a kind that Moorage cannot enforce. Run it by itself, and host its URL.")
        guards[0].app = _proceed
        self._chain: ASGIApp = guards[0]
        for middleware, arguments, keywords in reversed(app.user_middleware):
            self._chain = middleware(self._chain, *arguments, **keywords)
        self._paths = {route.path for route in routes if route.app is not guards[0]}
        self._app = app

    def serves(self, path: str) -> bool:
        return path in self._paths

    async def public(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)

    async def guard(self, scope: Scope, receive: Receive, send: Send, proceed: ASGIApp) -> None:
        scope["app"], scope[_PROCEED] = self._app, proceed
        await self._chain(scope, receive, send)

    def principal(self, scope: Scope) -> str:
        token = scope["user"].access_token
        client, issuer, subject = principal_components(token)
        subject = subject or (token.claims or {}).get("sub")
        # A client id alone may stand for many people, so without a subject only the same token is the same caller.
        identity = digest(wire.encode([client, issuer, subject or token.token]))
        return f"{subject or client}#{identity[:32]}"
