"""One connected trace for a call, and no secret in anything that we emit."""

import json
import secrets
import sys
import time

import pytest

from tests.cluster.deployments import node
from tests.support.client import HTTP_FRONTS, Client, Response, handshake
from tests.support.host import key_of, keys_of, serve, wait_for
from tests.support.targets import SAMPLE, entry, plain, write_config
from tests.telemetry.collector import Collector, Scrape, attributes

CLIENT_SPAN = "00f067aa0ba902b7"


@pytest.fixture(scope="module")
def collector():
    with Collector() as collector:
        yield collector


@pytest.fixture(scope="module")
def host(collector, tmp_path_factory):
    servers = {
        "python": {"python": SAMPLE, "isolation": "stateless"},
        "fast": {"python": "tests.telemetry.traced:fast", "isolation": "stateless"},
        "child": entry([sys.executable, "-m", "tests.telemetry.traced"], isolation="shared", env=collector.env),
    }
    with node(tmp_path_factory.mktemp("traces"), servers, 2, **collector.env) as host:
        yield host


def traced_call(client, tool, *, by="header", flags="01", **arguments):
    """Returns the trace's id and the reply."""
    trace_id = secrets.token_hex(16)
    parent = {"traceparent": f"00-{trace_id}-{CLIENT_SPAN}-{flags}"}
    message = client.message("tools/call", {"name": tool, "arguments": arguments})
    (client.headers if by == "header" else message["params"]["_meta"]).update(parent)
    reply = client.finish(client.begin(message))
    client.headers.pop("traceparent", None)
    return trace_id, reply


def spans_of(collector, trace_id, count):
    return wait_for(lambda: len(spans := collector.trace(trace_id)) >= count and spans)


def chain(spans):
    """The spans' names, from the client's child down, where each has at most one child."""
    children = {span.parent_span_id.hex(): span for span in spans}
    names, parent = [], CLIENT_SPAN
    while span := children.get(parent):
        names.append(span.name)
        parent = span.span_id.hex()
    return names


def test_one_trace_runs_from_the_client_over_a_hop_into_the_child(host, collector):
    def hops():
        trace_id, _ = traced_call(client, "steps", count=20)
        wait_for(lambda: len(chain(collector.trace(trace_id))) >= 3)
        return "forward" in chain(collector.trace(trace_id)) and trace_id

    with Client("sessions", f"{host.url}/child") as client:
        spans = spans_of(collector, wait_for(hops, 60), 4)
    assert chain(spans) == ["POST /{server}/mcp", "forward", "tools/call steps", "tools/call steps"]
    assert len(spans) == 4
    (ours,) = [attributes(span) for span in spans if "moorage.server" in attributes(span)]
    assert ours["gen_ai.tool.name"] == "steps" and ours["gen_ai.operation.name"] == "execute_tool"
    assert client.headers["mcp-session-id"].endswith(ours["mcp.session.id"])


@pytest.mark.parametrize(("server", "tool", "inner"), [("python", "pid", []), ("fast", "work", ["inner work"])])
def test_a_python_servers_span_is_not_doubled_and_the_clients_flag_does_not_decide(
    host, collector, server, tool, inner
):
    with Client("stateless", f"{host.url}/{server}") as client:
        trace_id, _ = traced_call(client, tool, flags="00")
    spans = spans_of(collector, trace_id, 2 + len(inner))
    assert chain(spans) == ["POST /{server}/mcp", f"tools/call {tool}", *inner] and len(spans) == 2 + len(inner)


def test_a_parent_in_meta_is_the_calls_parent_and_the_request_is_a_link(host, collector):
    with Client("stateless", f"{host.url}/python") as client:
        trace_id, _ = traced_call(client, "fail", by="meta")
    request, call = sorted(spans_of(collector, trace_id, 2), key=lambda span: span.name)
    assert (call.parent_span_id.hex(), [link.span_id for link in call.links]) == (CLIENT_SPAN, [request.span_id])
    assert attributes(call)["error.type"] == "tool_error"


def test_logs_and_errors_carry_the_trace_id_and_the_proxys_request_id(host):
    with Client("stateless", f"{host.url}/python", headers={"x-request-id": "from-nginx"}) as client:
        trace_id, _ = traced_call(client, "fail")
        client.headers["traceparent"] = f"00-{trace_id}-{CLIENT_SPAN}-01"
        data = client.call("tools/call", {"name": "add", "requestState": "forged"})["error"]["data"]
    assert (data["traceId"], data["requestId"]) == (trace_id, "from-nginx")

    def lines():
        return {(line["logger"], line["call"]) for line in host.records() if line.get("trace") == trace_id}

    wait_for(lambda: {("moorage.audit", "from-nginx"), ("mcp.server.mcpserver.server", "from-nginx")} <= lines())


