"""The files that cloud-init writes, really run. `prepare`, which installs packages and mounts a disk, is not."""

import contextlib
import hashlib
import json
import os
import re
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
import trustme

from tests.e2e.calls import post, result_of
from tests.e2e.stack import run
from tests.infra.account import account
from tests.infra.offline import Offline, need
from tests.infra.registry import registry
from tests.infra.streams import NAME, Endpoint, pair, result_in
from tests.infra.vm import Release, local_images, machine, untag
from tests.support.client import bearer
from tests.support.host import ROOT, wait_for

TIMEOUT = 200
SECRET = "two lines,\nwith 'quotes' and a $dollar"
PROBE = {"python": "/workspace/probe.py:server", "isolation": "stateless"}
CONFIG = json.dumps({"mcpServers": {"probe": PROBE}})
# Prints the drain's limit and gunicorn's wait for it, as the service works them out from its environment.
INNER_TIMEOUTS = """
from moorage.config.settings import Settings
from moorage.process.master import Application, Brief
settings = Settings()
print(settings.drain_limit, Application(Brief(settings, None, None), 0).cfg.graceful_timeout)
"""


def hashed(**keys):
    return ",".join(f"{name}:{hashlib.sha256(key.encode()).hexdigest()}" for name, key in keys.items())


def commit(repository, name, text):
    (repository / name).write_text(text)
    run("git", "add", name, cwd=repository)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", name, cwd=repository)


@pytest.fixture(scope="module")
def release(tmp_path_factory, tools_image):
    need("jq")
    with registry(tools_image) as started:
        made = Release(Offline(tmp_path_factory.mktemp("release")), tools_image, started)
        yield made
        untag(made.repository)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    run("git", "init", cwd=folder)
    commit(folder, "probe.py", (ROOT / "tests/infra/probe.py").read_text())
    return folder


@pytest.fixture(scope="module")
def serving(repository):
    return {"config": CONFIG, "workspace": {"url": repository.as_uri()}, "call_timeout_seconds": TIMEOUT}


@pytest.fixture(scope="module")
def single(release, serving, tmp_path_factory):
    settings = {"DASHBOARDS": "off", "GREETING": "it's $HOME"}
    with machine(release, tmp_path_factory.mktemp("single"), tls="files", settings=settings, **serving) as vm:
        vm.authority = trustme.CA()
        vm.https = Endpoint(vm.ports["https"], vm.root / "trusted.pem", "alice-key")
        vm.authority.cert_pem.write_to_path(vm.https.authority)
        chain, key, _ = pair(vm.authority)
        vm.store(TLS_CERTIFICATE=chain, TLS_PRIVATE_KEY=key, OPERATOR_KEY="operator-key", API_TOKEN=SECRET)
        vm.store(MOORAGE_KEYS=hashed(alice="alice-key"))
        vm("start")
        wait_for(vm.https.serial, 120, "HTTPS")
        yield vm


def test_make_images_pushes_each_image_whole_under_the_release_that_it_prints(release):
    tags = [f"{release.name}-{image}" for image in ("certificates", "nginx", "service", "stack")]
    assert sorted(release.registry.tags()) == sorted(release.built) == tags
    assert len(set(release.built.values())) == len(tags)
    for tag in tags:
        # A pull would not notice, as the engine asks for no layer that it has.
        assert release.registry.missing_layers(tag) == []


@pytest.fixture
def aws(release, tmp_path):
    """An account whose ECR is two things that know nothing of each other: moto's API, and the registry."""
    with account(tmp_path) as made:
        made.keep_logins_apart()
        made.configure(tls="files")
        repository = made.create_repository_at(release.registry.address)
        yield made
        untag(repository)


def test_cloud_up_logs_in_and_pushes_a_release_only_if_ecr_says_that_it_lacks_it(release, aws):
    first = aws.make("cloud-up", check=False)
    assert "Login Succeeded" in first.stdout, first.stderr
    assert sorted(release.registry.tags("moorage")) == sorted(release.built)
    assert f"The release {release.name} is not in the repository" in first.stderr

    aws.add_release(release.name)
    aws.run("docker", "logout", release.registry.address)
    # It gets as far as Terraform's question, which nobody answers.
    second = aws.make("cloud-up", check=False)
    assert re.search(rf'release += "{release.name}"', second.stdout), second.stderr
    assert "Login Succeeded" not in second.stdout

    aws.aws("ecr", "delete-repository", "--repository-name", "moorage", "--force")
    third = aws.make("cloud-up", check=False)
    assert "The repository moorage could not be read" in third.stderr
    assert "Login Succeeded" not in third.stdout


