"""Servers that break the protocol, and what doctor must not do whatever a server says."""

import pytest

from tests.doctor.faulty import HELLO, TOOL, answer, faulty
from tests.doctor.reports import KEY, WITH_KEY, doctor, invoke

METADATA = "/.well-known/oauth-protected-resource/mcp"
PAGE = "https://app.example.com"


def with_results(results):
    return faulty(lambda request, message: answer(message, results))


def test_a_lax_server_gets_warnings_and_no_tool_call():
    with with_results({}) as server:
        report = doctor(server.mcp, "--idle", 1)
    assert (report.named("failed"), report.named("warning")) == (set(), {"host", "origin"}), report
    assert {"streaming", "idle", "call"} <= report.named("not made")
    methods = {request.message.get("method") for request in server.seen}
    assert "tools/list" in methods
    assert "tools/call" not in methods


def test_ids_that_come_back_as_another_type():
    def respond(request, message):
        return answer(message | {"id": str(message["id"])} if "id" in message else message)

    with faulty(respond) as server:
        assert "Id 0 was answered as '0', of type str" in doctor(server.mcp).only_failure("ids", "server")[0]


@pytest.mark.parametrize(
    ("result", "words"),
    [
        ({"tools": [TOOL, TOOL]}, "listed 2 times"),
        ({"tools": [{"name": "bare"}]}, "'bare': its inputSchema needs"),
        ({"tools": [TOOL | {"outputSchema": {"properties": {"a": {"type": "text"}}}}]}, "$.properties.a.type"),
        ({"tools": [TOOL | {"inputSchema": {"type": "object", "$schema": []}}]}, "is invalid"),
        ({"tools": [TOOL | {"inputSchema": {"type": "object", "x-mcp-header": "A"}}]}, "x-mcp-header"),
        ({"tools": "none"}, "not a list"),
        ({"tools": [], "nextCursor": "again"}, "never end"),
    ],
)
def test_a_bad_tool_list(result, words):
    with with_results({"tools/list": result}) as server:
        assert words in doctor(server.mcp).only_failure("tools", "server")[0]


@pytest.mark.parametrize(
    ("change", "words"), [({"protocolVersion": "1.0"}, "'1.0'"), ({"serverInfo": None}, "no serverInfo")]
)
def test_a_bad_handshake(change, words):
    with with_results({"initialize": HELLO | change}) as server:
        assert words in doctor(server.mcp).only_failure("handshake", "server")[0]


def test_a_gateway_that_times_out_before_the_test_stream_begins():
    def respond(request, message):
        if request.path == "/health":
            return 200, {}, {"service": "moorage"}
        return (504, {}, "Gateway Timeout") if request.path.startswith("/probe") else answer(message)

    with faulty(respond) as server:
        assert "HTTP 504" in doctor(server.mcp).only_failure("streaming", "proxy")[0]


def test_a_web_page_is_not_taken_for_an_endpoint():
    with faulty(lambda *_: (200, {"content-type": "text/html"}, "<title>Sign in</title>")) as server:
        assert "'Sign in'" in doctor(server.mcp).only_failure("path", "client")[0]


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        ({}, "passed", "issuer.example.com"),
        ({"resource": "http://service:3000/mcp"}, "failed", "not this URL"),
        ({"authorization_servers": []}, "failed", "no authorization server"),
        (None, "failed", "HTTP 404"),
    ],
)
def test_oauth_metadata(change, status, words):
    def respond(request, message):
        if request.path == METADATA:
            document = {"resource": server.mcp, "authorization_servers": ["https://issuer.example.com"]}
            return (404, {}, "") if change is None else (200, {}, document | change)
        if "authorization" in request.headers:
            return 403, {"www-authenticate": 'Bearer error="insufficient_scope", scope="mcp:call"'}, ""
        return 401, {"www-authenticate": f'Bearer resource_metadata="{server.url}{METADATA}"'}, ""

    with faulty(respond) as server:
        checks = doctor(server.mcp, *WITH_KEY).checks
    assert checks["oauth"]["status"] == status
    assert words in checks["oauth"]["evidence"]
    assert "scope 'mcp:call'" in checks["auth"]["fix"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({}, None),
        ({"allow-origin": "https://other.example.com"}, "does not allow that origin"),
        ({"allow-headers": "*"}, "may not send authorization"),
        ({"expose-headers": "etag"}, "cannot read Mcp-Session-Id"),
    ],
)
def test_cors_for_the_origin_that_the_user_names(change, words):
    def respond(request, message):
        status, _, body = (204, {}, "") if request.command == "OPTIONS" else answer(message)
        cors = {"allow-origin": PAGE, "allow-headers": "*, authorization", "expose-headers": "mcp-session-id"} | change
        return status, {"mcp-session-id": "1"} | {f"access-control-{k}": v for k, v in cors.items()}, body

    with faulty(respond) as server:
        report = doctor(server.mcp, *WITH_KEY, "--origin", PAGE)
    if words:
        assert words in report.only_failure("cors", "server")[0]
    else:
        assert "cors" in report.named("passed"), report


