"""The console in Chromium. Each screenshot is left in its test's folder: see pytest's --basetemp."""

import json
import re
import shlex
import signal

import pytest
from playwright.sync_api import Error, expect

from tests.support.client import Client, Response
from tests.support.host import key_of, keys_of, serve, wait_for
from tests.support.targets import SAMPLE, entry, plain, serve_all, workers

MARKUP = "<img src=x onerror=alert(1)><b id=injected>"
widths = pytest.mark.parametrize("width", [1280, 375], ids=["desktop", "phone"])


def look_at(page, folder):
    page.screenshot(path=folder / "console.png", full_page=True)
    assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth"), "The page scrolls sideways"


def history_of(host):
    return host.get("/console/data")["history"]


def busy_steps(host):
    return [point for point in history_of(host) if point["per_minute"]["calls"]]


@pytest.fixture(scope="module")
def empty():
    """It is behind a path prefix and a key."""
    env = keys_of("operator") | {"MOORAGE_PUBLIC_URL": "https://mcp.example.com/team"}
    with serve("--", *plain(), env=env) as host:
        yield host


@pytest.fixture(scope="module")
def busy():
    with serve(SAMPLE, "--workers", 2, "--isolation", "stateless") as host:
        wait_for(lambda: history_of(host), what="the history to begin")
        with Client("sessions", host.url) as client:
            for number in range(5):
                client.tool("add", a=number, b=1)
            for _ in range(2):
                client.finish(client.start("fail"))
            client.tool("block", seconds=2.1)
        wait_for(lambda: busy_steps(host), what="the calls to be in the history")
        yield host


@pytest.fixture(scope="module")
def broken():
    with serve_all({"crashy": entry(plain(), isolation="shared"), "dead": entry([MARKUP])}) as host:
        with Client("sessions", f"{host.url}/crashy") as client:
            client.finish(client.start(MARKUP))
            client.finish(client.start("crash"))
        yield host


@pytest.fixture
def as_operator(visit, empty):
    credentials = {"username": "anybody", "password": key_of("operator")["x-api-key"]}
    return lambda path, **options: visit(empty.url + path, http_credentials=credentials, **options)


@widths
def test_an_empty_console_says_that_nothing_has_happened(as_operator, width, tmp_path):
    page = as_operator("/team/console", width=width)
    expect(page.get_by_role("status")).to_have_text("1 of 1 server ready")
    expect(page.get_by_text("No traffic")).to_have_count(3)
    expect(page.get_by_text("No tool has been called yet")).to_be_visible()
    expect(page.locator("body")).not_to_contain_text(re.compile("NaN|undefined|null"), use_inner_text=True)
    look_at(page, tmp_path)


@widths
def test_a_busy_console_shows_the_signals_the_tools_and_a_timeout(visit, busy, width, tmp_path):
    page = visit(f"{busy.url}/console", width)
    expect(page.locator("#tools tbody td:nth-child(1)")).to_have_text(["add", "fail", "block"])
    expect(page.locator("#tools tbody td:nth-child(2)")).to_have_text(["5", "2", "1"])
    expect(page.locator("#tools tbody td:nth-child(3)")).to_have_text(["0", "2", "0"])
    for signal_name in ("connect", "latency", "throughput"):
        expect(page.locator(f"#{signal_name} svg .series-0 > *").first).to_be_attached()
    expect(page.locator("#timeout")).to_contain_text("The slowest tool, “block”")
    expect(page.locator("#timeout strong")).to_have_text(re.compile(r"^\d+ s$"))
    look_at(page, tmp_path)

    page.get_by_role("button", name="p99").click()
    expect(page.locator("#tools tbody td").first).to_have_text("block")
    page.locator("#throughput .chart").hover()
    expect(page.locator("#throughput .legend")).to_contain_text(re.compile(r"in \d"))


@widths
def test_a_broken_server_shows_its_error_as_text(visit, broken, width, tmp_path):
    page = visit(f"{broken.url}/console", width)
    expect(page.get_by_role("status")).to_contain_text("of 2 servers cannot serve")
    crashy, dead = page.locator("#servers li").nth(0), page.locator("#servers li").nth(1)
    expect(dead.locator(".badge")).to_have_text("failed")
    expect(dead).to_contain_text(MARKUP)
    expect(crashy).to_contain_text("exited with status 7")
    assert page.locator("img, #injected").count() == 0
    look_at(page, tmp_path)

    page.get_by_label("Server").select_option("dead")
    expect(page.locator("#snippets pre")).to_contain_text(f"{broken.url}/dead/mcp")


def test_the_policy_refuses_markup_and_other_scripts(browser, broken):
    page = browser.new_page()
    page.goto(f"{broken.url}/console")
    with pytest.raises(Error, match="TrustedHTML"):
        page.evaluate("() => { document.body.innerHTML = '<b>' }")
    with pytest.raises(Error, match=r"TrustedScript|Content Security Policy"):
        page.add_script_tag(content="document.title = 'ran'")
    page.close()


@pytest.mark.parametrize("path", ["/team/console/", "/console"])
def test_each_clients_configuration_has_the_public_url_and_can_be_copied(as_operator, path):
    page = as_operator(path, permissions=["clipboard-read", "clipboard-write"])
    url, header = "https://mcp.example.com/team/mcp", {"Authorization": "Bearer KEY"}

    def snippets(client):
        page.get_by_role("button", name=client).click()
        return page.locator("#snippets pre").all_text_contents()

    def entries(client, section):
        return [entry for text in snippets(client) for entry in json.loads(text)[section].values()]

    assert entries("Cursor", "mcpServers") == [{"url": url, "headers": header}]
    assert entries("VS Code", "servers") == [{"type": "http", "url": url, "headers": header}]
    bridge, remote = entries("Claude Desktop", "mcpServers")
    assert (bridge["args"][:2], remote["url"]) == (["stdio", "--config"], url)
    (command,) = snippets("Claude Code")
    assert shlex.split(command)[-3:] == [url, "--header", "Authorization: Bearer KEY"]
    page.get_by_role("button", name="Copy").click()
    wait_for(lambda: page.evaluate("() => navigator.clipboard.readText()") == command, what="the clipboard")


@pytest.mark.parametrize("path", ["/console", "/console/data"])
def test_it_is_only_for_operators(empty, path):
    response = Response("GET", empty.url + path)
    assert (response.status, "This is for operators" in response.text()) == (401, True)


def test_new_workers_have_the_history_of_the_old(busy):
    before, old = busy_steps(busy), {worker.pid for worker in workers(busy)}
    busy.process.send_signal(signal.SIGHUP)
    wait_for(lambda: old.isdisjoint(worker.pid for worker in workers(busy)), 90, "the reload")
    for _ in range(6):
        assert busy_steps(busy)[: len(before)] == before


def test_the_page_follows_the_host_and_says_when_it_has_gone(visit):
    with serve("--", *plain()) as host:
        page = visit(f"{host.url}/console")
        expect(page.get_by_text("No tool has been called yet")).to_be_visible()
        expect(page.locator("#snippets pre")).to_have_text(re.compile(f" {host.mcp}$"))
        with Client("sessions", host.url) as client:
            client.tool("add", a=1, b=2)
        expect(page.locator("#tools tbody td").first).to_have_text("add")
    expect(page.get_by_role("status")).to_have_text("No answer. Trying again")
