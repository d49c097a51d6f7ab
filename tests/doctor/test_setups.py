"""Doctor names the cause in real set-ups, blames nothing else, and passes those that are healthy."""

import contextlib
import datetime
import json
import socket
import subprocess
import sys

import pytest
import trustme

from tests.doctor.reports import CALLER, KEY, WITH_KEY, doctor, invoke
from tests.support.host import ROOT, free_port, keys_of, serve, wait_for
from tests.support.nginx import nginx
from tests.support.targets import SAMPLE, remote

BUFFERING = (ROOT / "tests/e2e/nginx/buffering.conf").read_text()
IMPATIENT = "proxy_read_timeout 2s;"
SPOKEN = {"http", "path", "redirects", "auth", "host", "origin", "cors", "transports", "handshake"}
WORKING = SPOKEN | {"tcp", "tools", "latency", "session", "streaming", "ids"}


@pytest.fixture(scope="module")
def moorage():
    with serve(SAMPLE, env=keys_of(CALLER)) as host:
        yield host


@pytest.fixture(scope="module")
def sdk():
    """The plain SDK, with its defaults."""
    with remote() as url:
        yield url


@pytest.fixture
def authority(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return authority, ("--cacert", tmp_path / "ca.pem")


def test_moorage_behind_nginx_with_tls_passes(moorage, authority):
    issuer, trust = authority
    with nginx(moorage.url, certificate=issuer.issue_cert("localhost")) as url:
        call = ("--call", "route", "--args", '{"region": "Zürich"}')
        report = doctor(f"{url.replace('127.0.0.1', 'localhost')}/mcp", *WITH_KEY, *trust, "--idle", 1, *call)
    assert report.named("passed") == WORKING | {"dns", "tls", "idle", "call"}, report
    assert report.named("not made") == {"oauth"}
    assert "2025-03-26, 2025-06-18, 2025-11-25, 2026-07-28" in report.checks["transports"]["evidence"]
    assert "0.3 s apart" in report.checks["streaming"]["evidence"]
    assert "Zürich" in report.checks["call"]["evidence"]
    assert report.document["milliseconds"].keys() == {"connect", "tls", "roundTrip"}


def test_moorage_with_oauth_and_cors_passes(sdk):
    page = "https://app.example.com"
    # A key gets in here, so the issuer need not be one.
    settings = keys_of(CALLER) | {"MOORAGE_OAUTH_ISSUER": sdk, "MOORAGE_ALLOWED_ORIGINS": page}
    with serve(SAMPLE, env=settings) as host:
        report = doctor(host.mcp, *WITH_KEY, "--origin", page)
        assert report.named("passed") == WORKING | {"oauth"}, report
        doctor(host.mcp, *WITH_KEY, "--origin", "https://other.example.com").only_failure("cors", "server")
        with nginx(host.url, "proxy_set_header Host $http_host;", server="location /. { deny all; }") as url:
            assert "/.well-known/" in doctor(f"{url}/mcp", *WITH_KEY).only_failure("oauth", "proxy")[1]


def test_the_plain_sdk_on_one_worker_passes(sdk):
    report = doctor(f"{sdk}/mcp", "--idle", 1)
    assert report.named("passed") == WORKING | {"idle"}, report


def test_a_tool_runs_only_when_asked_for_and_then_once(moorage):
    def count():
        return doctor(moorage.mcp, *WITH_KEY, "--call", "count").checks["call"]["evidence"]

    assert count().endswith("'1'.")
    assert doctor(moorage.mcp, *WITH_KEY).checks["call"]["status"] == "not made"
    assert count().endswith("'2'.")


def test_nginx_that_buffers(moorage):
    with nginx(moorage.url, BUFFERING) as url:
        evidence, fix = doctor(f"{url}/mcp", *WITH_KEY).only_failure("streaming", "proxy")
    assert "arrived together" in evidence
    assert "proxy_buffering off;" in fix


def test_nginx_that_buffers_another_server(sdk):
    with nginx(sdk, BUFFERING) as url:
        _, fix = doctor(f"{url}/mcp", "--timeout", 4).only_failure("streaming", "proxy")
    assert "proxy_buffering off;" in fix


def test_a_call_shows_buffering_where_nothing_else_can():
    with remote("old", "tests.doctor.plain_sdk:server") as base, nginx(base, BUFFERING) as url:
        report = doctor(f"{url}/mcp", "--call", "work")
        assert "arrived together" in report.only_failure("streaming", "proxy")[0]
        assert "streaming" in doctor(f"{base}/mcp", "--call", "work").named("passed")


def test_too_short_a_read_timeout(moorage):
    with nginx(moorage.url, IMPATIENT) as url:
        evidence, fix = doctor(f"{url}/mcp", *WITH_KEY, "--idle", 10).only_failure("idle", "proxy")
    assert "was cut after" in evidence
    assert "heartbeat every 15 s" in evidence
    assert "proxy_read_timeout" in fix


def test_heartbeats_carry_a_stream_past_that_timeout():
    with serve(SAMPLE, env={"MOORAGE_HEARTBEAT_SECONDS": 0.25}) as host, nginx(host.url, IMPATIENT) as url:
        done = invoke(f"{url}/mcp", "--idle", 3, "--json")
    assert done.exit_code == 0, done.stdout
    assert json.loads(done.stdout)["checks"][-1]["status"] == "passed"
    assert "Waiting for a test stream" in done.stderr


def test_too_short_a_read_timeout_before_another_server(sdk, tmp_path):
    with nginx(sdk, IMPATIENT) as url:
        held = json.dumps({"gate": str(tmp_path / "never")})
        report = doctor(f"{url}/mcp", "--idle", 10, "--call", "hold", "--args", held)
    assert report.named("failed") == {"idle", "call"}, report
    assert all("proxy_read_timeout" in report.checks[name]["fix"] for name in ("idle", "call"))


def test_a_stripped_authorization_header(moorage):
    with nginx(moorage.url, 'proxy_set_header Authorization "";') as url:
        report = doctor(f"{url}/mcp", *WITH_KEY)
    evidence, fix = report.only_failure("auth", "proxy")
    assert "so the header is stripped" in evidence
    assert "proxy_set_header Authorization" in fix
    assert {"handshake", "tools", "session", "streaming"} <= report.named("not made")


@pytest.mark.parametrize(
    ("headers", "layer", "words"),
    [
        ((), "client", "No credentials were given"),
        (("-H", "Authorization: Bearer another-key"), "auth", "arrived, and was refused"),
        (("-H", f"Authorization: {KEY}"), "client", "only one word"),
    ],
)
def test_other_401s_are_not_blamed_on_a_proxy(moorage, headers, layer, words):
    assert words in doctor(moorage.mcp, *headers).only_failure("auth", layer)[0]


def test_an_address_rule_is_told_from_a_bad_key(moorage):
    with nginx(moorage.url, "deny all;") as url:
        evidence, fix = doctor(f"{url}/mcp", *WITH_KEY).only_failure("auth", "proxy")
    assert "HTTP 403" in evidence
    assert "deny" in fix


@pytest.mark.parametrize("directive", ['proxy_set_header Mcp-Session-Id "";', "proxy_hide_header Mcp-Session-Id;"])
@pytest.mark.parametrize("server", ["moorage", "sdk"])
def test_a_stripped_session_id(moorage, sdk, server, directive):
    with nginx(moorage.url if server == "moorage" else sdk, directive) as url:
        evidence, fix = doctor(f"{url}/mcp", *WITH_KEY).only_failure("session", "proxy")
    assert "it is stripped" in evidence
    assert directive in fix


def test_a_stripped_method_header(moorage):
    with nginx(moorage.url, 'proxy_set_header Mcp-Method "";') as url:
        assert "Mcp-Method" in doctor(f"{url}/mcp", *WITH_KEY).only_failure("transports", "proxy")[1]


@contextlib.contextmanager
def gunicorn(workers, log):
    port = free_port()
    options = ["--workers", str(workers), "--worker-class", "uvicorn_worker.UvicornWorker", "--preload"]
    options += ["--bind", f"127.0.0.1:{port}", "--no-control-socket", "--graceful-timeout", "1", "--log-file", log]
    log.touch()
    with subprocess.Popen(
        [sys.executable, "-m", "gunicorn", *options, "tests.doctor.plain_sdk:app"], cwd=ROOT
    ) as master:
        try:
            wait_for(lambda: log.read_text().count("startup complete") == workers, 60, "every worker")
            yield f"http://127.0.0.1:{port}"
        finally:
            master.terminate()


def test_the_plain_sdk_on_four_workers(tmp_path):
    with gunicorn(4, tmp_path / "log") as upstream, nginx(upstream) as url:
        report = doctor(f"{url}/mcp", "--direct", f"{upstream}/mcp")
    evidence, fix = report.only_failure("session", "server")
    assert "HTTP 404" in evidence
    assert "Each worker" in fix
    (difference,) = (row for row in report.document["differences"] if row["check"] == "session")
    assert "the proxy is not the cause" in difference["verdict"]


@pytest.mark.parametrize("server", ["moorage", "sdk"])
def test_a_421_from_a_host_check(moorage, sdk, server):
    with nginx(moorage.url if server == "moorage" else sdk, "proxy_set_header Host mcp.example.com;") as url:
        evidence, fix = doctor(f"{url}/mcp", *WITH_KEY).only_failure("host", "server")
    assert "HTTP 421" in evidence
    assert "MOORAGE_PUBLIC_URL" in fix
    assert "allowed_hosts" in fix


@pytest.mark.parametrize("path", ["", "/api/v1", "/sse/mcp"])
@pytest.mark.parametrize("server", ["moorage", "sdk"])
def test_a_wrong_path(moorage, sdk, server, path):
    base = moorage.url if server == "moorage" else sdk
    report = doctor(base + path, *WITH_KEY)
    if server == "moorage" and not path:  # There, a GET opens an HTTP+SSE stream.
        assert report.checks["transports"]["fix"].startswith(f"Use {base}/mcp "), report
    else:
        assert report.only_failure("path", "client")[1] == f"Use {base}/mcp."


def test_a_redirect_that_clients_can_follow_is_a_warning(sdk):
    report = doctor(f"{sdk}/mcp/")
    assert report.named("warning") == {"redirects"}, report
    assert report.checks["redirects"]["fix"] == f"Use {sdk}/mcp."
    assert "tools" in report.named("passed")


@pytest.mark.parametrize(("rule", "words"), [("301 /mcp", "POST into a GET"), ("308 /old", "Still redirected")])
def test_a_redirect_that_they_cannot(sdk, rule, words):
    with nginx(sdk, server=f"location = /old {{ return {rule}; }}") as url:
        assert words in doctor(f"{url}/old").only_failure("redirects", "proxy")[0]


def test_an_expired_certificate(moorage, authority):
    issuer, trust = authority
    expired = issuer.issue_cert("127.0.0.1", not_after=datetime.datetime.now() - datetime.timedelta(days=2))
    with nginx(moorage.url, certificate=expired) as url:
        report = doctor(f"{url}/mcp", *WITH_KEY, *trust)
    evidence, fix = report.only_failure("tls", "tls")
    assert "certificate has expired" in evidence
    assert "Renew" in fix
    assert report.named("passed") == {"tcp"}


def test_other_faults_of_tls_are_told_apart(moorage, authority):
    issuer, trust = authority
    with nginx(moorage.url, certificate=issuer.issue_cert("mcp.example.com")) as url:
        assert "--cacert" in doctor(f"{url}/mcp").only_failure("tls", "tls")[1]
        assert "mismatch" in doctor(f"{url}/mcp", *trust).only_failure("tls", "tls")[0]
        assert "Use https://" in doctor(f"{url.replace('https', 'http')}/mcp").only_failure("http", "client")[1]
    assert "use http://" in doctor(moorage.mcp.replace("http", "https")).only_failure("tls", "tls")[1]


def test_an_sse_only_server():
    with remote("sse") as base:
        report = doctor(f"{base}/sse", "--idle", 0.5)
        assert "only HTTP+SSE" in report.only_failure("transports", "server")[0]
        assert report.named("passed") == WORKING - {"transports"} | {"idle"}, report

        evidence, fix = doctor(f"{base}/mcp").only_failure("path", "client")
        assert "only HTTP+SSE" in evidence
        assert f"Use {base}/sse" in fix

        with nginx(base, BUFFERING) as url:
            assert "proxy_buffering" in doctor(f"{url}/sse", "--timeout", 2).only_failure("streaming", "proxy")[1]
        with nginx(base, "proxy_set_header Host mcp.example.com;") as url:
            assert "HTTP 421" in doctor(f"{url}/sse").only_failure("host", "server")[0]


def test_moorages_sse_front_passes_with_a_pointer_to_the_newer_one(moorage):
    report = doctor(moorage.sse, *WITH_KEY)
    assert not report.named("failed"), report
    assert moorage.mcp in report.checks["transports"]["fix"]


@pytest.mark.parametrize(("era", "warnings"), [("old", set()), ("new", {"transports"})])
def test_a_server_of_one_era_passes(era, warnings):
    with remote(era) as base:
        report = doctor(f"{base}/mcp", "--call", "add", "--args", '{"a": 1, "b": 2}')
    assert (report.named("failed"), report.named("warning")) == (set(), warnings), report
    assert {"tools", "ids", "call"} <= report.named("passed")
    assert ("2026-07-28" in report.checks["transports"]["evidence"]) == (era == "new")
    assert ("streaming" in report.named("not made")) == (era == "old")


def test_a_server_that_never_answers():
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        done = invoke(f"http://127.0.0.1:{deaf.getsockname()[1]}/mcp", "--timeout", 3)
    assert done.exit_code == 1
    assert "ok       tcp" in done.stdout
    assert "FAILED   http       initialize got no answer" in done.stdout
    assert "Likely layer: server" in done.stdout
    assert "failed: 1, warning: 0, passed: 1," in done.stdout
    assert "Waiting for the answer to initialize" in done.stderr


def test_nothing_listening_before_and_behind_a_proxy():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        base = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert "refused" in doctor(f"{base}/mcp").only_failure("tcp", "network")[0]
        with nginx(base) as url:
            assert "proxy_pass" in doctor(f"{url}/mcp").only_failure("http", "proxy")[1]


def test_direct_shows_that_the_proxy_is_the_cause(moorage):
    with nginx(moorage.url, "proxy_set_header Host mcp.example.com;") as url:
        done = invoke(f"{url}/mcp", *WITH_KEY, "--direct", moorage.mcp)
    assert done.exit_code == 1
    assert "host: failed, and passed. It works without the proxy" in done.stdout
    assert "Likely layer: proxy" in done.stdout
