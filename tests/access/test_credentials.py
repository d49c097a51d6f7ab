"""Who gets in: each front, method and kind of credential, on two workers."""

import contextlib
import http.client
import json
import re
import time
from urllib.parse import parse_qsl, urlsplit

import httpx2
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from mcp import Client as OfficialClient
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata

from moorage.access import oauth
from moorage.config.settings import Settings
from tests.access.issuer import Issuer
from tests.cluster.deployments import wait_for_workers
from tests.support.client import Client, Response, bearer, handshake, status
from tests.support.host import run, serve, wait_for
from tests.support.targets import SAMPLE, children, is_running, plain


def keys(state, *words):
    done = run("keys", *words, env={"MOORAGE_STATE_DIR": state})
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.fixture(scope="module")
def issuer():
    with Issuer() as issuer:
        yield issuer


@pytest.fixture(scope="module")
def host(issuer, tmp_path_factory):
    state = tmp_path_factory.mktemp("state")
    made = {name: keys(state, "add", name) for name in ("alice", "bob", "leaver")}
    keys(state, "revoke", "leaver")
    env = {"MOORAGE_STATE_DIR": state, "MOORAGE_OAUTH_ISSUER": issuer.url, "MOORAGE_OAUTH_SCOPES": "mcp"}
    with serve(SAMPLE, "--workers", 2, env=env) as host:
        wait_for_workers(host, 2)
        host.keys = made
        yield host


def credentials(host, issuer):
    def token(audience=host.mcp, **claims):
        return bearer(issuer.token(audience, **claims))

    unsigned = jwt.encode({"iss": issuer.url, "aud": host.mcp, "sub": "ada", "exp": time.time() + 60}, None, "none")
    return {
        "none": {},
        "wrong key": bearer("moor_wrong"),
        "revoked key": bearer(host.keys["leaver"]),
        "expired": token(exp=time.time() - 1),
        "never expiring": token(exp=None),
        "wrong audience": token("https://elsewhere.example/mcp"),
        "wrong issuer": token(iss="https://elsewhere.example"),
        "wrong signature": token(signed_with=ec.generate_private_key(ec.SECP256R1())),
        "unsigned": bearer(unsigned),
        "subject named as a key": token(sub="alice"),
        "without the scope": token(scope="other"),
        "another's key": bearer(host.keys["bob"]),
        "another's token": token(sub="grace"),
        "key": bearer(host.keys["alice"]),
        "key as X-API-Key": {"x-api-key": host.keys["alice"]},
        "token": token(),
    }


REFUSED = dict.fromkeys(
    [
        "none", "wrong key", "revoked key", "expired", "never expiring", "wrong audience", "wrong issuer",
        "wrong signature", "unsigned", "subject named as a key",
    ],
    401,
) | {"without the scope": 403}  # fmt: skip
STRANGERS = ["another's key", "another's token"]
OWNERS = ["key", "key as X-API-Key", "token"]


def retry_of(client):
    call = client.start("ask")
    state = call.next()["result"]["requestState"]
    return client.message("tools/call", {"name": "ask", "requestState": state})


def resume_of(client):
    events = client.post(client.message("tools/call", {"name": "steps", "arguments": {"count": 2}})).events()
    return next(event["id"] for event in list(events) if "id" in event)


# Each front and method, as: what its owner prepares, the request, its status, and whether it is the owner's alone.
REQUESTS = {
    "sessions initialize": (None, lambda c, _: Response("POST", c.url, handshake(), c.headers), 200, False),
    "sessions POST": (None, lambda c, _: c.post(c.message("tools/list")), 200, True),
    "sessions GET": (None, lambda c, _: c.get(), 200, True),
    "sessions resume": (resume_of, lambda c, last_id: c.get(last_id), 200, True),
    "sessions DELETE": (None, lambda c, _: c.delete(), 200, True),
    "stateless POST": (None, lambda c, _: c.post(c.message("tools/list")), 200, False),
    "stateless listen": (
        None,
        lambda c, _: c.post(c.message("subscriptions/listen", {"notifications": {}})),
        200,
        False,
    ),
    "stateless retry": (retry_of, lambda c, retry: c.post(retry), 200, True),
    "sse GET": (None, lambda c, _: Response("GET", f"{c.base}/sse", None, c.headers), 200, False),
    "sse POST": (None, lambda c, _: c.post(c.message("tools/list")), 202, True),
}


