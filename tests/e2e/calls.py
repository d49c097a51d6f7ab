"""Calls as bare POSTs, for tests that look at statuses and headers."""

import json
import re

import httpx2

from tests.clients.official import STATELESS
from tests.support.client import bearer


def request(tool, arguments=None, headers=None):
    """The keyword arguments of a POST that calls `tool` with no session."""
    meta = {"io.modelcontextprotocol/protocolVersion": STATELESS, "io.modelcontextprotocol/clientCapabilities": {}}
    params = {"name": tool, "arguments": arguments or {}, "_meta": meta}
    return {
        "content": json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode(),
        "headers": {
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
            "MCP-Protocol-Version": STATELESS,
            "Mcp-Method": "tools/call",
            "Mcp-Name": tool,
            **(headers or {}),
        },
    }


def post(url, tool, arguments=None, headers=None):
    return httpx2.post(f"{url}/mcp", timeout=60, **request(tool, arguments, headers))


def reply_of(response):
    """The reply, whether it came as JSON or at the end of a stream."""
    assert response.status_code == 200, response.text
    streamed = response.headers["content-type"].startswith("text/event-stream")
    return json.loads(re.findall(r"(?m)^data:(.*)", response.text)[-1] if streamed else response.text)


def result_of(response):
    return reply_of(response)["result"]["structuredContent"]


def accepts(url, key):
    return post(url, "add", {"a": 1, "b": 2}, bearer(key)).status_code == 200
