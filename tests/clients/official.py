"""The official Python and TypeScript clients behind one interface, and each front's address."""

import json
import os
from dataclasses import dataclass

import anyio
import mcp_types as types
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.oauth import BearerAuth
from mcp.client.sse import sse_client

from tests.support.host import MOORAGE, ROOT, environment, key_of, keys_of, serve
from tests.support.node import typescript_client

SESSIONS, STATELESS = "2025-11-25", "2026-07-28"
# Each front, and the revision that the current clients speak on it.
FRONTS = {
    "sessions": SESSIONS,
    "stateless": STATELESS,
    "sse": SESSIONS,
    "stdio": SESSIONS,
    "stdio-stateless": STATELESS,
}

CALLER = "tester"
KEY = key_of(CALLER)["x-api-key"]


@dataclass
class Address:
    front: str
    target: str | list[str]
    env: dict[str, str] | None = None


def direct(command):
    return Address("stdio", command, dict(os.environ))


class Hosts:
    """Finds the address of a target on a front. HTTP hosts start on first use and are then shared."""

    def __init__(self, stack, scratch):
        self._stack = stack
        self._scratch = scratch
        self._running = {}

    def address(self, front, *arguments):
        if front.startswith("stdio"):
            return Address(front, [*MOORAGE, "stdio", *arguments], environment(self._scratch))
        if arguments not in self._running:
            self._running[arguments] = self._stack.enter_context(serve(*arguments, env=keys_of(CALLER)))
        host = self._running[arguments]
        return Address(front, host.sse if front == "sse" else host.mcp)


def connect(address, **options):
    """The Python client for `address`. On the front `default` it negotiates as it pleases."""
    if address.front != "default":
        options["mode"] = STATELESS if FRONTS[address.front] == STATELESS else "legacy"
    if address.front == "sse":
        return Client(sse_client(address.target, auth=BearerAuth(KEY)), **options)
    if address.front.startswith("stdio"):
        command, *args = address.target
        return Client(StdioServerParameters(command=command, args=args, env=address.env, cwd=ROOT), **options)
    return Client(address.target, auth=BearerAuth(KEY), **options)


def plain(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


async def refuse(context, params=None):
    return types.ErrorData(code=types.INVALID_REQUEST, message="This client only lists tools.")


async def python(address, calls, capable=False):
    """Lists the tools and makes `calls`. The report has the shape that tests/node/client.mjs prints.

    A `capable` client declares elicitation, sampling and roots.
    """
    callbacks = ("elicitation_callback", "sampling_callback", "list_roots_callback") if capable else ()
    results = []
    async with connect(address, **dict.fromkeys(callbacks, refuse)) as client:
        tools = plain(await client.list_tools())["tools"]
        for call in calls:
            try:
                results.append(plain(await client.call_tool(call["name"], call["arguments"])))
            except MCPError as error:
                results.append({"error": {"code": error.code, "message": error.message}})
        return {"protocolVersion": client.protocol_version, "tools": tools, "results": results}


async def typescript(address, calls, capable=False):
    capabilities = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}} if capable else {}
    env = {**(address.env or os.environ), "MCP_CAPABILITIES": json.dumps(capabilities)}
    return await anyio.to_thread.run_sync(
        lambda: typescript_client(address.front, address.target, calls, key=KEY, env=env)
    )


CLIENTS = [python, typescript]


def call(tool, /, **arguments):
    return {"name": tool, "arguments": arguments}


def text_of(result):
    return result["content"][0]["text"]
