#!/bin/sh
# A release is four images in one repository, tagged RELEASE-service, -nginx, -certificates and -stack.
# The last holds the Compose files, their scripts and the dashboards.
#
#   images.sh build REPOSITORY          builds and tags them, and prints the release
#   images.sh push REPOSITORY RELEASE
set -eu
cd "$(dirname "$0")/../../.."
. scripts/common.sh

repository=${2:-}
[ -n "$repository" ] || fail "Name the repository: make images REPOSITORY=registry.example.com/moorage"
platform=${PLATFORM:-linux/amd64}

# Prints the image's id. It gets no tag, so the images of `make up` stay as they are.
build() {
    docker buildx build --quiet --load --platform "$platform" --build-arg DEBIAN_IMAGE --build-arg NODE_IMAGE \
        --file "$1/Dockerfile" .
}

stack_files() {
    find compose*.yaml scripts infra -type f ! -name compose.override.yaml ! -path 'infra/terraform/*' \
        ! -path '*/__pycache__/*' | LC_ALL=C sort
}

case $1 in
build)
    echo "Building the images for $platform..." >&2
    read_settings
    service=$(setting SERVICE_IMAGE)
    [ -n "$service" ] || service=$(build service)
    built_for=$(docker image inspect --format '{{.Os}}/{{.Architecture}}' "$service")
    [ "$built_for" = "$platform" ] || fail "$service is built for $built_for. Build it again for $platform."
    nginx=$(build nginx)
    certificates=$(build nginx/tls)
    # Named after its content, so that a checkout that has not changed replaces no VM.
    release=$({
        docker image inspect --format '{{.RootFS.Layers}} {{json .Config}}' "$service" "$nginx" "$certificates"
        stack_files | git hash-object --stdin-paths
    } | git hash-object --stdin | cut -c -12)
    docker tag "$service" "$repository:$release-service"
    docker tag "$nginx" "$repository:$release-nginx"
    docker tag "$certificates" "$repository:$release-certificates"
    # Linux refuses the extended attributes that macOS would pack.
    stack_files | COPYFILE_DISABLE=1 tar --no-xattrs -cf - -T - |
        docker import --platform "$platform" - "$repository:$release-stack" >/dev/null
    echo "$release"
    ;;
push)
    # The stack goes last, so a release that has it is whole.
    for image in service nginx certificates stack; do
        docker push --quiet "$repository:$3-$image" >&2
    done
    ;;
esac