def test_high_traffic_is_capped_though_every_client_asks_to_be_sampled():
    with Collector() as collector:
        env = collector.env | {"MOORAGE_TRACES_PER_SECOND": 1}
        with serve(SAMPLE, env=env) as host, Client("stateless", host.url) as client:
            began = time.monotonic()
            for _ in range(200):
                traced_call(client, "pid")
            seconds = time.monotonic() - began
        assert 10 <= len({span.trace_id for span in collector.spans}) <= 11 + seconds


def test_planted_secrets_reach_no_log_trace_metric_error_or_console(tmp_path):
    servers = {"python": {"python": SAMPLE}, "child": entry(plain(), env={"TOKEN": "PLANTED-in-env"})}
    config = write_config(tmp_path / "mcp.json", servers)
    operator, emitted, session_ids = key_of("operator"), [], []
    with Collector() as collector:
        env = collector.env | keys_of("alice", "operator") | {"MCP_LOG_LEVEL": "debug"}
        with serve("--config", config, env=env) as host:
            for server in servers:
                for front in HTTP_FRONTS:
                    with Client(front, f"{host.url}/{server}", headers=key_of("alice")) as client:
                        session_ids += [client.headers.get("mcp-session-id") or client.url.partition("=")[2]]
                        assert client.tool("echo", text="PLANTED-in-arguments") == "PLANTED-in-arguments"
                        client.tool("ask")
                        client.finish(
                            client.start("steps", count="PLANTED-in-a-bad-argument" * (server == "python") or 1)
                        )
                        if server == "child":
                            client.tool("stderr", text="my token is PLANTED-in-env\n")
                            emitted.append(json.dumps(client.finish(client.start("crash", why="PLANTED-in-a-crash"))))
            url = f"{host.url}/child/mcp?key=PLANTED-in-a-query"
            emitted.append(Response("POST", url, handshake(), {"x-api-key": "PLANTED-wrong-key"}).text())
            emitted.append(Response("POST", url, b'{"PLANTED-in-bad-json', key_of("alice")).text())
            emitted.append(Response("POST", url, handshake(), key_of("alice")).text())
            emitted.append(Scrape(host, operator).text)
            for path in ("/console", "/console/data", "/ready"):
                response = Response("GET", host.url + path, None, operator)
                assert response.status == 200
                emitted.append(response.text())
            host.process.terminate()
            host.process.wait(30)
            emitted.append(host.log())
        emitted += [body.decode(errors="replace") for body in collector.bodies]
    everything = "\n".join(emitted)
    assert "my token is ${TOKEN}" in everything and "tools/call echo" in everything
    assert [secret for secret in ("PLANTED", "the-key-of", *filter(None, session_ids)) if secret in everything] == []


def test_each_call_has_one_audit_line_which_no_text_can_forge():
    with serve(SAMPLE, env=keys_of("alice")) as host, Client("sessions", host.url, headers=key_of("alice")) as client:
        forgery = 'x"}\n{"logger":"moorage.audit","caller":"root'
        for tool in ("pid", "fail", forgery):
            client.finish(client.start(tool))

        def audited():
            return [line for line in host.records() if line["logger"] == "moorage.audit" and "tool" in line]

        lines = wait_for(lambda: len(audited()) == 3 and audited())
    assert [(line["caller"], line["server"], line["tool"], line["outcome"]) for line in lines] == [
        ("alice", "server", "pid", "ok"),
        ("alice", "server", "fail", "tool_error"),
        ("alice", "server", forgery, "tool_error"),
    ]
    assert all(line["ms"] > 0 for line in lines)


def test_payloads_are_logged_only_with_a_setting_of_their_own():
    env = {"MCP_LOG_LEVEL": "debug", "MOORAGE_LOG_PAYLOADS": "true"}
    with serve(SAMPLE, env=env) as host, Client("stateless", host.url) as client:
        client.tool("echo", text="a payload")
        assert "a payload" in host.logged("Received tools/call, id 1")["message"]
        assert "a payload" in host.logged("Sent a result, id 1")["message"]
