# shellcheck shell=bash
# tests/doctor puts a real nginx in front of its servers, and tests/packaging installs Moorage on two Pythons.
from_conda nginx nginx=1.31
ln -sf "$CI_CACHE/nginx/sbin/nginx" "$CI_CACHE/bin"
for version in 3.11 3.13; do
    from_conda "python$version" "python=$version"
    ln -sf "$CI_CACHE/python$version/bin/python$version" "$CI_CACHE/bin"
done
