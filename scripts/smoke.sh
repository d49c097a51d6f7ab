#!/bin/sh
# Runs `moorage doctor` on each server of the running stack, through nginx. Arguments go to the doctor.
set -eu
cd "$(dirname "$0")/.."
. scripts/common.sh

recall_command_line
compose version >/dev/null
read_settings
nginx=$(compose ps --quiet --status running nginx)
service=$(compose ps --quiet --status running service | head -n 1)
[ -n "$nginx" ] && [ -n "$service" ] || fail "The stack is not running. Start it with \`make up\`."

# On nginx's own network its address is a loopback one, which is the one name that the service always answers to.
offer_key "$owner_key" | docker run --rm --interactive --network "container:$nginx" \
    --read-only --cap-drop ALL --security-opt no-new-privileges:true --no-healthcheck \
    --entrypoint /opt/stack/smoke.py "$(docker inspect --format '{{.Image}}' "$service")" "$@"
