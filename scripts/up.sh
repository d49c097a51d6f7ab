#!/bin/sh
# Builds and starts the stack, and prints how to connect. It is safe to repeat.
set -eu
cd "$(dirname "$0")/.."
. scripts/common.sh
. scripts/prepare.sh

is_well() {
    case $(compose ps --all --format '{{.State}} {{.Health}}' "$1" | sort -u) in
    "running healthy" | "running ") ;;
    *) return 1 ;;
    esac
}

# In the order that they start, so the first that is unwell is the cause.
explain_failure() {
    for service in $(echo "$services" | grep -x valkey) service nginx $services; do
        is_well "$service" && continue
        compose logs --tail 10 "$service" >&2
        case $service in
        nginx) advice="If the port is taken, choose another: make up PORT=8000" ;;
        grafana | jaeger | prometheus) advice="To go without the dashboards: make up DASHBOARDS=off" ;;
        *) advice="Fix it and try again, or end its retries: make down" ;;
        esac
        fail "The container \"$service\" did not start, for the reason above. $advice"
    done
    fail "The stack did not start, for the reason above."
}

print_operator_pages() {
    printf '\n  %-11s %s (any user name; the password is in %s)\n' console "$url/console" "$operator_key"
    compose ps --format '{{.Service}} {{.Ports}}' | sort -u | while read -r service ports; do
        [ "$service" != nginx ] || continue
        for address in $(echo "$ports" | grep -oE '[0-9.]+:[0-9]+->' | tr -d '>-'); do
            printf '  %-11s http://%s' "$service" "$address"
            [ "$service" != grafana ] || printf ' (the password is in .moorage/grafana.password)'
            echo
        done
    done
}

compose version >/dev/null
read_settings
services=$(compose config --services)
# shellcheck disable=SC2086
prepare $services
compose up --detach --wait --no-build --remove-orphans || explain_failure
save_command_line
# In case a deploy was killed while it had nginx on some of the containers.
compose exec -T nginx /etc/nginx/upstream.sh use </dev/null

url=$(setting MOORAGE_PUBLIC_URL | sed 's,/*$,,')
[ -n "$url" ] || url=http://$(compose port nginx 8080)
offer_key "$owner_key" | compose exec -T service /opt/stack/connection.py "$url" ||
    fail "The stack is running, but serves nothing. See \`make logs\`, or stop it with \`make down\`."
print_operator_pages
