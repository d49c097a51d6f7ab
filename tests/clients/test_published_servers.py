"""Published stdio servers give the same answers through every front as they do on a pipe."""

import json
import re

import mcp_types as types
import pytest

from tests.clients.official import CLIENTS, FRONTS, SESSIONS, STATELESS, connect, direct, plain, typescript
from tests.clients.published import SERVERS
from tests.support.node import node_command

# What one era's wire has and the other's lacks.
ENVELOPE = {"_meta", "resultType", "ttlMs", "cacheScope", "execution"}
# The time server's answers name the day, which may change between two runs.
TODAY = re.compile(r"\d{4}-\d\d-\d\d(?=T)|\b(Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b")


def comparable(answers, front):
    ignored = ENVELOPE if FRONTS[front] == STATELESS else ()
    kept = [{name: value for name, value in answer.items() if name not in ignored} for answer in answers]
    return json.loads(TODAY.sub("today", json.dumps(kept)))


@pytest.fixture(scope="module", params=SERVERS)
def server(request, tmp_path_factory):
    return request.param(tmp_path_factory.mktemp(request.param.__name__))


@pytest.fixture(scope="module", params=CLIENTS)
def client(request):
    return request.param


@pytest.fixture(scope="module")
async def on_a_pipe(server, client):
    report = await client(direct(server.command), server.calls)
    for (made, expected), result in zip(server.trials, report["results"], strict=True):
        assert expected in str(result), made
    # A 2026-07-28 client has no handshake, so Moorage makes its own with an older child and declares all that
    # it can relay. Some servers then list more tools.
    capable = await client(direct(server.command), [], capable=True)
    return {"results": report["results"], "tools": {SESSIONS: report["tools"], STATELESS: capable["tools"]}}


@pytest.mark.parametrize("front", FRONTS)
async def test_tools_and_their_answers_are_unchanged(hosts, server, client, on_a_pipe, front):
    # The TypeScript client insists on `server/discover`, which the default mode declines for an older child.
    mode = ["--isolation", "caller"] if client is typescript and FRONTS[front] == STATELESS else []
    report = await client(hosts.address(front, *mode, "--", *server.command), server.calls)

    assert report["protocolVersion"] == FRONTS[front]
    assert comparable(report["tools"], front) == comparable(on_a_pipe["tools"][FRONTS[front]], front)
    assert comparable(report["results"], front) == comparable(on_a_pipe["results"], front)


async def tour(address):
    """What server-everything offers beyond plain calls, as a client that can be asked things sees it."""
    events = []

    async def on_progress(done, total, message):
        events.append({"progress": done, "total": total})

    async def on_elicitation(context, params):
        events.append({"asked": params.message, "schema": params.requested_schema})
        return types.ElicitResult(action="accept", content={"name": "Grace"})

    async def on_sampling(context, params):
        events.append({"sampled": [plain(message) for message in params.messages]})
        return types.CreateMessageResult(role="assistant", model="test", content=types.TextContent(text="Ahoy"))

    async with connect(address, elicitation_callback=on_elicitation, sampling_callback=on_sampling) as client:
        resources = await client.list_resources()
        prompt = types.PromptReference(name="completable-prompt")
        answers = [
            resources,
            await client.read_resource(resources.resources[0].uri),
            await client.list_resource_templates(),
            await client.list_prompts(),
            await client.get_prompt("args-prompt", {"city": "Oslo"}),
            await client.complete(prompt, {"name": "department", "value": "E"}),
            await client.call_tool(
                "trigger-long-running-operation", {"duration": 0.15, "steps": 3}, progress_callback=on_progress
            ),
            await client.call_tool("trigger-elicitation-request", {}),
            await client.call_tool("trigger-sampling-request", {"prompt": "Greet me"}),
        ]
    return [*map(plain, answers), *events]


@pytest.fixture(scope="module")
async def tour_on_a_pipe():
    answers = await tour(direct(node_command("mcp-server-everything")))
    for expected in ("Oslo", "Engineering", "'progress': 3", "Grace", "Greet me", "Ahoy"):
        assert expected in str(answers)
    return answers


@pytest.mark.parametrize("front", FRONTS)
async def test_resources_prompts_progress_and_questions_are_unchanged(hosts, tour_on_a_pipe, front):
    answers = await tour(hosts.address(front, "--", *node_command("mcp-server-everything")))
    assert comparable(answers, front) == comparable(tour_on_a_pipe, front)
