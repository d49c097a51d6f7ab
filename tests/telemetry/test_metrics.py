"""What /metrics says is what happened."""

import json
import signal
import time

import pytest

from tests.cluster.deployments import node, wait_for_workers
from tests.support.client import Client, Response, handshake
from tests.support.host import free_port, serve, wait_for
from tests.support.targets import SAMPLE, entry, is_running, plain, workers
from tests.telemetry.collector import Collector, Scrape, attributes

CALLS = "mcp_server_operation_duration_seconds"
SERVERS = {
    "counted": {"python": SAMPLE, "isolation": "stateless"},
    "python": {"python": SAMPLE},
    "child": entry(plain(), isolation="shared"),
    "slow": entry(["sh", "-c", 'sleep 1; exec "$@"', "sh", *plain()], maxInstances=1),
}


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with node(tmp_path_factory.mktemp("metrics"), SERVERS, 4) as host:
        yield host


def test_five_good_and_two_failing_calls_count_as_5_and_2_through_kills_and_reloads(host):
    def counts():
        scrape = Scrape(host)
        calls = {"server": "counted", "mcp_method_name": "tools/call"}
        good = scrape.total(f"{CALLS}_count", **calls, gen_ai_tool_name="add", error_type="")
        bad = scrape.total(f"{CALLS}_count", **calls, gen_ai_tool_name="fail", error_type="tool_error")
        return good, bad, scrape.total(f"{CALLS}_count", **calls)

    with Client("stateless", f"{host.url}/counted") as client:
        for tool in ["add"] * 5 + ["fail"] * 2:
            client.finish(client.start(tool, **({"a": 1, "b": 1} if tool == "add" else {})))
    assert wait_for(lambda: counts() == (5, 2, 7))

    old = workers(host)
    old[0].kill()
    host.process.send_signal(signal.SIGHUP)
    wait_for(lambda: not any(is_running(worker.pid) for worker in old), 90)
    wait_for_workers(host, 4)
    assert [counts() for _ in range(3)] == [(5, 2, 7)] * 3
    wait_for(lambda: Scrape(host).total("moorage_workers", standing="ready") == 4)


def test_a_tool_that_takes_200_ms_reads_as_that_and_not_as_our_share(host):
    with Client("sse", f"{host.url}/python") as client:
        began = time.monotonic()
        client.tool("block", seconds=0.2)
        waited = time.monotonic() - began
        client.tool("steps", count=2)
    wait_for(lambda: Scrape(host).total("moorage_first_event_duration_seconds_count", gen_ai_tool_name="steps") == 1)
    scrape = Scrape(host)
    took = scrape.total(f"{CALLS}_sum", gen_ai_tool_name="block")
    assert scrape.total(f"{CALLS}_bucket", gen_ai_tool_name="block", le="0.15") == 0
    assert 0.2 <= took <= waited
    assert 0 < scrape.total("moorage_overhead_duration_seconds_sum", server="python", transport="sse") < took


def test_a_child_that_takes_a_second_to_start_shows_in_connect_time(host):
    def connect_without_a_spare():
        response = Response("POST", f"{host.url}/slow/mcp", handshake(), {"accept": "application/json"})
        if response.status == 200 and "result" in response.json():
            Response("DELETE", f"{host.url}/slow/mcp", None, {"mcp-session-id": response.headers["mcp-session-id"]})
        scrape = Scrape(host)
        connects = "moorage_connect_duration_seconds"
        return scrape.total(f"{connects}_count", server="slow") > scrape.total(
            f"{connects}_bucket", server="slow", le="0.2"
        )

    wait_for(connect_without_a_spare, 60)
    scrape, starts = Scrape(host), "moorage_instance_start_duration_seconds"
    assert (
        scrape.total(f"{starts}_bucket", server="slow", le="1.0") == 0 < scrape.total(f"{starts}_count", server="slow")
    )


