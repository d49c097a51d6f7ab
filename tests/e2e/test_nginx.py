"""What nginx does to a call, with the probe server behind it."""

import json
import secrets
import time

import anyio
import httpx2
import pytest

from moorage import __version__
from tests.clients.official import connect
from tests.e2e.calls import post, request, result_of
from tests.e2e.stack import FRONTS, address, run, serving
from tests.support.host import wait_for

# Above the default, so that a body of this size passes only if the setting reached both layers.
BODY_LIMIT = 12_000_000


@pytest.fixture(scope="module")
def stack(docker):
    settings = {
        "MOORAGE_HEARTBEAT_SECONDS": 1,
        "MOORAGE_CALL_TIMEOUT_SECONDS": 45,
        "MOORAGE_MAX_BODY_BYTES": BODY_LIMIT,
        "MOORAGE_PUBLIC_URL": "https://mcp.example.com",
    }
    with serving("tests/e2e/servers/probe.py:server", "impatient", "buffering", **settings) as stack:
        yield stack


def url_of(stack, service):
    return f"http://127.0.0.1:{stack.containers.get_service_port(service, 8080)}"


def count(stack, event):
    return result_of(post(stack.url, "count", {"event": event}))["result"]


def wait_until_serving(stack):
    wait_for(lambda: post(stack.url, "count", {"event": ""}).status_code == 200, 60, "the service to answer")


def nginx_error(response, status):
    """Checks the shape that all of nginx's errors share, and returns the error."""
    assert (response.status_code, response.headers["content-type"]) == (status, "application/json")
    body = response.json()
    error, data = body["error"], body["error"]["data"]
    assert (body["jsonrpc"], body["id"], error["code"]) == ("2.0", None, 10000 + status)
    assert (data["layer"], data["version"], len(data["requestId"])) == ("nginx", __version__, 32)
    assert isinstance(data["elapsedMs"], int)
    return error


async def progress_arrives_while_held(stack, url, front):
    """Whether the client sees progress before the tool is released. Either way the call must end well."""
    name, progress = secrets.token_hex(4), anyio.Event()

    async def on_progress(*_):
        progress.set()

    async def call():
        result = await client.call_tool("hold", {"name": name}, progress_callback=on_progress)
        assert result.content[0].text == "released"

    async with connect(address(url, front)) as client, anyio.create_task_group() as tasks:
        tasks.start_soon(call)
        await anyio.to_thread.run_sync(wait_for, lambda: count(stack, f"{name} held"))
        with anyio.move_on_after(3):
            await progress.wait()
        arrived = progress.is_set()
        assert count(stack, f"{name} ended") == 0
        post(stack.url, "release", {"name": name})
        with anyio.fail_after(10):
            await progress.wait()
    return arrived


@pytest.mark.parametrize("front", FRONTS)
async def test_progress_arrives_while_the_tool_is_still_held(stack, front):
    assert await progress_arrives_while_held(stack, stack.url, front)


# Behind this nginx, an HTTP+SSE client never even learns its endpoint.
@pytest.mark.parametrize("front", ["sessions", "stateless"])
async def test_the_progress_test_fails_when_nginx_is_made_to_buffer(stack, front):
    assert not await progress_arrives_while_held(stack, url_of(stack, "buffering"), front)


async def test_a_tool_silent_for_longer_than_the_read_timeout_still_answers(stack):
    url, answers = url_of(stack, "impatient"), {}

    async def call(front):
        async with connect(address(url, front)) as client:
            answers[front] = (await client.call_tool("keep_silent", {"seconds": 10})).content[0].text

    async with anyio.create_task_group() as tasks:
        for front in FRONTS:
            tasks.start_soon(call, front)

    assert answers == dict.fromkeys(FRONTS, "awake")
    # A client that resumed a stream which nginx had cut would get its answer too.
    assert "timed out" not in stack.log("impatient")


