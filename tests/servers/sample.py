"""An ordinary SDK server that uses every feature, in both eras."""

import itertools
import json
import os
import subprocess
import time
import warnings
from pathlib import Path
from typing import Annotated

import anyio
import mcp_types as types
from mcp.server.mcpserver import Context, MCPServer
from mcp.shared.exceptions import MCPDeprecationWarning
from mcp.shared.message import ServerMessageMetadata
from pydantic import Field

warnings.simplefilter("ignore", MCPDeprecationWarning)

server = MCPServer("sample", version="1")
counter = itertools.count(1)
subscribers = {}


@server.tool()
async def add(a: int, b: int) -> int:
    return a + b


@server.tool()
async def echo(text: str) -> str:
    return text


@server.tool()
async def route(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
    return region


@server.tool()
async def count() -> int:
    return next(counter)


@server.tool()
async def pid() -> int:
    return os.getpid()


@server.tool(structured_output=False)
async def big(size: int) -> str:
    return "x" * size


@server.tool()
async def steps(count: int, ctx: Context, size: int = 0) -> str:
    for step in range(1, count + 1):
        await ctx.report_progress(step, message="x" * size)
    return "done"


@server.tool()
async def hold(gate: str, ctx: Context, label: str | None = None, before: int = 1, after: int = 0) -> str:
    """Runs until the file `gate` exists, noting beside it that it ran and whether it was cancelled."""
    with open(f"{gate}.ledger", "a") as ledger:
        ledger.write(f"{label or 'ran'}\n")
    try:
        for step in range(1, before + 1):
            await ctx.report_progress(step)
        while not Path(gate).exists():
            await anyio.sleep(0.02)
    except anyio.get_cancelled_exc_class():
        Path(f"{gate}.cancelled").touch()
        raise
    for step in range(after):
        await ctx.report_progress(before + step + 1)
    return label or "released"


@server.tool()
async def block(seconds: float) -> str:
    time.sleep(seconds)
    return "done"


async def put_to_client(ctx, request, result_type):
    if ctx.protocol_version != "2026-07-28":
        related = ServerMessageMetadata(related_request_id=ctx.request_id)
        answer = await ctx.session.send_request(request, result_type, metadata=related)
    elif ctx.request_state == "asked":
        answer = ctx.input_responses["it"]
    else:
        return types.InputRequiredResult(input_requests={"it": request}, request_state="asked")
    return json.dumps(answer.model_dump(mode="json", by_alias=True, exclude_none=True))


@server.tool()
async def ask(ctx: Context):
    params = types.ElicitRequestFormParams(message="Name?", requested_schema={"type": "object", "properties": {}})
    return await put_to_client(ctx, types.ElicitRequest(params=params), types.ElicitResult)


@server.tool()
async def sample(ctx: Context):
    params = types.CreateMessageRequestParams(messages=[], max_tokens=1)
    return await put_to_client(ctx, types.CreateMessageRequest(params=params), types.CreateMessageResult)


@server.tool()
async def roots(ctx: Context):
    return await put_to_client(ctx, types.ListRootsRequest(), types.ListRootsResult)


@server.tool()
async def log(ctx: Context) -> str:
    await ctx.info("an info")
    await ctx.error("an error")
    return "done"


@server.tool()
async def touch(uri: str, ctx: Context) -> str:
    await ctx.notify_resource_updated(uri)
    await ctx.notify_tools_changed()
    for session in subscribers.get(uri, ()):
        await session.send_resource_updated(uri)
        await session.send_tool_list_changed()
    return "done"


@server.tool()
def noise() -> str:
    print("printed by a tool")
    subprocess.run(["sh", "-c", "echo printed by a subprocess; cat"], check=True)
    return "done"


@server.tool()
async def fail() -> str:
    raise RuntimeError("a private detail")


@server.resource("test://bytes")
def some_bytes() -> bytes:
    return b"\x00\x01\xff"


@server.prompt()
def greet(name: str = "") -> str:
    return "Hello"


@server.completion()
async def complete(ref, argument, context):
    return types.Completion(values=[argument.value + "da"])


async def subscribe(ctx, params):
    subscribers.setdefault(str(params.uri), []).append(ctx.session)
    if "talkative" in str(params.uri):
        await ctx.session.report_progress(1)
        await anyio.sleep(0.5)
    return types.EmptyResult()


server._lowlevel_server.add_request_handler("resources/subscribe", types.SubscribeRequestParams, subscribe)

if __name__ == "__main__":
    server.run()