def test_a_vm_pulls_back_the_images_that_were_built(release, single):
    assert local_images(release.repository) == release.built
    for image in ("certificates", "nginx", "service"):
        assert single.inspect(image)["Config"]["Image"] == f"{release.repository}:{release.name}-{image}"


def test_it_answers_an_authenticated_streamed_call_over_tls(single):
    with single.https.streaming("wait_for_file", {"path": "/tmp/first"}) as stream:
        single("exec", "-T", "service", "touch", "/tmp/first")
        assert result_in(stream.read()) == "there"
    assert Endpoint(single.https.port, single.https.authority, "wrong").status() == 401


def test_the_service_gets_its_secrets_and_none_of_the_vms(single):
    variables = dict(entry.split("=", 1) for entry in single.inspect("service")["Config"]["Env"] if "=" in entry)
    assert (variables["API_TOKEN"], variables["GREETING"]) == (SECRET, "it's $HOME")
    assert not {"TLS_PRIVATE_KEY", "OPERATOR_KEY"} & variables.keys()


def test_each_layer_from_the_drain_to_systemd_outlasts_the_one_inside_it(single):
    unit = (single.root / "etc/systemd/system/moorage.service").read_text()
    systemd = int(re.search(r"TimeoutStopSec=(\d+)", unit)[1])
    nginx = re.search(r"proxy_read_timeout (\d+)s", single("exec", "-T", "nginx", "nginx", "-T").stdout)[1]
    docker = single.inspect("service")["Config"]["StopTimeout"]
    drain, gunicorn = map(float, single("exec", "-T", "service", "python", "-c", INNER_TIMEOUTS).stdout.split())
    assert TIMEOUT == drain < gunicorn < docker == int(nginx) < systemd
    assert (gunicorn, docker) == (TIMEOUT + 20, TIMEOUT + 30)


def test_a_refresh_brings_keys_certificate_and_workspace_with_no_restart(single, repository):
    service = single.container("service")
    bob = Endpoint(single.https.port, single.https.authority, "bob-key")
    chain, key, serial = pair(single.authority)
    single.store(MOORAGE_KEYS=hashed(alice="alice-key", bob="bob-key"), TLS_CERTIFICATE=chain, TLS_PRIVATE_KEY=key)
    commit(repository, "new.txt", "fresh")
    single("refresh")
    assert single("exec", "-T", "service", "cat", "/workspace/new.txt").stdout == "fresh"
    wait_for(lambda: single.https.serial() == serial, 120, "the new certificate")
    wait_for(lambda: bob.status() == 200, 60, "the new key")

    single.store(MOORAGE_KEYS=hashed(alice="alice-key"))
    single("refresh")
    wait_for(lambda: bob.status() == 401, 60, "the revocation")
    assert single.container("service") == service


def test_a_stop_lets_a_call_finish_and_a_start_brings_the_stack_back(single):
    with single.https.streaming("wait_for_file", {"path": "/tmp/gate"}) as stream, ThreadPoolExecutor() as pool:
        service = single.container("service")
        stopping = pool.submit(single, "stop")
        wait_for(lambda: single.https.get("/ready").startswith("HTTP/2 503"), 120, "the drain")
        run("docker", "exec", service, "touch", "/tmp/gate")
        assert result_in(stream.read()) == "there"
        stopping.result()
    assert not single.container("nginx")
    single("start")
    wait_for(single.https.serial, 120, "HTTPS")
    assert single.https.status() == 200


@contextlib.contextmanager
def store_beside(vm):
    """A Valkey that is not the stack's, on the network that the stack is about to use."""
    network = f"{vm.project}_default"
    labels = ["--label", "com.docker.compose.network=default", "--label", f"com.docker.compose.project={vm.project}"]
    run("docker", "network", "create", *labels, network)
    options = ["--network", network, "--network-alias", "store", "--entrypoint", "valkey-server"]
    image = os.environ.get("VALKEY_IMAGE") or re.search(r"VALKEY_IMAGE:-(.*)}", (ROOT / "compose.yaml").read_text())[1]
    # With the rights that ElastiCache's user is given.
    rights = re.search(r'access_string += "(.*)"', (ROOT / "infra/terraform/modules/aws-store/main.tf").read_text())[1]
    users = ["--user", "default", "off", "--user", "moorage", ">word", *rights.split()]
    container = run("docker", "run", "--detach", *options, image, *users).stdout.strip()
    try:
        yield "valkey://moorage:word@store:6379/0"
    finally:
        run("docker", "rm", "--force", "--volumes", container)


