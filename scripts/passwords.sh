#!/bin/sh
# Generates the stack's passwords. One that exists is kept.
set -eu
cd "$(dirname "$0")/.."

generate() {
    [ -s ".moorage/$1" ] || printf '%s%s\n' "$2" "$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')" >".moorage/$1"
}

umask 077
mkdir -p .moorage
chmod 700 .moorage
generate store.env STORE_PASSWORD=
generate grafana.password ''
# Mounted in a container that has a user of its own. On this machine, the folder's mode keeps others out.
chmod 644 .moorage/grafana.password
