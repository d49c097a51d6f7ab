"""`make up` with its dashboards: a real Prometheus, on the shipped configuration, answers every panel."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from tests.e2e.calls import post
from tests.e2e.stack import checkout, share
from tests.support.client import Client, bearer
from tests.support.host import ROOT, free_port, wait_for
from tests.support.targets import entry, write_config

FOLDER = ROOT / "infra/observability/grafana/dashboards"
BOARDS = {path.stem: json.loads(path.read_text()) for path in FOLDER.glob("*.json")}
# Any other query must rise above zero, since one that matched the wrong series could still give zeros.
ZERO_WHEN_WELL = {"Workers cut off from the store"}

CHILD = ["python", "/workspace/tests/servers/plain.py", "old"]
SERVERS = {
    "files": {"python": "moorage.builtin:server"},
    "child": entry(CHILD, isolation="shared"),
    "fragile": entry(["sh", "-c", f"sleep 1; exec {' '.join(CHILD)}"]),
    "missing": entry(["no-such-program"]),
}

# Grafana is left out, and in Jaeger's place is a listener that prints what it is sent.
OVERRIDE = """
services:
  grafana: {profiles: [never]}
  jaeger:
    image: moorage-service
    pull_policy: never
    healthcheck: {test: [CMD, "true"], interval: 1s}
    entrypoint:
      - python
      - -uc
      - |
        from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                print(self.path, self.headers["content-type"], b"tools/call" in body)
                self.send_response(200)
                self.end_headers()
        ThreadingHTTPServer(("", 4318), Handler).serve_forever()
