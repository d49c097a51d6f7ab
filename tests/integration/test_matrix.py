"""Any client reaches any server: every feature, for each front, each era of server and each kind of server."""

import contextlib
import json
import sys

import pytest

from tests.support.client import ANSWERS, HTTP_FRONTS, META, Client, stdio, text_of
from tests.support.host import serve, wait_for
from tests.support.targets import SAMPLE, entry, plain, remote, write_config

SERVERS = [
    "python", "child-old", "child-new", "child-both", "shared-old", "shared-new",
    "remote-old", "remote-new", "remote-both", "remote-sse",
]  # fmt: skip
STDIO_SERVERS = ["python", "child-old", "child-new", "remote-old"]
CELLS = [(front, server) for front in HTTP_FRONTS for server in SERVERS]
CELLS += [(front, server) for front in ("stdio", "stdio-modern") for server in STDIO_SERVERS]


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        urls = {kind: stack.enter_context(remote(kind)) for kind in ("old", "new", "both", "sse")}
        servers = {
            "python": {"python": SAMPLE},
            "child-both": entry([sys.executable, "tests/servers/sample.py"]),
            **{f"child-{era}": entry(plain(era)) for era in ("old", "new")},
            **{f"shared-{era}": entry(plain(era), isolation="shared") for era in ("old", "new")},
            **{f"remote-{kind}": {"url": f"{url}/{'sse' if kind == 'sse' else 'mcp'}"} for kind, url in urls.items()},
        }
        yield write_config(tmp_path_factory.mktemp("matrix") / "mcp.json", servers)


@pytest.fixture(scope="module")
def host(config):
    with serve("--config", config) as host:
        yield host


@pytest.fixture(scope="module", params=CELLS, ids="/".join)
def client(request, config, host):
    front, server = request.param
    with contextlib.ExitStack() as stack:
        if front in HTTP_FRONTS:
            base = f"{host.url}/{server}"
        else:
            base = stack.enter_context(stdio("--config", config, "--server", server))
        yield stack.enter_context(Client(front, base))


def test_tools_are_listed_and_called(client):
    listing = client.call("tools/list")["result"]
    assert "add" in [tool["name"] for tool in listing["tools"]]
    assert client.tool("add", a=2, b=3) == "5"
    assert client.tool("echo", text="你好 🙂\n") == "你好 🙂\n"


def test_results_have_the_shape_of_the_clients_era(client):
    listing = client.call("tools/list")["result"]
    present = {"resultType", "ttlMs", "cacheScope"} & listing.keys()
    assert present == ({"resultType", "ttlMs", "cacheScope"} if client.modern else set())


def test_resources_prompts_and_completion(client):
    assert client.call("resources/read", {"uri": "test://bytes"})["result"]["contents"][0]["blob"] == "AAH/"
    assert client.call("prompts/get", {"name": "greet"})["result"]["messages"][0]["content"]["text"] == "Hello"
    partial = {"ref": {"type": "ref/prompt", "name": "greet"}, "argument": {"name": "name", "value": "A"}}
    assert client.call("completion/complete", partial)["result"]["completion"]["values"] == ["Ada"]


def test_errors_have_the_code_of_the_clients_era(client):
    code = client.call("resources/read", {"uri": "test://missing"})["error"]["code"]
    assert code == -32602 if client.modern else code in (-32002, -32602)
    assert client.call("no/such")["error"]["code"] == -32601


def test_progress_comes_in_order_under_the_clients_token(client):
    call = client.start("steps", count=50)
    assert text_of(client.finish(call)) == "done"
    reports = [(event["params"]["progressToken"], event["params"]["progress"]) for event in call.events]
    assert reports == [(call.message["id"], step) for step in range(1, 51)]


def test_logs_reach_a_client_that_asked_for_them(client):
    def logs(**meta):
        call = client.begin(client.message("tools/call", {"name": "log"}, **meta))
        client.finish(call)
        return [event["params"]["data"] for event in call.events]

    if client.modern:
        assert (logs(), logs(logLevel="error")) == ([], ["an error"])
    assert logs(**({"logLevel": "debug"} if client.modern else {})) == ["an info", "an error"]


@pytest.mark.parametrize(("tool", "method"), list(zip(("ask", "sample", "roots"), ANSWERS, strict=True)))
def test_the_servers_question_is_answered(client, tool, method):
    if tool == "roots" and "/shared-old/" in f"{client.base}/":  # It would keep them, and apply them to other callers.
        assert "callers share" in str(client.finish(client.start(tool)))
    else:
        assert json.loads(client.tool(tool)) == ANSWERS[method]


def test_a_cancelled_call_stops(client, tmp_path):
    call = client.hold(tmp_path / "gate")
    client.cancel(call)
    wait_for((tmp_path / "gate.cancelled").exists)
    assert client.tool("add", a=1, b=1) == "2"


def test_a_large_result_arrives_whole(client):
    assert client.tool("big", size=2_000_000) == "x" * 2_000_000


def test_subscribers_hear_of_changes(client):
    uri = f"test://{client.front}"
    inbox = client.subscribe(uri)
    client.tool("touch", uri=uri)
    heard = {message["method"]: message.get("params", {}) for message in (inbox.next(), inbox.next())}
    assert heard.keys() == {"notifications/resources/updated", "notifications/tools/list_changed"}
    update = heard["notifications/resources/updated"]
    assert update["uri"] == uri
    assert update.get("_meta", {}).get(META + "subscriptionId") == (inbox.message["id"] if client.modern else None)
    if client.modern:
        client.cancel(inbox)
