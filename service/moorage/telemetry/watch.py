"""What an operator can see of a node: the source of /metrics and /console."""

import time
from pathlib import Path

from moorage.cluster.node import Node
from moorage.core.host import SWEEP_SECONDS
from moorage.core.router import Observer
from moorage.protocol.call import Call
from moorage.servers.base import Server
from moorage.telemetry import metrics
from moorage.telemetry.snapshots import Snapshots, Status


class Watch(Observer):
    def __init__(self, node: Node, run_dir: Path, age: int) -> None:
        self._node = node
        self._last_errors: dict[str, str] = {}
        self._ticked = time.monotonic()
        self.snapshots = Snapshots(run_dir, age)
        node.host.observers.append(self)
        node.host.chores.append(self._tick)

    def call_ended(self, server: Server, call: Call) -> None:
        # Only our own errors, of calls that reached the server. The server's may quote a caller's arguments.
        if call.failure and call.handed and call.failure.code > 0:
            self._last_errors[server.name] = str(call.failure)

    def _tick(self) -> None:
        now = time.monotonic()
        metrics.loop_lag.observe((), max(0, now - self._ticked - SWEEP_SECONDS))
        self._ticked = now
        self.publish()

    def publish(self) -> None:
        peers, statuses = self._node.peers, {}
        for standing in ("starting", "ready", "draining"):
            metrics.workers.series[(standing,)][0] = int(standing == peers.standing)
        metrics.store_unreachable.series[()][0] = int(not peers.is_connected)
        for name, server in self._node.host.catalog.servers.items():
            if server.problem:
                self._last_errors[name] = server.problem
            spec = server.spec
            kind = "python" if spec.python else "command" if spec.command else "url"
            statuses[name] = Status(server.state, spec.isolation, kind, server.problem, self._last_errors.get(name))
        self.snapshots.write(statuses)
