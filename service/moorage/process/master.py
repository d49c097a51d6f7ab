"""gunicorn's master. It imports no server, so each new worker loads the code afresh."""

import errno
import socket
from typing import Any

from gunicorn.app.base import BaseApplication  # type: ignore[import-untyped]
from gunicorn.glogging import Logger  # type: ignore[import-untyped]

from moorage.access.gate import refuse_open_door
from moorage.access.keys import Keys
from moorage.config.settings import Settings
from moorage.config.source import Source
from moorage.protocol.errors import StartError

KEEPALIVE_SECONDS = 75  # nginx's is shorter, so that it never sends on a connection that we are closing.
STOP_MARGIN_SECONDS = 20  # After the drain: the last answers, then children and lifespans.
STALLED_READER_SECONDS = 120


class _Logger(Logger):  # type: ignore[misc]
    def setup(self, cfg: Any) -> None:
        """Leaves logging as we set it up."""
        self.cfg = cfg
        self.error_log.propagate = True


class Application(BaseApplication):  # type: ignore[misc]
    def __init__(self, settings: Settings, source: Source, listener: int) -> None:
        self.settings = settings
        self.source = source
        self._listener = listener
        super().__init__()

    def load_config(self) -> None:
        options = {
            "bind": [f"fd://{self._listener}"],
            "workers": self.settings.workers,
            "worker_class": "moorage.process.worker.Worker",
            "logger_class": _Logger,
            "keepalive": KEEPALIVE_SECONDS,
            "graceful_timeout": int(self.settings.drain_limit) + STOP_MARGIN_SECONDS,
            # Killing a worker that one tool blocks fails its other calls too, so the tool gets its full time.
            "timeout": int(self.settings.call_timeout_seconds) + 30,
            "control_socket_disable": True,
            "proc_name": "moorage",
        }
        for name, value in options.items():
            self.cfg.set(name, value)

    def load(self) -> None:
        """The worker builds the application, inside its event loop."""


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            problem = f"Port {port} on {host} is already in use. Stop what uses it, or choose another with --port."
        else:
            problem = f"Cannot listen on {host} port {port}: {error.strerror}. Check --host and --port."
        raise StartError(problem) from None
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        # Connections inherit this. The kernel then closes one whose client has vanished or stopped reading.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, STALLED_READER_SECONDS * 1000)
    return listener


def serve(settings: Settings, source: Source) -> None:
    if settings.workers > 1:
        raise StartError("Only one worker is supported: several would not share their sessions. Use --workers 1.")
    refuse_open_door(settings, Keys(settings))
    source.read()
    Application(settings, source, _listen(settings.host, settings.port).detach()).run()
