"""uvicorn's HTTP connection, with a short way for the usual request.

A POST that arrives whole is handed to the application at once, and a quick answer leaves in one write. Only when more
is needed does it get uvicorn's cycle and a task. Every other request is uvicorn's from the start.
This depends on the inside of the pinned version. tests/integration/test_connections.py compares the two ways.
"""

import asyncio
import re
import time
from collections.abc import Awaitable
from contextvars import Context
from typing import Any, cast

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from moorage.fronts.http.exchange import Exchange

MAX_JOINED_BYTES = 32 * 1024  # A larger answer is not copied for the sake of one write.
_HEAD = b"HTTP/1.1 200 OK\r\ndate: %b\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b"
_PLAIN_PATH = re.compile(rb"/[\w./-]*")
_INVALID = "Invalid HTTP request received."
_ASGI = {"version": "3.0", "spec_version": "2.3"}


class _Direct(Exchange):
    __slots__ = ("connection",)
    connection: "Connection"

    def reply(self, body: bytes) -> Awaitable[None] | None:
        if self.in_task or not self.connection.write_answer(self, body):
            return super().reply(body)
        return None

    def go_on(self, rest: Awaitable[None]) -> None:
        self.connection.start_task(self, rest)


class Connection(HttpToolsProtocol):
    # A few more names in its dictionary would cost each open stream a kilobyte.
    __slots__ = ("_answered", "_direct", "_its_cycle", "_pieces", "_usual_scope")

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._answered = time.monotonic()
        self._pieces: list[bytes] | None = None  # Of a body that may yet turn out to have arrived whole.
        self._direct: _Direct | None = None  # A request that has neither an answer nor a task.
        self._its_cycle: RequestResponseCycle | None = None
        self._usual_scope: dict[str, Any] | None = None

    def close_if_idle(self, now: float) -> None:
        """Asked of all connections now and then, where uvicorn sets a timer for each request."""
        if now - self._answered > self.timeout_keep_alive and not self._is_busy():
            self.transport.close()

    def _is_busy(self) -> bool:
        return self._direct is not None or (self.cycle is not None and not self.cycle.response_complete)

    def on_response_complete(self) -> None:
        self._answered = time.monotonic()
        super().on_response_complete()
        self._unset_keepalive_if_required()

    def data_received(self, data: bytes | memoryview) -> None:
        try:
            while True:
                try:
                    self.parser.feed_data(data)
                    break
                except httptools.HttpParserUpgrade as offer:
                    data = memoryview(data)[offer.args[0] :]
                    self._pass_over_upgrade()
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._pieces = None
            self.logger.warning(_INVALID)
            self.send_400_response(_INVALID)
        if (pieces := self._pieces) is not None:
            self._pieces = None
            self._leave_to_uvicorn()
            super().on_body(b"".join(pieces))

    def _pass_over_upgrade(self) -> None:
        """Java's client offers HTTP/2 with each request, and the parser then takes the body for the new protocol."""
        start = b"%b %b HTTP/%b\r\n" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        fields = [b"%b: %b\r\n" % field for field in self.headers if field[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self.parser.feed_data(b"".join([start, *fields, b"\r\n"]))

    def on_message_begin(self) -> None:
        self.url, self.headers = b"", []
        if self._direct:
            self._open_cycle(self._direct)  # So that this request waits its turn.

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name.lower(), value.rstrip(b" \t")))

    def on_headers_complete(self) -> None:
        parser = self.parser
        if parser.should_upgrade():
            return
        is_usual = parser.get_method() == b"POST" and parser.should_keep_alive() and parser.get_http_version() == "1.1"
        if not (is_usual and self._usual_scope and self._usual_scope["raw_path"] == self.url):
            self._usual_scope = self._new_scope() if is_usual and _PLAIN_PATH.fullmatch(self.url) else None
        if self._usual_scope and not (self.flow.write_paused or self._is_busy()):
            self._pieces = []
        else:
            self._leave_to_uvicorn()

    def _leave_to_uvicorn(self) -> None:
        self.scope = self._new_scope()
        self.expect_100_continue = dict(self.headers).get(b"expect", b"").lower() == b"100-continue"
        super().on_headers_complete()

    def _new_scope(self) -> Any:
        return {
            "type": "http", "asgi": _ASGI, "http_version": "1.1", "server": self.server, "client": self.client,
            "scheme": self.scheme, "root_path": "", "headers": self.headers, "state": {}, "method": "POST",
            "path": self.url.decode(errors="replace"), "raw_path": self.url, "query_string": b"",
        }  # fmt: skip

    def on_body(self, body: bytes) -> None:
        if self._pieces is None:
            super().on_body(body)
        else:
            self._pieces.append(body)

    def on_message_complete(self) -> None:
        if (pieces := self._pieces) is None:
            if not self.parser.should_upgrade():
                super().on_message_complete()
            return
        self._pieces = None
        assert self._usual_scope
        scope = self._usual_scope.copy()
        scope["headers"], scope["state"] = self.headers, {}
        self._direct = exchange = _Direct(scope, b"".join(pieces))
        exchange.connection = self
        Context().run(exchange.take_step, self.app.route, exchange)

    def write_answer(self, exchange: _Direct, body: bytes) -> bool:
        now = time.monotonic()
        if self._its_cycle or now >= self.deadline or self.transport.is_closing():
            return False
        self._direct, self._answered, exchange.responded = None, now, True
        date = self.server_state.default_headers[0][1]
        if len(body) <= MAX_JOINED_BYTES:
            self.transport.write(_HEAD % (date, len(body), body))
        else:
            self.transport.writelines((_HEAD % (date, len(body), b""), body))
        return True

    def _open_cycle(self, exchange: _Direct) -> RequestResponseCycle:
        if self._its_cycle is None:
            self.cycle = self._its_cycle = cycle = RequestResponseCycle(
                cast(Any, exchange.scope), self.transport, self.flow, self.logger, self.access_logger, self.access_log,
                self.server_state.default_headers, asyncio.Event(), expect_100_continue=False,
                keep_alive=time.monotonic() < self.deadline, on_response=self.on_response_complete,
            )  # fmt: skip
            cycle.body, cycle.more_body = cast(bytearray, exchange.body), False
            cycle.message_event.set()
        return self._its_cycle

    def start_task(self, exchange: _Direct, rest: Awaitable[None]) -> None:
        cycle = self._open_cycle(exchange)
        cycle.disconnected = self.transport.is_closing()
        self._direct = self._its_cycle = None
        exchange.connect(cast(Any, cycle.receive), cast(Any, cycle.send))
        self._start_asgi_task(cycle, lambda *_: rest)

    def shutdown(self) -> None:
        if self._direct:
            self._open_cycle(self._direct)
        super().shutdown()
