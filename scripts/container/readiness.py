"""Asks a Moorage what it serves. The files in this folder run in the service's image, so the stack needs no Python."""

import http.client
import json
import os
import sys
import time

POLL_SECONDS = 0.2


def headers_from_stdin():
    key = sys.stdin.readline().strip()
    return {"Authorization": f"Bearer {key}"} if key else {}


def ask(address, headers):
    """The answer of /ready, or one in its shape that says why there is none."""
    connection = http.client.HTTPConnection(address, timeout=10)
    try:
        connection.request("GET", "/ready", headers={"Host": "localhost", **headers})
        return json.load(connection.getresponse())
    except (OSError, ValueError, http.client.HTTPException) as error:
        return {"status": f"no answer: {error}"}
    finally:
        connection.close()


def servers_in(answer, state):
    return [name for name, status in answer.get("servers", {}).items() if status["state"] == state]


def settled(address, headers, seconds):
    """The first answer in which the node has joined its store, and each server has started or failed to."""
    deadline = time.monotonic() + seconds
    while True:
        answer = ask(address, headers)
        if answer.get("status") in ("ready", "no server can serve") and not servers_in(answer, "starting"):
            return answer
        if time.monotonic() > deadline:
            sys.exit(f"After {seconds:g}s, /ready still says: {json.dumps(answer)}")
        time.sleep(POLL_SECONDS)


def start_seconds():
    """A little longer than the service waits for a server to start."""
    return float(os.environ.get("MOORAGE_START_TIMEOUT_SECONDS") or 120) + 30


def path_of(name, answer):
    return "/mcp" if len(answer["servers"]) == 1 else f"/{name}/mcp"


def complaint(name, answer):
    return f'Server "{name}" cannot serve: {answer["servers"][name]["problem"]}'
