"""Logs are one record a line, name their session and call, and hold no payload or secret."""

import contextlib
import json
import os
import pty

import pytest

from tests.support.client import Client, handshake, request
from tests.support.host import key_of, keys_of, run
from tests.support.targets import SAMPLE, entry, plain, serve_all

ALICE = key_of("alice")


@pytest.fixture(scope="module")
def host():
    servers = {"python": {"python": SAMPLE}, "child": entry(plain())}
    with serve_all(servers, keys_of("alice") | {"MCP_LOG_LEVEL": "debug"}, ALICE) as host:
        yield host


def test_a_tools_failure_is_logged_as_json_with_its_session_and_call(host):
    with Client("sessions", f"{host.url}/python", headers=ALICE | {"x-request-id": "request-7"}) as client:
        reply = client.finish(client.start("fail"))
    assert reply["result"]["isError"] and "Traceback" not in json.dumps(reply)
    records = [json.loads(line) for line in host.log().splitlines()]
    (record,) = [record for record in records if "a private detail" in record.get("exception", "")]
    assert (record["server"], record["caller"], record["call"]) == ("python", "alice", "request-7")
    assert record["session"] and record["session"] in client.headers["mcp-session-id"]


@pytest.mark.parametrize("server", ["python", "child"])
def test_even_at_debug_no_payload_key_or_usable_session_id_is_logged(host, server):
    with Client("sessions", f"{host.url}/{server}", headers=ALICE) as client:
        client.finish(client.start("echo", request_id=f"id-{server}", text="a confidential payload"))
    host.logged(f"Sent a result, id 'id-{server}'")
    for secret in ("confidential", ALICE["x-api-key"], client.headers["mcp-session-id"]):
        assert secret not in host.log()


def test_on_a_terminal_logs_are_text_that_a_client_cannot_forge():
    messages = [handshake(), request(1, "x\nforged \x1b[2J")]
    ours, theirs = pty.openpty()
    script = "\n".join(map(json.dumps, messages))
    run("stdio", "--", *plain(), env={"MCP_LOG_LEVEL": "debug"}, input=script, stderr=theirs)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", 0) as terminal, contextlib.suppress(OSError):  # A closed terminal ends in EIO.
        while chunk := terminal.read(4096):
            shown += chunk
    assert b"Received x\\nforged \\x1b[2J" in shown and b"session=" in shown
    assert not shown.startswith(b"{") and b"\x1b" not in shown
