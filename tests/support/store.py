"""A real valkey-server."""

import shutil
import subprocess
import tempfile

import pytest

from tests.support.host import free_port, wait_for
from tests.support.targets import is_listening

PASSWORD = "a-store-password"


class ValkeyServer:
    """Keeps nothing on disk, so a restart empties it."""

    def __init__(self, *options, tls=False):
        self.program = shutil.which("valkey-server") or pytest.skip("valkey-server is not on PATH")
        self.port = free_port()
        self.url = f"valkey{'s' * tls}://:{PASSWORD}@127.0.0.1:{self.port}/0"
        ports = ["--port", "0", "--tls-port", str(self.port)] if tls else ["--port", str(self.port)]
        self._options = [*ports, "--bind", "127.0.0.1", "--save", "", "--requirepass", PASSWORD, *map(str, options)]

    def start(self):
        command = [self.program, *self._options]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=tempfile.gettempdir())
        wait_for(lambda: is_listening(self.port), what="valkey-server")

    def stop(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
