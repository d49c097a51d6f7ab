"""Finds Node, installs pinned npm packages, and runs the official TypeScript client."""

import fcntl
import functools
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

NODE_DIR = Path(__file__).parents[1] / "node"
OLDEST_NODE = 22


class NodeUnavailable(Exception):
    pass


def check_node():
    if not (shutil.which("node") and shutil.which("npm")):
        raise NodeUnavailable(f"Needs Node {OLDEST_NODE} or later, with npm, on PATH.")
    version = subprocess.check_output(["node", "--version"], text=True).strip()
    if int(version.lstrip("v").split(".")[0]) < OLDEST_NODE:
        raise NodeUnavailable(f"Needs Node {OLDEST_NODE} or later on PATH, and found {version}.")


def install_packages(folder):
    """Runs `npm ci` in `folder`, unless what is installed there came from the same lock file."""
    check_node()
    installed = folder / "node_modules" / ".installed-lock.json"
    with open(folder / "package-lock.json", "rb") as lock_file:
        # `npm ci` empties node_modules first, which would break a run in another terminal.
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        wanted = lock_file.read()
        if installed.exists() and installed.read_bytes() == wanted:
            return
        quiet = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
        npm = subprocess.run(["npm", "ci", *quiet], cwd=folder, capture_output=True, text=True, timeout=600)
        if npm.returncode:
            raise NodeUnavailable(f"`npm ci` failed in {folder}:\n{npm.stderr[-2000:]}")
        installed.write_bytes(wanted)


@functools.cache
def require_node(folder=NODE_DIR):
    """Makes the packages of `folder` ready to run, or skips the test and says why."""
    try:
        install_packages(folder)
    except NodeUnavailable as reason:
        pytest.skip(str(reason))


def node_command(name):
    """The command that runs a program of tests/node, such as `mcp-server-memory`."""
    require_node()
    return [shutil.which("node"), str(NODE_DIR / "node_modules" / ".bin" / name)]


def typescript_client(front, target, calls=(), *, key=None, env=None):
    """What client.mjs prints. `target` is a URL or, for the stdio fronts, a command as a list."""
    require_node()
    address = target if isinstance(target, str) else json.dumps(target)
    command = ["node", NODE_DIR / "client.mjs", front, address, json.dumps(calls)]
    variables = {**(env or os.environ), "MCP_KEY": key or ""}
    client = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=90)
    assert client.returncode == 0, f"The TypeScript client failed on {front}:\n{client.stderr[-5000:]}"
    return json.loads(client.stdout)
