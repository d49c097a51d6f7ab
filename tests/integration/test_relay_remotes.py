"""What a remote's 400 or 404 means: a call's own error, a forgotten session, or another era."""

import itertools

import pytest

from tests.servers.scripted import Handler
from tests.support.client import Client, host_error
from tests.support.mocks import Mock
from tests.support.targets import serve_all

GONE = {"code": -32001, "message": "Session not found"}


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
            welcome = {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}}
            answer(200, {"mcp-session-id": session}, result=welcome)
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


@pytest.fixture(scope="module")
def shop():
    with Mock(Shop) as shop:
        shop.seen, shop.sessions, shop.numbers, shop.gone_status = [], set(), itertools.count(1), 404
        yield shop


@pytest.fixture(scope="module")
def host(shop):
    with serve_all({"shop": {"url": f"{shop.url}/mcp"}}) as host:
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
