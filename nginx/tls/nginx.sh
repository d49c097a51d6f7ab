#!/bin/bash
# nginx's entry point in TLS mode. It starts with HTTP alone, which ACME needs, and adds HTTPS when it can.
set -euo pipefail

certificate=/certificates/current.pem

if [[ ! ${MOORAGE_PUBLIC_URL:-} =~ ^(https://[A-Za-z0-9.-]+(:[0-9]+)?)(/|$) ]]; then
    echo "TLS needs MOORAGE_PUBLIC_URL to be the address that clients use, such as https://mcp.example.com." >&2
    exit 2
fi

mkdir -p /tmp/http.d /tmp/server.d
cat >/tmp/http.d/tls.conf <<CONF
map "" \$public_origin { default "${BASH_REMATCH[1]}"; }
include /etc/nginx/tls/redirect.conf;
CONF

fingerprint() {
    sha256sum "$certificate" 2>/dev/null || true
}

enable_https() {
    ln -sf /etc/nginx/tls/https.conf /tmp/server.d/https.conf
}

follow() {
    local current
    while sleep 1; do
        current=$(fingerprint)
        if [ -n "$current" ] && [ "$current" != "$loaded" ] && [ -s /tmp/nginx.pid ]; then
            enable_https && /etc/nginx/reload.sh && loaded=$current
        fi
    done
}

loaded=$(fingerprint)
[ -z "$loaded" ] || enable_https
follow &
exec /etc/nginx/entrypoint.sh