@pytest.mark.parametrize("credential", [*REFUSED, *STRANGERS, *OWNERS])
@pytest.mark.parametrize("kind", REQUESTS)
def test_each_front_and_method_with_each_credential(host, issuer, kind, credential):
    prepare, send, success, is_private = REQUESTS[kind]
    known = credentials(host, issuer)
    owner = known[credential if credential in OWNERS else "token" if "token" in credential else "key"]
    with Client(kind.split()[0], host.url, headers=owner) as client:
        prepared = prepare and prepare(client)
        client.headers = {name: value for name, value in client.headers.items() if name not in owner} | known[
            credential
        ]
        response = send(client, prepared)
        response.close()
        assert response.status == REFUSED.get(credential, 404 if credential in STRANGERS and is_private else success)
    if credential in REFUSED:
        challenge = response.headers["www-authenticate"]
        error = {"none": None, "without the scope": "insufficient_scope"}.get(credential, "invalid_token")
        fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        assert (fields.get("error"), fields["scope"]) == (error, "mcp")
        assert fields["resource_metadata"].startswith(f"{host.url}/.well-known/oauth-protected-resource/")


def test_the_providers_keys_are_cached_and_follow_its_rotation(host, issuer):
    def status_with(token):
        return status(host.mcp, bearer(token), "POST", handshake())

    assert {status_with(issuer.token(host.mcp, sub=f"warm-{n}")) for n in range(20)} == {200}
    fetches = issuer.key_fetches
    assert {status_with(issuer.token(host.mcp, sub=f"user-{n}")) for n in range(20)} == {200}
    assert issuer.key_fetches <= fetches + 1
    issuer.rotate()
    assert {status_with(issuer.token(host.mcp)) for _ in range(4)} == {200}
    assert status_with(issuer.token(host.mcp, key_id="never-published")) == 401


def test_under_a_prefix_the_401_leads_to_metadata_that_names_the_exact_endpoint(issuer):
    env = {"MOORAGE_OAUTH_ISSUER": issuer.url, "MOORAGE_PUBLIC_URL": "https://mcp.example.com/team"}
    named = {"host": "mcp.example.com"}
    with serve(SAMPLE, env=env) as host:
        challenge = Response("POST", f"{host.url}/team/mcp", handshake(), named).headers["www-authenticate"]
        advertised = re.search(r'resource_metadata="https://mcp.example.com(/team/[^"]*)"', challenge)[1]
        for path in (advertised, advertised.removeprefix("/team"), "/.well-known/oauth-protected-resource/team/mcp"):
            metadata = Response("GET", host.url + path, None, named).json()
            assert metadata["resource"] == "https://mcp.example.com/team/mcp"
            assert metadata["authorization_servers"] == [issuer.url]
        token = bearer(issuer.token(metadata["resource"]))
        assert status(f"{host.url}/team/mcp", named | token, "POST", handshake()) == 200


def test_a_provider_that_is_down_gives_a_retryable_error_not_a_401():
    with Issuer() as issuer:
        pass
    with serve(SAMPLE, env={"MOORAGE_OAUTH_ISSUER": issuer.url}) as host:
        response = Response("POST", host.mcp, handshake(), bearer(issuer.token(host.mcp)))
        assert (response.status, "MOORAGE_OAUTH_ISSUER" in response.text()) == (503, True)


class Storage:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


