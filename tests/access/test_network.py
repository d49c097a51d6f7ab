"""Origins, addresses, and the pages that are for operators."""

import base64
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support.client import Response, handshake, status
from tests.support.host import key_of, keys_of, serve
from tests.support.mocks import Mock, QuietHandler
from tests.support.targets import SAMPLE

CALL_A_TOOL = """async ([url, headers, opening]) => {
  headers = {...headers, "content-type": "application/json", accept: "application/json"};
  try {
    const opened = await fetch(url, {method: "POST", headers, body: JSON.stringify(opening)});
    headers["mcp-session-id"] = opened.headers.get("mcp-session-id");
    const call = {jsonrpc: "2.0", id: 1, method: "tools/call", params: {name: "add", arguments: {a: 2, b: 3}}};
    const reply = await (await fetch(url, {method: "POST", headers, body: JSON.stringify(call)})).json();
    return reply.result.content[0].text;
  } catch (error) { return error.name; }
}"""


class Blank(QuietHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("content-type", "text/html")
        self.end_headers()


def test_a_page_calls_a_tool_from_an_allowed_origin_and_is_blocked_from_another():
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    with (
        Mock(Blank) as allowed,
        Mock(Blank) as other,
        serve(SAMPLE, env=keys_of("web") | {"MOORAGE_ALLOWED_ORIGINS": allowed.url}) as host,
        sync_playwright() as playwright,
    ):
        page = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"]).new_page()
        outcomes = []
        for origin in (allowed.url, other.url):
            page.goto(origin)
            outcomes.append(page.evaluate(CALL_A_TOOL, [host.mcp, key_of("web"), handshake()]))
        assert outcomes == ["5", "TypeError"]
        refused = Response("POST", host.mcp, handshake(), {"origin": allowed.url})
        assert (refused.status, refused.headers["access-control-allow-origin"]) == (401, allowed.url)


@pytest.mark.parametrize(
    ("proxies", "forwarded_for", "expected"),
    [
        ("", "203.0.113.5", 403),
        ("127.0.0.1", "203.0.113.5", 200),
        ("127.0.0.1", "203.0.113.5, 198.51.100.1", 403),
        ("127.0.0.1,198.51.100.0/24", "192.0.2.1, 203.0.113.5, 198.51.100.1", 200),
        ("127.0.0.1", "not an address", 403),
    ],
)
def test_forwarded_addresses_count_only_from_named_proxies(proxies, forwarded_for, expected):
    with serve(SAMPLE, env={"MOORAGE_ALLOWED_IPS": "203.0.113.0/24", "MOORAGE_TRUSTED_PROXIES": proxies}) as host:
        headers = {"x-forwarded-for": forwarded_for}
        assert status(host.mcp, headers, "POST", handshake()) == status(host.sse, headers) == expected
        assert (status(host.sse), status(f"{host.url}/metrics"), status(f"{host.url}/health")) == (403, 403, 200)


@pytest.mark.parametrize("auth", ["auto", "off"])
def test_operators_pages_are_closed_to_the_public_and_to_ordinary_callers(auth):
    password = base64.b64encode(f"anybody:{key_of('operator')['x-api-key']}".encode()).decode()
    with serve(SAMPLE, env=keys_of("alice", "operator") | {"MOORAGE_AUTH": auth}) as host:
        for url in (f"{host.url}/metrics", f"{host.url}/console"):
            assert status(url) == (200 if auth == "off" else 401)
            assert status(url, {"x-forwarded-for": "203.0.113.5"}) == status(url, {"host": "evil.example"}) == 401
            assert status(url, key_of("alice")) == 403
            assert status(url, key_of("operator")) == status(url, {"authorization": f"Basic {password}"}) == 200
