"""`callers`: what each may use, and with which credentials of their own."""

import json

import pytest

from moorage.config.source import FileSource
from moorage.protocol.errors import StartError
from tests.access.issuer import Issuer
from tests.support.client import HTTP_FRONTS, Client, Response, bearer, handshake
from tests.support.host import key_of, keys_of, serve, wait_for
from tests.support.targets import SAMPLE, entry, plain, write_config

NEEDS_TOKEN = ["sh", "-c", '[ -n "$TOKEN" ] && exec "$@"', "sh", *plain()]
SERVERS = {
    "sample": {"python": SAMPLE, "isolation": "stateless"},
    "vault": entry(NEEDS_TOKEN, isolation="caller", env={"REGION": "north"}),
    "tasks": entry(plain(), isolation="shared"),
    "retired": {"command": "x", "disabled": True},
}
CALLERS = {
    "alice": {"servers": {"sample": {}, "vault": {"env": {"TOKEN": "${ALICE_TOKEN}"}}, "tasks": {}, "retired": {}}},
    "bob": {"servers": {"sample": {"tools": ["add", "ec*"]}, "vault": {"env": {"TOKEN": "token-of-bob"}}, "tasks": {}}},
    "carol": {"servers": ["vault"]},
    "ci-*": {"servers": {"sam*": {"tools": [], "resources": ["test://b*"], "prompts": ["greet"]}}},
    "scope:read": {"servers": {"sample": {"tools": ["add"]}}},
    "scope:write": {"servers": {"sample": {"tools": ["echo"]}, "tasks": {}}},
}


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    config = write_config(tmp_path_factory.mktemp("policy") / "mcp.json", SERVERS, callers=CALLERS)
    with Issuer() as issuer:
        env = keys_of("alice", "bob", "carol", "ci-7", "mallory") | {"ALICE_TOKEN": "token-of-alice"}
        with serve("--config", config, env=env | {"MOORAGE_OAUTH_ISSUER": issuer.url}) as host:
            host.issuer, host.config = issuer, config
            yield host


def connect(host, caller, server, front="sessions"):
    return Client(front, f"{host.url}/{server}", headers=key_of(caller))


def is_denied(reply):
    return reply.get("error", {}).get("code") == 10403


@pytest.mark.parametrize("front", HTTP_FRONTS)
def test_lists_and_calls_show_the_same_tools(host, front):
    with connect(host, "bob", "sample", front) as bob, connect(host, "alice", "sample", front) as alice:
        listing = bob.call("tools/list")["result"]
        assert [tool["name"] for tool in listing["tools"]] == ["add", "echo"]
        assert listing.get("cacheScope", "private") == "private"
        assert (bob.tool("add", a=1, b=2), bob.tool("echo", text="hi")) == ("3", "hi")
        before = int(alice.tool("count"))
        assert is_denied(bob.call("tools/call", {"name": "count"}))
        assert is_denied(bob.call("tools/call", {"name": "no-such-tool"}))
        assert int(alice.tool("count")) == before + 1


@pytest.mark.parametrize("front", HTTP_FRONTS)
def test_a_grant_of_some_tools_grants_nothing_else(host, front):
    with connect(host, "bob", "sample", front) as bob:
        assert bob.call("resources/list")["result"]["resources"] == bob.call("prompts/list")["result"]["prompts"] == []
        reference = {"ref": {"type": "ref/prompt", "name": "greet"}, "argument": {"name": "name", "value": ""}}
        for method, params in {
            "resources/read": {"uri": "test://bytes"},
            "resources/subscribe": {"uri": "test://bytes"},
            "subscriptions/listen": {"notifications": {"resourceSubscriptions": ["test://bytes"]}},
            "prompts/get": {"name": "greet"},
            "completion/complete": reference,
            "acme/anything": {},
        }.items():
            assert is_denied(bob.call(method, params)), method


def test_patterns_name_callers_servers_and_resources(host):
    with connect(host, "ci-7", "sample") as client:
        assert client.call("tools/list")["result"]["tools"] == []
        assert "result" in client.call("resources/read", {"uri": "test://bytes"})
        assert "result" in client.call("prompts/get", {"name": "greet"})
        for uri in ("test://other", "test://b/../other", "test://b/%2e%2e/other"):
            assert is_denied(client.call("resources/read", {"uri": uri}))


