# shellcheck shell=bash
# tests/packaging installs Moorage on two Pythons.
for version in 3.11 3.13; do
    from_conda "python$version" "python=$version"
    ln -sf "$CI_CACHE/python$version/bin/python$version" "$CI_CACHE/bin"
done
