#!/bin/sh
# Rewrites the lock files from pyproject.toml. Arguments go to uv, for example --upgrade.
set -eu
cd "$(dirname "$0")/.."
compile() {
    .venv/bin/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate "$@"
}
compile pyproject.toml --output-file requirements/runtime.txt "$@"
compile pyproject.toml --group dev --constraint requirements/runtime.txt --output-file requirements/dev.txt "$@"
# What builds Moorage itself: an editable install needs `editables` beside the backend.
printf '%s\n' hatchling editables | compile - --constraint requirements/dev.txt --output-file requirements/build.txt "$@"
