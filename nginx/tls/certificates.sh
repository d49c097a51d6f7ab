#!/bin/bash
# Keeps /certificates/current.pem current, from an ACME authority or from the user's files. nginx follows that file.
set -euo pipefail

current=/certificates/current.pem

refuse() {
    echo "$*" >&2
    exit 2
}

# Takes a folder with fullchain.pem and privkey.pem. A bad pair, or one caught half replaced, changes nothing.
publish() {
    local pair public draft
    pair=$(cat "$1/fullchain.pem" && echo && cat "$1/privkey.pem") || return
    [ "$pair" != "$(cat "$current" 2>/dev/null)" ] || return 0
    if ! public=$(openssl x509 -noout -pubkey <<<"$pair") ||
        [ "$public" != "$(openssl pkey -pubout -passin pass: <<<"$pair")" ]; then
        echo "privkey.pem is not the unencrypted key of the first certificate in fullchain.pem. Replace them." >&2
        return 1
    fi
    draft=$(mktemp "$current.XXXXXX") && cat >"$draft" <<<"$pair" && chmod 640 "$draft" && mv "$draft" "$current" &&
        echo "Installed a certificate: $(openssl x509 -noout -enddate <<<"$pair")"
}

# In the background, because bash runs a trap only between commands.
pause() {
    sleep "$1" &
    wait $!
}

from_files() {
    while :; do
        if publish /given; then pause 2; else pause 10; fi
    done
}

from_acme() {
    local host=${MOORAGE_PUBLIC_URL#https://} server=${ACME_SERVER:-https://acme-v02.api.letsencrypt.org/directory}
    host=${host%%[:/]*}
    # A folder for each authority, or a staging certificate would be kept until it was due.
    local state=/acme/${server//[^A-Za-z0-9.]/-} contact=(--register-unsafely-without-email)
    [ -z "${ACME_EMAIL:-}" ] || contact=(--email "$ACME_EMAIL" --no-eff-email)
    mkdir -p /certificates/challenges
    while :; do
        # This asks for a certificate only when there is none, or a third of its life is left.
        if certbot certonly --non-interactive --quiet --agree-tos "${contact[@]}" --server "$server" \
            --webroot --webroot-path /certificates/challenges --domain "$host" --cert-name "$host" \
            --keep-until-expiring --config-dir "$state" --work-dir /tmp --logs-dir /tmp --max-log-backups 1 &&
            publish "$state/live/$host"; then
            pause "${ACME_CHECK_SECONDS:-21600}"
        else
            # Let's Encrypt allows five failures an hour.
            echo "No certificate for $host. Its DNS must point here, with port 80 open. Next try in 15 minutes." >&2
            pause 900
        fi
    done
}

trap 'exit 0' TERM
case ${TLS:-} in
files)
    [ -d /given ] || refuse "TLS=files needs TLS_FOLDER, a folder with fullchain.pem and privkey.pem."
    from_files
    ;;
acme)
    # Root is only for reading the user's private key.
    [ "$(id -u)" != 0 ] || exec setpriv --reuid 10002 --regid 10002 --clear-groups "$0"
    from_acme
    ;;
*)
    refuse "TLS is \"${TLS:-}\". Set it to acme, files or off."
    ;;
esac