@pytest.fixture(scope="module")
def node(release, serving, tmp_path_factory):
    # The first node finds only itself, and does not answer yet.
    scripts = {"leaving": "sleep infinity", "nodes": "echo 127.0.0.1"}
    with machine(release, tmp_path_factory.mktemp("node"), role="node", scripts=scripts, **serving) as vm:
        vm.store(OPERATOR_KEY="operator-key", MOORAGE_KEYS=hashed(alice="alice-key"))
        vm.without_store = vm("start", check=False)
        with store_beside(vm) as url:
            vm.store(MOORAGE_STORE_URL=url)
            vm("start")
            vm.url = f"http://127.0.0.1:{vm.ports['node']}"
            wait_for(lambda: httpx2.get(f"{vm.url}/ready", timeout=60).status_code == 200, 120, "the node")
            yield vm


def test_a_node_needs_a_shared_store(node):
    assert node.without_store.returncode
    assert "MOORAGE_STORE_URL is missing" in node.without_store.stderr
    assert sorted(node("ps", "--services").stdout.split()) == ["nginx", "service"]


def test_a_node_serves_the_balancer_and_outwaits_it(node):
    answer = post(node.url, "length", {"text": "four"}, bearer("alice-key") | {"Host": f"{NAME}:{node.ports['https']}"})
    assert result_of(answer) == {"result": 4}
    assert f"keepalive_timeout {TIMEOUT + 90}s" in node("exec", "-T", "nginx", "nginx", "-T").stdout


def test_a_node_stays_out_while_it_cannot_serve_what_another_can(release, node, serving, tmp_path):
    servers = {"probe": PROBE | {"python": "/workspace/gone.py:server"}, "files": {"python": "moorage.builtin:server"}}
    inputs = serving | {"config": json.dumps({"mcpServers": servers}), "scripts": {"nodes": "echo older"}}
    with machine(release, tmp_path, role="node", listen={"node": 8080}, **inputs) as vm, store_beside(vm) as url:
        vm.store(OPERATOR_KEY="operator-key", MOORAGE_STORE_URL=url)
        link = f"{vm.project}_default", node.container("nginx")
        run("docker", "network", "connect", "--alias", "older", *link)
        started = vm("start", check=False)
        run("docker", "network", "disconnect", *link)
        assert started.returncode
        assert 'Server "probe" cannot serve: There is no file /workspace/gone.py' in started.stderr
        assert vm("ps", "--services").stdout.split() == []


def test_systemd_accepts_the_units(node, tools_image):
    mounts = [f"--volume={node.root}{path}:{path}:ro" for path in ("/etc/systemd/system", "/opt/moorage")]
    verify = "cd /etc/systemd/system && systemd-analyze verify moorage*"
    assert run("docker", "run", "--rm", "--network", "none", *mounts, tools_image, "sh", "-c", verify).stderr == ""


def test_the_operations_vm_scrapes_the_nodes_that_it_finds(release, node, tmp_path):
    # Only Prometheus is looked at. The other two get an image that is sure to be here.
    settings = dict.fromkeys(("GRAFANA_IMAGE", "JAEGER_IMAGE"), release.tools_image)
    found = tmp_path / "found"
    found.touch()
    inputs = {"listen": {"node": 8080}, "settings": settings, "scripts": {"nodes": f"cat '{found}'"}}
    with machine(release, tmp_path, role="operations", **inputs) as vm:
        vm.store(OPERATOR_KEY="operator-key", GRAFANA_PASSWORD="grafana's")
        vm("start")
        assert not vm.container("service")
        network = f"{node.project}_default"
        run("docker", "network", "connect", network, vm.container("prometheus"))
        address = node.inspect("nginx")["NetworkSettings"]["Networks"][network]["IPAddress"]
        found.write_text(f"{address}\n")
        vm("refresh")

        def scraped():
            with contextlib.suppress(httpx2.TransportError, json.JSONDecodeError):
                targets = httpx2.get(f"http://127.0.0.1:{vm.settings['PROMETHEUS_PORT']}/api/v1/targets", timeout=60)
                every = targets.json()["data"]["activeTargets"]
                return [each for each in every if each["labels"]["job"] == "moorage" and each["health"] != "unknown"]

        [target] = wait_for(scraped, 120, "a scrape")
        assert (target["labels"]["instance"], target["lastError"]) == (f"{address}:8080", "")
