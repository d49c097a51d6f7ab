#!/bin/bash
# Runs the stack on this VM: start, stop, refresh or leave. Anything else goes to Compose, as in `vm logs`.
set -euo pipefail
shopt -s nullglob inherit_errexit
cd "$(dirname "$0")"
home=$PWD
# In memory, and closed to all but root.
runtime=${VM_RUNTIME:-/run/moorage}
secrets=$runtime/secrets

. ./settings.sh
export SERVICE_IMAGE=$VM_IMAGES-service NGINX_IMAGE=$VM_IMAGES-nginx CERTIFICATES_IMAGE=$VM_IMAGES-certificates
export COMPOSE_PROJECT_NAME=${COMPOSE_PROJECT_NAME:-moorage} WORK_DIR=$home/workspace
[ "$TLS" != files ] || export TLS_FOLDER=$runtime/tls
[ ! -d config ] || export CONFIG_FOLDER=$home/config CONFIG_NAME=servers.json

serves() {
    [ "$VM_ROLE" != operations ]
}

# Hosted servers can read the service's environment, so it gets none of the VM's own secrets.
service_secrets() {
    local file
    for file in "$secrets"/*; do
        case ${file##*/} in
        GRAFANA_PASSWORD | MOORAGE_KEYS | OPERATOR_KEY | TLS_CERTIFICATE | TLS_PRIVATE_KEY | WORKSPACE_TOKEN) ;;
        *) echo "${file##*/}" ;;
        esac
    done
}

compose() (
    for name in $(service_secrets); do
        export "$name=$(<"$secrets/$name")"
    done
    exec sh stack/scripts/compose.sh "$@"
)

# A failed fetch leaves the last secrets in place.
fetch_secrets() {
    install -d -m 700 "$runtime"
    rm -rf "$secrets.new"
    (umask 077 && mkdir "$secrets.new" && cd "$secrets.new" && "$home/scripts/secrets")
    rm -rf "$secrets"
    mv "$secrets.new" "$secrets"
}

fetch_images() {
    local image images=("$VM_IMAGES-stack")
    ! serves || images+=("$SERVICE_IMAGE" "$NGINX_IMAGE")
    [ "$TLS" = off ] || images+=("$CERTIFICATES_IMAGE")
    # A release never changes, so a reboot needs no registry.
    ! docker image inspect "${images[@]}" >/dev/null 2>&1 || return 0
    [ ! -x scripts/login ] || scripts/login
    for image in "${images[@]}"; do
        docker pull --quiet "$image"
    done
}

