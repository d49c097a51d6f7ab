"""What a remote's 400 or 404 means: a call's own error, a forgotten session, or another era."""

import itertools

import pytest

from tests.servers.scripted import Handler
from tests.support.client import MODERN, Client, Response, handshake, host_error
from tests.support.host import wait_for
from tests.support.mocks import Mock
from tests.support.targets import entry, plain, serve_all

GONE = {"code": -32001, "message": "Session not found"}
WELCOME = {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}}
MOVES = [(mode, *eras) for mode in ("session", "caller", "stateless") for eras in (("new", "old"), ("old", "new"))]


class Shop(Handler):
    """Gives its errors an HTTP status, and echoes the id even when it has forgotten the session."""

    def do_GET(self):
        self.reply(405)

    def do_POST(self):
        server, message = self.server, self.note()
        method, session = message["method"], self.headers.get("mcp-session-id")

        def answer(status, headers=None, **outcome):
            self.reply(status, {"jsonrpc": "2.0", "id": message.get("id")} | outcome, headers)

        if method == "initialize":
            server.sessions.add(session := f"s{next(server.numbers)}")
            answer(200, {"mcp-session-id": session}, result=WELCOME)
        elif session not in server.sessions:
            answer(server.gone_status, error=GONE)
        elif "id" not in message:
            self.reply(202)
        elif method == "ping" and server.ping_status == 200:
            answer(200, result={})
        elif method != "tools/call":
            answer(server.ping_status, error={"code": -32601, "message": "Method not found"})
        elif message["params"]["name"] == "session":
            answer(200, result={"content": [{"type": "text", "text": session}]})
        else:
            server.ran.append(arguments := message["params"]["arguments"])
            if arguments.get("sign_out"):
                server.sessions.remove(session)
            error = {"code": -32602, "message": arguments["error"]}
            answer(arguments["status"], error=error, **({"id": None} if arguments.get("no_id") else {}))


class Mover(Shop):
    """At each path, speaks the eras that `server.eras` has for it. Its tool says in which era it was called."""

    def do_POST(self):
        message = self.note()
        era = "new" if self.headers.get("mcp-protocol-version") == MODERN else "old"
        reply = {"jsonrpc": "2.0", "id": message.get("id")}
        if status := self.server.hiccups.get((self.path[1:], message["method"])):
            self.server.hiccuped.append(self.path[1:])
            self.reply(status)
        elif era not in self.server.eras[self.path[1:]]:
            error = {"code": -32022 if era == "old" else -32000, "message": "Unsupported protocol version"}
            self.reply(400, reply | {"error": error} | ({} if era == "old" else {"id": None}))
        elif "id" not in message:
            self.reply(202)
        elif message["method"] == "initialize":
            self.reply(200, reply | {"result": WELCOME}, {"mcp-session-id": self.path})
        elif message["method"] == "server/discover":
            self.reply(200, reply | {"result": {"supportedVersions": [MODERN], "capabilities": {}}})
        elif message["method"] != "tools/call":
            self.reply(404, reply | {"error": {"code": -32601, "message": "Method not found"}})
        else:
            self.server.ran.append(message["params"]["arguments"].get("number"))
            self.reply(200, reply | {"result": {"content": [{"type": "text", "text": era}]}})


@pytest.fixture(scope="module")
def mover():
    with Mock(Mover) as mover:
        mover.seen, mover.ran, mover.hiccups, mover.hiccuped = [], [], {}, []
        mover.eras = {f"{mode}-{before}": [before] for mode, before, _ in MOVES} | {"grows": ["old"]}
        mover.eras |= {name: ["old", "new"] for name in ("busy-sessions", "busy-stateless")}
        yield mover


@pytest.fixture(scope="module")
def era_file(tmp_path_factory):
    (path := tmp_path_factory.mktemp("eras") / "era").write_text("old")
    return path


@pytest.fixture(scope="module")
def shop():
    with Mock(Shop) as shop:
        shop.seen, shop.sessions, shop.numbers, shop.gone_status = [], set(), itertools.count(1), 404
        yield shop


@pytest.fixture(scope="module")
def host(shop, mover, era_file):
    servers = {name: {"url": f"{mover.url}/{name}"} for name in mover.eras}
    for mode, before, _ in MOVES:
        servers[f"{mode}-{before}"]["isolation"] = mode
    servers["shop"] = {"url": f"{shop.url}/mcp"}
    servers["command"] = entry(["sh", "-c", f'exec "$@" "$(cat {era_file})"', "sh", *plain()[:-1]])
    with serve_all(servers) as host:
        yield host
        assert "Traceback" not in host.log()


