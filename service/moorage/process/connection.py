"""uvicorn's HTTP connection, with a short way for the usual request.

A POST or DELETE that arrives at once is handed to the application directly, and a quick answer leaves in one write.
Only when more is needed does it get uvicorn's cycle and a task. Every other request is uvicorn's from the start.
This depends on the inside of the pinned version. tests/integration/test_connections.py compares the two ways.
"""

import asyncio
import re
import time
from collections.abc import Awaitable, Sequence
from contextvars import Context
from typing import Any, cast

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from moorage.fronts.http.exchange import Exchange, Header, Rest

MAX_HEAD_BYTES = 128 * 1024  # The parser has no limit of its own.
MAX_JOINED_BYTES = 32 * 1024  # A larger body is not copied for the sake of having one piece.
BODY_WAIT_SECONDS = 0.01  # Python's clients write the headers and the body separately.
_OK = b"HTTP/1.1 200 OK\r\ndate: %b\r\ncontent-type: application/json\r\n%bcontent-length: %d\r\n\r\n%b"
_EMPTY = b"HTTP/1.1 %b\r\ndate: %b\r\ncontent-length: 0\r\n\r\n"
_STATUS = {200: b"200 OK", 202: b"202 Accepted"}
_METHODS = (b"POST", b"DELETE")
_PLAIN_URL = re.compile(rb"/[\w./-]*(\?[\w=&.-]*)?")
_ASGI = {"version": "3.0", "spec_version": "2.3"}


class _Direct(Exchange):
    __slots__ = ("connection",)
    connection: "Connection"

    def reply(self, body: bytes, headers: Sequence[Header] = ()) -> Rest:
        if self.in_task or not self.connection.write_answer(self, body, headers):
            return super().reply(body, headers)
        return None

    def go_on(self, rest: Awaitable[None]) -> None:
        self.connection.start_task(self, rest)


