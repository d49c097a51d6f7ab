"""gunicorn's master. It imports no server, so each new worker loads the code afresh.

gunicorn's own reload stops the old workers before the new have started, takes the service down if they fail, and
replaces no crashed worker while it waits. Ours starts the new ones as candidates that take no work, and retires the
old only once every candidate has reported that it can serve all that they can. The replacement for a crashed worker
must show the same, for as long as another worker serves.
"""

import copy
import errno
import fcntl
import logging
import os
import shutil
import signal
import socket
import tempfile
import time
from pathlib import Path
from typing import Any

from gunicorn.app.base import BaseApplication  # type: ignore[import-untyped]
from gunicorn.arbiter import Arbiter  # type: ignore[import-untyped]
from gunicorn.glogging import Logger  # type: ignore[import-untyped]

from moorage.access.gate import refuse_open_door
from moorage.access.keys import Keys
from moorage.config.otel import exports
from moorage.config.settings import Settings
from moorage.config.source import Source
from moorage.process.orders import RETIRE, TAKE_WORK, Brief, read_edition, read_report
from moorage.protocol.errors import StartError
from moorage.store.embedded import open_database
from moorage.telemetry.snapshots import fold

log = logging.getLogger(__name__)

KEEPALIVE_SECONDS = 75  # nginx's is shorter, so that it never sends on a connection that we are closing.
STOP_MARGIN_SECONDS = 20  # After the drain: the last answers, then children and lifespans.
RELOAD_MARGIN_SECONDS = 30  # For a new worker's own start, before that of its slowest server.
STALLED_READER_SECONDS = 120
RESPAWN_SECONDS = 1
MAX_RESPAWN_SECONDS = 30


class _Logger(Logger):  # type: ignore[misc]
    def setup(self, cfg: Any) -> None:
        """Leaves logging as we set it up."""
        self.cfg = cfg
        self.error_log.propagate = True


class Application(BaseApplication):  # type: ignore[misc]
    def __init__(self, brief: Brief, listener: int) -> None:
        self.brief = brief
        self._listener = listener
        super().__init__()

    def load_config(self) -> None:
        settings = self.brief.settings
        options = {
            "bind": [f"fd://{self._listener}"],
            "workers": settings.workers,
            "worker_class": "moorage.process.worker.Worker",
            "logger_class": _Logger,
            "keepalive": KEEPALIVE_SECONDS,
            "graceful_timeout": int(settings.drain_limit) + STOP_MARGIN_SECONDS,
            # Killing a worker that one tool blocks fails its other calls too, so the tool gets its full time.
            "timeout": int(settings.call_timeout_seconds) + 30,
            "control_socket_disable": True,
            "proc_name": "moorage",
            "child_exit": lambda _, worker: fold(self.brief.run_dir, worker.pid, worker.age),
            "on_exit": lambda _: shutil.rmtree(self.brief.run_dir, ignore_errors=True),
        }
        for name, value in options.items():
            self.cfg.set(name, value)

    def load(self) -> None:
        """The worker builds the application, inside its event loop."""


