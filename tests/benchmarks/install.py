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


def install_peers():
    NODE_PEERS.mkdir(parents=True, exist_ok=True)
    # Node looks for packages beside the script that imports them.
    for source in [*PEERS.glob("*.json"), *PEERS.glob("*.mjs")]:
        shutil.copy(source, NODE_PEERS)
    install_packages(NODE_PEERS)
    install_packages(NODE_DIR)

    uv = [Path(sys.executable).with_name("uv"), "--quiet"]
    for lock_file in PEERS.glob("*.txt"):
        # Always on the interpreter that runs Moorage.
        venv = CACHE / lock_file.stem
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, venv], check=True)
        sync = ["pip", "sync", "--require-hashes", "--python", venv / "bin" / "python", lock_file]
        subprocess.run([*uv, *sync], check=True)
