"""Waits until the stack's servers have started, then prints how to connect to each.

up.sh runs this in the service container, so that `make up` needs no Python. The argument is the address that
clients use, and the key, if any, comes on stdin.
"""

import http.client
import json
import re
import sys
import time

NGINX_SECONDS = 30


def ask_through_nginx(headers):
    """Each server's status. nginx takes a moment to find a service that was just replaced."""
    deadline = time.monotonic() + NGINX_SECONDS
    while True:
        connection = http.client.HTTPConnection("nginx", 8080, timeout=NGINX_SECONDS)
        try:
            connection.request("GET", "/ready", headers={"Host": "localhost", **headers})
            answer = json.load(connection.getresponse())
        except OSError as error:
            answer = {"error": str(error)}
        finally:
            connection.close()
        if "servers" in answer:
            return answer["servers"]
        if time.monotonic() > deadline:
            sys.exit(f"After {NGINX_SECONDS}s, /ready still lists no servers through nginx: {json.dumps(answer)}")
        time.sleep(0.2)


def main():
    url, key = sys.argv[1].rstrip("/"), sys.stdin.read().strip()
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    servers = ask_through_nginx(headers)
    # The service gives up on a start after its own timeout, so this ends.
    while any(status["state"] == "starting" for status in servers.values()):
        time.sleep(0.5)
        servers = ask_through_nginx(headers)

    ready = [name for name, status in servers.items() if status["state"] == "ready"]
    if ready:
        print(f"\nMoorage is up at {url}\n")
    options = "".join(f' --header "{name}: {value}"' for name, value in headers.items())
    for name in ready:
        label, path = ("moorage", "/mcp") if len(servers) == 1 else (re.sub(r"[^\w-]", "-", name), f"/{name}/mcp")
        print(f"  claude mcp add --transport http {label} {url}{path}{options}", flush=True)
    for name, status in servers.items():
        if name not in ready:
            print(f'\nServer "{name}" cannot serve: {status["problem"]}', file=sys.stderr)
    sys.exit(0 if ready else 1)


if __name__ == "__main__":
    main()
