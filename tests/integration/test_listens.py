"""`subscriptions/listen` on a Python server is what it is under the SDK."""

import pytest

from tests.support.client import Client
from tests.support.host import serve
from tests.support.targets import SAMPLE, remote

GUARDED = """
from mcp.server.mcpserver import MCPServer
from mcp.shared.exceptions import MCPError

async def refuse(ctx, call_next):
    raise MCPError(403, "not for you")

server = MCPServer(middleware=[refuse])
"""


@pytest.fixture(scope="module")
def bases():
    with serve(SAMPLE) as host, remote() as under_the_sdk:
        yield host.url, under_the_sdk


def heard(base, wanted, count):
    with Client("stateless", base) as client:
        inbox = client.begin(client.message("subscriptions/listen", {"notifications": wanted}))
        first = inbox.next()
        for uri in ("test://other", "test://watched"):
            client.tool("touch", uri=uri)
        return [first, *(inbox.next() for _ in range(count))]


@pytest.mark.parametrize(
    ("wanted", "count"),
    [
        ({"toolsListChanged": True, "resourceSubscriptions": ["test://watched"]}, 3),
        ({"toolsListChanged": False, "promptsListChanged": True, "resourceSubscriptions": ["test://watched"]}, 1),
        ({"resourceSubscriptions": []}, 0),
        ({"resourceSubscriptions": "malformed"}, 0),
    ],
)
def test_a_listener_hears_the_same(bases, wanted, count):
    ours, the_sdks = (heard(base, wanted, count) for base in bases)
    assert ours == the_sdks


def test_a_servers_middleware_still_decides_who_may_listen(tmp_path):
    (tmp_path / "guarded.py").write_text(GUARDED)
    with serve(f"{tmp_path}/guarded.py:server") as host, Client("stateless", host.url) as client:
        assert client.call("subscriptions/listen", {"notifications": {}})["error"]["message"] == "not for you"
