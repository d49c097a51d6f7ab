"""Any bytes are either a message or a refusal, and any value crosses the wire unchanged."""

import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage.protocol import wire
from moorage.protocol.errors import HostError
from moorage.protocol.lines import EDGE_BYTES, Lines, Oversized
from tests.support.values import json_values, seeded

FIELDS = st.sampled_from(["id", "method", "params", "result", "error"])
MESSAGE = b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"caf\xc3\xa9","arguments":{"a":[1.5]}}}'


@seeded
@given(json_values())
def test_a_value_crosses_as_one_line_unchanged(value):
    line = wire.encode(value)
    assert b"\n" not in line
    assert repr(wire.parse(line)) == repr(wire.decode(line)) == repr(json.loads(line)) == repr(value)


@seeded
@given(json_values(st.text(st.sampled_from('a"\n\ud83d🙂'), max_size=3)))
def test_a_servers_broken_text_is_relayed_unchanged(value):
    assert json.loads(wire.encode(wire.decode(json.dumps(value).encode()))) == value


@pytest.mark.parametrize("number", [b"NaN", b"-Infinity", b"1e999"])
@pytest.mark.parametrize("text", [b"whole", rb"\ud83d"])
def test_a_number_that_json_lacks_is_relayed_as_null(number, text):
    assert json.loads(wire.encode(wire.decode(b'[%b,"%b"]' % (number, text))))[0] is None


@seeded
@given(st.integers(0, len(MESSAGE)), st.integers(0, 3), st.binary(max_size=3))
def test_a_damaged_message_is_read_as_the_standard_library_reads_it_or_refused(at, cut, patch):
    data = MESSAGE[:at] + patch + MESSAGE[at + cut :]
    try:
        expected = json.loads(data.decode())
    except ValueError:
        with pytest.raises(HostError, match="not valid"):
            wire.parse(data)
    else:
        assert wire.parse(data) == expected


@seeded
@given(st.dictionaries(FIELDS, json_values()))
def test_a_message_that_passes_the_check_is_safe_to_route(fields):
    try:
        message = wire.check({"jsonrpc": "2.0"} | fields)
    except HostError as refusal:
        assert refusal.status == 400
        return
    assert type(message.get("id")) in (str, int, type(None))
    if "method" in message:
        assert isinstance(message["method"], str) and isinstance(message.get("params"), dict | None)
        assert message.get("id", "absent") is not None
    else:
        assert isinstance(message.get("result"), dict) or "code" in message["error"]


def test_a_request_with_a_null_id_is_refused_whatever_else_it_holds():
    with pytest.raises(HostError, match='"id"'):
        wire.check({"jsonrpc": "2.0", "id": None, "method": "ping", "error": {}})


@seeded
@given(
    st.lists(st.builds(bytes.__mul__, st.sampled_from([b"a", b"bc\r", b"\xff\0"]), st.integers(0, 400)), max_size=6),
    st.lists(st.integers(0, 3000), max_size=8),
    st.integers(EDGE_BYTES, 600),
)
def test_lines_are_the_same_however_they_are_chunked(lines, cuts, limit):
    data = b"".join(line + b"\n" for line in lines)
    edges = [0, *sorted(cuts), len(data) + 3000]
    framing = Lines(limit)
    found = [line for start, end in itertools.pairwise(edges) for line in framing.feed(data[start:end])]
    assert found == [line if len(line) <= limit else Oversized(line[:EDGE_BYTES], line[-EDGE_BYTES:]) for line in lines]
