"""Structured logs on standard error: JSON lines, or plain text for a terminal."""

import logging
import sys
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import orjson

from gpserve.settings import Settings

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "color_message"}


def configure(settings: Settings) -> None:
    """Send every logger's records, and Python's warnings, through one handler."""
    on_terminal = settings.log_format == "auto" and sys.stderr.isatty()
    handler = logging.StreamHandler()
    handler.setFormatter(_Text() if on_terminal or settings.log_format == "text" else _Json())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("gpserve").setLevel(settings.log_level.upper())
    # DBOS installs a handler of its own unless it finds one.
    logging.getLogger("dbos").addHandler(logging.NullHandler())


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    """What was passed as `extra`, and the id of the request being answered."""
    fields = {key: value for key, value in vars(record).items() if key not in _STANDARD}
    if current := request_id.get():
        fields["request_id"] = current
    return fields


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **_fields(record),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return orjson.dumps(entry, default=str).decode()


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = "".join(f" {key}={value!r}" for key, value in _fields(record).items())
        return f"{self.formatTime(record, '%X')} {record.levelname:<7} {record.message}{fields}"
