# shellcheck shell=bash
# tests/doctor and the benchmarks put a real nginx in front of their servers.
from_conda nginx nginx=1.31
ln -sf "$CI_CACHE/nginx/sbin/nginx" "$CI_CACHE/bin"
