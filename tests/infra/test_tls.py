"""`make up TLS=...` on a plain Docker host."""

import json
import shutil
import ssl

import httpx2
import pytest
import trustme

from tests.e2e.stack import checkout, run, share
from tests.infra.streams import NAME, Endpoint, pair, result_in
from tests.support.host import free_port, wait_for

PROBE = {"mcpServers": {"probe": {"python": "probe.py:server", "isolation": "stateless"}}}


def with_tls(stack, mode):
    servers = stack.folder / "tests/e2e/servers"
    (servers / "servers.json").write_text(json.dumps(PROBE))
    share(servers)
    stack.http, stack.https = Endpoint(free_port()), Endpoint(free_port(), stack.folder / "trusted.pem")
    stack.set(
        TLS=mode,
        TLS_ADDRESS="127.0.0.1",
        HTTP_PORT=stack.http.port,
        HTTPS_PORT=stack.https.port,
        MOORAGE_PUBLIC_URL=f"https://{NAME}:{stack.https.port}",
        CONFIG=servers / "servers.json",
    )


def give(stack, chain, key):
    for name, content in {"fullchain.pem": chain, "privkey.pem": key}.items():
        (stack.folder / "given" / name).write_bytes(content)
        (stack.folder / "given" / name).chmod(0o600)


@pytest.fixture(scope="module")
def stack(docker):
    with checkout() as stack:
        with_tls(stack, "files")
        stack.authority = trustme.CA()
        stack.authority.cert_pem.write_to_path(stack.https.authority)
        (stack.folder / "given").mkdir(mode=0o700)
        give(stack, *pair(stack.authority)[:2])
        stack.set(TLS_FOLDER=stack.folder / "given")
        stack.up()
        stack.https.key = stack.key
        wait_for(stack.https.serial, 60, "HTTPS")
        yield stack


@pytest.mark.parametrize("version", ["1.2", "1.3"])
def test_a_call_is_answered_over_http2_with_hsts(stack, version):
    answer = stack.https.call("length", {"text": "four"}, f"--tlsv{version}", "--tls-max", version)
    assert answer.startswith("HTTP/2 200")
    assert "strict-transport-security: max-age=31536000" in answer
    assert result_in(answer) == 4


def test_a_call_needs_a_key(stack):
    assert Endpoint(stack.https.port, stack.https.authority, "wrong").status() == 401


@pytest.mark.parametrize(
    ("offer", "alert"),
    [
        (["-tls1_1", "-cipher", "DEFAULT@SECLEVEL=0"], "alert protocol version"),
        (["-tls1_2", "-cipher", "ECDHE-ECDSA-AES128-SHA256"], "alert handshake failure"),
    ],
)
def test_old_versions_and_cbc_are_refused(stack, offer, alert):
    assert alert in run("openssl", "s_client", "-connect", f"127.0.0.1:{stack.https.port}", *offer, check=False).stderr


def test_http_only_redirects_and_only_to_the_public_name(stack):
    answer = stack.http.get("/ready?a=b", "--header", "Host: elsewhere.example")
    assert answer.startswith("HTTP/1.1 308")
    assert f"Location: https://{NAME}:{stack.https.port}/ready?a=b\n" in answer


def test_a_wrong_key_is_not_taken_up_but_a_new_pair_is(stack):
    before = stack.https.serial()
    chain, key, serial = pair(stack.authority)
    give(stack, chain, pair(stack.authority)[1])
    wait_for(lambda: "is not the unencrypted key" in stack.log("certificates"), 60, "the refusal")
    assert stack.https.serial() == before
    give(stack, chain, key)
    wait_for(lambda: stack.https.serial() == serial, 60, "the new certificate")


def add_pebble(stack, tools_image):
    """Returns a function that fetches the root, which pebble makes up when it starts."""
    folder, authority, port = stack.folder / "pebble", trustme.CA(), free_port()
    folder.mkdir()
    authority.cert_pem.write_to_path(folder / "authority.pem")
    authority.issue_cert("pebble", "127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    config = {
        "listenAddress": "0.0.0.0:14000",
        "managementListenAddress": "0.0.0.0:15000",
        "certificate": "/pebble/server.pem",
        "privateKey": "/pebble/server.pem",
        "httpPort": 8081,
    }
    (folder / "config.json").write_text(json.dumps({"pebble": config}))
    share(folder)
    shutil.copy(stack.folder / "tests/infra/pebble.yaml", stack.folder / "compose.override.yaml")
    stack.set(TOOLS_IMAGE=tools_image, PEBBLE_PORT=port, ACME_SERVER="https://pebble:14000/dir")
    trust = ssl.create_default_context(cafile=folder / "authority.pem")
    return lambda: httpx2.get(f"https://127.0.0.1:{port}/roots/0", verify=trust, trust_env=False, timeout=60).text


def test_acme_issues_a_certificate_and_renews_it_under_open_streams(fresh, tools_image):
    with_tls(fresh, "acme")
    root = add_pebble(fresh, tools_image)
    fresh.set(ACME_CHECK_SECONDS=2)
    fresh.up()
    https = fresh.https
    https.key = fresh.key
    https.authority.write_text(root())
    first = wait_for(https.serial, 60, "a certificate from pebble")

    with (
        https.streaming("hold", {"name": "a"}, "--http2") as new,
        https.streaming("hold", {"name": "a"}, "--http1.1") as old,
    ):
        assert https.serial() == first
        # Makes it due. The container's own loop does the rest.
        due = "sed -i '1i renew_before_expiry = 100 years' /acme/*/renewal/*.conf"
        fresh.compose("exec", "-T", "--user", "10002", "certificates", "sh", "-c", due)
        wait_for(lambda: https.serial() not in (None, first), 120, "a renewed certificate")
        https.call("release", {"name": "a"})
        assert result_in(new.read()) == result_in(old.read()) == "released"
