# shellcheck shell=sh
# Sourced by the stack's scripts, in the repository's root.

owner_key=.moorage/stack-key
operator_key=.moorage/operator.key

fail() {
    printf '%s\n' "$*" >&2
    exit 1
}

compose() {
    sh scripts/compose.sh "$@"
}

# Compose reads .env for us, so that it means the same here as in compose.yaml.
read_settings() {
    environment=$(docker compose --file compose.yaml config --environment) ||
        fail "Compose, which must be 2.27.2 or later, could not read the settings. Check .env, and that PORT," \
            "REPLICAS, MOORAGE_CALL_TIMEOUT_SECONDS and MOORAGE_DRAIN_SECONDS are plain numbers."
}

setting() {
    printf '%s\n' "$environment" | sed -n "s/^$1=//p" | head -n 1
}

is_off() {
    setting "$1" | grep -qix off
}

# The variables on make's command line, whose names the Makefile puts in GIVEN. A deploy that forgot one, such as
# CONFIG or MOORAGE_ALLOWED_IPS, would change what is served, or to whom.
save_command_line() {
    for name in ${GIVEN:-}; do
        printf '%s=%s\n' "$name" "$(printenv "$name")"
    done >.moorage/command-line
}

recall_command_line() {
    [ -f .moorage/command-line ] || return 0
    while IFS= read -r line; do
        case " ${GIVEN:-} " in
        *" ${line%%=*} "*) ;;
        *) export "${line?}" && GIVEN="${GIVEN:-} ${line%%=*}" ;;
        esac
    done <.moorage/command-line
}

# For the commands that work on the stack which `make up` started.
recall_settings() {
    recall_command_line
    compose version >/dev/null
    read_settings
}

# Prints the id of one running container of this service.
running() {
    compose ps --quiet --status running "$1" | head -n 1 | grep . ||
        fail "The stack is not running. Start it with \`make up\`."
}

# A line for a container's stdin, because any user of the machine can read a command's arguments. There is a line
# even without a key, so that its reader never depends on Docker passing on the end of the input.
offer_key() {
    is_off MOORAGE_AUTH || cat "$1"
    echo
}