@pytest.fixture
def customer(host, shop):
    shop.ran, shop.ping_status, shop.gone_status = [], 200, 404
    with Client("sessions", f"{host.url}/shop") as client:
        client.remote_session = client.tool("session")
        yield client


@pytest.mark.parametrize("ping_status", [200, 404, 503])
@pytest.mark.parametrize(("status", "error"), [(400, "Checkout session cs_1 has expired"), (404, "No such order")])
def test_a_calls_own_error_is_passed_on_and_the_call_runs_once(customer, shop, status, error, ping_status):
    shop.ping_status = ping_status
    assert customer.finish(customer.start("pay", status=status, error=error))["error"]["message"] == error
    assert len(shop.ran) == 1 and customer.tool("session") == customer.remote_session


def test_a_404_with_no_id_in_a_session_that_lives_does_not_repeat_the_call(customer, shop):
    assert "HTTP 404" in host_error(customer.finish(customer.start("pay", status=404, error="No", no_id=True)))
    assert len(shop.ran) == 1 and customer.tool("session") == customer.remote_session


def test_a_call_that_fails_and_ends_its_session_is_not_repeated_in_the_next(customer, shop):
    reply = customer.finish(customer.start("pay", status=404, error="No such order", sign_out=True))
    assert reply["error"]["message"] == "No such order" and len(shop.ran) == 1
    assert customer.tool("session") != customer.remote_session


@pytest.mark.parametrize("status", [400, 404])
def test_a_remote_that_echoes_the_id_when_it_has_forgotten_a_session_gets_another(customer, shop, status):
    shop.gone_status = status
    shop.sessions.clear()
    assert customer.tool("session") != customer.remote_session


@pytest.mark.parametrize(("mode", "before", "after"), MOVES)
def test_a_remote_that_comes_back_in_the_other_era_is_followed(host, mover, mode, before, after):
    url, numbers = f"{host.url}/{mode}-{before}", itertools.count()

    def era_for(client):
        reply = client.finish(client.start("era", number=next(numbers)))
        return "result" in reply and reply["result"]["content"][0]["text"]

    mover.ran.clear()
    with Client("sessions", url) as old, Client("stateless", url) as new:
        assert era_for(old) == era_for(new) == before
        mover.eras[f"{mode}-{before}"] = [after]
        wait_for(lambda: era_for(new) == after)
        if mode == "stateless":
            assert era_for(old) == after
        else:
            wait_for(lambda: not era_for(old) and old.ping() == 404)
        assert era_for(Client("sessions", url)) == after
    assert len(mover.ran) == len(set(mover.ran))


def test_a_session_goes_on_when_its_remote_only_gains_an_era(host, mover):
    def checked():
        return any(seen.verb == "DELETE" and seen.headers["mcp-session-id"] == "/grows" for seen in mover.seen)

    with Client("sessions", f"{host.url}/grows") as client:
        mover.eras["grows"] = ["old", "new"]
        mover.seen.clear()
        assert client.call("no/such")["error"]["code"] == -32601
        wait_for(checked, what="the check of its era to close its session")
        assert client.tool("era") == "old"


@pytest.mark.parametrize(
    ("front", "era", "method", "status"),
    [("sessions", "old", "initialize", 429), ("stateless", "new", "server/discover", 503)],
)
def test_a_remote_that_is_only_busy_has_not_changed_its_era(host, mover, front, era, method, status):
    name = f"busy-{front}"

    def checked_twice():
        assert client.call("no/such")["error"]["code"] == -32601
        return mover.hiccuped.count(name) > 1  # A second check begins only after the first has ended.

    with Client(front, f"{host.url}/{name}") as client:
        assert client.tool("era") == era
        mover.hiccups[name, method] = status
        wait_for(checked_twice)
        assert client.tool("era") == era


def test_a_command_that_is_upgraded_to_the_new_era_alone_still_serves_sessions(host, era_file):
    era_file.write_text("new")
    Response("POST", f"{host.url}/command/mcp", handshake()).text()  # Takes the spare, which is from before.
    with Client("sessions", f"{host.url}/command") as client:
        assert client.tool("add", a=1, b=1) == "2"