@pytest.mark.parametrize("pointer", ["redirect", "metadata", "endpoint", "404"])
def test_no_request_goes_to_another_origin(pointer):
    def respond(request, message):
        if pointer == "redirect":
            return 307, {"location": other.mcp}, ""
        if pointer == "metadata":
            return 401, {"www-authenticate": f'Bearer resource_metadata="{other.url}{METADATA}"'}, ""
        if pointer == "endpoint" and request.command == "GET":
            return 200, {"content-type": "text/event-stream"}, f"event: endpoint\ndata: {other.mcp}\n\n"
        return 404, {}, {"jsonrpc": "2.0", "id": None, "error": {"code": 1, "data": {"endpoints": [other.mcp]}}}

    with with_results({}) as other, faulty(respond) as server:
        report = doctor(server.mcp, *WITH_KEY)
    assert report.named("failed")
    assert pointer == "404" or "another origin" in repr(report)
    assert other.seen == []


def test_credentials_do_not_go_with_a_foreign_host_name():
    with with_results({}) as server:
        doctor(server.mcp, *WITH_KEY)
    foreign = [request for request in server.seen if not request.headers["host"].startswith("127.0.0.1")]
    assert foreign
    assert not any("authorization" in request.headers for request in foreign)


@pytest.mark.parametrize("options", [(), ("--json",)])
@pytest.mark.parametrize("padding", [0, 185])
def test_a_secret_that_the_server_repeats_is_not_printed(options, padding):
    with faulty(lambda request, _: (401, {}, f"{'.' * padding} {KEY} in {request.path} {request.headers}")) as server:
        done = invoke(f"{server.mcp}?token=secret-in-the-query", *WITH_KEY, *options)
    assert "***" in done.output
    assert KEY[:10] not in done.output
    assert "secret-in" not in done.output


def test_a_servers_text_cannot_drive_the_terminal():
    hello = HELLO | {"serverInfo": {"name": "a\x1b]0;title\x07\x9b2J\u202e\n  ok forged"}}
    with with_results({"initialize": hello}) as server:
        printed = invoke(server.mcp).stdout
    assert r"a\x1b]0;title\x07\x9b2J\u202e ok forged" in printed
    assert all(line.isprintable() for line in printed.splitlines())


def test_a_name_that_cannot_resolve():
    # A label this long cannot be put in a query, so none is sent.
    assert "does not resolve" in doctor(f"http://{'a' * 64}.invalid/mcp").only_failure("dns", "dns")[0]


URL = "http://127.0.0.1:1/mcp"


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ((), "Give one URL"),
        (("localhost:3000",), "Give a URL such as"),
        ((URL, "-H", "Authorization:", "Bearer", KEY), "is not `Name: value`"),
        ((URL, "-H", "Authorization:Bearer", KEY), "in quotes"),
        ((URL, "-H", KEY), "is not `Name: value`"),
        ((f"http://me:{KEY}@127.0.0.1:1/mcp",), "out of the URL"),
        ((URL, "--args", "{}"), "needs --call"),
        ((URL, "--call", "add", "--args", "[1]"), "a JSON object"),
        ((URL, "--idle", "nan"), "above 0"),
        (("--idle", "1", "--", "true"), "for a URL"),
    ],
)
def test_a_mistake_in_the_command_line_is_named_without_its_secret(args, words):
    done = invoke(*args)
    assert done.exit_code == 2
    assert words in done.stderr
    assert KEY not in done.output
