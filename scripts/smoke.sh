#!/bin/sh
# Runs `moorage doctor` on each server of the running stack, through nginx. Arguments go to the doctor.
set -eu
cd "$(dirname "$0")/.."
. scripts/common.sh

recall_settings
nginx=$(running nginx)
service=$(running service)

# On nginx's own network its address is a loopback one, which is the one name that the service always answers to.
offer_key "$owner_key" | docker run --rm --interactive --network "container:$nginx" \
    --read-only --cap-drop ALL --security-opt no-new-privileges:true --no-healthcheck \
    --entrypoint /opt/stack/smoke.py "$(docker inspect --format '{{.Image}}' "$service")" "$@"
