"""The checks between a request and its server, in order: address, names, credentials, policy."""

from urllib.parse import quote

from mcp.server.auth.middleware.auth_context import auth_context_var
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from starlette.authentication import AuthCredentials

from moorage.access.gate import METADATA_PATH, Caller, Endpoint, Gate
from moorage.access.network import Network
from moorage.config.targets import endpoint_of
from moorage.core.catalog import Removed
from moorage.core.host import Host
from moorage.core.streams import STANDALONE
from moorage.fronts.http.exchange import JSON, Exchange
from moorage.protocol import wire
from moorage.protocol.call import LOCAL
from moorage.protocol.errors import HostError, quoted
from moorage.servers.base import Server


class Door:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._settings = host.settings
        self.gate = Gate(host.settings)
        self.network = Network(host.settings)
        self._policy = host.policy
        host.chores += [self._follow_keys, self._follow_policy]

    def _endpoint(self, exchange: Exchange) -> Endpoint:
        folder, _, last = quote(exchange.path).rpartition("/")
        last = {"messages": "sse", "probe": "mcp"}.get(last, last)
        return Endpoint(exchange.base_url(self._settings), f"{folder}/{last}" if last else "")

    async def identify(self, exchange: Exchange) -> Caller:
        caller = await self.gate.identify(exchange.headers, lambda: self._endpoint(exchange))
        if caller.token:
            # A Python server's handlers find the token where the SDK would have put it.
            user = AuthenticatedUser(caller.token)
            exchange.scope["user"], exchange.scope["auth"] = user, AuthCredentials(user.scopes)
            auth_context_var.set(user)
        return caller

    def server_for(self, exchange: Exchange, caller: Caller, name: str) -> Server:
        """One that the caller may not use is answered as one that does not exist."""
        catalog, policy = self._host.catalog, self._host.policy
        server = (catalog.servers.get(name) if name else catalog.default) or self._retiring(exchange, name)
        if server and policy:
            exchange.grant = policy.grant(caller.name, caller.scopes, server.name)
            if exchange.grant is None and caller.token and (scope := policy.scope_for(server.name)):
                raise self.gate.lacks_scope(self._endpoint(exchange), scope)
        if server is None or (policy and exchange.grant is None):
            raise self.not_found(exchange, caller)
        return server

    def _retiring(self, exchange: Exchange, name: str) -> Server | None:
        """The calls of a server that an edit has removed still need their answers, cancellations and resumptions."""
        in_session = b"mcp-session-id" in exchange.headers or exchange.is_sse_post
        server = self._host.catalog.retiring(name) if in_session else None
        if isinstance(server, Removed) and exchange.scope["method"] == "GET":
            # A session's own stream would open and end at once, and its client would keep coming back.
            resumed = exchange.header(b"last-event-id")
            return server if resumed and STANDALONE not in resumed else None
        return server

    def ask_for_scope(self, exchange: Exchange, caller: Caller, server: Server, message: wire.Json) -> None:
        """Where a further scope would grant a call, OAuth has the client go and get it."""
        policy, method, params = self._host.policy, message.get("method"), wire.member(message, "params")
        refused = exchange.grant and isinstance(method, str) and exchange.grant.forbidden(method, params)
        if policy and refused and (scope := policy.scope_for(server.name, str(method), params)):
            raise self.gate.lacks_scope(self._endpoint(exchange), scope)

    def servers_of(self, caller: Caller | None) -> list[Server]:
        policy, servers = self._host.policy, list(self._host.catalog.servers.values())
        if caller is None:
            return []
        if policy is None or self.gate.is_operator(caller):
            return servers
        return [server for server in servers if policy.grant(caller.name, caller.scopes, server.name)]

    def not_found(self, exchange: Exchange, caller: Caller | None) -> HostError:
        catalog, base = self._host.catalog, exchange.base_url(self._settings)
        servers = self.servers_of(caller)
        endpoints = [f"{base}/mcp"] if catalog.default and (caller is None or catalog.default in servers) else []
        if len(catalog.servers) > 1:
            endpoints += [endpoint_of(server.name, base, among=len(catalog.servers)) for server in servers]
        advice = f"Use {' or '.join(endpoints)}." if endpoints else "Use /NAME/mcp, with a server's name."
        if caller and not servers:
            advice = (
                f'No server is granted to the caller {quoted(caller.name)}. An operator can add one under "callers".'
            )
        return HostError(404, f"Nothing is served at {quoted(exchange.path)}. {advice}", data={"endpoints": endpoints})

    async def admit_operator(self, exchange: Exchange) -> None:
        gate, headers = self.gate, exchange.headers
        caller = gate.key_holder(headers)
        if caller is None and gate.verifier and headers.get(b"authorization", b"").count(b".") == 2:
            caller = await self.identify(exchange)
        if caller is None and not gate.is_closed and self.network.is_from_this_machine(exchange.scope, headers):
            self.network.check_names(headers)
        elif caller is None:
            problem = (
                "This is for operators. Give the key of one as the password: `moorage keys add operator` makes it."
            )
            raise HostError(401, problem, headers={"www-authenticate": 'Basic realm="Moorage operators"'})
        elif not gate.is_operator(caller):
            raise HostError(403, f"{quoted(caller.name)} is not one of MOORAGE_OPERATORS.")

    async def describe_resource(self, exchange: Exchange) -> bool:
        """Serves RFC 9728 metadata, if that was asked for: at the root as the RFC has it, or under the public URL."""
        verifier, prefix = self.gate.verifier, self._settings.path_prefix
        if verifier is None or not f"{exchange.path}/".startswith(f"{METADATA_PATH}/"):
            return False
        path = exchange.path.removeprefix(METADATA_PATH)
        if prefix and exchange.scope["path"].startswith(METADATA_PATH) and f"{path}/".startswith(f"{prefix}/"):
            path = path.removeprefix(prefix)
        metadata = {
            "resource": exchange.base_url(self._settings) + quote(path),
            "authorization_servers": [verifier.issuer],
            "bearer_methods_supported": ["header"],
        }
        of_rules = self._host.policy.scopes if self._host.policy else []
        if scopes := list(dict.fromkeys([*self._settings.oauth_scopes, *of_rules])):
            metadata["scopes_supported"] = scopes
        await exchange.respond(200, wire.encode(metadata), [JSON])
        return True

    def _follow_policy(self) -> None:
        policy, before = self._host.policy, self._policy
        self._policy = policy
        if policy is None or policy is before:
            return
        key_holders = {LOCAL, *self.gate.keys.callers.values()}

        def is_barred(server: str, caller: str) -> bool:
            # Which scopes a token had is known only while its request lasts, so it is taken to have them all.
            names = {caller, caller.partition("/")[0]}
            scopes = frozenset() if names & key_holders else frozenset(policy.scopes)
            return not any(policy.grant(name, scopes, server) for name in names)

        self._host.end_work_of(is_barred, "the server is no longer granted to its caller")

    def _follow_keys(self) -> None:
        keys = self.gate.keys
        before, was_closed = keys.callers, self.gate.is_closed
        keys.refresh()
        gone = {name for digest, name in before.items() if digest not in keys.callers} if keys.required else set()
        if self.gate.is_closed and not was_closed:
            gone.add(LOCAL)
        if gone:
            self._host.end_work_of(lambda _, caller: caller.partition("/")[0] in gone, "its key is no longer valid")
