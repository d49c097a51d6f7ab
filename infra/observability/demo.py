"""Sends varied traffic through nginx, on every front. demo.sh runs it in the service's image, with the key on stdin.

Only the built-in server's tools are called: another server's might change something.
"""

import asyncio
import itertools
import random
import sys
import time
from collections import Counter

import httpx2
from mcp import Client, MCPError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from readiness import ask, headers_from_stdin, path_of, servers_in

NGINX = "nginx:8080"
MODES = {"sessions": "legacy", "stateless": "auto", "sse": "legacy"}
BUILT_IN_CALLS = [
    ("add", {"a": 2, "b": 3}),
    ("analyze_project", {}),
    ("calculate", {"expression": "2^64 - 1"}),
    ("calculate", {"expression": "sqrt(2) * pi"}),
    ("calculate", {"expression": "1 / 0"}),
    ("file_stats", {"path": ".", "recursive": True}),
    ("get_time", {"timezone": "Asia/Tokyo"}),
    ("process_text", {"text": "moorage " * 2000, "operation": "upper"}),
    ("search_code", {"query": "import"}),
    ("search_files", {"pattern": "*.md"}),
]
MISTAKE = ("moorage_demo_has_no_such_tool", {})


async def on_progress(*_):
    """Its presence asks the server for progress events."""


async def visit(url, front, headers, tally):
    """One client's life: it connects, lists the tools, calls a few and leaves."""
    async with httpx2.AsyncClient(headers=headers, timeout=60) as http:
        if front == "sse":
            transport = sse_client(url.removesuffix("mcp") + "sse", headers=headers)
        else:
            transport = streamable_http_client(url, http_client=http)
        async with Client(transport, mode=MODES[front]) as client:
            tally["connections"] += 1
            tools = {tool.name for tool in (await client.list_tools()).tools}
            is_built_in = tools.issuperset(name for name, _ in BUILT_IN_CALLS)
            calls = random.sample([*BUILT_IN_CALLS, MISTAKE], 6) if is_built_in else [MISTAKE]
            for name, arguments in calls:
                try:
                    failed = (await client.call_tool(name, arguments, progress_callback=on_progress)).is_error
                except MCPError:
                    failed = True
                tally.update(calls=1, errors=int(failed))
                await asyncio.sleep(random.uniform(0.05, 0.4))


async def keep_visiting(urls, front, headers, tally, deadline):
    for url in itertools.cycle(urls):
        if time.monotonic() > deadline:
            return
        try:
            await visit(url, front, headers, tally)
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            print(f"A client of {url} failed on the {front} front: {error!r}", file=sys.stderr)
            tally["failed clients"] += 1
            await asyncio.sleep(1)


async def main(seconds):
    # The service always answers to this name, and not to nginx's.
    headers = headers_from_stdin() | {"Host": "localhost"}
    answer = ask(NGINX, headers)
    urls = [f"http://{NGINX}{path_of(name, answer)}" for name in servers_in(answer, "ready")]
    if not urls:
        sys.exit("No server is ready for this key. `make smoke` says why.")
    print(f"Sending {seconds} s of traffic, with some mistakes on purpose. Watch the console or Grafana.", flush=True)
    tally, deadline = Counter(), time.monotonic() + seconds
    await asyncio.gather(*(keep_visiting(urls, front, headers, tally, deadline) for front in MODES))
    print(", ".join(f"{number} {what}" for what, number in tally.items()))
    sys.exit(1 if tally["failed clients"] else 0)


if __name__ == "__main__":
    given = sys.argv[1] if sys.argv[1:] else "60"
    if not given.isdecimal():
        sys.exit(f'ARGS is "{given}". Give a number of seconds: make demo ARGS=300')
    asyncio.run(main(int(given)))
