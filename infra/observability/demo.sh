#!/bin/sh
# Runs demo.py in a service container, which has the MCP client that this machine may lack.
set -eu
cd "$(dirname "$0")/../.."
. scripts/common.sh

recall_command_line
compose version >/dev/null
read_settings
[ -n "$(compose ps --quiet --status running service)" ] || fail "The stack is not running. Start it with \`make up\`."

offer_key "$owner_key" | compose exec -T --workdir /opt/stack --env no_proxy=nginx service \
    /opt/moorage/bin/python -E -c "$(cat infra/observability/demo.py)" "$@"
