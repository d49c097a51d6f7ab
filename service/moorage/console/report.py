"""What the console shows, as plain values."""

import math
from collections import defaultdict
from itertools import pairwise
from typing import Any

import msgspec

from moorage import __version__
from moorage.config.targets import endpoint_of
from moorage.console.clients import configurations
from moorage.console.history import KEPT_SECONDS, STEP_SECONDS
from moorage.console.tally import Histogram, Tally, added, count, is_failure, quantiles, total
from moorage.telemetry import metrics
from moorage.telemetry.snapshots import Snapshot, Values

MAX_TOOLS = 100
HEADROOM = 2
TIMEOUTS = (5, 10, 15, 30, 60, 120, 300, 600)

Row = dict[str, Any]


def report(
    snapshot: Snapshot, history: list[Tally], *, now: float, base_url: str, needs_key: bool, call_timeout: float
) -> Row:
    values, current = snapshot.values, Tally.of(snapshot.values, now)
    minute_ago = next((tally for tally in history if tally.time > now - 60 - STEP_SECONDS), current)
    tools = _tools(values)
    return {
        "version": __version__,
        "now": now,
        "window": KEPT_SECONDS,
        "workers": total(values, metrics.workers),
        "store_unreachable": bool(total(values, metrics.store_unreachable)),
        "minute": current.since(minute_ago, max(now - minute_ago.time, 60)),
        "history": [
            later.since(tally, max(later.time - tally.time, STEP_SECONDS)) for tally, later in pairwise(history)
        ],
        "servers": _servers(snapshot, base_url, needs_key),
        "needs_key": needs_key,
        "tools": tools[:MAX_TOOLS],
        "tools_left_out": len(tools[MAX_TOOLS:]),
        "timeout": _timeout(tools, call_timeout),
    }


def _servers(snapshot: Snapshot, base_url: str, needs_key: bool) -> list[Row]:
    gauges = {"sessions": metrics.sessions, "calls": metrics.calls_in_flight, "instances": metrics.instances}
    servers = []
    for name, status in snapshot.servers.items():
        url = endpoint_of(name, base_url, among=len(snapshot.servers))
        numbers = {what: total(snapshot.values, metric, server=name) for what, metric in gauges.items()}
        clients = configurations(name, url, needs_key=needs_key)
        servers.append({"name": name, **msgspec.structs.asdict(status), **numbers, "clients": clients})
    return servers


def _tools(values: Values) -> list[Row]:
    """The most called first."""
    rows: defaultdict[tuple[str, str], list[Histogram]] = defaultdict(list)
    errors: defaultdict[tuple[str, str], int] = defaultdict(int)
    for (server, _, _, tool, error), row in values.get(metrics.call_duration.name, {}).items():
        if tool:
            rows[server, tool].append(row)
            errors[server, tool] += count(row) if is_failure(error) else 0
    tools: list[Row] = []
    for (server, tool), parts in sorted(rows.items()):
        calls = added(parts)
        tools.append(
            {"server": server, "name": tool, "calls": count(calls), "errors": errors[server, tool], **quantiles(calls)}
        )
    return sorted(tools, key=lambda tool: -tool["calls"])


def _timeout(tools: list[Row], call_timeout: float) -> Row | None:
    slowest = max((tool for tool in tools if tool["calls"]), key=lambda tool: tool["p99"], default=None)
    if slowest is None:
        return None
    needed = math.ceil(slowest["p99"] * HEADROOM)
    advised = next((seconds for seconds in TIMEOUTS if seconds >= needed), needed)
    return {"tool": slowest, "advised": advised, "allowed": call_timeout}
