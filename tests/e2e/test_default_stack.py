"""What a plain `make up` gives a user."""

import json
import re
import shlex

import httpx2
import pytest

from tests.clients.official import CLIENTS, call
from tests.e2e.calls import accepts, post
from tests.e2e.stack import FRONTS, address, checkout, run, share
from tests.support.client import bearer
from tests.support.host import wait_for

KEY_FILE = ".moorage/stack-key"
OPERATOR_KEY_FILE = ".moorage/operator.key"
SERVICES = ["service", "nginx", "valkey"]


@pytest.fixture(scope="module")
def stack(docker):
    with checkout() as stack:
        stack.set(MOORAGE_WORKERS="")
        stack.up()
        yield stack


@pytest.fixture(autouse=True)
def printed_key(stack, use_key_of):
    use_key_of(stack)


@pytest.mark.parametrize("front", FRONTS)
@pytest.mark.parametrize("client", CLIENTS)
async def test_official_clients_read_a_real_repository(stack, client, front):
    calls = [
        call("read_summary", path="pyproject.toml", maxLines=1000),
        call("search_files", pattern="nginx/*.conf"),
        call("file_stats", path="Makefile"),
        call("search_code", query="proxy_request_buffering", directory="nginx"),
    ]
    report = await client(address(stack.url, front), calls)
    summary, found, stats, matches = (result["structuredContent"] for result in report["results"])

    assert {"read_summary", "search_files", "file_stats", "add"} <= {tool["name"] for tool in report["tools"]}
    assert summary["content"].splitlines() == (stack.folder / "pyproject.toml").read_text().splitlines()
    assert {f"nginx/{path.name}" for path in stack.folder.glob("nginx/*.conf")} == set(found["files"])
    assert stats["size"] == (stack.folder / "Makefile").stat().st_size
    assert "nginx/proxy.conf" in json.dumps(matches)


def test_the_key_is_kept_where_only_its_owner_can_read_it(stack):
    assert (stack.folder / KEY_FILE).read_text().strip() == stack.key
    assert (stack.folder / KEY_FILE).stat().st_mode & 0o777 == 0o600
    assert run("git", "check-ignore", KEY_FILE, cwd=stack.folder).stdout.strip() == KEY_FILE
    assert stack.key not in json.dumps([stack.inspect(service) for service in SERVICES]) + stack.log()


@pytest.fixture
def readable_key(stack):
    """Docker Desktop does not enforce a mount's permissions, so they must not be what hides the key."""
    share(stack.folder / ".moorage")
    assert stack.key in stack.shell("service", f"cat /workspace/{KEY_FILE}").stdout
    yield
    run("chmod", "go=", stack.folder / ".moorage", stack.folder / KEY_FILE, stack.folder / ".moorage/store.env")


@pytest.mark.parametrize("front", FRONTS)
@pytest.mark.parametrize("client", CLIENTS)
async def test_official_clients_cannot_read_the_stacks_own_keys(stack, readable_key, client, front):
    paths = [KEY_FILE, f"/workspace/{KEY_FILE}", OPERATOR_KEY_FILE, ".moorage/store.env", ".env"]
    paths += ["/var/lib/moorage/keys.json", "../var/lib/moorage/keys.json"]
    calls = [call("read_summary", path=path) for path in paths]
    calls.append(call("search_files", pattern="**/*key*", includeIgnored=True))
    calls.append(call("search_code", query=stack.key[:20], includeIgnored=True))
    *reads, found, matches = (await client(address(stack.url, front), calls))["results"]

    assert [read.get("isError") for read in reads] == [True] * len(paths)
    assert KEY_FILE not in found["structuredContent"]["files"]
    assert not matches.get("isError")
    assert stack.key not in json.dumps([reads, matches])


def test_the_printed_line_holds_the_url_and_the_key(stack):
    expected = f"claude mcp add --transport http moorage {stack.url}/mcp --header 'Authorization: Bearer {stack.key}'"
    assert [shlex.split(line) for line in stack.lines] == [shlex.split(expected)]


def test_only_health_checks_answer_without_a_key(stack):
    assert post(stack.url, "add", {"a": 1, "b": 2}).status_code == 401
    statuses = {path: httpx2.get(stack.url + path).status_code for path in ["/sse", "/health", "/ready"]}
    assert statuses == {"/sse": 401, "/health": 200, "/ready": 200}


def test_make_keys_adds_and_revokes_a_key(stack):
    key = stack.make("keys", "ARGS=add alice").stdout.strip()
    wait_for(lambda: accepts(stack.url, key), what="the new key to work")
    assert "alice" in stack.make("keys").stdout
    stack.make("keys", "ARGS=revoke alice")
    wait_for(lambda: not accepts(stack.url, key), what="the key to be refused")


