"""Installs the pinned peers under .cache/."""

from pathlib import Path

from tests.benchmarks import install
from tests.support.host import ROOT

PEERS = Path(__file__).with_name("peers")
CACHE = ROOT / ".cache" / "builtin-peers"
UV = install.UV

FILESYSTEM = [
    "node",
    CACHE / "node" / "node_modules" / "@modelcontextprotocol" / "server-filesystem" / "dist" / "index.js",
]
TREE_SITTER = [CACHE / "tree-sitter" / "bin" / "mcp-server-tree-sitter"]


def install_peers():
    install.install(PEERS, CACHE)
