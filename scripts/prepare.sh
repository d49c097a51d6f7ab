# shellcheck shell=sh
# What `make up` and `make deploy` do before they start a container. Sourced after common.sh.

# Runs a shell script in a throwaway container that has the service's image, user and mounts.
as_service() {
    compose --progress quiet run --rm --no-deps -T --entrypoint sh service -c "$1"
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

fetch_image() {
    case $(setting PULL_POLICY) in
    always) docker pull --quiet "$1" ;;
    missing | "") docker image inspect "$1" >/dev/null 2>&1 || docker pull --quiet "$1" ;;
    never) docker image inspect "$1" >/dev/null ;;
    *) fail "PULL_POLICY is \"$(setting PULL_POLICY)\". Set it to missing, always or never." ;;
    esac || fail "The image $1 is not available, for the reason above."
}

# Builds these services' images, except those that a setting names.
provide_images() {
    unnamed=''
    for service in "$@"; do
        case $service in
        service) image=$(setting SERVICE_IMAGE) ;;
        nginx) image=$(setting NGINX_IMAGE) ;;
        certificates) image=$(setting CERTIFICATES_IMAGE) ;;
        *) image='' ;;
        esac
        if [ -n "$image" ]; then fetch_image "$image"; else unnamed="$unnamed $service"; fi
    done
    # shellcheck disable=SC2086
    [ -z "$unnamed" ] || compose build $unnamed
}

# The key is in a file here and its hash in a volume. If either was deleted or replaced, both are made anew.
ensure_key() {
    key=$({ cat "$2" 2>/dev/null || true; echo; } | as_service "name=$1"'
        read -r key
        hashes=$(moorage keys list --hashes) || exit
        case $hashes in
        *":$(printf %s "$key" | sha256sum | cut -c -64)"*) echo "$key" ;;
        *) moorage keys revoke "$name" 2>/dev/null; moorage keys add "$name" ;;
        esac')
    # In place, so that a container that has the file mounted sees the new key.
    (umask 077 && printf '%s\n' "$key" >"$2")
}

# The arguments are the services that need an image.
prepare() {
    sh scripts/passwords.sh
    choose_workspace
    choose_config
    TLS_FOLDER=$(path_setting TLS_FOLDER)
    export TLS_FOLDER
    provide_images "$@"
    check_access
    is_off MOORAGE_AUTH || ensure_key owner "$owner_key"
    # The operators' pages need it even without auth.
    ensure_key operator "$operator_key"
    # Prometheus mounts it, as a user of its own. On this machine, the folder's mode keeps others out.
    chmod 644 "$operator_key"
}
