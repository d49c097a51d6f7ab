#!/bin/sh
# Rewrites the peers' lock files. The npm versions are in package.json, and the Python ones here.
set -eu
cd "$(dirname "$0")"
lock() {
    name=$1
    shift
    printf '%s\n' "$@" uvloop httptools | ../../../.venv/bin/uv pip compile - --quiet --python-version 3.11 \
        --universal --generate-hashes --no-header --no-annotate --output-file "$name.txt"
}
lock mcp-proxy mcp-proxy==0.13.0
lock traced mcp==2.4.1 opentelemetry-sdk opentelemetry-instrumentation-starlette==0.66b1
npm install --package-lock-only --omit-lockfile-registry-resolved --no-audit --no-fund --no-update-notifier
