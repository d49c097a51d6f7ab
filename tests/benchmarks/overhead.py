"""The group `overhead`: what access control and telemetry each add to a tiny call."""

from tests.benchmarks import contenders as c
from tests.benchmarks.load import CALLER, Caller
from tests.benchmarks.pairs import difference, print_differences
from tests.benchmarks.scrape import confirm, total
from tests.benchmarks.sink import trace_sink
from tests.benchmarks.workloads import LARGE, SESSIONS, TINY, WrongAnswer
from tests.support.client import Response, handshake
from tests.support.host import wait_for

NO_TELEMETRY = {"MOORAGE_AUDIT": "false", "OTEL_SDK_DISABLED": "true"}
# A baseline whose limits still worked would refuse the load.
TIGHT = {"MOORAGE_MAX_CALLER_RATE": 1, "MOORAGE_MAX_CALLER_CALLS": 1}
POLICY = {CALLER: {"servers": {"bench": {"tools": ["count", "ad*"]}}}}
NOTE = (
    "Moorage's rows start from a host with no key, no policy and no telemetry. The first also lacks the limits on "
    "rate, callers' shares and depth; those that are one comparison stay. Traces are capped by the second, and a "
    "server rests while the other is measured, so about twice as many calls are traced as under steady load. "
    "The stock instrumentation builds its spans and exports none."
)


def bare():
    return c.configured(env=NO_TELEMETRY)


def by_era(plan, contender, servers, rounds):
    return {era: difference(plan, contender, servers, era, rounds) for era in plan.eras}


def access(plan):
    with (
        c.configured(env=NO_TELEMETRY | TIGHT, tools="unlimited.py:server") as without,
        c.configured(env=NO_TELEMETRY | c.KEYS, callers=POLICY) as guarded,
    ):
        statuses = [Response("POST", each.host.mcp, handshake()).status for each in (without, guarded)]
        confirm(statuses == [200, 401], f"Without a key, the two hosts answered {statuses}")
        confirm(may_echo(without) and not may_echo(guarded), "The policy does not decide who may call `echo`")
        return by_era(plan, c.MOORAGE, [without, guarded], plan.short_rounds)


def may_echo(running):
    try:
        Caller(running.port, SESSIONS).call(LARGE)
    except WrongAnswer:
        return False
    return True


def telemetry(plan):
    with (
        trace_sink() as sink,
        bare() as without,
        c.configured(env={"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": sink.url}) as watched,
    ):
        found = by_era(plan, c.MOORAGE, [without, watched], plan.short_rounds)
        calls = sum(each.calls[1] for each in found.values())
        wait_for(lambda: sink.spans, what="exported spans")
        wait_for(lambda: audited(watched) == calls, what=f"{calls} audit lines")
        confirm(counted(watched) >= calls, f"The metrics miss some of {calls} calls")
        confirm(audited(without) == counted(without) == 0, "Telemetry is on where it should be off")
        return found


def audited(running):
    return running.host.log().count(f'"tool":"{TINY.params["name"]}"')


def counted(running):
    return total(running.host, "mcp_server_operation_duration_seconds_count")


def stock_instrumentation(plan):
    with c.SDK_JSON.start(False) as without, c.SDK_TRACED.start(False) as traced:
        # So large a difference needs few rounds.
        return by_era(plan, c.SDK_JSON, [without, traced], max(2, plan.short_rounds // 3))


def nothing(plan):
    with bare() as one, bare() as other:
        return by_era(plan, c.MOORAGE, [one, other], max(2, plan.short_rounds // 2))


def overhead_group(plan):
    comparisons = [
        (c.MOORAGE, "Moorage: a key, a `callers` policy and limits", access, "under 10%"),
        (c.MOORAGE, "Moorage: metrics, the audit line and exported traces", telemetry, "at most 20%"),
        (c.SDK_TRACED, "mcp SDK: the stock OpenTelemetry instrumentation", stock_instrumentation, ""),
        (c.MOORAGE, "Moorage: nothing, which shows the noise between two processes", nothing, ""),
    ]
    found = [(title, measure(plan), target) for who, title, measure, target in comparisons if plan.among([who])]
    for era in plan.eras if found else ():
        rows = [(title, differences[era], target) for title, differences, target in found]
        print_differences(f"Overhead: {TINY.title}, {era}, {TINY.connections} at a time", rows, NOTE)
