"""Python environments apart from the one that runs the tests."""

import fcntl
import functools
import subprocess
import sys
from pathlib import Path

from tests.support.host import ROOT


def uv(*args):
    command = [Path(sys.executable).with_name("uv"), "--quiet", "--no-python-downloads", *args]
    subprocess.run(command, check=True, timeout=600)


@functools.cache
def locked_python(lock_file):
    """The Python of an environment under .cache/ that holds exactly what `lock_file` lists."""
    venv = ROOT / ".cache" / "clients" / lock_file.parent.name
    python, installed = venv / "bin" / "python", venv / "installed.txt"
    with lock_file.open("rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        wanted = lock.read()
        if not (python.exists() and installed.exists() and installed.read_bytes() == wanted):
            uv("venv", "--clear", "--python", sys.executable, venv)
            uv("pip", "sync", "--require-hashes", "--python", python, lock_file)
            installed.write_bytes(wanted)
    return python
