"""The official clients list and call a Python server's tools on every front."""

import pytest

from tests.clients.official import CLIENTS, FRONTS, STATELESS, call, python, text_of
from tests.support.host import ROOT

SERVER = f"{ROOT}/tests/servers/conformance.py:server"


@pytest.mark.parametrize("front", FRONTS)
@pytest.mark.parametrize("client", CLIENTS)
async def test_a_client_lists_and_calls_tools(hosts, client, front):
    calls = [
        # In 2026-07-28 over HTTP, this argument also travels in a header, where it needs encoding.
        call("test_mirrored_header", region="Zürich ⚓\nharbour"),
        call("test_tool_with_logging"),
        call("test_multiple_content_types"),
        call("test_error_handling"),
    ]
    report = await client(hosts.address(front, SERVER), calls)

    assert report["protocolVersion"] == FRONTS[front]
    assert {made["name"] for made in calls} <= {tool["name"] for tool in report["tools"]}
    echoed, streamed, mixed, failed = report["results"]
    assert text_of(echoed) == "Zürich ⚓\nharbour"
    assert text_of(streamed) == "Logged three lines."
    assert [part["type"] for part in mixed["content"]] == ["text", "image", "resource"]
    assert failed["isError"]
    assert "intentionally" in text_of(failed)


async def test_a_client_that_negotiates_gets_the_newest_revision(hosts):
    report = await python(hosts.address("default", SERVER), [call("test_mirrored_header", region="north")])
    assert report["protocolVersion"] == STATELESS
    assert text_of(report["results"][0]) == "north"
