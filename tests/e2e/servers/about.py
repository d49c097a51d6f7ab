"""A stdio server with no dependencies, so that `uvx` can install it with no network."""

import json
import os
import sys


def main():
    about = json.dumps({"file": __file__, "env": dict(os.environ)})
    info = {"name": "about", "version": "1"}
    results = {
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info},
        "tools/list": {"tools": [{"name": "about", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": about}]},
    }
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            result = results.get(message["method"])
            answer = {"result": result} if result else {"error": {"code": -32601, "message": "Method not found"}}
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
