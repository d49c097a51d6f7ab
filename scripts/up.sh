#!/bin/sh
# Builds and starts the stack, and prints how to connect. It is safe to repeat.
set -eu
cd "$(dirname "$0")/.."

key_file=.moorage/stack-key

fail() {
    printf '%s\n' "$*" >&2
    exit 1
}

compose() {
    sh scripts/compose.sh "$@"
}

# Runs a shell script in a throwaway container that has the service's image, user and mounts.
as_service() {
    compose --progress quiet run --rm --no-deps -T --entrypoint sh service -c "$1"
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

# The service reads ${NAME} and ${env:NAME} from NAME, and VS Code's ${input:api-key} from API_KEY.
variables_in() {
    grep -oE '\$\{(env:)?[A-Za-z_][A-Za-z0-9_]*(\}|:-)' "$1" | sed -E 's/^..(env:)?//; s/[}:-]+$//'
    grep -oE '\$\{input:[A-Za-z_][A-Za-z0-9_./-]*' "$1" | cut -d: -f2 | LC_ALL=C tr 'a-z./-' 'A-Z___'
}

choose_config() {
    unset CONFIG_FOLDER
    config=$(path_setting CONFIG)
    [ -n "$config" ] || config=$(path_setting MOORAGE_CONFIG)
    [ -n "$config" ] || return 0
    [ -f "$config" ] || fail "CONFIG is \"$config\", which is not a file. Set it to your mcpServers file."
    config=$(readlink -f -- "$config")
    CONFIG_FOLDER=$(dirname "$config")
    # Paths in an editor's file are relative to the project around it.
    case $CONFIG_FOLDER in
    */.vscode | */.cursor) CONFIG_FOLDER=$(dirname "$CONFIG_FOLDER") ;;
    esac
    CONFIG_NAME=${config#"$CONFIG_FOLDER"/}
    export CONFIG_FOLDER CONFIG_NAME
    # Left out are those that describe the container, where this machine's values would be wrong.
    variables_in "$config" | sort -u |
        sed -E '/^(HOME|PATH|PWD|TMPDIR|PORT|WORK_DIR|MOORAGE_(CONFIG|ENV_FILE|HOST|STATE_DIR))$/d' \
            >.moorage/config-variables
}

check_access() {
    unreadable=$(as_service '
        [ -r /workspace ] && [ -x /workspace ] || { echo workspace; exit; }
        [ -z "${MOORAGE_CONFIG:-}" ] || [ -r "$MOORAGE_CONFIG" ] || echo config' </dev/null)
    case $unreadable in
    workspace) fail "The service runs as user 10001, who cannot read $WORK_DIR." \
        "Allow it (chmod o+rx), or set WORK_DIR to another folder." ;;
    config) fail "The service runs as user 10001, who cannot read $config." \
        "Move its secrets to \${VARIABLES} in .env, then allow it (chmod o+r, and o+x on its folder)." ;;
    esac
}

# The key is in a file here and its hash in a volume. If either was deleted or replaced, both are made anew.
ensure_key() {
    key=$(cat "$key_file" 2>/dev/null | as_service '
        read -r key
        hashes=$(moorage keys list --hashes) || exit
        case $hashes in
        *":$(printf %s "$key" | sha256sum | cut -c -64)"*) echo "$key" ;;
        *) moorage keys revoke owner 2>/dev/null; moorage keys add owner ;;
        esac')
    (umask 077 && printf '%s\n' "$key" >"$key_file")
}

print_connection() {
    url=$(setting MOORAGE_PUBLIC_URL)
    [ -n "$url" ] || url=http://$(compose port nginx 8080)
    # On stdin, because any user of the machine can read a command's arguments.
    { [ "$auth" = off ] || cat "$key_file"; } |
        compose exec -T service /opt/moorage/bin/python -I -c "$(cat scripts/connection.py)" "$url"
}

compose version >/dev/null
# Compose reads .env for us, so that it means the same here as in compose.yaml.
environment=$(compose config --environment) ||
    fail "Compose, which must be 2.27.2 or later, could not read the settings. Check .env, and that PORT," \
        "MOORAGE_CALL_TIMEOUT_SECONDS and MOORAGE_DRAIN_SECONDS are plain numbers."
(umask 077 && mkdir -p .moorage)
choose_workspace
choose_config
SERVICE_IMAGE=$(setting SERVICE_IMAGE)
export SERVICE_IMAGE
auth=$(setting MOORAGE_AUTH | tr '[:upper:]' '[:lower:]')

compose build
check_access
[ "$auth" = off ] || ensure_key
if ! compose up --detach --wait --no-build --remove-orphans; then
    if [ "$(compose ps --format '{{.Health}}' service)" = healthy ]; then
        compose logs --tail 10 nginx >&2
        fail "nginx did not start, for the reason above. If the port is taken, choose another: make up PORT=3001"
    fi
    compose logs --tail 10 service >&2
    fail "The service did not start, for the reason above. Fix it and try again, or end its retries: make down"
fi
print_connection || fail "The stack is running, but serves nothing. See \`make logs\`, or stop it with \`make down\`."
