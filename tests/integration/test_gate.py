"""Who is let in, and what is served besides MCP."""

import pytest

import moorage
from tests.support.client import HTTP_FRONTS, Client, Response, handshake, refusal
from tests.support.host import free_port, key_of, keys_of, run, serve, wait_for
from tests.support.targets import entry, plain, serve_all, statuses

ALICE = key_of("alice")
PUBLIC = ALICE | {"host": "mcp.example.test"}
DOORS = [("POST", "/mcp"), ("GET", "/mcp"), ("DELETE", "/mcp"), ("GET", "/sse"), ("POST", "/messages?sessionId=1")]


@pytest.fixture(scope="module")
def local():
    with serve("--", *plain()) as host:
        yield host


@pytest.fixture(scope="module")
def public():
    settings = keys_of("alice") | {"MOORAGE_PUBLIC_URL": "https://mcp.example.test/team"}
    with serve_all({"first": entry(plain()), "second": entry(plain())}, settings, ALICE) as host:
        yield host


def knock(url, headers, method="POST"):
    return Response(method, url, handshake() if method == "POST" else None, headers)


@pytest.mark.parametrize(("method", "path"), DOORS)
@pytest.mark.parametrize("name", ["other.test", "localhost.other.test", "127.0.0.1@other.test", ""])
def test_a_foreign_host_is_refused_at_every_door(local, method, path, name):
    assert "MOORAGE_PUBLIC_URL" in refusal(knock(local.url + path, {"host": name}, method), 421)


@pytest.mark.parametrize(("method", "path"), DOORS)
@pytest.mark.parametrize("origin", ["https://other.test", "http://localhost.other.test", "null"])
def test_a_foreign_origin_is_refused_at_every_door(local, method, path, origin):
    assert origin in refusal(knock(local.url + path, {"origin": origin}, method), 403)


@pytest.mark.parametrize("name", ["localhost:8080", "LOCALHOST", "127.0.0.1", "[::1]:3000"])
def test_loopback_names_and_pages_are_let_in(local, name):
    assert knock(local.mcp, {"host": name, "origin": "http://localhost:6274"}).status == 200


def test_a_real_host_name_works_from_the_public_url_alone(public):
    url = f"{public.url}/first/mcp"
    assert knock(url, PUBLIC | {"origin": "https://mcp.example.test"}).status == 200
    refusal(knock(url, PUBLIC | {"origin": "http://mcp.example.test"}), 403)
    refusal(knock(url, PUBLIC | {"host": "other.test"}), 421)
    assert "MOORAGE_PUBLIC_URL" in public.logged("other.test")["message"]


@pytest.mark.parametrize("front", HTTP_FRONTS)
@pytest.mark.parametrize("prefix", ["", "/team"])
def test_a_path_prefix_works_whether_or_not_the_proxy_strips_it(public, front, prefix):
    with Client(front, f"{public.url}{prefix}/first", headers=PUBLIC) as client:
        assert client.tool("add", a=1, b=1) == "2"
        assert front != "sse" or client.url.startswith(f"{public.url}/team/first/")


def test_with_no_default_server_only_a_caller_is_told_the_endpoints(public):
    assert "https://mcp.example.test/team/second/mcp" in refusal(knock(public.mcp, PUBLIC), 404)
    for path in ("/", "/ready", "/health", "/nothing", "/mcp"):
        assert "second" not in Response("GET", public.url + path).text()


@pytest.mark.parametrize(("method", "path"), DOORS)
@pytest.mark.parametrize("sent", [{}, key_of("nobody"), {"authorization": "Bearer wrong"}, {"x-api-key": ""}])
def test_every_door_needs_a_key_once_one_exists(public, method, path, sent):
    response = knock(f"{public.url}/first{path}", sent, method)
    assert response.headers["www-authenticate"].startswith("Bearer") and "key" in refusal(response, 401)


def test_a_key_may_be_a_bearer_token_and_is_never_logged(public):
    assert knock(f"{public.url}/first/mcp", {"authorization": f"bearer {ALICE['x-api-key']}"}).status == 200
    assert "the-key-of" not in public.log()


@pytest.mark.parametrize("setting", [{"MOORAGE_HOST": "0.0.0.0"}, {"MOORAGE_PUBLIC_URL": "https://mcp.example.test"}])
def test_nothing_is_served_beyond_loopback_without_auth(setting):
    ended = run("serve", "--port", free_port(), env=setting)
    assert ended.returncode == 1 and "moorage keys add" in ended.stderr


def test_a_generated_key_satisfies_the_guard_and_opens_the_door(tmp_path):
    settings = {"MOORAGE_STATE_DIR": tmp_path, "MOORAGE_PUBLIC_URL": "https://mcp.example.test"}
    (key,) = run("keys", "add", "ada", env=settings).stdout.splitlines()
    with serve("--", *plain(), env=settings) as host:
        assert [knock(host.mcp, sent).status for sent in ({}, {"x-api-key": key})] == [401, 200]


def test_health_needs_no_key_and_counts_sessions(public):
    before = Response("GET", f"{public.url}/health", headers={"host": "10.0.0.7"}).json()
    assert (before["status"], before["service"], before["transport"]) == ("ok", "moorage", "http")
    assert before["version"] == moorage.__version__
    with Client("sessions", f"{public.url}/second", headers=ALICE):
        after = public.get("/health")
    assert after["activeSessions"] == before["activeSessions"] + 1 and after["uptime"] > before["uptime"]


def test_ready_fails_until_a_server_can_serve_while_health_passes(tmp_path):
    with serve("--", *plain("old", f"needs={tmp_path / 'file'}"), wait="/health") as host:
        assert Response("GET", f"{host.url}/ready").status == 503
        wait_for(lambda: statuses(host)["server"]["state"] == "failed")
        assert Response("GET", f"{host.url}/ready").status == 503
        assert "exited with status 1" in refusal(knock(host.mcp, {}), 503)
        (tmp_path / "file").touch()
        wait_for(lambda: host.answers("/ready"), 60)


def test_the_root_is_a_page_for_a_browser_and_a_stream_for_a_client(local):
    page = Response("GET", local.url, headers={"accept": "text/html,*/*"})
    assert page.headers.get_content_type() == "text/html" and local.mcp in page.text()
    stream = Response("GET", local.url, headers={"accept": "text/event-stream"})
    assert next(stream.events())["event"] == "endpoint"
    stream.close()


def test_a_prefix_may_be_named_like_an_endpoint_but_not_like_one_of_several_servers():
    env = keys_of("alice") | {"MOORAGE_PUBLIC_URL": "https://example.test/mcp"}
    with serve("--", *plain(), env=env) as host:
        for path in ("/mcp", "/mcp/mcp"):
            assert Response("POST", host.url + path, handshake(), key_of("alice")).status == 200
    env["MOORAGE_PUBLIC_URL"] = "https://example.test/team"
    with serve_all(dict.fromkeys(("team", "other"), entry(plain())), env, key_of("alice")) as host:
        assert "MOORAGE_PUBLIC_URL" in statuses(host, key_of("alice"))["team"]["problem"]
