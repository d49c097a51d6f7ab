#!/bin/bash
# Reloads nginx without failing a request, and returns once the old workers take no more.
#
# A reload cuts no stream, but it closes idle connections, and with one of them any POST that is just being sent.
# So for a moment first, each connection ends with its next response: nginx.conf looks for this file.
set -euo pipefail
flag=/tmp/reloading
lame_duck_seconds=2

# One that has been told to finish adds "is shutting down" to this title.
workers() {
    grep -lszxE 'nginx: worker process *' "$@"
}

exec 8>/tmp/reload.lock
flock 8
nginx -q -t
trap 'rm -f "$flag"' EXIT
touch "$flag"
sleep "$lame_duck_seconds"

mapfile -t old < <(workers /proc/[0-9]*/cmdline)
nginx -s reload
deadline=$((SECONDS + 30))
while [ -n "$(workers /dev/null "${old[@]}")" ]; do
    if ((SECONDS > deadline)); then
        echo "nginx did not reload within 30s. Its log says why." >&2
        exit 1
    fi
    sleep 0.05
done
