#!/bin/sh
# Rewrites the lock file of the clients that need version 1 of the Python SDK.
set -eu
cd "$(dirname "$0")"
printf '%s\n' mcp==1.30.0 langchain-mcp-adapters==0.3.2 | ../../../.venv/bin/uv pip compile - --quiet \
    --python-version 3.11 --universal --generate-hashes --no-header --no-annotate --output-file requirements.txt
