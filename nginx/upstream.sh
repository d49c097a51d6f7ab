#!/bin/bash
# Keeps nginx's upstream on the service's current addresses.
#
# A recreated container can get a new address. nginx before 1.27.3 looks an upstream's name up only when it
# loads its configuration, and a name in a variable costs the keepalive pool. A reload cuts no stream.
set -u

file=/tmp/upstream.conf

addresses() {
    # The final dot keeps the machine's search domains out of it. Docker may answer an unknown name with
    # silence, which by default is waited out for 10 s.
    RES_OPTIONS="timeout:1 attempts:1" getent ahostsv4 service. | cut -d' ' -f1 | sort -u
}

servers() {
    local found address
    found=$(addresses)
    # One lost answer must not take the service out.
    [ -n "$found" ] || found=$(addresses)
    # The last address is not kept: another container may get it, and would be sent the callers' keys.
    [ -n "$found" ] || echo "server 127.0.0.1:3000 down;"
    for address in $found; do
        # By default one failed request takes a server out for 10 s.
        echo "server $address:3000 max_fails=0;"
    done
}

case $1 in
write)
    servers >"$file"
    ;;
follow)
    loaded=$(<"$file")
    while sleep 1; do
        current=$(servers)
        if [ "$current" != "$loaded" ]; then
            echo "$current" >"$file" && nginx -s reload && loaded=$current
        fi
    done
    ;;
esac
