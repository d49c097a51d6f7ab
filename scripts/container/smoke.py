#!/opt/moorage/bin/python -E
"""Runs `moorage doctor` on each server, from nginx's network. The key comes on stdin."""

import sys

from readiness import ask, headers_from_stdin, path_of

from moorage.cli import main as moorage

NGINX = "127.0.0.1:8080"


def passes(url, headers):
    # In this process, because any user of the machine could read the key in another's arguments.
    options = [f"--header={name}: {value}" for name, value in headers.items()]
    try:
        moorage(["doctor", url, *options, *sys.argv[1:]], prog_name="moorage")
    except SystemExit as end:
        return not end.code


def main():
    headers = headers_from_stdin()
    answer = ask(NGINX, headers)
    # With no list of servers something is broken, and the doctor says what.
    paths = [path_of(name, answer) for name in answer.get("servers", {})] or ["/mcp"]
    verdicts = [passes(f"http://{NGINX}{path}", headers) for path in paths]
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
