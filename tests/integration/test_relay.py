"""The relay changes nothing that it need not, and never guesses which client a message is for."""

import json

import pytest

from tests.support.client import MODERN, Client, Response, host_error, refusal, text_of
from tests.support.host import key_of, keys_of, serve, wait_for
from tests.support.targets import SAMPLE, entry, plain, serve_all

ALICE, BOB = key_of("alice"), key_of("bob")
RELAYED = {
    "own": entry(plain()),
    "old": entry(plain(), isolation="shared"),
    "new": entry(plain("new"), isolation="shared"),
}


@pytest.fixture(scope="module")
def host():
    # A cancelled call casts doubt on the next one's questions, so tests of that have servers of their own.
    apart = dict.fromkeys(("cancels", "crowded", "held"), RELAYED["old"])
    apart["union"] = entry(plain("new", "union"), isolation="shared")
    with serve_all(RELAYED | apart | {"python": {"python": SAMPLE}}, keys_of("alice", "bob"), ALICE) as host:
        yield host
        assert "Traceback" not in host.log()


@pytest.fixture(scope="module", params=[(f, s) for f in ("sessions", "stateless") for s in RELAYED], ids="/".join)
def client(request, host):
    front, server = request.param
    with Client(front, f"{host.url}/{server}", headers=ALICE) as client:
        yield client


def connect(host, server, key=ALICE, front="sessions", **options):
    return Client(front, f"{host.url}/{server}", headers=key, **options)


def test_pages_follow_the_servers_cursor(client):
    first = client.call("tools/list")["result"]
    second = client.call("tools/list", {"cursor": first["nextCursor"]})["result"]
    assert [tool["name"] for tool in first["tools"] + second["tools"]] == ["add", "route"]
    assert "nextCursor" not in second


def test_an_unknown_method_carries_any_value_both_ways(client):
    novel = {"big": 2**200 + 1, "odd": -(2**63) - 1, "floats": [0.1, 1e-300, 1.0], "null": None, "\u2028\0": [{}]}
    assert repr(client.call("acme/unheard", {"novel": novel})["result"]["heard"]) == repr(novel)


def test_unknown_fields_of_results_and_errors_pass(client):
    result = client.finish(client.start("raw", json='"result":{"content":[],"novel":1,"_meta":{"acme/x":2}}'))["result"]
    assert (result["novel"], result["_meta"]["acme/x"]) == (1, 2)
    error = {"code": 7, "message": "no", "data": [1], "novel": True}
    assert client.finish(client.start("raw", json=f'"error":{json.dumps(error)}'))["error"] == error


def test_half_an_emoji_in_a_result_arrives_as_it_was_sent(client):
    assert client.tool("raw", json=r'"result":{"content":[{"type":"text","text":"cut \ud83d"}]}') == "cut \ud83d"


def test_a_result_with_a_byte_that_is_not_utf8_still_arrives(client):
    line = '{"jsonrpc":"2.0","id":ID,"result":{"content":[{"type":"text","text":"caf\xe9"}]}}\r\n'
    assert client.tool("bytes", latin1=line) == "caf\ufffd"


@pytest.mark.parametrize("request_id", ["", "7", 0, -1, 2**63])
def test_any_id_comes_back_as_it_was(client, request_id):
    reply = client.finish(client.start("steps", request_id, count=1))
    assert repr(reply["id"]) == repr(request_id)


@pytest.mark.parametrize("server", ["own", "old"])
def test_an_unknown_notification_reaches_the_server(host, server):
    with connect(host, server) as client:
        client.send({"jsonrpc": "2.0", "method": "notifications/acme/unheard"})
        assert "notifications/acme/unheard" in json.loads(client.tool("inspect"))["told"]


@pytest.mark.parametrize(("server", "front"), [("own", "sessions"), ("old", "sessions"), ("new", "stateless")])
def test_a_task_is_seen_by_its_caller_alone(host, server, front):
    with connect(host, server, ALICE, front) as alice, connect(host, server, BOB, front) as bob:
        made = alice.finish(alice.start("task"))["result"]
        task = {"taskId": made.get("task", made)["taskId"]}
        assert alice.call("tasks/get", task)["result"]["status"] == "working"
        assert task["taskId"] in str(alice.call("tasks/list")) and task["taskId"] not in str(bob.call("tasks/list"))
        if server != "own":
            assert "no such task" in host_error(bob.call("tasks/get", task))


@pytest.mark.parametrize("server", ["old", "new", "python"])
@pytest.mark.parametrize(("sent", "status"), [("eu", 200), ("us", 400), (None, 400)])
def test_an_mcp_param_header_must_match_its_argument(host, server, sent, status):
    message = connect(host, server, front="stateless").message(
        "tools/call", {"name": "route", "arguments": {"region": "eu"}}
    )
    headers = ALICE | {"mcp-protocol-version": MODERN, "mcp-method": "tools/call", "mcp-name": "route"}
    response = Response(
        "POST", f"{host.url}/{server}/mcp", message, headers | ({"mcp-param-region": sent} if sent else {})
    )
    reply = list(response.messages())[-1]
    assert response.status == status
    assert text_of(reply) == "eu" if status == 200 else reply["error"]["code"] == -32020


