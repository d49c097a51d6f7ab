"""Installs the pinned peers under .cache/."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.host import ROOT
from tests.support.node import install_packages

PEERS = Path(__file__).with_name("peers")
CACHE = ROOT / ".cache" / "builtin-peers"
UV = [Path(sys.executable).with_name("uv"), "--quiet"]

FILESYSTEM = [
    "node",
    CACHE / "node" / "node_modules" / "@modelcontextprotocol" / "server-filesystem" / "dist" / "index.js",
]
TREE_SITTER = [CACHE / "python" / "bin" / "mcp-server-tree-sitter"]


def install_peers():
    (CACHE / "node").mkdir(parents=True, exist_ok=True)
    for manifest in PEERS.glob("*.json"):
        shutil.copy(manifest, CACHE / "node")
    install_packages(CACHE / "node")
    subprocess.run([*UV, "venv", "--clear", "--python", sys.executable, CACHE / "python"], check=True)
    python = CACHE / "python" / "bin" / "python"
    subprocess.run([*UV, "pip", "sync", "--require-hashes", "--python", python, PEERS / "tree-sitter.txt"], check=True)