"""


@pytest.fixture(scope="module")
def stack(docker):
    with checkout() as stack:
        (stack.folder / "compose.override.yaml").write_text(OVERRIDE)
        share(write_config(stack.folder / "servers.json", SERVERS))
        port = free_port()
        stack.prometheus = f"http://127.0.0.1:{port}"
        stack.set(DASHBOARDS="on", CONFIG="servers.json", REPLICAS=2, PROMETHEUS_PORT=port, JAEGER_PORT=free_port())
        stack.up()
        wait_for(lambda: values(ask(stack, "query", query="up")) == [1, 1], 120, "both containers to be scraped")
        yield stack


def ask(stack, endpoint, **params):
    answer = httpx2.post(f"{stack.prometheus}/api/v1/{endpoint}", data=params, timeout=60).json()
    assert answer["status"] == "success", (params, answer)
    return answer["data"]


def values(data):
    return [float(value) for series in data["result"] for _, value in series.get("values") or [series["value"]]]


def filled_in(query, board, **chosen):
    """As Grafana sends it: by default, with each variable on All."""
    known = {variable["name"]: variable["allValue"] for variable in board["templating"]["list"]}
    known |= {"__rate_interval": "20s", "__range": "15m"} | chosen
    return re.sub(r"\$(\w+)", lambda match: known[match[1]], query)


def has_data(stack, board, panel, target, **chosen):
    query, now = filled_in(target["expr"], board, **chosen), time.time()
    if target.get("instant"):
        data = ask(stack, "query", query=query)
    else:
        data = ask(stack, "query_range", query=query, start=now - 900, end=now, step=5)
    for label in re.findall(r"{{(\w+)}}", target["legendFormat"]):
        if not any(label in series["metric"] for series in data["result"]):
            return False
    return any(value >= 0 if panel["title"] in ZERO_WHEN_WELL else value > 0 for value in values(data))


def make_trouble(stack):
    """What `make demo` does not send: progress, a slow start, a crash and a wrong key."""
    with Client("sessions", f"{stack.url}/child", headers=bearer(stack.key)) as client:
        client.tool("steps", count=2)
        client.tool("add", a=1, b=2)
        client.delete().text()
    for _ in range(3):  # One more than the containers have warm spares.
        with Client("sessions", f"{stack.url}/fragile", headers=bearer(stack.key)) as client:
            assert "error" in client.finish(client.start("crash"))
    assert post(f"{stack.url}/files", "add", headers=bearer("not-a-key")).status_code == 401


@pytest.fixture(scope="module")
def unanswered(stack):
    """Sends traffic until every query has data, and gives those that never did."""
    waiting = {
        (name, panel["title"], target["legendFormat"]): (board, panel, target)
        for name, board in BOARDS.items()
        for panel in board["panels"]
        for target in panel["targets"]
    }
    assert waiting
    deadline = time.monotonic() + 120
    holder = Client("sessions", f"{stack.url}/child", headers=bearer(stack.key))
    with holder, ThreadPoolExecutor() as pool:
        holder.hold("/tmp/never")
        demo = pool.submit(stack.make, "demo", "ARGS=15")
        while (waiting or not demo.done()) and time.monotonic() < deadline:
            make_trouble(stack)
            waiting = {key: query for key, query in waiting.items() if not has_data(stack, *query)}
            time.sleep(2)  # The pace of the traffic.
        stack.demo = demo.result().stdout
    return sorted(waiting)


def test_every_query_of_every_panel_gets_data(unanswered):
    assert unanswered == []


def test_every_variable_offers_choices(stack, unanswered):
    offered = {}
    for board in BOARDS.values():
        for variable in board["templating"]["list"]:
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            found = ask(stack, "series", **{"match[]": filled_in(series, board)})
            offered[variable["name"]] = {labels[label] for labels in found if label in labels}
    assert offered["server"] == SERVERS.keys()
    assert offered["transport"] == {"sessions", "stateless", "sse"}
    assert {"steps", "crash"} < offered["tool"]
    assert len(offered["node"]) == 2


def test_the_drill_down_narrows_to_one_servers_tool(stack, unanswered):
    board = BOARDS["tools"]
    query = filled_in(board["panels"][0]["targets"][0]["expr"], board, server="child", tool="add")
    rows = [series["metric"] for series in ask(stack, "query", query=query)["result"]]
    assert rows == [{"server": "child", "gen_ai_tool_name": "add"}]


def test_make_demo_calls_tools_on_every_front_and_some_fail(stack, unanswered):
    calls, errors = map(int, re.search(r"(\d+) calls, (\d+) errors", stack.demo).groups())
    assert 0 < errors < calls
    fronts = 'count by (transport) (mcp_server_operation_duration_seconds_count{server="files", gen_ai_tool_name!=""})'
    wait_for(lambda: len(values(ask(stack, "query", query=fronts))) == 3, 60, "calls on three fronts")


def test_a_server_that_cannot_start_raises_its_alert(stack):
    alerted = 'ALERTS{alertname="ServerCannotServe", server="missing"}'
    wait_for(lambda: values(ask(stack, "query", query=alerted)), 60, "the alert")
    groups = httpx2.get(f"{stack.prometheus}/api/v1/rules").json()["data"]["groups"]
    assert {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}


def test_traces_are_sent_to_jaegers_address(stack, unanswered):
    wait_for(lambda: "/v1/traces application/x-protobuf True" in stack.log("jaeger"), 60, "a call's span")


@pytest.mark.parametrize(
    ("settings", "endpoint"),
    [
        ({}, "http://jaeger:4318/v1/traces"),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "http://mine:4318"}, "http://mine:4318/v1/traces"),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://mine/spans"}, "http://mine/spans"),
    ],
)
def test_the_dashboards_are_pinned_and_on_loopback_and_yield_to_the_operators_collector(
    fresh, monkeypatch, settings, endpoint
):
    monkeypatch.delenv("PROMETHEUS_IMAGE", raising=False)
    fresh.set(DASHBOARDS="on", **settings)
    services = json.loads(fresh.compose("config", "--format", "json").stdout)["services"]
    assert services["service"]["environment"]["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"] == endpoint
    for name in ("prometheus", "grafana", "jaeger"):
        assert re.search(r":v?\d+\.\d+\.\d+$", services[name]["image"])
        assert [port["host_ip"] for port in services[name]["ports"]] == ["127.0.0.1"]
