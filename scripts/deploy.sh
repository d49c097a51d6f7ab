#!/bin/sh
# Replaces the service's containers one by one, and loses no call.
#
# nginx sends requests only to the containers in $serving. A new one joins them when it is ready, and an old one is
# stopped only after nginx has left it.
set -eu
cd "$(dirname "$0")/.."
. scripts/common.sh
. scripts/prepare.sh

# `compose ps` would also list the throwaway containers of `compose run`.
containers() {
    docker ps --quiet --filter "label=com.docker.compose.project=$project" \
        --filter label=com.docker.compose.service=service --filter label=com.docker.compose.oneoff=False "$@"
}

label() {
    docker inspect --format "{{index .Config.Labels \"com.docker.compose.$2\"}}" "$1"
}

name_of() {
    docker inspect --format '{{slice .Name 1}}' "$1"
}

addresses_of() {
    docker inspect --format "{{(index .NetworkSettings.Networks \"${project}_edge\").IPAddress}}" "$@"
}

without() {
    for container in $2; do
        [ "$container" = "$1" ] || echo "$container"
    done
}

point_nginx() {
    # shellcheck disable=SC2046,SC2086
    docker exec "$nginx" /etc/nginx/upstream.sh use $(addresses_of $serving)
}

retire() {
    serving=$(without "$1" "$serving")
    point_nginx
    echo "Draining $(name_of "$1")"
    retired="$retired $1"
    # One long call must not keep the next container on the old version.
    docker stop "$1" >/dev/null &
}

start() {
    echo "Starting $(name_of "$1")"
    docker start "$1" >/dev/null
    # shellcheck disable=SC2046,SC2086
    if ! offer_key "$operator_key" |
        docker exec --interactive "$1" /opt/stack/successor.py "$(setting DEPLOY_SECONDS)" \
            $(addresses_of $serving | sed 's/$/:3000/'); then
        docker logs --tail 10 "$1" >&2
        fail "$(name_of "$1") did not become ready, for the reason above. The containers that are serving stay."
    fi
    waiting=$(without "$1" "$waiting")
    serving="$serving $1"
}

finish() {
    trap - EXIT
    # shellcheck disable=SC2086
    for container in $waiting $retired; do
        docker stop "$container" >/dev/null && docker rm "$container" >/dev/null
    done
    wait
    docker exec "$nginx" /etc/nginx/upstream.sh use
    rm -f "$lock"
}

recall_settings
nginx=$(running nginx)
project=$(label "$nginx" project)

lock=.moorage/deploying
if [ -f "$lock" ] && kill -0 "$(cat "$lock")" 2>/dev/null; then
    fail "Another deploy is running, as process $(cat "$lock"). Wait for it. If it is not one, delete $lock."
fi
echo $$ >"$lock"
waiting='' retired=''
trap finish EXIT
trap 'exit 1' HUP INT TERM

prepare service
old=$(containers --filter status=running)
serving=$old
[ -n "$old" ] || fail "No container of the service is running. Start one with \`make up\`."
replicas=$(setting REPLICAS)
[ "${replicas:=$(echo "$old" | wc -l)}" -ge 1 ] || fail "REPLICAS is $replicas. Set it to 1 or more."
point_nginx

existing=$(containers --all)
compose --progress quiet up --no-start --no-deps --no-build --no-recreate \
    --scale "service=$(($(echo "$existing" | wc -l) + replicas))" service
waiting=$(containers --all | grep -vxF "$existing")

# shellcheck disable=SC2086
set -- $old
for new in $waiting; do
    start "$new"
    if [ $# -gt 0 ]; then
        retire "$1"
        shift
    else
        point_nginx
    fi
done
for surplus in "$@"; do
    retire "$surplus"
done
# Those that were not running go too.
retired=$existing
save_command_line
finish

echo "Deployed."
[ "$(compose config --hash nginx)" = "nginx $(label "$nginx" config-hash)" ] ||
    echo "nginx keeps its old settings. \`make up\` applies the new ones, and cuts open streams." >&2
