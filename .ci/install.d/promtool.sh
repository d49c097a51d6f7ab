# shellcheck shell=bash
# For tests/observability. Debian's package would also start a Prometheus, so it is only unpacked.
if [ ! -x "$CI_CACHE/prometheus/usr/bin/promtool" ]; then
    mkdir -p "$CI_CACHE/prometheus"
    (
        cd "$CI_CACHE/prometheus" || exit
        apt-get download -qq prometheus || { apt-get update -qq || true; apt-get download -qq prometheus; }
        dpkg-deb --extract prometheus_*.deb . && rm prometheus_*.deb
    )
fi
ln -sf "$CI_CACHE/prometheus/usr/bin/promtool" "$CI_CACHE/bin"