async def test_the_official_client_logs_in_from_the_401_alone(host, issuer):
    returned = {}

    async def visit(url):
        address = urlsplit(url)
        browser = http.client.HTTPConnection(address.netloc)
        browser.request("GET", f"{address.path}?{address.query}")
        returned.update(parse_qsl(urlsplit(browser.getresponse().headers["location"]).query))

    async def come_back():
        return AuthorizationCodeResult(**returned)

    metadata = OAuthClientMetadata(redirect_uris=["http://127.0.0.1/callback"])
    auth = OAuthClientProvider(host.mcp, metadata, Storage(), visit, come_back)
    async with (
        httpx2.AsyncClient(auth=auth) as http_client,
        OfficialClient(streamable_http_client(host.mcp, http_client=http_client)) as client,
    ):
        assert (await client.call_tool("add", {"a": 2, "b": 3})).content[0].text == "5"
    assert (issuer.authorization["resource"], issuer.authorization["scope"]) == (host.mcp, "mcp")


def test_keys_are_added_and_revoked_without_a_restart_and_the_last_one_locks_the_door(tmp_path):
    with serve("--workers", 2, "--", *plain(), env={"MOORAGE_STATE_DIR": tmp_path}) as host:
        wait_for_workers(host, 2)

        def statuses(headers):
            return {status(f"{host.url}/probe", headers) for _ in range(12)}

        assert statuses({}) == {200}
        key = keys(tmp_path, "add", "alice")
        wait_for(lambda: statuses({}) == {401} and statuses(bearer(key)) == {200})
        assert key not in "".join(path.read_text(errors="replace") for path in tmp_path.iterdir())
        assert keys(tmp_path, "list").split()[0] == "alice"

        with contextlib.ExitStack() as stack:
            fronts = ("sessions", "stateless", "sse")
            clients = [stack.enter_context(Client(front, host.url, headers=bearer(key))) for front in fronts]
            instances, inboxes = [client.tool("pid") for client in clients], [client.subscribe() for client in clients]
            assert set(map(int, instances)) <= {child.pid for child in children(host)}
            keys(tmp_path, "revoke", "alice")
            for inbox in inboxes:
                last = inbox.next()
                assert last is None or "no longer valid" in last["error"]["message"]
            wait_for(lambda: not any(map(is_running, instances)))
        wait_for(lambda: statuses(bearer(key)) == {401})
        assert statuses({}) == {401}


def test_hashes_that_one_machine_prints_admit_the_same_keys_on_another(tmp_path):
    key = keys(tmp_path, "add", "alice")
    with serve(SAMPLE, env={"MOORAGE_KEYS": keys(tmp_path, "list", "--hashes")}) as host:
        assert status(host.mcp, bearer(key), "POST", handshake()) == 200
        assert status(host.mcp, None, "POST", handshake()) == 401
    assert json.loads((tmp_path / "keys.json").read_text())["format"] == 1


async def test_a_withdrawn_signing_key_is_refused_after_a_quiet_spell(monkeypatch):
    with Issuer() as issuer:
        verifier = oauth.Verifier(Settings.model_construct(oauth_issuer=issuer.url))
        first, second = (issuer.token("us", sub=name).encode() for name in ("first", "second"))
        assert (await verifier.verify(first)).subject == "first"
        issuer.rotate()
        monkeypatch.setattr(oauth, "KEYS_SECONDS", 0)
        with pytest.raises(oauth.InvalidToken):
            await verifier.verify(second)


def test_a_key_that_is_revoked_during_an_upload_gets_no_call(tmp_path):
    key, body = bearer(keys(tmp_path, "add", "alice")), json.dumps(handshake()).encode()
    with (
        serve("--", *plain(), env={"MOORAGE_STATE_DIR": tmp_path}) as host,
        contextlib.closing(http.client.HTTPConnection("127.0.0.1", host.port, timeout=20)) as connection,
    ):

        def slowly():
            yield body[:10]
            keys(tmp_path, "revoke", "alice")
            wait_for(lambda: status(f"{host.url}/probe", key) == 401)
            yield body[10:]

        connection.request("POST", "/mcp", slowly(), key | {"content-type": "application/json"})
        assert connection.getresponse().status == 401