unpack_stack() {
    local container
    container=$(docker create "$VM_IMAGES-stack" none)
    mkdir -p stack
    docker export "$container" | tar -x -C stack --no-same-owner --anchored --exclude={.dockerenv,dev,etc,proc,sys}
    docker rm "$container" >/dev/null
    chmod -R a+rX stack/*
    cp compose.override.yaml stack
    sh stack/scripts/passwords.sh
    # Names alone: Compose takes the values from its environment.
    touch stack/.moorage/config-variables
    { tr ' ' '\n' <<<"$VM_SERVICE_SETTINGS" && service_secrets; } >variables
}

# In place, so that a container that has the file mounted sees the change.
hand_over() {
    [ ! -f "$secrets/$1" ] || cmp -s "$secrets/$1" "$2" || cat "$secrets/$1" >"$2"
}

hand_over_secrets() {
    [ -s "$secrets/OPERATOR_KEY" ] || { echo "The secret OPERATOR_KEY is missing. Store a long random one." >&2 && exit 1; }
    hand_over OPERATOR_KEY stack/.moorage/operator.key
    hand_over GRAFANA_PASSWORD stack/.moorage/grafana.password
    mkdir -p "$runtime/tls"
    hand_over TLS_CERTIFICATE "$runtime/tls/fullchain.pem"
    hand_over TLS_PRIVATE_KEY "$runtime/tls/privkey.pem"
}

# As the service's key file, which it follows, and not as MOORAGE_KEYS, which would take a restart.
install_keys() {
    local operator keys
    operator=$(printf %s "$(<"$secrets/OPERATOR_KEY")" | sha256sum | cut -c -64)
    keys=$(echo "$(cat "$secrets/MOORAGE_KEYS" 2>/dev/null) operator:$operator" | jq --raw-input --slurp '{
        format: 1,
        keys: [splits("[,\\s]+") | capture("^(?<key>[^:]+):(?<sha256>[0-9a-f]{64})$") | .value = {sha256, created: ""}]
            | from_entries
    }')
    [ "$keys" != "$(cat "$runtime/keys.json" 2>/dev/null)" ] || return 0
    compose --progress quiet run --rm --no-deps -T --entrypoint sh service \
        -c 'cd "$MOORAGE_STATE_DIR" && cat >keys.new && mv keys.new keys.json' <<<"$keys"
    echo "$keys" >"$runtime/keys.json"
}

update_workspace() {
    [ -n "$VM_WORKSPACE_URL" ] || return 0
    # Through a helper, so that the token is in no command line and no file that the service can read.
    local helper="!f() { echo username=x-access-token; echo \"password=\$(cat '$secrets/WORKSPACE_TOKEN')\"; }; f"
    git init --quiet workspace
    GIT_TERMINAL_PROMPT=0 git -C workspace -c "credential.helper=$helper" \
        fetch --quiet --depth 1 -- "$VM_WORKSPACE_URL" "$VM_WORKSPACE_REF"
    git -C workspace reset --quiet --hard FETCH_HEAD
}

node_addresses() {
    scripts/nodes | jq --raw-input --slurp --arg port "$VM_NODE_PORT" '[splits("\\s+") | select(. != "") + ":" + $port]'
}

list_nodes() {
    local folder=stack/infra/observability/prometheus/scrape.d
    cp nodes.yml $folder/moorage.yml
    node_addresses | jq '[{targets: .}]' >$folder/nodes.new
    mv $folder/nodes.new $folder/nodes.json
}

# Keys come first: a git host that is down must not keep a revoked key alive.
apply() {
    hand_over_secrets
    if serves; then
        install_keys
        update_workspace
    else
        list_nodes
    fi
}

# /ready passes while any server can serve, so a balancer alone would let a release that breaks the rest roll out.
match_other_nodes() {
    local others
    others=$(node_addresses | jq -r '.[]')
    compose up --detach --no-build service
    # shellcheck disable=SC2086
    if ! compose exec -T service /opt/stack/successor.py '' $others <"$secrets/OPERATOR_KEY"; then
        compose stop service
        echo "This node stays out of service, for the reason above." >&2
        exit 1
    fi
}

start() {
    fetch_secrets
    if [ "$VM_ROLE" = node ] && [ ! -s "$secrets/MOORAGE_STORE_URL" ]; then
        echo "The secret MOORAGE_STORE_URL is missing. Without one store, nodes would lose each other's sessions." >&2
        exit 1
    fi
    fetch_images
    unpack_stack
    mkdir -p workspace
    rm -f "$runtime/keys.json"
    apply
    [ "$VM_ROLE" != node ] || [ ! -x scripts/nodes ] || match_other_nodes
    if serves; then
        # The certificate waits for DNS, and the dashboards for Docker Hub. Neither may hold up what comes before it.
        compose up --detach --no-build --wait nginx
        [ "$TLS" = off ] || compose up --detach --no-build certificates
        compose up --detach --no-build
    else
        compose up --detach --no-build prometheus grafana jaeger
    fi
}

case ${1:-} in
start)
    start
    ;;
stop)
    # The service first: its last answers go through nginx.
    compose stop service
    compose down
    ;;
refresh)
    fetch_secrets
    apply
    ;;
leave)
    scripts/leaving
    systemctl stop moorage.service
    [ ! -x scripts/left ] || scripts/left
    ;;
*)
    compose "$@"
    ;;
esac