@pytest.mark.parametrize("server", ["old", "new"])
def test_every_client_hears_of_a_list_change_and_only_subscribers_of_an_update(host, server):
    clients = [connect(host, server, key, front) for front in ("sessions", "stateless") for key in (ALICE, BOB)]
    inboxes = [client.subscribe(uri) for client, uri in zip(clients, ["test://a", "test://b"] * 2, strict=True)]
    clients[0].tool("touch", uri="test://a")
    clients[0].tool("touch", uri="test://b")
    for client, inbox, uri in zip(clients, inboxes, ["test://a", "test://b"] * 2, strict=True):
        with client:
            heard = [inbox.next().get("params", {}).get("uri", "list") for _ in range(3)]
            assert sorted(heard) == ["list", "list", uri]


@pytest.mark.parametrize("front", ["sessions", "stateless"])
def test_with_two_clients_calls_in_flight_a_question_is_refused_and_a_log_is_ours(host, front, tmp_path):
    with connect(host, "crowded", ALICE, front) as alice, connect(host, "crowded", BOB, front) as bob:
        held = bob.hold(tmp_path / "gate")
        asking = alice.start("ask")
        assert "cannot tell which client" in alice.finish(asking)["result"]["content"][0]["text"]
        logging = alice.begin(alice.message("tools/call", {"name": "log"}, logLevel="debug"))
        alice.finish(logging)
        (tmp_path / "gate").touch()
        bob.finish(held)
        assert asking.events == logging.events == held.events == []
        assert host.logged("an error")["server"] == "crowded"
        assert "Ada" in alice.tool("ask")


def test_the_question_of_a_cancelled_call_goes_to_no_other_session(host, tmp_path):
    with connect(host, "cancels") as first, connect(host, "cancels") as second:
        held = second.hold(tmp_path / "held")
        late = first.start("ask_late", gate=str(tmp_path / "late"))
        late.until("notifications/progress")
        first.cancel(late)
        (tmp_path / "late").touch()
        answer = tmp_path / "late.answer"
        wait_for(lambda: not held.empty() or (answer.exists() and answer.read_text()))
        assert held.empty() and "cannot tell which client" in answer.read_text()
        (tmp_path / "held").touch()


@pytest.mark.parametrize("front", ["sessions", "stateless"])
def test_a_client_is_not_asked_what_it_cannot_answer(host, front):
    with connect(host, "held", front=front, capabilities={}) as client:
        assert "does not support elicitation" in str(client.finish(client.start("ask")))


def test_a_held_question_is_answered_only_by_its_caller_and_only_once(host):
    with connect(host, "held", ALICE, "stateless") as alice, connect(host, "held", BOB, "stateless") as bob:
        call = alice.start("ask")
        asked = call.next()["result"]
        assert "requestState" in host_error(bob.finish(bob.retry(call, asked)))
        forged = asked | {"requestState": asked["requestState"][:-2]}
        assert "requestState" in host_error(alice.finish(alice.retry(call, forged)))
        assert "Ada" in text_of(alice.finish(alice.retry(call, asked)))
        assert "requestState" in host_error(alice.finish(alice.retry(call, asked)))


def test_a_call_whose_question_was_abandoned_may_still_be_the_asker_until_it_times_out():
    with serve("--isolation", "shared", "--", *plain(), env={"MOORAGE_CALL_TIMEOUT_SECONDS": 2}) as host:
        gone, other = Client("stateless", host.url), Client("sessions", host.url)
        call = gone.start("ask")
        asked = call.next()["result"]
        assert "cannot tell which client" in str(other.finish(other.start("ask")))
        wait_for(lambda: "Ada" in str(other.finish(other.start("ask"))))
        assert "has expired" in host_error(gone.finish(gone.retry(call, asked)))


def test_each_session_of_a_shared_server_has_its_own_log_level(host):
    with connect(host, "held") as quiet, connect(host, "held") as curious:
        quiet.call("logging/setLevel", {"level": "error"})
        for client, expected in ((quiet, ["an error"]), (curious, ["an info", "an error"])):
            client.finish(call := client.start("log"))
            assert [event["params"]["data"] for event in call.events] == expected


@pytest.mark.parametrize("server", ["old", "new"])
def test_a_method_of_the_other_era_is_not_found(host, server):
    with connect(host, server, front="stateless") as new, connect(host, server) as old:
        assert "ping" in refusal(new.post(new.message("ping")), 404)
        reply = old.call("subscriptions/listen")
        assert reply["error"]["code"] == -32601 and "subscriptions/listen" in host_error(reply)


def test_a_session_cannot_hand_a_server_a_request_state(host):
    forged = {"name": "ask", "requestState": "asked", "inputResponses": {"it": {"action": "accept"}}}
    with connect(host, "new") as client:
        assert "requestState is invalid" in host_error(client.call("tools/call", forged))


def test_a_question_of_one_callers_task_is_not_put_to_another(host):
    with connect(host, "old") as alice, connect(host, "old", BOB) as bob:
        task_id = alice.finish(alice.start("task"))["result"]["task"]["taskId"]
        assert "cannot tell which client" in str(bob.finish(bob.start("ask", for_task=task_id)))
        assert "Ada" in alice.tool("ask", for_task=task_id)


def test_a_result_fits_the_schema_shown_to_a_session_even_if_this_instance_never_listed_it(host):
    with connect(host, "union") as client:
        reply = client.finish(client.start("raw", json='"result":{"content":[],"structuredContent":{"a":1}}'))
        assert reply["result"]["structuredContent"] == {"result": {"a": 1}}
        assert client.call("tools/list")["result"]["tools"][0]["outputSchema"]["required"] == ["result"]
