#!/bin/bash
# Keeps nginx's upstream on the service's current addresses.
#
# A recreated container can get a new address. nginx before 1.27.3 looks an upstream's name up only when it
# loads its configuration, and a name in a variable costs the keepalive pool.
set -u

file=/tmp/upstream.conf
loaded=/tmp/upstream.loaded
chosen=/tmp/upstream.chosen

addresses() {
    # The final dot keeps the machine's search domains out of it. Docker may answer an unknown name with
    # silence, which by default is waited out for 10 s.
    RES_OPTIONS="timeout:1 attempts:1" getent ahostsv4 behind-nginx. | cut -d' ' -f1 | sort -u
}

servers() {
    local found address
    found=$(addresses)
    # One lost answer must not take the service out.
    [ -n "$found" ] || found=$(addresses)
    # A choice that has outlived all its containers is ignored.
    found=$(grep -xFf "$chosen" <<<"$found" || echo "$found")
    # The last address is not kept: another container may get it, and would be sent the callers' keys.
    [ -n "$found" ] || echo "server 127.0.0.1:3000 down;"
    for address in $found; do
        # By default one failed request takes a server out for 10 s.
        echo "server $address:3000 max_fails=0;"
    done
}

update() (
    flock 9
    current=$(servers)
    [ "$current" != "$(<"$loaded")" ] || exit 0
    # Renamed into place, because a reload for another reason may be reading it.
    echo "$current" >"$file.new" && mv "$file.new" "$file" && /etc/nginx/reload.sh && cp "$file" "$loaded"
) 9>/tmp/upstream.lock

case $1 in
write)
    : >"$chosen"
    servers | tee "$loaded" >"$file"
    ;;
follow)
    while sleep 1; do
        update
    done
    ;;
use)
    # Only the given addresses, or with none given, all. It returns once nginx has moved over.
    shift
    printf '%s\n' "$@" | sed '/^$/d' >"$chosen.new" && mv "$chosen.new" "$chosen" && update
    ;;
esac
