#!/bin/sh
# Builds and starts the stack, and prints how to connect. It is safe to repeat.
set -eu
cd "$(dirname "$0")/.."

key_name=owner
key_file=.moorage/stack-key

fail() {
    printf '%s\n' "$*" >&2
    exit 1
}

compose() {
    sh scripts/compose.sh "$@"
}

# Runs a command in a throwaway container that has the service's image, user and mounts.
as_service() {
    program=$1
    shift
    compose --progress quiet run --rm --no-deps -T --entrypoint "$program" service "$@" </dev/null
}

setting() {
    printf '%s\n' "$environment" | sed -n "s/^$1=//p" | head -n 1
}

# Neither .env nor every shell expands the ~ in NAME=~/path.
path_setting() {
    value=$(setting "$1")
    case $value in
    "~" | "~/"*) value=$HOME${value#?} ;;
    esac
    printf '%s\n' "$value"
}

choose_workspace() {
    folder=$(path_setting WORK_DIR)
    [ -d "${folder:=.}" ] || fail "WORK_DIR is \"$folder\", which is not a folder. Set it to the code to serve."
    WORK_DIR=$(CDPATH='' cd -- "$folder" && pwd -P)
    export WORK_DIR
}

choose_config() {
    unset CONFIG_FOLDER
    config=$(path_setting CONFIG)
    [ -n "$config" ] || config=$(path_setting MOORAGE_CONFIG)
    [ -n "$config" ] || return 0
    [ -f "$config" ] || fail "CONFIG is \"$config\", which is not a file. Set it to your mcpServers file."
    config=$(readlink -f -- "$config")
    CONFIG_FOLDER=$(dirname "$config") CONFIG_NAME=$(basename "$config")
    export CONFIG_FOLDER CONFIG_NAME
    # Left out are those that describe the container, where this machine's values would be wrong.
    grep -oE '\$\{(env:)?[A-Za-z_][A-Za-z0-9_]*' "$config" | sed 's/.*[{:]//' | sort -u |
        sed -E '/^(HOME|PATH|PWD|TMPDIR|PORT|WORK_DIR|MOORAGE_(CONFIG|ENV_FILE|HOST|STATE_DIR))$/d' \
            >.moorage/config-variables
}

check_access() {
    unreadable=$(as_service sh -c '
        [ -r /workspace ] && [ -x /workspace ] || { echo workspace; exit; }
        [ -z "${MOORAGE_CONFIG:-}" ] || [ -r "$MOORAGE_CONFIG" ] || echo config')
    case $unreadable in
    workspace) fail "The service runs as user 10001, who cannot read $WORK_DIR." \
        "Allow it (chmod o+rx), or set WORK_DIR to another folder." ;;
    config) fail "The service runs as user 10001, who cannot read $config." \
        "Move its secrets to \${VARIABLES} in .env, then allow it (chmod o+r, and o+x on its folder)." ;;
    esac
}

# The key is in a file here and its hash in a volume. Either can be deleted alone, and then both are made anew.
ensure_key() {
    keys=$(as_service moorage keys list)
    if printf '%s\n' "$keys" | grep -qE "^$key_name([[:space:]]|$)"; then
        [ ! -s "$key_file" ] || return 0
        as_service moorage keys revoke "$key_name"
    fi
    key=$(as_service moorage keys add "$key_name")
    (umask 077 && printf '%s\n' "$key" >"$key_file")
}

start() {
    # nginx may still count as healthy from before the service was replaced, so ask through it.
    compose up --detach --wait --no-build --remove-orphans &&
        compose exec -T nginx curl --fail --silent --noproxy '*' --output /dev/null \
            --retry 10 --retry-delay 1 http://127.0.0.1:8080/health </dev/null
}

print_connection() {
    url=$(setting MOORAGE_PUBLIC_URL)
    [ -n "$url" ] || url=http://$(compose port nginx 8080)
    url=${url%/}
    header=
    [ "$auth" = off ] || header=" --header \"Authorization: Bearer $(cat "$key_file")\""
    printf '\nMoorage is up at %s\n\n' "$url"
    printf '  claude mcp add --transport http moorage %s/mcp%s\n' "$url" "$header"
}

# Compose reads .env for us, so that it means the same here as in compose.yaml.
environment=$(compose config --environment)
(umask 077 && mkdir -p .moorage)
choose_workspace
choose_config
SERVICE_IMAGE=$(setting SERVICE_IMAGE)
export SERVICE_IMAGE
auth=$(setting MOORAGE_AUTH)

compose build
check_access
[ "$auth" = off ] || ensure_key
if ! start; then
    compose logs --tail 15 >&2
    fail "The stack did not start: the reason is above. Fix it and run \`make up\` again, or run \`make down\`."
fi
print_connection
