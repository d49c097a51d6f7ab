# shellcheck shell=bash
# tests/console drives Chromium.
command -v chromium >/dev/null || {
    apt-get update -qq || true
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium fonts-inter
}
