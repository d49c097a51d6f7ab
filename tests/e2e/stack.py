"""A copy of the repository in which a test runs `make` and Compose, as a user would in theirs."""

import contextlib
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from testcontainers.compose import DockerCompose

from tests.clients.official import Address
from tests.support.host import ROOT, free_port

FRONTS = ["sessions", "stateless", "sse"]


def address(url, front):
    return Address(front, f"{url}/sse" if front == "sse" else f"{url}/mcp")


def run(*command, check=True, **options):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    assert not (check and done.returncode), f"{command} exited with {done.returncode}:\n{done.stdout}\n{done.stderr}"
    return done


def copy_repository(folder):
    """Copies what a clone would hold, with uncommitted changes."""
    listing = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).stdout
    for name in listing.split("\0"):
        if (ROOT / name).is_file() and name != "compose.override.yaml":
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run("git", "init", "--quiet", cwd=folder)
    share(folder)


def share(path):
    """Lets the containers' users read `path`, whatever the umask."""
    run("chmod", "-R", "a+rX", path)


class Stack:
    def __init__(self, folder):
        self.folder = folder
        self.project = f"moorage-test-{secrets.token_hex(4)}"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.key = None
        self.settings = {}
        self.set(COMPOSE_PROJECT_NAME=self.project, PORT=self.port, DASHBOARDS="off", MOORAGE_WORKERS=1)

    def set(self, **settings):
        """Writes .env with CRLF, as an editor on Windows would, so that every test covers that."""
        self.settings |= settings
        (self.folder / ".env").write_text("".join(f"{k}={v}\n" for k, v in self.settings.items()), newline="\r\n")

    def make(self, *args, check=True, env=None):
        return run("make", *args, cwd=self.folder, check=check, env=os.environ | (env or {}))

    def up(self, *args, env=None):
        """Runs `make up`, and keeps what it prints: the key, the lines to paste and the warnings."""
        done = self.make("up", *args, env=env)
        self.printed, self.warnings = done.stdout, done.stderr
        self.lines = re.findall(r"claude mcp add .*", self.printed)
        self.key = next(iter(re.findall(r'Bearer ([^"]+)"', self.printed)), None)

    def compose(self, *args, check=True):
        return run("sh", "scripts/compose.sh", *args, cwd=self.folder, check=check)

    def shell(self, service, script):
        return self.compose("exec", "-T", service, "sh", "-c", script, check=False)

    def replicas(self, service="service"):
        return set(self.compose("ps", "--all", "--quiet", service).stdout.split())

    def container(self, service):
        return self.compose("ps", "--quiet", service).stdout.strip()

    def start(self, overlay, *services):
        """Has testcontainers start the stack, with the file `overlay` laid over the shipped one."""
        run("sh", "scripts/passwords.sh", cwd=self.folder)
        self.containers = DockerCompose(self.folder, ["compose.yaml", overlay], services=["nginx", *services])
        self.containers.start()

    def inspect(self, service):
        return json.loads(run("docker", "inspect", self.container(service)).stdout)[0]

    def log(self, *services):
        return self.compose("logs", "--no-log-prefix", *services).stdout


@contextlib.contextmanager
def checkout():
    """A stack with its own folder, project name and port. The folder's name has a space in it."""
    with tempfile.TemporaryDirectory(prefix="moorage-") as parent:
        folder = Path(parent, "my checkout").resolve()
        copy_repository(folder)
        stack = Stack(folder)
        try:
            yield stack
        finally:
            # pytest shows this only beside a failure.
            print(stack.compose("logs", "--tail", "40", check=False).stdout, file=sys.stderr)
            stack.compose("down", "--volumes", "--remove-orphans", "--timeout", "0")


@contextlib.contextmanager
def serving(target, *services, **settings):
    """The shipped stack around a test server, with no auth, started by testcontainers."""
    with checkout() as stack:
        stack.set(TEST_TARGET=f"/workspace/{target}", MOORAGE_AUTH="off", MOORAGE_DRAIN_SECONDS=1, **settings)
        stack.start("tests/e2e/compose.yaml", *services)
        yield stack
