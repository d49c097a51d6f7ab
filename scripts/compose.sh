#!/bin/sh
# Runs `docker compose` on this stack, or says what is missing.
set -eu
cd "$(dirname "$0")/.."
. scripts/common.sh

lacking() {
    fail "$1 To serve without Docker, use \`make run\`."
}

command -v docker >/dev/null || lacking "Docker is not installed."
problem=$(docker version 2>&1 >/dev/null) || lacking "$problem
No Docker engine answers. Start one, or get access to it."
docker compose version >/dev/null 2>&1 || lacking "Docker's Compose plugin is not installed."
# Without a .env there is no need to ask Compose, which lets a machine with an older one run ready-made images.
if [ -f .env ]; then read_settings; else environment=$(env); fi

# Each file goes in front of the last, and Compose lets the later ones win.
[ ! -f compose.override.yaml ] || set -- --file compose.override.yaml "$@"
[ -z "$(setting TLS)" ] || is_off TLS || set -- --file compose.tls.yaml "$@"
is_off DASHBOARDS || set -- --file compose.observability.yaml "$@"
[ -z "$(setting MOORAGE_STORE_URL)" ] || set -- --file scripts/without-valkey.yaml "$@"
[ -z "$(setting SERVICE_IMAGE)" ] || set -- --file compose.image.yaml "$@"
[ -z "${CONFIG_FOLDER:-}" ] || set -- --file compose.config.yaml "$@"
exec docker compose --file compose.yaml "$@"
