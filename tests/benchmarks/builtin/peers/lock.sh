#!/bin/sh
# Rewrites the peers' lock files, which hold versions and hashes but no addresses.
set -eu
cd "$(dirname "$0")"
npm install --package-lock-only --omit-lockfile-registry-resolved --no-audit --no-fund --no-update-notifier
../../../../.venv/bin/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header \
    --no-annotate tree-sitter.in --output-file tree-sitter.txt
