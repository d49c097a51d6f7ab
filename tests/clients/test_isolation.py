"""Clients that negotiate as they please do not share a sessions-era child, even under one key."""

import pytest

from tests.clients.official import SESSIONS, STATELESS, call, connect, python, text_of, typescript
from tests.support.node import node_command

# server-everything keeps this switch in its process, and says which way it went.
TOGGLE = "toggle-subscriber-updates"
NEGOTIATING = [(python, "default"), (typescript, "default"), (typescript, "auto")]


def address(hosts, front, *flags):
    return hosts.address(front, *flags, "--", *node_command("mcp-server-everything"))


async def toggle(client):
    return (await client.call_tool(TOGGLE, {})).content[0].text


@pytest.mark.parametrize(("other_client", "front"), NEGOTIATING)
async def test_two_connected_clients_each_keep_their_own_state(hosts, other_client, front):
    async with connect(address(hosts, "default")) as first:
        assert (await toggle(first)).startswith("Started")
        other = await other_client(address(hosts, front), [call(TOGGLE)] * 3)
        assert [text_of(result).split()[0] for result in other["results"]] == ["Started", "Stopped", "Started"]
        assert (await toggle(first)).startswith("Stopped")
        assert first.protocol_version == other["protocolVersion"] == SESSIONS


@pytest.mark.parametrize(("client", "front"), NEGOTIATING)
async def test_a_client_does_not_inherit_the_state_of_one_that_has_left(hosts, client, front):
    for _ in range(2):
        report = await client(address(hosts, front), [call(TOGGLE)])
        assert text_of(report["results"][0]).startswith("Started")


async def test_the_same_probe_sees_the_other_client_when_the_child_is_shared(hosts):
    shared = address(hosts, "default", "--isolation", "shared")
    async with connect(shared) as first:
        assert (await toggle(first)).startswith("Started")
        other = await typescript(shared, [call(TOGGLE)])
    assert text_of(other["results"][0]).startswith("Stopped")


async def test_a_client_pinned_to_the_stateless_revision_needs_caller_isolation(hosts):
    with pytest.raises(AssertionError, match="2026-07-28"):
        await typescript(address(hosts, "stateless"), [])
    report = await typescript(address(hosts, "stateless", "--isolation", "caller"), [call(TOGGLE)])
    assert report["protocolVersion"] == STATELESS
    assert text_of(report["results"][0]).startswith("Started")
