"""Two service containers on Valkey, through nginx: any of them takes any request, and a deploy loses none."""

import contextlib
import json
import shutil
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from tests.cluster import test_any_worker as any_worker
from tests.cluster.deployments import CHILDREN, MODES, PYTHON
from tests.e2e.calls import reply_of, request
from tests.e2e.stack import checkout, run, share
from tests.support.client import HTTP_FRONTS, Client, text_of
from tests.support.host import ROOT, wait_for

REMOTES = {f"remote-{mode}": {"url": "http://remote:8000/mcp", "isolation": mode} for mode in MODES}
# With no auth there is one caller, who does the work of hundreds.
UNLIMITED = {f"MOORAGE_MAX_CALLER_{limit}": 100_000 for limit in ("CALLS", "RATE", "SESSIONS", "STREAMS")}
PATIENCE = 180


@pytest.fixture(scope="module")
def stack(docker):
    breakable = CHILDREN["child-caller"] | {"command": "${CHILD_COMMAND:-python3}"}
    config = json.dumps({"mcpServers": any_worker.SERVERS | REMOTES | {"child-caller": breakable}})
    with checkout() as stack:
        servers = stack.folder / "servers.json"
        servers.write_text(config.replace(sys.executable, "python3").replace(str(ROOT), "/workspace"))
        share(servers)
        shutil.copy(stack.folder / "tests/e2e/cluster.yaml", stack.folder / "compose.override.yaml")
        stack.set(REPLICAS=2, MOORAGE_AUTH="off", MOORAGE_CALL_TIMEOUT_SECONDS=600, **UNLIMITED)
        stack.start("compose.override.yaml")
        wait_until_ready(stack)
        yield stack


@pytest.fixture
def base(stack):
    return stack.url


def wait_until_ready(stack):
    def is_ready(container):
        answer = run("docker", "exec", container, "curl", "--silent", "http://127.0.0.1:3000/ready").stdout
        report = json.loads(answer)
        return {report["status"], *(status["state"] for status in report["servers"].values())} == {"ready"}

    containers = stack.replicas()
    wait_for(lambda: all(map(is_ready, containers)), PATIENCE, "every server in every container")


def log_of(container):
    printed = run("docker", "logs", container)
    return printed.stdout + printed.stderr


def upstreams(stack):
    """How many requests nginx has sent to each address."""
    lines = (json.loads(line) for line in stack.log("nginx").splitlines() if line.startswith("{"))
    return Counter(line["upstream"] for line in lines if line["path"].endswith("/mcp"))


# The same promises as without containers. They take this module's `base`.
test_200_sessions_make_10_calls_each = any_worker.test_200_sessions_make_10_calls_each
test_a_counter_reads_1_to_40_in_order = any_worker.test_a_counter_reads_1_to_40_in_order
test_every_subscriber_gets_every_event_once = any_worker.test_every_subscriber_gets_every_event_once
test_elicitation_and_sampling_always_complete = any_worker.test_elicitation_and_sampling_always_complete


def test_nginx_spreads_one_sessions_calls_over_both_containers(stack):
    before = upstreams(stack)
    with Client("sessions", f"{stack.url}/child-session") as client:
        assert [client.tool("count") for _ in range(10)] == [str(count) for count in range(1, 11)]
    wait_for(lambda: len(upstreams(stack) - before) == 2, what="calls to both containers in nginx's log")


@contextlib.contextmanager
def steady_traffic(stack):
    """Calls `stateless` servers over kept connections for as long as it is open, and allows no call to fail."""
    stop, outcomes = threading.Event(), []

    def keep_calling(server):
        with httpx2.Client(base_url=f"{stack.url}/{server}", timeout=60) as http:
            while not stop.wait(0.002):
                try:
                    response = http.post("/mcp", **request("add", {"a": 1, "b": 2}))
                    outcomes.append(text_of(reply_of(response)))
                except Exception as error:
                    outcomes.append(repr(error))

    with ThreadPoolExecutor() as pool:
        try:
            callers = [pool.submit(keep_calling, server) for server in ("python-stateless", "child-stateless") * 2]
            wait_for(lambda: len(outcomes) > 20)
            yield
            so_far = len(outcomes)
            wait_for(lambda: len(outcomes) > so_far + 20)
        finally:
            stop.set()
    assert [caller.exception() for caller in callers] == [None] * len(callers)
    assert set(outcomes) == {"3"}


