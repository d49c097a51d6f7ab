"""The clients that run as programs: Claude Code, the Inspector, and those built on version 1 of an SDK."""

import json
import os
import subprocess
from pathlib import Path

from tests.support.environments import locked_python
from tests.support.node import NODE_DIR, require_node

APPS = NODE_DIR / "apps"
SDK1 = Path(__file__).with_name("sdk1")
QUIET = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_TELEMETRY": "1",
    "LANGSMITH_TRACING": "false",
    "MCP_INSPECTOR_SECRET_STORE": "memory",
}


class User:
    """Runs each client in an empty home, where it finds no login and no settings of the developer's."""

    def __init__(self, home, key):
        self.home = home
        self.key = key

    def run(self, *command):
        env = {"PATH": os.environ["PATH"], "HOME": str(self.home), "MCP_KEY": self.key} | QUIET
        done = subprocess.run(
            command, env=env, cwd=self.home, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, f"{done.stdout}\n{done.stderr[-5000:]}"
        return done.stdout

    def node(self, script, *args):
        require_node(APPS)
        return self.run("node", APPS / script, *args)

    def claude(self, *args):
        # The package's own launcher for installs that, like ours, run no scripts.
        return self.node("node_modules/@anthropic-ai/claude-code/cli-wrapper.cjs", *args)

    def inspector(self, *args):
        return json.loads(self.node("node_modules/.bin/mcp-inspector", "--cli", *args))

    def typescript1(self, transport, target, calls):
        return json.loads(self.node("client.mjs", transport, target, json.dumps(calls)))

    def python1(self, transport, url, calls, kind="sdk"):
        python = locked_python(SDK1 / "requirements.txt")
        return json.loads(self.run(python, SDK1 / "client.py", kind, transport, url, json.dumps(calls)))