class Master(Arbiter):  # type: ignore[misc]
    def __init__(self, app: Application) -> None:
        super().__init__(app)
        self._brief = app.brief
        self._serving: set[int] = set()
        self._candidates: set[int] = set()
        self._replacements: set[int] = set()
        self._retiring: dict[int, float] = {}
        self._proposed = app.brief.source  # What the candidates were given.
        self._reload_deadline = 0.0
        self._spawned = 0.0
        self._respawn_seconds = RESPAWN_SECONDS

    def _spawn(self, count: int, *, candidate: bool) -> set[int]:
        self._brief.candidate = candidate
        self._spawned = time.monotonic()
        return {self.spawn_worker() for _ in range(count)}

    def reload(self) -> None:
        self._dismiss(self._candidates)
        in_force, self._proposed = self._brief.source, copy.copy(self._brief.source)
        try:
            self._proposed.reread()
        except StartError as error:
            log.error("The reload failed, and the old workers stay. %s", error)
            return
        log.info("Reloading")
        self._brief.first_start = False
        usual = self._brief.settings.start_timeout_seconds
        longest = max((spec.start_timeout_seconds or usual for spec in self._proposed.read()), default=usual)
        self._reload_deadline = time.monotonic() + longest + RELOAD_MARGIN_SECONDS
        self._brief.source = self._proposed
        self._candidates = self._spawn(self.num_workers, candidate=True)
        self._brief.source = in_force

    def manage_workers(self) -> None:
        brief, now = self._brief, time.monotonic()
        brief.source.catch_up(read_edition(brief))  # So that a replacement starts on the latest good file.
        self._serving &= self.WORKERS.keys()
        if brief.first_start and any(any((read_report(brief, pid) or {}).values()) for pid in self._serving):
            brief.first_start = False
        if self._candidates:
            self._judge_candidates(now)
        self._fill_vacancies(now)
        self._retiring = {pid: deadline for pid, deadline in self._retiring.items() if pid in self.WORKERS}
        for pid, deadline in self._retiring.items():
            if now > deadline:
                self.kill_worker(pid, signal.SIGKILL)

    def _working(self) -> set[str]:
        return {name for pid in self._serving for name, works in (read_report(self._brief, pid) or {}).items() if works}

    def _fill_vacancies(self, now: float) -> None:
        self._replacements &= self.WORKERS.keys()
        if len(self._serving) >= self.num_workers:
            return
        if not (working := self._working()):
            self._dismiss(self._replacements)  # They would wait for the store, or a slow server.
        for pid in list(self._replacements):
            report = read_report(self._brief, pid)
            if report is None:
                continue
            self._replacements.remove(pid)
            if broken := [name for name, works in report.items() if name in working and not works]:
                log.error("A new worker cannot serve %s, so the others go on without it", ", ".join(broken))
                self._dismiss({pid})
                self._respawn_seconds = min(2 * self._respawn_seconds, MAX_RESPAWN_SECONDS)
            else:
                self._serving.add(pid)
                self._respawn_seconds = RESPAWN_SECONDS
                self.kill_worker(pid, TAKE_WORK)
        vacancies = self.num_workers - len(self._serving) - len(self._replacements)
        if vacancies > 0 and now - self._spawned > (self._respawn_seconds if working else RESPAWN_SECONDS):
            (self._replacements if working else self._serving).update(self._spawn(vacancies, candidate=bool(working)))

    def _judge_candidates(self, now: float) -> None:
        reports, working = [read_report(self._brief, pid) for pid in self._candidates], self._working()
        broken = {
            name
            for report in filter(None, reports)
            for name, works in report.items()
            if not works and (name in working or not any(report.values()))
        }
        if broken:
            problem = f"The new workers cannot serve {', '.join(sorted(broken))}."
        elif not self._candidates <= self.WORKERS.keys():
            problem = "A new worker exited."
        elif None not in reports:
            self._promote_candidates()
            return
        elif now > self._reload_deadline:
            problem = "The new workers were not ready in time."
        else:
            return
        log.error("The reload failed, and the old workers stay. %s", problem)
        self._dismiss(self._candidates)

    def _promote_candidates(self) -> None:
        for pid in self._candidates:
            self.kill_worker(pid, TAKE_WORK)
        self._brief.source = self._proposed
        self._retire(self._serving, RETIRE)
        self._dismiss(self._replacements)
        self._serving, self._candidates = self._candidates, set()
        log.info("Reloaded: the old workers are finishing their calls")

    def _dismiss(self, pids: set[int]) -> None:
        """Stops workers that have taken no work, and empties their set."""
        self._retire(pids, signal.SIGQUIT)
        pids.clear()

    def _retire(self, pids: set[int], order: int) -> None:
        for pid in pids & self.WORKERS.keys():
            self._retiring[pid] = time.monotonic() + self.cfg.graceful_timeout
            self.kill_worker(pid, order)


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
    refuse_open_door(settings, Keys(settings))
    for signal_name in ("TRACES", "METRICS"):
        exports(signal_name)
    if settings.store_url is None:
        open_database(settings.state_dir).close()
    listener = _listen(settings.host, settings.port)
    # Not in the state directory, whose path may be too long for a socket's address.
    run_dir = Path(tempfile.mkdtemp(prefix="moorage-"))
    fcntl.flock(os.open(run_dir, os.O_RDONLY), fcntl.LOCK_SH)  # Keeps systemd from clearing it out as it ages.
    Master(Application(Brief(settings, source, run_dir), listener.detach())).run()
