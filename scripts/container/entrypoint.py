#!/opt/moorage/bin/python -I
"""Fills in the settings that are known only inside the container, then becomes `moorage`."""

import contextlib
import ipaddress
import math
import os
import socket
import sys
from pathlib import Path

import psutil


def cores():
    """Those that the container may use: a CPU limit leaves all of the machine's visible."""
    visible = len(os.sched_getaffinity(0))
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(int, " ".join(Path("/sys/fs/cgroup", name).read_text() for name in files).split())
            if quota > 0:
                return min(visible, math.ceil(quota / period))
    return visible


def containers_beside(alias):
    """The network on which we go by `alias`, less its first address, which is the machine's."""
    # The final dot keeps the machine's search domains out of it.
    address = ipaddress.ip_address(socket.gethostbyname(f"{alias}."))
    for interface in psutil.net_if_addrs().values():
        for own in interface:
            if own.family == socket.AF_INET:
                network = ipaddress.ip_interface(f"{own.address}/{own.netmask}").network
                if address in network:
                    return ipaddress.summarize_address_range(network[2], network[-1])
    raise OSError(f"{address} is on no network of this container")


def main():
    env = os.environ
    if not env.get("MOORAGE_WORKERS"):
        env["MOORAGE_WORKERS"] = str(cores())
    if (password := env.pop("STORE_PASSWORD", None)) and not env.get("MOORAGE_STORE_URL"):
        env["MOORAGE_STORE_URL"] = f"valkey://:{password}@valkey:6379/0"
    # Docker picks that network's addresses, so compose.yaml cannot name them.
    if (alias := env.pop("EDGE_ALIAS", None)) and sys.argv[1:2] == ["serve"]:
        try:
            proxies = [env.get("MOORAGE_TRUSTED_PROXIES"), *map(str, containers_beside(alias))]
        except OSError as error:
            sys.exit(f"Cannot find nginx's network by the name {alias}: {error}. Start the stack with `make up`.")
        env["MOORAGE_TRUSTED_PROXIES"] = ",".join(filter(None, proxies))
    os.execvp("moorage", ["moorage", *sys.argv[1:]])


if __name__ == "__main__":
    main()
