"""The clients that are built on version 1 of the Python SDK, as a command.

    client.py sdk|langchain streamable_http|sse URL CALLS_JSON

MCP_KEY is sent as a bearer token. Prints {"tools": [NAME, ...], "texts": [...]}, with one text for each call.
A call that fails ends the program with an error.
"""

import asyncio
import contextlib
import json
import os
import sys

import httpx
from mcp import ClientSession
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

HEADERS = {"Authorization": f"Bearer {os.environ['MCP_KEY']}"}


async def sdk(transport, url, calls):
    async with contextlib.AsyncExitStack() as stack:
        if transport == "sse":
            streams = sse_client(url, headers=HEADERS)
        else:
            http = await stack.enter_async_context(httpx.AsyncClient(headers=HEADERS, timeout=60))
            streams = streamable_http_client(url, http_client=http)
        read, write, *_ = await stack.enter_async_context(streams)
        session = await stack.enter_async_context(ClientSession(read, write))
        await session.initialize()
        tools = (await session.list_tools()).tools
        results = [await session.call_tool(call["name"], call["arguments"]) for call in calls]
    assert not any(result.isError for result in results), results
    return [tool.name for tool in tools], [result.content[0].text for result in results]


async def langchain(transport, url, calls):
    from langchain_mcp_adapters.client import MultiServerMCPClient

    client = MultiServerMCPClient({"moorage": {"transport": transport, "url": url, "headers": HEADERS}})
    tools = {tool.name: tool for tool in await client.get_tools()}
    texts = []
    for call in calls:
        # As a model's tool call, so that the answer is a message with a status.
        message = await tools[call["name"]].ainvoke(
            {"type": "tool_call", "id": "1", "name": call["name"], "args": call["arguments"]}
        )
        assert message.status == "success", message
        texts.append(message.content[0]["text"])
    return list(tools), texts


if __name__ == "__main__":
    kind, transport, url, calls = sys.argv[1:]
    names, texts = asyncio.run({"sdk": sdk, "langchain": langchain}[kind](transport, url, json.loads(calls)))
    print(json.dumps({"tools": names, "texts": texts}))
