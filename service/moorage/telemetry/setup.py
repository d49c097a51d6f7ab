"""Switches on the telemetry that the settings ask for. OpenTelemetry's SDK is imported only to export."""

import asyncio
import logging
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from moorage.config.otel import exports, is_disabled
from moorage.core.host import Host
from moorage.telemetry.audit import Audit
from moorage.telemetry.endings import Endings
from moorage.telemetry.recorder import Recorder

if TYPE_CHECKING:
    from moorage.telemetry.traces import Traces

LAST_EXPORT_SECONDS = 2


class Telemetry:
    def __init__(self, host: Host) -> None:
        settings = host.settings
        self.traces: Traces | None = None
        self._shutdowns: list[Callable[[], object]] = []
        self._audit = Audit(host) if settings.audit and logging.root.isEnabledFor(logging.INFO) else None
        takers = [self._audit.note] if self._audit else []
        if (settings.transport == "http" and not is_disabled()) or exports("METRICS"):
            takers.append(Recorder(host).note)
        self._endings = Endings(host, takers) if takers else None
        if exports("TRACES"):
            from moorage.telemetry import traces

            self.traces = traces.Traces(host)
            self._shutdowns.append(self.traces.provider.shutdown)
        if exports("METRICS"):
            from moorage.telemetry.otlp import export_metrics

            self._shutdowns.append(export_metrics().shutdown)

    def flush(self) -> None:
        if self._endings:
            self._endings.hand_over()
        if self._audit:
            self._audit.flush()

    async def stop(self) -> None:
        """A dead collector does not hold up the exit."""
        self.flush()
        threads = [threading.Thread(target=shutdown, daemon=True) for shutdown in self._shutdowns]
        for thread in threads:
            thread.start()
        await asyncio.gather(*(asyncio.to_thread(thread.join, LAST_EXPORT_SECONDS) for thread in threads))
