#!/opt/moorage/bin/python -E
"""Exits with 0 once this container can take over: it is ready, and no server that works in the others fails in it.

The arguments are the seconds to wait, which may be empty, and the others' HOST:PORT. The key comes on stdin.
"""

import sys

from readiness import ask, complaint, headers_from_stdin, servers_in, settled, start_seconds


def main():
    seconds, *others = sys.argv[1:]
    headers = headers_from_stdin()
    answer = settled("127.0.0.1:3000", headers, float(seconds or start_seconds()))
    failed = servers_in(answer, "failed")
    if answer["status"] != "ready":
        sys.exit("\n".join(complaint(name, answer) for name in failed) or "No server can serve.")
    if not answer.get("servers"):
        sys.exit('The key "operator" sees no server, so none can be checked. Add it to MOORAGE_OPERATORS.')
    working = {name for other in others for name in servers_in(ask(other, headers), "ready")}
    if broken := [name for name in failed if name in working]:
        sys.exit("\n".join(complaint(name, answer) for name in broken))


if __name__ == "__main__":
    main()
