#!/bin/bash
# Runs once, on a new Debian 13 or Ubuntu 24.04 VM: mounts the data disk and installs Docker.
set -euo pipefail
cd "$(dirname "$0")"
. ./settings.sh

# Tries for ten minutes. A disk or an address can be attached after boot, and apt can be busy with updates.
patiently() {
    local deadline=$((SECONDS + 600))
    until "$@"; do
        ((SECONDS < deadline)) || return 1
        sleep 5
    done
}

mount_data() {
    local volumes=/var/lib/docker/volumes probe=0
    patiently test -b "$VM_DATA_DEVICE"
    blkid --probe "$VM_DATA_DEVICE" || probe=$?
    # 2 means that nothing is on it.
    [ "$probe" != 2 ] || mkfs.ext4 -q "$VM_DATA_DEVICE"
    mkdir -p $volumes
    # Without its disk the VM boots but Docker does not, rather than start on empty volumes.
    grep -q " $volumes " /etc/fstab || echo "$VM_DATA_DEVICE $volumes ext4" \
        "nofail,x-systemd.required-by=docker.service,x-systemd.before=docker.service 0 2" >>/etc/fstab
    systemctl daemon-reload
    mountpoint -q $volumes || mount $volumes
    # The disk may have been enlarged since the last VM.
    resize2fs "$VM_DATA_DEVICE"
}

install_packages() {
    local docker=(docker-cli docker-compose)
    [ "$(. /etc/os-release && echo "$ID")" != ubuntu ] || docker=(docker-compose-v2)
    apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
        apparmor ca-certificates docker.io "${docker[@]}" git jq
}

[ -z "$VM_DATA_DEVICE" ] || mount_data
patiently install_packages
[ ! -x scripts/prepare ] || patiently scripts/prepare
systemctl restart systemd-journald