class Connection(HttpToolsProtocol):
    # A few more names in its dictionary would cost each open stream a kilobyte.
    __slots__ = ("_answered", "_direct", "_fields", "_head_bytes", "_its_cycle", "_pieces", "_timer", "_usual")

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._answered = time.monotonic()
        self._fields: list[Header] = []  # The request's headers. What the parser reports after them are trailers.
        self._head_bytes = 0
        self._pieces: list[bytes] | None = None  # Of a body that may yet turn out to have arrived whole.
        self._timer: asyncio.TimerHandle | None = None  # Set while the rest of such a body is waited for.
        self._direct: _Direct | None = None  # A request that has neither an answer nor a task.
        self._its_cycle: RequestResponseCycle | None = None
        self._usual: tuple[bytes, bytes, dict[str, Any]] | None = None  # The last method and address, and their scope.

    def close_if_idle(self, now: float) -> None:
        """Asked of all connections now and then, where uvicorn sets a timer for each request."""
        if now - self._answered > self.timeout_keep_alive and not self._is_busy():
            self.transport.close()

    def _is_busy(self) -> bool:
        is_mine = self._direct is not None or self._pieces is not None
        return is_mine or (self.cycle is not None and not self.cycle.response_complete)

    def on_response_complete(self) -> None:
        self._answered = time.monotonic()
        super().on_response_complete()
        self._unset_keepalive_if_required()

    def data_received(self, data: bytes | memoryview) -> None:
        self._head_bytes += len(data)
        try:
            while True:
                try:
                    self.parser.feed_data(data)
                    break
                except httptools.HttpParserUpgrade as offer:
                    data = memoryview(data)[offer.args[0] :]
                    self._pass_over_upgrade()
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._refuse("The request is not valid HTTP/1.1.")
        if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
            self._refuse(f"The request's headers are larger than {MAX_HEAD_BYTES} bytes.")
        if self._pieces is None:
            return
        fields = dict(self._fields)
        # Only a body under 10 KB that is on its way is waited for, since nothing has checked the request yet.
        if self._timer or b"expect" in fields or not 0 < len(fields.get(b"content-length", b"")) <= 4:
            self._stop_waiting()
        else:
            self._timer = self.loop.call_later(BODY_WAIT_SECONDS, self._stop_waiting)

    def _take_pieces(self) -> list[bytes] | None:
        if self._timer:
            self._timer.cancel()
        pieces, self._pieces, self._timer = self._pieces, None, None
        return pieces

    def _stop_waiting(self) -> None:
        if (pieces := self._take_pieces()) is not None and not self.transport.is_closing():
            self._leave_to_uvicorn()
            self.on_body(b"".join(pieces))

    def _refuse(self, problem: str) -> None:
        self._take_pieces()
        self.logger.warning(problem)
        self.send_400_response(problem)

    def _pass_over_upgrade(self) -> None:
        """Java's client offers HTTP/2 with each request, and the parser then takes the body for the new protocol."""
        start = b"%b %b HTTP/%b\r\n" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        fields = [b"%b: %b\r\n" % field for field in self._fields if field[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self.parser.feed_data(b"".join([start, *fields, b"\r\n"]))

    def on_message_begin(self) -> None:
        self.url, self.headers = b"", []
        if self._direct:
            self._open_cycle(self._direct)  # So that this request waits its turn.

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name.lower(), value.rstrip(b" \t")))

    def on_headers_complete(self) -> None:
        parser, url = self.parser, self.url
        self._fields, self.headers = self.headers, []
        if parser.should_upgrade():
            return
        method, usual = parser.get_method(), self._usual
        is_usual = method in _METHODS and parser.should_keep_alive() and parser.get_http_version() == "1.1"
        if not (is_usual and usual and usual[0] == method and usual[1] == url):
            self._usual = (method, url, self._new_scope()) if is_usual and _PLAIN_URL.fullmatch(url) else None
        if self._usual and not (self.flow.write_paused or self._is_busy()):
            self._pieces = []
        else:
            self._leave_to_uvicorn()

    def _leave_to_uvicorn(self) -> None:
        self.scope = self._new_scope()
        self.expect_100_continue = dict(self._fields).get(b"expect", b"").lower() == b"100-continue"
        super().on_headers_complete()

    def _new_scope(self) -> Any:
        path, _, query = self.url.partition(b"?")
        return {
            "type": "http", "asgi": _ASGI, "http_version": "1.1", "server": self.server, "client": self.client,
            "scheme": self.scheme, "root_path": "", "headers": self._fields, "state": {}, "raw_path": path,
            "method": self.parser.get_method().decode(), "path": path.decode(errors="replace"), "query_string": query,
        }  # fmt: skip

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        if self._pieces is not None:
            self._pieces.append(body)
        elif len(body) > MAX_JOINED_BYTES and not (self.cycle.body or self.cycle.response_complete):
            self.cycle.body = cast(bytearray, body)  # uvicorn would copy it twice.
            super().on_body(b"")
        else:
            if type(self.cycle.body) is not bytearray:
                self.cycle.body = bytearray(self.cycle.body)
            super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        if (pieces := self._take_pieces()) is None:
            if not self.parser.should_upgrade():
                super().on_message_complete()
            return
        assert self._usual
        scope = self._usual[2].copy()
        scope["headers"], scope["state"] = self._fields, {}
        self._direct = exchange = _Direct(scope, b"".join(pieces))
        exchange.connection = self
        Context().run(exchange.take_step, self.app.route, exchange)

    def write_answer(self, exchange: _Direct, body: bytes, headers: Sequence[Header]) -> bool:
        now = time.monotonic()
        if self._its_cycle or now >= self.deadline or self.transport.is_closing():
            return False
        self._direct, self._answered, exchange.responded = None, now, True
        date = self.server_state.default_headers[0][1]
        fields = b"".join([b"%b: %b\r\n" % field for field in headers]) if headers else b""
        if len(body) > MAX_JOINED_BYTES:
            self.transport.writelines((_OK % (date, fields, len(body), b""), body))
        elif body:
            self.transport.write(_OK % (date, fields, len(body), body))
        else:
            self.transport.write(_EMPTY % (_STATUS[exchange.empty_status], date))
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
        self._stop_waiting()
        if self._direct:
            self._open_cycle(self._direct)
        super().shutdown()