def test_messages_and_bytes_are_counted_each_way(host):
    def traffic():
        scrape = Scrape(host)
        names = ("moorage_messages_total", "moorage_message_bytes_total")
        front = {"server": "python", "transport": "stateless"}
        return [scrape.total(name, **front, direction=way) for name in names for way in ("in", "out")]

    with Client("stateless", f"{host.url}/python") as client:
        message = client.message("tools/call", {"name": "steps", "arguments": {"count": 3}})
        sizes = [len(event["data"]) for event in client.post(message).events() if "data" in event]
    wait_for(lambda: traffic() == [1, 4, len(json.dumps(message)), sum(sizes)])


def test_gauges_and_failures_follow_what_is_open(host, tmp_path):
    def total(name, **labels):
        return Scrape(host).total(name, server="child", **labels)

    with Client("sessions", f"{host.url}/child") as client:
        client.subscribe()
        client.hold(tmp_path / "gate")
        gauges = ("moorage_calls_in_flight", "moorage_sessions", "moorage_streams", "moorage_instances")
        wait_for(lambda: [Scrape(host).total(name, server="child") for name in gauges] == [1, 1, 2, 1], 40)
        wait_for(lambda: total("moorage_instance_memory_bytes") > 1e6, 40)
        client.stream.close()
        client.finish(client.start("crash"))
        wait_for(lambda: client.call("ping") and total("moorage_forwarded_total"), 40)
    wait_for(lambda: all(total("moorage_streams_ended_total", reason=why) for why in ("client_left", "completed")))
    assert total("moorage_instance_crashes_total") == 1
    assert total(f"{CALLS}_count", error_type="10502") == 2
    assert Response("GET", f"{host.url}/MOORAGE_MAX_BODY_BYTES").status == 404  # A client's words count for nothing.
    Response("POST", f"{host.url}/child/mcp", b"{}", {"content-length": "999999999"})
    wait_for(lambda: Scrape(host).total("moorage_refusals_total", limit="MOORAGE_MAX_BODY_BYTES") == 1)
    scrape = Scrape(host)
    assert scrape.total("moorage_store_duration_seconds_count") and scrape.total("moorage_event_loop_lag_seconds_count")


@pytest.mark.parametrize("server", ["python", "child"])
def test_a_client_cannot_mint_label_values(host, server):
    with Client("sessions", f"{host.url}/{server}") as client:
        for number in range(100):
            client.call("tools/call", {"name": f"made-up-{number}"})
            client.call(f"made-up/{number}")
    wait_for(lambda: Scrape(host).total(f"{CALLS}_count", server=server, mcp_method_name="other") == 100)
    assert "made-up" not in Scrape(host).text


def test_metrics_are_exported_over_otlp():
    with Collector() as collector, serve(SAMPLE, env=collector.env) as host, Client("stateless", host.url) as client:
        for _ in range(3):
            client.tool("add", a=1, b=1)

        def points():
            metric = collector.metrics.get("mcp.server.operation.duration")
            return [(attributes(point), point.count) for point in metric.histogram.data_points] if metric else []

        labels = {
            "server": "server",
            "transport": "stateless",
            "mcp.method.name": "tools/call",
            "gen_ai.tool.name": "add",
        }
        wait_for(lambda: points() == [(labels, 3)])
        wait_for(lambda: "moorage.messages" in collector.metrics)
        wait_for(lambda: {point.as_int for point in collector.metrics["moorage.messages"].sum.data_points} == {3})


def test_a_dead_collector_fails_no_call_and_does_not_hold_up_the_exit():
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{free_port()}", "OTEL_BSP_SCHEDULE_DELAY": "10"}
    with serve(SAMPLE, env=env) as host, Client("stateless", host.url) as client:
        assert {client.tool("add", a=1, b=1) for _ in range(200)} == {"2"}
        host.process.terminate()
        assert host.process.wait(15) == 0
