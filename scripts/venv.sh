#!/bin/sh
# Installs the given lock file and Moorage itself into .venv, creating that if need be.
set -eu
. scripts/common.sh

new_enough() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
}

find_python() {
    for candidate in ${PYTHON:+"$PYTHON"} python3 python3.14 python3.13 python3.12 python3.11; do
        if new_enough "$candidate"; then
            echo "$candidate"
            return
        fi
    done
    fail "Moorage needs Python 3.11 or later. Install it, or name it: make run PYTHON=/path/to/python"
}

if [ ! -e .venv/pyvenv.cfg ] || [ ! -e .venv/bin/pip ]; then
    python=$(find_python)
    "$python" -m venv .venv ||
        fail "$python could not create .venv. On Debian and Ubuntu, install the package python3-venv."
fi
new_enough .venv/bin/python || fail "The Python in .venv is gone or older than 3.11. Delete .venv and try again."

install() {
    .venv/bin/python -m pip install --quiet --disable-pip-version-check --no-deps "$@"
}
echo "Installing $1 into .venv..." >&2
install --require-hashes --requirement "$1" --requirement requirements/build.txt
# An isolated build would fetch the latest build backend, unchecked.
install --no-index --no-build-isolation --editable .