def test_an_idle_get_stream_outlives_the_read_timeout(stack):
    url = f"{url_of(stack, 'impatient')}/mcp"
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    opened = httpx2.post(url, json={"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello})
    headers = {"Mcp-Session-Id": opened.headers["mcp-session-id"], "Accept": "text/event-stream"}

    with httpx2.stream("GET", url, headers=headers) as stream:
        start = time.monotonic()
        assert any(time.monotonic() - start > 5 for _ in stream.iter_raw())


def test_a_client_that_disconnects_cancels_its_stateless_call(stack):
    with httpx2.stream("POST", f"{stack.url}/mcp", **request("hold", {"name": "dropped"})):
        wait_for(lambda: count(stack, "dropped held"))
        assert count(stack, "dropped ended") == 0
    wait_for(lambda: count(stack, "dropped ended"), 5, "the call to be cancelled")


def test_the_call_timeout_sets_nginxs_timeouts(stack):
    loaded = stack.shell("nginx", "nginx -T").stdout
    assert "proxy_read_timeout 75s;" in loaded
    assert "proxy_send_timeout 75s;" in loaded


@pytest.mark.parametrize("front", FRONTS)
async def test_a_2_mb_argument_passes(stack, front):
    async with connect(address(stack.url, front)) as client:
        result = await client.call_tool("length", {"text": "x" * 2_000_000})
    assert result.structured_content == {"result": 2_000_000}


def text_that_makes_a_body_of(size):
    return {"text": "x" * (size - len(request("length", {"text": ""})["content"]))}


def test_a_body_of_exactly_the_limit_passes(stack):
    arguments = text_that_makes_a_body_of(BODY_LIMIT)
    assert result_of(post(stack.url, "length", arguments)) == {"result": len(arguments["text"])}


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_over_the_limit_gets_a_json_413_that_names_it(stack, chunked):
    call = request("length", text_that_makes_a_body_of(BODY_LIMIT + 1))
    content = iter([call["content"]]) if chunked else call["content"]
    error = nginx_error(httpx2.post(f"{stack.url}/mcp", content=content, headers=call["headers"]), 413)
    assert f"{BODY_LIMIT} bytes" in error["message"]
    assert "MOORAGE_MAX_BODY_BYTES" in error["message"]


def test_a_real_host_name_works_from_the_public_url_alone(stack):
    assert result_of(post(stack.url, "length", {"text": "abc"}, {"Host": "mcp.example.com"})) == {"result": 3}


def test_another_host_name_is_refused_and_the_log_names_the_setting(stack):
    assert post(stack.url, "length", {"text": "abc"}, {"Host": "other.example.com"}).status_code == 421
    wait_for(lambda: "MOORAGE_PUBLIC_URL" in stack.log("service"), 5, "the setting's name in the log")


def test_forwarded_headers_are_nginxs_own_and_other_headers_pass(stack):
    claims = dict.fromkeys(["Forwarded", "X-Forwarded-For", "X-Forwarded-Proto", "X-Request-Id"], "claimed")
    seen = result_of(post(stack.url, "headers", headers=claims | {"X-Odd_name.1": "kept"}))

    assert "claimed" not in json.dumps(seen)
    assert seen["host"] == f"127.0.0.1:{stack.port}"
    assert seen["x-forwarded-proto"] == "http"
    assert seen["x-odd_name.1"] == "kept"
    assert logged(stack, seen["x-request-id"])["client"] == seen["x-forwarded-for"]


def logged(stack, request_id):
    lines = wait_for(lambda: [line for line in stack.log("nginx").splitlines() if request_id in line])
    return json.loads(lines[0])


def test_the_services_own_errors_pass_through_with_nginxs_request_id(stack):
    response = httpx2.post(f"{stack.url}/mcp", content=b"{", headers={"Content-Type": "application/json"})
    data = response.json()["error"]["data"]
    assert data["layer"] == "moorage"
    assert logged(stack, data["requestId"])["status"] == "400"


def test_nginxs_logs_hold_no_query_string_and_no_key(stack):
    url, headers = f"{stack.url}/logged?session_id=planted", {"Authorization": "Bearer planted", "X-API-Key": "planted"}
    error = nginx_error(httpx2.post(url, content=b"x" * (BODY_LIMIT + 1), headers=headers), 413)

    assert logged(stack, error["data"]["requestId"])["path"] == "/logged"
    wait_for(lambda: 'request: "POST /logged' in stack.log("nginx"), 5, "the error log's line")
    assert "planted" not in stack.log("nginx")


def test_calls_share_one_connection_to_the_service(stack):
    def accepted():
        names, values = (
            line.split() for line in stack.shell("service", "grep Tcp: /proc/net/snmp").stdout.splitlines()
        )
        return int(values[names.index("PassiveOpens")])

    before = accepted()
    for _ in range(100):
        count(stack, "")
    # Health checks open a few as well.
    assert accepted() - before < 30


def test_just_before_a_reload_connections_end_and_calls_and_errors_are_as_ever(stack):
    stack.shell("nginx", "touch /tmp/reloading")
    try:
        answered = post(stack.url, "length", {"text": "x" * 100_000})
        call = request("length", text_that_makes_a_body_of(BODY_LIMIT + 1))
        refused = httpx2.post(f"{stack.url}/mcp", content=iter([call["content"]]), headers=call["headers"])
    finally:
        stack.shell("nginx", "rm /tmp/reloading")
    assert (result_of(answered), answered.headers["connection"]) == ({"result": 100_000}, "close")
    nginx_error(refused, 413)


def test_a_service_that_is_stuck_gets_a_json_504(stack):
    url = url_of(stack, "impatient")
    stack.compose("pause", "service")
    try:
        error = nginx_error(post(url, "length", {"text": ""}), 504)
    finally:
        stack.compose("unpause", "service")
    assert 2900 < error["data"]["elapsedMs"] < 10_000
    assert "MOORAGE_CALL_TIMEOUT_SECONDS" in error["message"]


def test_a_post_that_was_sent_is_never_sent_again(stack):
    # nginx is readiest to retry on a connection that it has used before.
    with httpx2.Client(base_url=stack.url, timeout=60) as http:
        result_of(http.post("/mcp", **request("length", {"text": ""})))
        nginx_error(http.post("/mcp", **request("crash")), 502)
    wait_until_serving(stack)
    assert count(stack, "crashed") == 1


def test_nginx_gives_a_json_502_without_the_service_and_finds_it_at_a_new_address(stack):
    def service_ip():
        return stack.inspect("service")["NetworkSettings"]["Networks"][network]["IPAddress"]

    network, squatter = f"{stack.project}_edge", f"{stack.project}-squatter"
    nginx, old_ip = stack.inspect("nginx")["State"]["StartedAt"], service_ip()
    stack.compose("rm", "--stop", "--force", "service")
    # Docker hands out the lowest free address, which is the one that the service had.
    idle = ["--entrypoint", "sleep", "moorage-nginx", "300"]
    run("docker", "run", "--detach", "--rm", "--name", squatter, "--network", network, *idle)
    try:
        assert "make logs" in nginx_error(post(stack.url, "length", {"text": ""}), 502)["message"]
        run(*stack.containers.docker_compose_command(), "up", "--detach", "service", cwd=stack.folder)
        wait_until_serving(stack)
        assert service_ip() != old_ip
        assert stack.inspect("nginx")["State"]["StartedAt"] == nginx
    finally:
        run("docker", "rm", "--force", squatter)
