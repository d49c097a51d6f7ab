#!/bin/sh
# Runs demo.py in a service container, which has the MCP client that this machine may lack.
set -eu
cd "$(dirname "$0")/../.."
. scripts/common.sh

recall_settings
running service >/dev/null

offer_key "$owner_key" | compose exec -T --workdir /opt/stack --env no_proxy=nginx service \
    /opt/moorage/bin/python -E -c "$(cat infra/observability/demo.py)" "$@"
