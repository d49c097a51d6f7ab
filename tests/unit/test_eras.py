"""Translation between eras touches only what differs, and takes any shape that a server may send."""

import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage.protocol import wire
from moorage.servers.relay import eras
from tests.support.values import json_values, seeded

METHODS = st.sampled_from(["tools/call", "resources/read", "prompts/list", "acme/unheard"])
NOVEL = st.dictionaries(st.text("abc", min_size=1, max_size=3), json_values(), max_size=3)
WITH_META = st.builds(lambda rest, meta: rest | ({"_meta": meta} if meta else {}), NOVEL, NOVEL)
KNOWN = ["_meta", "capabilities", "extensions", "tools", "outputSchema", "type", "structuredContent", "params", "mode"]
KNOWN += ["protocolVersion", "elicitation", "resources", "subscribe", "resourceSubscriptions", "code", wire.SERVER_KEY]
MISSHAPEN = st.dictionaries(st.sampled_from(KNOWN), json_values(st.sampled_from(KNOWN)), max_size=5)


@seeded
@given(METHODS, WITH_META)
def test_a_result_survives_a_trip_to_the_new_era_and_back(method, result):
    new = eras.result_for_new_client(method, result, {"name": "old"})
    assert new["resultType"] == "complete"
    assert ("ttlMs" in new) == (method in ("resources/read", "prompts/list"))
    assert eras.result_for_old_client(method, new, wrap=False) == result


@seeded
@given(WITH_META, NOVEL, st.sampled_from([None, *eras.LOG_LEVELS]))
def test_params_survive_gaining_and_losing_the_envelope(params, capabilities, level):
    enveloped = eras.with_meta(params, eras.envelope({"capabilities": capabilities}, level))
    assert enveloped["_meta"][wire.CAPABILITIES_KEY] == capabilities
    assert eras.params_for_old_server(enveloped) == params


@seeded
@given(MISSHAPEN, MISSHAPEN)
def test_any_shape_is_translated_without_being_changed(value, other):
    before = copy.deepcopy((value, other))
    translated = [
        eras.result_for_new_client("tools/list", value, other),
        eras.result_for_old_client("tools/list", value | {"tools": [other, 1]}, wrap=False),
        eras.result_for_old_client("tools/call", value, wrap=True),
        eras.discovery_from_handshake(value),
        eras.handshake_for(eras.handshake_from_discovery(value), other),
        eras.error_for_new_client(value),
        eras.honoured_filter(value, other),
        eras.can_answer(value, "elicitation/create", other),
        eras.question_for_old_client(value, "id"),
    ]
    assert wire.parse(wire.encode(translated)) == translated
    assert (value, other) == before


@seeded
@given(json_values(), st.sampled_from(["array", "string", "object"]))
def test_an_old_client_gets_structured_output_in_the_shape_of_the_schema_it_was_shown(value, kind):
    tool = {"name": "t", "outputSchema": {"type": kind}}
    value = {"inner": value} if kind == "object" else value
    (shown,) = eras.result_for_old_client("tools/list", {"tools": [tool]}, wrap=False)["tools"]
    result = eras.result_for_old_client("tools/call", {"structuredContent": value}, wrap=eras.has_bare_output(tool))
    assert shown["outputSchema"]["type"] == "object"
    assert result["structuredContent"] == ({"result": value} if shown != tool else value)


@pytest.mark.parametrize(
    ("client", "server", "agreed"),
    [("2025-03-26", "2025-11-25", "2025-03-26"), ("2025-11-25", "2024-11-05", "2024-11-05"), ("9", "2025-06-18", None)],
)
def test_a_shared_handshake_is_in_the_newest_revision_that_both_speak(client, server, agreed):
    assert eras.handshake_for({"protocolVersion": server}, client)["protocolVersion"] == (agreed or server)
