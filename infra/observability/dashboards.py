"""The three dashboards. Each panel's description is the question that it answers."""

from infra.observability.panels import chart, dashboard, figure, table, variable
from moorage.protocol.errors import REQUEST_CANCELLED
from moorage.telemetry import metrics
from moorage.telemetry.prometheus import name_of

SERVER = 'server=~"$server"'
FRONT = f'{SERVER}, transport=~"$transport"'
# A handshake is connect time, and a declined discovery is no error.
CALLS = f'{FRONT}, mcp_method_name!~"initialize|server/discover"'
TOOLS = f'{FRONT}, mcp_method_name="tools/call", gen_ai_tool_name=~"$tool"'
FAILED = f'error_type!~"|{REQUEST_CANCELLED}"'
NODE = 'instance=~"$node"'
BY_TOOL = "server, gen_ai_tool_name"
RECENT, WHOLE_RANGE = "$__rate_interval", "$__range"


def summed(expr, by):
    return f"sum by ({by}) ({expr})" if by else f"sum({expr})"


def level(gauge, where, by=""):
    return summed(f"{name_of(gauge)}{{{where}}}", by)


def _events(metric, where):
    return f"{name_of(metric)}{'_count' if metric.kind == 'histogram' else ''}{{{where}}}"


def a_minute(metric, where, by=""):
    return "60 * " + summed(f"rate({_events(metric, where)}[{RECENT}])", by)


def in_range(metric, where, by):
    return f"round({summed(f'increase({_events(metric, where)}[{WHOLE_RANGE}])', by)})"


def percentile(percent, histogram, where, by="", window=RECENT):
    buckets = summed(f"rate({name_of(histogram)}_bucket{{{where}}}[{window}])", f"{by}, le" if by else "le")
    return f"histogram_quantile({percent / 100}, {buckets})"


def percentiles(histogram, where, by="", window=RECENT):
    return {f"p{percent}": percentile(percent, histogram, where, by, window) for percent in (50, 95, 99)}


def mean_ever(histogram, where, by):
    return " / ".join(summed(f"{name_of(histogram)}_{part}{{{where}}}", by) for part in ("sum", "count"))


def _legend(by):
    return " ".join(f"{{{{{label}}}}}" for label in by.split(", "))


def p95_chart(title, question, histogram, where, by):
    return chart(f"{title}, p95", question, "s", {_legend(by): percentile(95, histogram, where, by)})


def rate_chart(title, question, metric, where, by):
    unit = "decbytes" if metric.unit == "By" else "short"
    return chart(f"{title} a minute", question, unit, {_legend(by): a_minute(metric, where, by)})


def level_chart(title, question, gauge, where, by):
    return chart(title, question, "bytes" if gauge.unit == "By" else "short", {_legend(by): level(gauge, where, by)})


def share_of_limit(gauge, limit, by="instance"):
    allowed = level(metrics.capacity, f'{NODE}, limit="{limit}"', "instance")
    return f"max by (instance) ({level(gauge, NODE, by)}) / {allowed}"


SERVERS = variable("server", name_of(metrics.server_failed), "server")
TRANSPORTS = variable("transport", _events(metrics.messages, SERVER), "transport")
FAILED_CALLS = a_minute(metrics.call_duration, f"{CALLS}, {FAILED}")

# fmt: off
OVERVIEW = dashboard(
    "Overview",
    [SERVERS, TRANSPORTS],
    [
        p95_chart("Connect time", "How long does a client wait for its handshake or discovery?",
                  metrics.connect_duration, FRONT, "server, transport"),
        p95_chart("Round-trip latency", "How long does a request wait for its answer?",
                  metrics.call_duration, CALLS, "server, transport"),
        rate_chart("Throughput: messages", "How much comes from clients, and goes to them?",
                   metrics.messages, FRONT, "server, transport, direction"),
    ],
    [
        figure("Nodes up", "Is it up?", "short", 'sum(up{job="moorage"}) or vector(0)', red_below=1),
        figure("Servers that cannot serve", "Is any server down, on any worker?", "short",
               f"sum({level(metrics.server_failed, SERVER, 'server')} > bool 0)", red_from=1),
        figure("Calls that fail", "What share of calls end in an error, a tool's own included?", "percentunit",
               f"({FAILED_CALLS} or vector(0)) / ({a_minute(metrics.call_duration, CALLS)} > 0) or vector(0)",
               red_from=0.05),
        figure("Open sessions", "How many clients hold a session?", "short", level(metrics.sessions, FRONT)),
    ],
    [
        # A client that gets a warm spare waits for no start, so there may be no recent one.
        chart("Instance start", "Is a child's start what makes connecting slow?", "s", {
            "{{server}} p95": percentile(95, metrics.start_duration, SERVER, "server"),
            "{{server}} mean of all": mean_ever(metrics.start_duration, SERVER, "server"),
        }),
        chart("Moorage's share of a call, p95", "Is the time spent in Moorage, or in the server?", "s", {
            "whole call": percentile(95, metrics.call_duration, CALLS),
            "in Moorage": percentile(95, metrics.overhead_duration, FRONT),
        }),
        rate_chart("Throughput: bytes", "How large is the traffic?",
                   metrics.message_bytes, FRONT, "server, transport, direction"),
    ],
    [
        rate_chart("Errors", "What fails, and since when? docs/observability.md explains the codes.",
                   metrics.call_duration, f"{CALLS}, {FAILED}", "server, error_type"),
        chart("Refusals a minute", "Which limit or access check turns requests away?", "short",
              {"{{limit}}": f"{a_minute(metrics.refusals, '', 'limit')} > 0"}),
        chart("Alerts", "What needs attention? docs/runbook.md has an entry for each.", "short",
              {"{{alertname}} {{server}} {{alertstate}}": "count by (alertname, server, alertstate) (ALERTS)"}),
    ],
)