def test_a_deploy_during_50_streaming_calls_to_each_server_finishes_each_once(stack):
    gate, old = "/home/moorage/gate", stack.replicas()
    # Beforehand, because 600 held calls take much of a small machine, and a build beside them would take minutes.
    stack.make("build")
    with contextlib.ExitStack() as clients, ThreadPoolExecutor() as pool:
        calls = {}
        for server in PYTHON | CHILDREN | REMOTES:
            for front in (*HTTP_FRONTS, "sessions", "stateless"):
                client = clients.enter_context(Client(front, f"{stack.url}/{server}"))
                for _ in range(10):
                    label = f"{server} {front} {len(calls)}"
                    calls[label] = client, client.hold(gate, label=label)

        def both_drain():
            assert not deploy.done(), deploy.result()
            return all("Draining: waiting for" in log_of(container) for container in old)

        deploy = pool.submit(stack.make, "deploy")
        try:
            wait_for(both_drain, PATIENCE, "both old containers to drain")
        finally:
            stack.shell("remote", f"touch {gate}")

        assert [text_of(client.finish(call)) for client, call in calls.values()] == list(calls)
        deploy.result()
    assert sorted(stack.shell("remote", f"cat {gate}.ledger").stdout.splitlines()) == sorted(calls)
    assert len(stack.replicas() - old) == len(stack.replicas()) == 2


def test_a_deploy_under_steady_traffic_fails_no_call_and_keeps_sessions(stack):
    old, others = stack.replicas(), [stack.inspect(name)["State"]["StartedAt"] for name in ("nginx", "valkey")]
    with Client("sessions", f"{stack.url}/child-stateless") as client:
        with steady_traffic(stack):
            deployed = stack.make("deploy")
        assert client.tool("add", a=1, b=2) == "3"

    steps = [line.split()[0] for line in deployed.stdout.splitlines() if f"{stack.project}-service-" in line]
    assert steps == ["Starting", "Draining", "Starting", "Draining"]
    assert "nginx keeps its old settings" not in deployed.stderr
    assert len(stack.replicas() - old) == len(stack.replicas()) == 2
    assert [stack.inspect(name)["State"]["StartedAt"] for name in ("nginx", "valkey")] == others


def test_hup_under_steady_traffic_fails_no_call(stack):
    def workers(container):
        family = [line.split() for line in run("docker", "top", container, "-o", "pid,ppid").stdout.splitlines()]
        tini = run("docker", "inspect", "--format", "{{.State.Pid}}", container).stdout.strip()
        masters = {pid for pid, parent in family if parent == tini}
        return {pid for pid, parent in family if parent in masters}

    old = {container: workers(container) for container in stack.replicas()}
    assert all(old.values())
    with steady_traffic(stack):
        stack.compose("kill", "--signal", "HUP", "service")
        wait_for(lambda: not any(workers(one) & pids for one, pids in old.items()), PATIENCE, "the old workers to exit")


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        # It answers /health, and /ready with 503.
        (["MOORAGE_STORE_URL=valkey://127.0.0.1:1", "DEPLOY_SECONDS=4"], "/ready still says"),
        # It is ready, but a server that works now would not.
        (["CHILD_COMMAND=false"], 'Server "child-caller" cannot serve'),
    ],
    ids=["no store", "a broken server"],
)
def test_a_deploy_that_never_becomes_ready_gets_no_call_and_leaves_the_old_containers(stack, fault, reason):
    old = stack.replicas()
    with steady_traffic(stack):
        failed = stack.make("deploy", *fault, check=False)
    assert failed.returncode != 0
    assert reason in failed.stderr
    assert stack.replicas() == old


def test_sessions_survive_a_restart_of_every_container(stack):
    with Client("sessions", f"{stack.url}/python-stateless") as client:
        assert client.tool("add", a=1, b=2) == "3"
        stack.compose("stop", "service")
        stack.compose("rm", "--stop", "--force", "valkey")
        stack.compose("up", "--detach", "--wait", "--no-recreate", "service")
        wait_until_ready(stack)
        wait_for(lambda: httpx2.get(f"{stack.url}/ready").status_code == 200, PATIENCE, "nginx to find the service")
        assert client.tool("add", a=2, b=2) == "4"
