#!/bin/bash
# Turns the service's settings into nginx's, then becomes nginx.
set -euo pipefail

refuse() {
    echo "$*" >&2
    exit 2
}

whole_number() {
    local value=${!1:-$2}
    [[ $value =~ ^[1-9][0-9]{0,14}$ ]] || refuse "$1 is ${value@Q}. Set it to a whole number above zero, such as $2."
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
real_ip_header X-Forwarded-For;
real_ip_recursive on;
CONF

# Behind these, the client is the last address in X-Forwarded-For that is not one of theirs.
read -ra proxies <<<"$(tr ',\n' '  ' <<<"${MOORAGE_TRUSTED_PROXIES:-}")"
for proxy in "${proxies[@]}"; do
    [[ $proxy =~ ^[0-9a-fA-F.:]+(/[0-9]+)?$ ]] ||
        refuse "MOORAGE_TRUSTED_PROXIES has ${proxy@Q}. Give addresses or ranges, such as 10.0.0.0/16."
    echo "set_real_ip_from $proxy;" >>/tmp/settings.conf
done

# The message leaves the value out, since a URL may hold a password.
address='^https?://([^][/:@?#;"\$[:space:]]+|\[[0-9a-f:.]+\])(:[0-9]+)?(/.*)?$'
public_url=${MOORAGE_PUBLIC_URL:-http://localhost}
[[ ${public_url,,} =~ $address ]] ||
    refuse "MOORAGE_PUBLIC_URL is not valid. Give a scheme, a host and any path, such as https://mcp.example.com/team."
echo "server_name \"${BASH_REMATCH[1]}\";" >/tmp/server-name.conf

# Newer engines start containers with 1,024 open files, which is 512 streams.
ulimit -n hard

/etc/nginx/upstream.sh write
# Tested first, because the filter below would end with nginx, perhaps before passing on why it failed.
nginx -q -t
/etc/nginx/upstream.sh follow &

# The error log quotes the request line, and its format is fixed. Query strings hold session ids.
exec nginx 2> >(exec sed --unbuffered 's/?[^ "]*//g' >&2)
