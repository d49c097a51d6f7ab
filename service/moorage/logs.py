"""Logs, on stderr: one line for each record, naming the session and call that caused it."""

import logging
import sys
from datetime import UTC, datetime
from typing import Any

from moorage.config.settings import Settings
from moorage.protocol import wire
from moorage.protocol.call import Call, current_call
from moorage.protocol.session import Session

# A client's text must not start a line of its own, or drive the operator's terminal.
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in (*range(32), *range(127, 160), 0x2028, 0x2029)}

# These repeat at info what we say ourselves, or log addresses with session ids in them.
_QUIET = ("gunicorn.error", "uvicorn.error", "watchfiles", "asyncio")


def about(subject: Call | Session) -> dict[str, Any]:
    """The `extra` of a record about `subject`."""
    session = subject.session if isinstance(subject, Call) else subject
    fields = {"server": subject.server, "caller": subject.caller}
    if session:
        fields["session"] = session.id[-8:]  # Enough to follow a session, and not enough to use it.
    if isinstance(subject, Call):
        fields["call"] = subject.ref
    return {"fields": fields}


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    call = current_call.get()
    fields: dict[str, Any] = getattr(record, "fields", None) or (about(call)["fields"] if call else {})
    return fields


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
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


def configure(settings: Settings) -> None:
    handler = logging.StreamHandler(sys.stderr)
    as_text = settings.log_format == "text" or (settings.log_format == "auto" and sys.stderr.isatty())
    handler.setFormatter(TextFormatter() if as_text else JsonFormatter())
    logging.basicConfig(level=settings.log_level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _QUIET:
        adopt(name).setLevel(max(logging.WARNING, logging.root.level))


def adopt(name: str) -> logging.Logger:
    """Makes a library that set up its own output log through ours."""
    logger = logging.getLogger(name)
    logger.handlers = []
    logger.propagate = True
    return logger