def secrets_of(stack):
    names = ["stack-key", "operator.key", "grafana.password", "store.env"]
    return {name: (stack.folder / ".moorage" / name).read_text().strip().rpartition("=")[2] for name in names}


def test_a_second_make_up_keeps_the_secrets_and_the_containers(stack):
    before = secrets_of(stack), [stack.container(service) for service in SERVICES]
    stack.up()
    assert (secrets_of(stack), [stack.container(service) for service in SERVICES]) == before


def test_the_secrets_differ_and_are_in_a_private_folder_and_in_no_log_or_command_line(stack):
    secrets = set(secrets_of(stack).values())
    assert len(secrets) == 4 and min(map(len, secrets)) >= 48
    assert (stack.folder / ".moorage").stat().st_mode & 0o777 == 0o700
    visible = stack.log() + stack.compose("top").stdout
    assert "valkey-server" in visible
    assert [secret for secret in secrets if secret in visible] == []
    assert [secret for secret in secrets if secret in stack.printed + stack.warnings] == [stack.key]


def test_make_up_names_the_console_and_the_key_that_opens_it(stack):
    url, key_file = re.search(r"console +(\S+) .* is in (\S+)\)", stack.printed).groups()
    key = (stack.folder / key_file).read_text().strip()
    assert httpx2.get(url, auth=("anyone", key)).status_code == 200
    assert httpx2.get(f"{stack.url}/metrics", headers=bearer(key)).status_code == 200
    assert httpx2.get(url).status_code == 401
    assert httpx2.get(url, headers=bearer(stack.key)).status_code == 403


def test_a_worker_for_each_core_joins_valkey_which_needs_its_password(stack):
    def joined():
        channels = stack.shell("valkey", "REDISCLI_AUTH=$STORE_PASSWORD valkey-cli pubsub channels 'moorage:*'")
        return len(channels.stdout.split())

    cores = int(stack.shell("service", "nproc").stdout)
    wait_for(lambda: joined() == cores, 60, f"{cores} workers")
    assert "NOAUTH" in stack.shell("valkey", "valkey-cli ping").stdout


def test_make_smoke_passes_and_fails_on_a_wrong_key(stack):
    assert "8080/mcp" in stack.make("smoke").stdout
    (stack.folder / KEY_FILE).write_text("wrong\n")
    try:
        failed = stack.make("smoke", check=False)
    finally:
        (stack.folder / KEY_FILE).write_text(f"{stack.key}\n")
    assert failed.returncode != 0
    assert "401" in failed.stdout


def test_a_key_file_that_no_longer_fits_is_replaced_and_the_old_key_stops_working(stack):
    old = stack.key
    (stack.folder / KEY_FILE).write_text("from another stack")
    stack.up()
    wait_for(lambda: accepts(stack.url, stack.key) and not accepts(stack.url, old), what="the keys to change over")


@pytest.mark.parametrize("service", SERVICES)
def test_no_process_is_root_or_can_gain_privileges(stack, service):
    lines = stack.shell(service, "cat /proc/[0-9]*/status").stdout.splitlines()

    def values(field):
        return {value for line in lines if line.startswith(f"{field}:") for value in line.split()[1:]}

    assert values("Uid") == values("Gid") == {{"service": "10001", "nginx": "10002", "valkey": "999"}[service]}
    assert values("CapBnd") == {"0000000000000000"}
    assert stack.inspect(service)["HostConfig"]["SecurityOpt"] == ["no-new-privileges:true"]


@pytest.mark.parametrize(
    ("service", "folder"), [*((service, "/var/tmp") for service in SERVICES), ("service", "/workspace")]
)
def test_the_root_and_the_workspace_are_read_only(stack, service, folder):
    assert "Read-only file system" in stack.shell(service, f"touch {folder}/new").stderr


@pytest.mark.parametrize("service", SERVICES)
def test_containers_have_health_checks_and_rotated_logs(stack, service):
    container = stack.inspect(service)
    assert container["State"]["Health"]["Status"] == "healthy"
    assert container["HostConfig"]["LogConfig"]["Config"].keys() == {"max-size", "max-file"}


def test_only_nginx_is_published_and_only_on_loopback(stack):
    assert not stack.inspect("service")["HostConfig"]["PortBindings"]
    assert not stack.inspect("valkey")["HostConfig"]["PortBindings"]
    published = stack.inspect("nginx")["HostConfig"]["PortBindings"]
    assert published == {"8080/tcp": [{"HostIp": "127.0.0.1", "HostPort": str(stack.port)}]}
