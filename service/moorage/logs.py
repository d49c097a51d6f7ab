"""Logs, on stderr: one line for each record, naming the session and call that caused it."""

import functools
import logging
import sys
from datetime import UTC, datetime
from typing import Any

from moorage.config.settings import Settings
from moorage.protocol import trail, wire
from moorage.protocol.call import Call, current_call
from moorage.protocol.session import Session

# A client's text must not start a line of its own, or drive the operator's terminal.
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in (*range(32), *range(127, 160), 0x2028, 0x2029)}

# These repeat at info what we say ourselves, or log addresses with session ids in them.
_QUIET = ("gunicorn.error", "uvicorn.error", "watchfiles", "asyncio", "urllib3")
_SHOW_PAYLOADS = ("mcp", "fastmcp")  # At debug.


def about(subject: Call | Session) -> dict[str, Any]:
    """The `extra` of a record about `subject`."""
    session = subject.session if isinstance(subject, Call) else subject
    fields = {"server": subject.server, "caller": subject.caller}
    if session:
        fields["session"] = session.short_id
    if isinstance(subject, Call):
        fields["call"] = subject.ref
        fields |= {"trace": subject.trace_id} if subject.trace_id else {}
    return {"fields": fields}


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    call = current_call.get()
    fields: dict[str, Any] = getattr(record, "fields", None) or (about(call)["fields"] if call else {})
    return fields


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": timestamp(record.created),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
            **_fields(record),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return wire.encode(line).decode()


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = "".join(f" {name}={value}" for name, value in _fields(record).items())
        line = f"{self.formatTime(record, '%H:%M:%S')} {record.levelname.lower():7} {record.getMessage()}"
        line = (line + (f"  [{fields[1:]}]" if fields else "")).translate(_ESCAPES)
        if record.exc_info:
            trace = self.formatException(record.exc_info)
            line += "".join(f"\n    {part.translate(_ESCAPES)}" for part in trace.split("\n"))
        return line


def is_text(settings: Settings) -> bool:
    return settings.log_format == "text" or (settings.log_format == "auto" and sys.stderr.isatty())


def _log_message(with_payload: bool, direction: str, message: wire.Json, subject: Call | Session) -> None:
    what = message.get("method") or ("an error" if "error" in message else "a result")
    named = f", id {message['id']!r}" if "id" in message else ""
    payload = f": {wire.encode(message).decode()}" if with_payload else ""
    logging.getLogger("moorage.messages").debug("%s %s%s%s", direction, what, named, payload, extra=about(subject))


def configure(settings: Settings) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(TextFormatter() if is_text(settings) else JsonFormatter())
    if settings.log_level == "debug":
        trail.note = functools.partial(_log_message, settings.log_payloads)
    logging.basicConfig(level=settings.log_level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in () if settings.log_payloads else _SHOW_PAYLOADS:
        logging.getLogger(name).setLevel(max(logging.INFO, logging.root.level))
    for name in _QUIET:
        adopt(name).setLevel(max(logging.WARNING, logging.root.level))


def revive() -> None:
    """A hosted server's `dictConfig` switches off every logger that it does not name."""
    for name, logger in list(logging.root.manager.loggerDict.items()):
        if isinstance(logger, logging.Logger) and name.startswith(("moorage", "gunicorn", "uvicorn")):
            logger.disabled = False


def adopt(name: str) -> logging.Logger:
    """Makes a library that set up its own output log through ours."""
    logger = logging.getLogger(name)
    logger.handlers = []
    logger.propagate = True
    return logger
