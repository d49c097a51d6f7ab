"""A list of tools that is decoded once reads just as one that is decoded each time."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage.protocol import wire
from moorage.servers.channels import listings
from tests.support.values import json_values, seeded

TOOLS = [{"name": f"tool {number}", "description": "d" * 100} for number in range(50)]


def reply(request_id, result):
    return json.dumps({"jsonrpc": "2.0", "id": request_id, "result": result}).encode()


@seeded
@given(st.sampled_from(["result", "error", "params"]), json_values(), json_values(), st.booleans())
def test_any_long_message_that_mentions_tools_is_read_as_usual(name, request_id, more, as_batch):
    message = {name: {"tools": [*TOOLS, more], "more": more}, "id": request_id}
    data = json.dumps([message] if as_batch else message).encode()
    assert listings.decode(data) == listings.decode(data) == wire.decode(data)


@pytest.mark.parametrize("flaw", [b"\\ud83d", b"\xff", b'", "a": NaN, "b": "'])
def test_what_servers_get_wrong_is_forgiven_as_usual(flaw):
    data = reply(1, {"tools": TOOLS}).replace(b"tool 7", flaw)
    assert listings.decode(data) == wire.decode(data)


def test_a_repeated_list_is_decoded_once_and_each_reply_has_its_own_id_and_result():
    one, other = (listings.decode(reply(number, {"tools": TOOLS})) for number in (1, 2))
    one["result"]["_meta"] = {}
    assert other == {"jsonrpc": "2.0", "id": 2, "result": {"tools": TOOLS}}
    assert one["result"]["tools"] is other["result"]["tools"]