def test_a_server_that_is_not_granted_does_not_exist_for_the_caller(host):
    def endpoints(caller, path):
        response = Response("POST", host.url + path, handshake(), key_of(caller))
        assert response.status == 404
        return response.json()["error"]["data"]["endpoints"]

    assert endpoints("ci-7", "/vault/mcp") == endpoints("ci-7", "/mcp") == [f"{host.url}/sample/mcp"]
    assert endpoints("mallory", "/sample/mcp") == []
    assert list(Response("GET", f"{host.url}/ready", None, key_of("ci-7")).json()["servers"]) == ["sample"]


def test_scopes_grant_and_a_missing_one_is_asked_for(host):
    token = bearer(host.issuer.token(host.url, scope="read"))
    with Client("stateless", f"{host.url}/sample", headers=token) as client:
        assert client.tool("add", a=1, b=1) == "2"
        assert is_denied(client.call("tools/call", {"name": "count"}))
        for response in (
            client.post(client.message("tools/call", {"name": "echo"})),
            Response("POST", f"{host.url}/tasks/mcp", handshake(), token),
        ):
            assert response.status == 403
            assert 'error="insufficient_scope"' in response.headers["www-authenticate"]
            assert 'scope="write"' in response.headers["www-authenticate"]


def test_each_child_sees_only_its_callers_token_and_one_without_shuts_nobody_out(host):
    assert "error" in next(Response("POST", f"{host.url}/vault/mcp", handshake(), key_of("carol")).messages())
    for caller in ("alice", "bob"):
        for front in ("sessions", "stateless"):
            with connect(host, caller, "vault", front) as client:
                environment = json.loads(client.tool("inspect"))["env"]
                assert (environment["TOKEN"], environment["REGION"]) == (f"token-of-{caller}", "north")
                assert [value for value in environment.values() if "-of-" in value] == [f"token-of-{caller}"]
    assert "token-of-" not in host.log()


def test_a_task_on_a_shared_server_is_its_callers_alone(host):
    with connect(host, "alice", "tasks") as alice, connect(host, "bob", "tasks") as bob:
        task = {"taskId": alice.finish(alice.start("task"))["result"]["task"]["taskId"]}
        assert alice.call("tasks/get", task)["result"]["status"] == "working"
        assert "no such task" in bob.call("tasks/get", task)["error"]["message"]
        assert bob.call("tasks/list")["result"]["tasks"] == []


def test_an_edit_that_withdraws_a_grant_ends_the_callers_streams(host):
    with connect(host, "ci-7", "sample") as client, connect(host, "alice", "sample") as alice:
        inbox = client.subscribe()
        write_config(host.config, SERVERS, callers={name: rule for name, rule in CALLERS.items() if name != "ci-*"})
        try:
            assert inbox.next() is None
            assert client.ping() == 404
            assert alice.tool("add", a=1, b=1) == "2"
        finally:
            write_config(host.config, SERVERS, callers=CALLERS)
            wait_for(lambda: Response("POST", client.url, handshake(), key_of("ci-7")).status == 200)


@pytest.mark.parametrize(
    ("section", "told"),
    [
        ({"callers": {"a": {"servers": {"tasks": {"env": {"T": "x"}}}}}}, "shared between callers"),
        ({"callers": {"a": {"servers": {"sample": {"env": {"T": "x"}}}}}}, "shared between callers"),
        ({"callers": {"a": {"servers": {"vault": {"headers": {"T": "x"}}}}}}, 'takes "env"'),
        ({"callers": {"*": {"servers": {"vault": {"env": {"T": "x"}}}}}}, "Name both exactly"),
        ({"callers": {"a": {"servers": {"vault": {"env": {"T": "${NOT_SET}"}}}}}}, "NOT_SET is not set"),
        ({"callers": {"a": {"servers": {"sample": {"tool": ["add"]}}}}}, 'Did you mean "tools"'),
        ({"callers": {"a": {"servers": {"sample": {"tools": "add"}}}}}, "valid list"),
        ({"callers": {"a": {"servers": ["smaple"]}}}, 'Did you mean "sample"'),
        ({"callers": None}, "valid dictionary"),
        ({"caller": {}}, 'Did you mean "callers"'),
    ],
)
def test_a_mistake_in_the_policy_is_an_error_and_never_a_grant(tmp_path, section, told):
    with pytest.raises(StartError, match=told):
        FileSource(write_config(tmp_path / "mcp.json", SERVERS, **section))


def test_a_missing_mirrored_header_does_not_show_that_a_denied_tool_exists(host):
    params = {"name": "route", "arguments": {"region": "north"}}
    with connect(host, "bob", "sample", "stateless") as bob, connect(host, "alice", "sample", "stateless") as alice:
        assert alice.post(alice.message("tools/call", params)).status == 400
        assert is_denied(bob.call("tools/call", params))
