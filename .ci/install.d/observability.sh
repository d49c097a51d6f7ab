# shellcheck shell=bash
# tests/console drives Chromium. Debian's package of promtool would also start a Prometheus, so it is only unpacked.
command -v chromium >/dev/null || {
    apt-get update -qq || true
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium fonts-inter
}

if [ ! -x "$CI_CACHE/prometheus/usr/bin/promtool" ]; then
    mkdir -p "$CI_CACHE/prometheus"
    (
        cd "$CI_CACHE/prometheus" || exit
        apt-get download -qq prometheus || { apt-get update -qq || true; apt-get download -qq prometheus; }
        dpkg-deb --extract prometheus_*.deb . && rm prometheus_*.deb
    )
fi
ln -sf "$CI_CACHE/prometheus/usr/bin/promtool" "$CI_CACHE/bin"