_TOOL_CALLS = in_range(metrics.call_duration, TOOLS, BY_TOOL)
_TOOL_TIMES = percentiles(metrics.call_duration, TOOLS, BY_TOOL, WHOLE_RANGE)

TOOLS_BOARD = dashboard(
    "Tools",
    [SERVERS, TRANSPORTS, variable("tool", _events(metrics.call_duration, SERVER), "gen_ai_tool_name")],
    [
        table(
            "Tools", "Which tool is busy, failing or slow, over the chosen time?",
            {
                "Calls": _TOOL_CALLS,
                "Errors": f"{in_range(metrics.call_duration, f'{TOOLS}, {FAILED}', BY_TOOL)} or 0 * {_TOOL_CALLS}",
                **_TOOL_TIMES,
            },
            labels={"server": "Server", "gen_ai_tool_name": "Tool"},
            units=dict.fromkeys(_TOOL_TIMES, "s"),
        ),
    ],
    [
        rate_chart("Calls", "Which tools are used?", metrics.call_duration, TOOLS, BY_TOOL),
        p95_chart("Latency by tool", "Which tool is slow, and since when?", metrics.call_duration, TOOLS, BY_TOOL),
        rate_chart("Errors", "Which tool fails, and how?",
                   metrics.call_duration, f"{TOOLS}, {FAILED}", f"{BY_TOOL}, error_type"),
    ],
    [
        chart("Latency of the chosen tools", "Are all calls slow, or a few?", "s",
              percentiles(metrics.call_duration, TOOLS)),
        p95_chart("Time to first event", "How long does a client see nothing, of calls that report progress?",
                  metrics.first_event_duration, TOOLS, BY_TOOL),
        p95_chart("Latency by method", "Is it the tools, or lists, resources and prompts too?",
                  metrics.call_duration, CALLS, "mcp_method_name"),
    ],
    [
        level_chart("Calls in flight", "Are calls piling up?", metrics.calls_in_flight, SERVER, "server"),
        rate_chart("Streams ended", "Do streams complete, or do clients and proxies leave?",
                   metrics.streams_ended, FRONT, "reason"),
        chart("Starts and crashes a minute", "Do the server's processes stay up?", "short", {
            "{{server}} starts": a_minute(metrics.instance_starts, SERVER, "server"),
            "{{server}} crashes": a_minute(metrics.instance_crashes, SERVER, "server"),
        }),
    ],
)

CAPACITY = dashboard(
    "Capacity",
    [variable("node", 'up{job="moorage"}', "instance")],
    [
        chart("Share of each limit in use", "Which limit comes first? One worker can meet its own sooner.",
              "percentunit", {
            "{{instance}} sessions": share_of_limit(metrics.sessions, "MOORAGE_MAX_SESSIONS"),
            "{{instance}} calls": share_of_limit(metrics.calls_in_flight, "MOORAGE_MAX_CALLS", "instance, server"),
            "{{instance}} instances": share_of_limit(metrics.instances, "MOORAGE_MAX_INSTANCES", "instance, server"),
        }),
        chart("Event-loop lag, p99", "Are the workers short of CPU, or blocked by a tool?", "s",
              {"{{instance}}": percentile(99, metrics.loop_lag, NODE, "instance")}),
        rate_chart("Calls", "Is the load spread evenly?", metrics.call_duration, NODE, "instance"),
    ],
    [
        level_chart("Open sessions", "Who holds sessions?", metrics.sessions, NODE, "server, transport"),
        level_chart("Open streams", "Who holds connections?", metrics.streams, NODE, "server, transport"),
        p95_chart("Session length", "Do clients stay, or keep connecting anew?",
                  metrics.session_duration, NODE, "server"),
    ],
    [
        level_chart("Instances", "Which server needs many processes?", metrics.instances, NODE, "server"),
        level_chart("Memory of children", "Which server needs the memory?", metrics.instance_memory, NODE, "server"),
        level_chart("Memory of workers", "Does Moorage, or a Python server in it, grow?",
                    metrics.worker_memory, NODE, "instance"),
    ],
    [
        level_chart("Workers", "Is a reload or deploy under way, or stuck?", metrics.workers, NODE, "standing"),
        rate_chart("Forwarded requests", "How many take a hop to another worker?", metrics.forwarded, NODE, "server"),
        p95_chart("Store latency", "Is the store slow?", metrics.store_duration, NODE, "instance"),
        level_chart("Workers cut off from the store", "Can every node reach it?",
                    metrics.store_unreachable, NODE, "instance"),
    ],
)
# fmt: on

ALL = {"overview": OVERVIEW, "tools": TOOLS_BOARD, "capacity": CAPACITY}
