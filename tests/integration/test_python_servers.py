"""A Python server object behaves in Moorage as it does under its own framework's transport."""

import contextlib
import json

import pytest

from tests.support.client import HTTP_FRONTS, Client, Response, bearer, handshake, refusal, request, text_of
from tests.support.host import run, wait_for
from tests.support.targets import remote, serve_all, statuses, write_config

GUARDED = ["sdk_guarded", "fast_guarded"]
KINDS = ["low", "fast", *GUARDED]


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    ledger = tmp_path_factory.mktemp("objects") / "ledger"
    servers = {name: {"python": f"tests.servers.objects:{name}"} for name in [*KINDS, "doomed"]}
    with serve_all(servers, {"LIFESPAN_LEDGER": ledger}) as host:
        yield host
    events = sorted(ledger.read_text().splitlines())
    assert events == sorted(f"{kind} {event}" for kind in KINDS for event in ("started", "stopped"))


def what_two_callers_see(front, base):
    with contextlib.ExitStack() as stack:
        clients = [
            stack.enter_context(Client(front, base, headers=bearer(name) | {"x-trace": f"{name}-0"}))
            for name in ("alice", "bob")
        ]
        seen = []
        for turn, client in enumerate(clients * 2, 1):
            client.headers["x-trace"] = f"turn-{turn}"
            reply = client.finish(client.start("look"))
            seen.append(json.loads(text_of(reply)) | {"stamped": reply["result"]["_meta"]["stamped"]})
        return seen


@pytest.mark.parametrize("kind", KINDS)
def test_handlers_see_the_request_token_and_state_that_their_own_transport_shows(host, kind):
    with remote("both", f"tests.servers.objects:{kind}") as direct:
        for front in ("sessions", "stateless"):
            seen = what_two_callers_see(front, f"{host.url}/{kind}")
            assert seen == what_two_callers_see(front, direct)
            assert [view["header"] for view in seen] == ["turn-1", "turn-2", "turn-3", "turn-4"]
            assert all(view["lifespan"] == {"pool": "open"} and view["stamped"] for view in seen)


@pytest.mark.parametrize("kind", GUARDED)
@pytest.mark.parametrize("front", HTTP_FRONTS)
def test_each_handler_sees_its_own_callers_token(host, kind, front):
    seen = what_two_callers_see(front, f"{host.url}/{kind}")
    assert [view["token"][0] for view in seen] == ["alice", "bob"] * 2


@pytest.mark.parametrize("front", HTTP_FRONTS)
def test_fastmcp_state_stays_with_its_client(host, front):
    earlier = [view["earlier"] for view in what_two_callers_see(front, f"{host.url}/fast")]
    assert earlier == ([None] * 4 if front == "stateless" else [None, None, "turn-1", "turn-2"])


@pytest.mark.parametrize("kind", GUARDED)
@pytest.mark.parametrize("front", HTTP_FRONTS)
def test_a_servers_own_auth_is_enforced_on_every_request(host, kind, front):
    with Client(front, f"{host.url}/{kind}", headers=bearer("alice")) as client:
        del client.headers["authorization"]
        anonymous = client.headers
        for sent in ({}, bearer("forged"), bearer("guest")):
            client.headers = anonymous | sent
            assert client.post(client.message("tools/call", {"name": "look"})).status in (401, 403)
            for method, path in (("GET", "mcp"), ("DELETE", "mcp"), ("GET", "sse")):
                assert Response(method, f"{host.url}/{kind}/{path}", None, client.headers).status in (401, 403)


@pytest.mark.parametrize("kind", GUARDED)
@pytest.mark.parametrize("front", ["sessions", "sse"])
def test_a_session_belongs_to_the_token_that_opened_it(host, kind, front):
    with Client(front, f"{host.url}/{kind}", headers=bearer("alice")) as client:
        refusal(Response("POST", client.url, request(1, "ping"), client.headers | bearer("bob")), 404)


def test_the_metadata_that_a_servers_401_points_to_is_served(host):
    challenge = Response("POST", f"{host.url}/sdk_guarded/mcp", handshake()).headers["www-authenticate"]
    path = challenge.partition("https://resource.test")[2].partition('"')[0]
    assert host.get(path)["authorization_servers"] == ["https://issuer.test"]


@pytest.mark.parametrize("path", ["/callback", "/hook"])
def test_custom_routes_are_named_at_start_and_not_served(host, path):
    assert host.logged(path)["level"] == "warning"
    refusal(Response("GET", host.url + path), 404)


def test_a_failing_lifespan_is_reported_and_the_other_servers_serve(host):
    assert "the database is down" in statuses(host)["doomed"]["problem"]
    assert "the database is down" in refusal(Response("POST", f"{host.url}/doomed/mcp", handshake()), 503)
    assert host.answers("/ready")


@pytest.mark.parametrize("kind", ["low", "fast"])
def test_a_lifespan_lasts_for_as_long_as_any_entry_serves_its_object(kind, tmp_path):
    ledger, app = tmp_path / "ledger", {"python": f"tests.servers.objects:{kind}"}
    with serve_all({"first": app}, {"LIFESPAN_LEDGER": ledger}) as host:
        old = Client("sessions", f"{host.url}/first")
        write_config(host.config, {"renamed": app})
        wait_for(lambda: old.ping() == 404)
        assert what_two_callers_see("sessions", f"{host.url}/renamed")
        assert ledger.read_text().splitlines() == [f"{kind} started"]
    assert ledger.read_text().splitlines() == [f"{kind} started", f"{kind} stopped"]


SOURCES = {
    "from mcp.server.fastmcp import FastMCP\nmcp = FastMCP()": "-- python {file}",
    "from mcp.server import Server\nmcp = Server('old')\nmcp.list_tools()": "-- python {file}",
    "from mcp import McpError": "-- python {file}",
    "from mcp.server import MCPServer\napp = MCPServer()": "Did you mean {file}:app?",
    "from mcp.server import MCPServer\nmcp = MCPServer()\nmcp.run()": "if __name__",
    "import asyncio\nasyncio.run(asyncio.sleep(0))": "in its lifespan",
    "mcp = 3": "not a server",
    "import absent_package": "{file}:1",
    "import sys\nsys.exit('no token')": "no token",
    "def broken(": "SyntaxError",
}


def test_a_server_that_cannot_be_loaded_is_told_why_and_what_to_do(tmp_path):
    for number, source in enumerate(SOURCES):
        (tmp_path / f"s{number}.py").write_text(source)
    servers = {f"s{number}": {"python": f"s{number}.py:mcp"} for number in range(len(SOURCES))}
    servers |= {"module": {"python": "absent.module:mcp"}, "bare": {"python": "s0"}}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    *verdicts, module, bare = run("check", "--config", "mcp.json", cwd=tmp_path).stdout.splitlines()
    for number, (verdict, advice) in enumerate(zip(verdicts, SOURCES.values(), strict=True)):
        assert verdict.startswith("FAILED") and advice.format(file=f"s{number}.py") in verdict
    assert "no module 'absent.module'" in module and "module:attr" in bare


@pytest.mark.parametrize("reference", ["server.py:mcp", "server:mcp"])
def test_two_servers_whose_files_have_one_name_are_not_confused(tmp_path, reference):
    for name in ("billing", "stock"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "server.py").write_text(f"from mcp.server import MCPServer\nmcp = MCPServer('{name} app')")
    servers = {name: {"python": reference, "cwd": name} for name in ("billing", "stock")}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    billing, stock = run("check", "--config", tmp_path / "mcp.json").stdout.splitlines()
    assert "billing app" in billing and "stock app" in stock
