#!/bin/sh
# Runs `docker compose` on this stack, or says what is missing.
set -eu
cd "$(dirname "$0")/.."

fail() {
    echo "$1 To serve without Docker, use \`make run\`." >&2
    exit 1
}

command -v docker >/dev/null || fail "Docker is not installed."
problem=$(docker version 2>&1 >/dev/null) || fail "$problem
No Docker engine answers. Start one, or get access to it."
docker compose version >/dev/null 2>&1 || fail "Docker's Compose plugin is not installed."

# Each file goes in front of the last, and Compose lets the later ones win.
[ ! -f compose.override.yaml ] || set -- --file compose.override.yaml "$@"
[ -z "${SERVICE_IMAGE:-}" ] || set -- --file compose.image.yaml "$@"
[ -z "${CONFIG_FOLDER:-}" ] || set -- --file compose.config.yaml "$@"
exec docker compose --file compose.yaml "$@"
