"""What the cluster tests host, and how they wait for it."""

import contextlib

from tests.support.client import status
from tests.support.host import serve, wait_for
from tests.support.store import ValkeyServer
from tests.support.targets import SAMPLE, entry, plain, workers, write_config

MODES = ("session", "caller", "shared", "stateless")
PYTHON = {f"python-{mode}": {"python": SAMPLE, "isolation": mode} for mode in MODES}
CHILDREN = {f"child-{mode}": entry(plain("old"), isolation=mode) for mode in MODES}
NEW_CHILDREN = {f"new-{mode}": entry(plain("new"), isolation=mode) for mode in ("session", "stateless")}


def errors(host):
    return [record for record in host.records() if record["level"] in ("error", "critical")]


def wait_for_workers(host, count):
    """/ready speaks for one worker. This waits until each has said that it serves."""

    def serving():
        said = {record["pid"] for record in host.records() if record["message"].startswith("Serving at")}
        running = {worker.pid for worker in workers(host)}
        return running if len(running) == count and running <= said else None

    return wait_for(serving, 90, f"{count} workers")


@contextlib.contextmanager
def node(folder, servers, count, **env):
    config = write_config(folder / "mcp.json", servers) if not (folder / "mcp.json").exists() else folder / "mcp.json"
    with serve("--config", config, "--workers", count, env=env) as host:
        wait_for_workers(host, count)
        yield host


@contextlib.contextmanager
def two_nodes(folder, servers, **env):
    with ValkeyServer() as store, contextlib.ExitStack() as stack:
        env["MOORAGE_STORE_URL"] = store.url
        yield store, *(stack.enter_context(node(folder, servers, 1, **env)) for _ in range(2))


def readiness(host):
    """The status of /ready, or None if nothing listens."""
    with contextlib.suppress(OSError):
        return status(f"{host.url}/ready")
