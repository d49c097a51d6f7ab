#!/opt/moorage/bin/python -E
"""Waits until the stack's servers have started, then prints how to connect to each.

The argument is the address that clients use, and the key, if any, comes on stdin.
"""

import re
import sys

from readiness import complaint, headers_from_stdin, path_of, servers_in, settled, start_seconds


def main():
    url, headers = sys.argv[1], headers_from_stdin()
    answer = settled("nginx:8080", headers, start_seconds())
    servers, ready = answer.get("servers", {}), servers_in(answer, "ready")
    if answer["status"] == "ready":
        print(f"\nMoorage is up at {url}\n")
        if not servers:
            print('  The key "owner" may call none of its servers. See `callers` in the config file.')
    options = "".join(f' --header "{name}: {value}"' for name, value in headers.items())
    for name in ready:
        label = "moorage" if len(servers) == 1 else re.sub(r"[^\w-]", "-", name)
        print(f"  claude mcp add --transport http {label} {url}{path_of(name, answer)}{options}", flush=True)
    for name in servers:
        if name not in ready:
            print(f"\n{complaint(name, answer)}", file=sys.stderr)
    sys.exit(0 if answer["status"] == "ready" else 1)


if __name__ == "__main__":
    main()
