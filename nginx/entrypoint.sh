#!/bin/bash
# Turns the service's settings into nginx's, then becomes nginx.
set -euo pipefail

whole_number() {
    local value=${!1:-$2}
    if [[ ! $value =~ ^[1-9][0-9]{0,14}$ ]]; then
        echo "$1 is ${value@Q}. Set it to a whole number above zero, such as $2." >&2
        exit 2
    fi
    echo "$value"
}
max_body_bytes=$(whole_number MOORAGE_MAX_BODY_BYTES 10485760)
call_timeout=$(whole_number MOORAGE_CALL_TIMEOUT_SECONDS 300)

# nginx outwaits the service, so that a slow call ends with the service's error, which can name the tool.
cat >/tmp/settings.conf <<CONF
client_max_body_size $max_body_bytes;
proxy_read_timeout $((call_timeout + 30))s;
proxy_send_timeout $((call_timeout + 30))s;
send_timeout $((call_timeout + 30))s;
map "" \$max_body_bytes { default $max_body_bytes; }
map "" \$moorage_version { default "$(</etc/nginx/version)"; }
CONF

# Newer engines start containers with 1,024 open files, which is 512 streams.
ulimit -n hard

/etc/nginx/upstream.sh write
# Tested first, because the filter below would end with nginx, perhaps before passing on why it failed.
nginx -q -t
/etc/nginx/upstream.sh follow &

# The error log quotes the request line, and its format is fixed. Query strings hold session ids.
exec nginx 2> >(exec sed --unbuffered 's/?[^ "]*//g' >&2)
