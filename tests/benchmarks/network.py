"""A network namespace that has only loopback, for supergateway: it listens on every interface, with no auth."""

import fcntl
import shutil
import socket
import struct
import subprocess

import psutil

UNSHARE = ["unshare", "--map-root-user", "--net"]
SIOCSIFFLAGS = 0x8914
IFF_UP = 1


def can_isolate():
    return bool(shutil.which("unshare")) and subprocess.run([*UNSHARE, "true"], capture_output=True).returncode == 0


def raise_loopback():
    """What `ip link set lo up` does. A new namespace starts with it down."""
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def only_loopback():
    return {name for name, interface in psutil.net_if_stats().items() if interface.isup} == {"lo"}
