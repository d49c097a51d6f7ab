"""Installs the pinned peers under .cache/."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.host import ROOT
from tests.support.node import NODE_DIR, install_packages

PEERS = Path(__file__).with_name("peers")
CACHE = ROOT / ".cache" / "benchmark-peers"
NODE_PEERS = CACHE / "node"
UV = [Path(sys.executable).with_name("uv"), "--quiet"]


def install_peers():
    install(PEERS, CACHE)
    install_packages(NODE_DIR)


def install(peers, cache):
    """The npm packages of the folder `peers` go to `cache`/node, and each NAME.txt to the environment `cache`/NAME."""
    (cache / "node").mkdir(parents=True, exist_ok=True)
    # Node looks for packages beside the script that imports them.
    for source in [*peers.glob("*.json"), *peers.glob("*.mjs")]:
        shutil.copy(source, cache / "node")
    install_packages(cache / "node")

    for lock_file in peers.glob("*.txt"):
        # Always on the interpreter that runs Moorage.
        venv = cache / lock_file.stem
        subprocess.run([*UV, "venv", "--clear", "--python", sys.executable, venv], check=True)
        sync = ["pip", "sync", "--require-hashes", "--python", venv / "bin" / "python", lock_file]
        subprocess.run([*UV, *sync], check=True)
