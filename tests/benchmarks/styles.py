"""The group `styles`: servers that are not plain `async` tools, each beside its own framework's HTTP."""

import sys
from dataclasses import replace

from tests.benchmarks import contenders as c
from tests.benchmarks.install import NODE_PEERS
from tests.benchmarks.throughput import compare
from tests.benchmarks.workloads import LARGE, LIST, NOTE, ROWS, TINY

STYLES = [
    ("A tool that is a plain `def`", "threaded", TINY),
    ("A tool that returns a model", "with_data", ROWS),
    ("A resource template", "with_data", NOTE),
    ("A server with middleware", "with_middleware", TINY),
    ("A low-level server", "low_level", TINY),
    ("A FastMCP server", "fastmcp", TINY),
    ("A FastMCP server", "fastmcp", LARGE),
    ("A FastMCP server", "wide_fastmcp", LIST),
]

HOSTED = replace(c.MOORAGE, start=lambda style: c.moorage(f"tests.benchmarks.peers.styles:{style}_server"))
OWN = c.Contender(
    "sdk-json",
    "Its own HTTP, JSON replies",
    lambda style: c.peer(sys.executable, *c.PYTHON_HTTP, "style", "PORT", style),
)
OFFERS = {"with_data": ["data"], "wide_fastmcp": ["wide"]}
TYPESCRIPT = replace(
    c.TYPESCRIPT,
    start=lambda style: c.peer("node", NODE_PEERS / "typescript_http.mjs", "json", "PORT", *OFFERS.get(style, [])),
)


def styles_group(plan):
    for heading, style, workload in STYLES:
        compare(plan, heading, workload, [HOSTED, OWN, TYPESCRIPT], style)
