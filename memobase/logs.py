"""Log lines, plain or JSON, each with the id of the request that caused it."""

import json
import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from memobase.conf import config

ERRORS_ABOUT_CODE = (AttributeError, ImportError, NameError, TypeError)

request_id: ContextVar[str] = ContextVar("request_id", default="")


class PlainFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = _fields(record)
        request = f" [{fields['request_id']}]" if "request_id" in fields else ""
        line = f"{fields['time']} {fields['level']} {fields['logger']}{request} {fields['message']}"
        return f"{line}\n{fields['traceback']}" if "traceback" in fields else line


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(_fields(record) | getattr(record, "fields", {}))


def logging_config() -> dict[str, Any]:
    level = config.log_level.upper()
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"line": {"()": JsonFormatter if config.log_format == "json" else PlainFormatter}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
        # Libraries stay at WARNING: below it they log URLs, headers and prompts.
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {
            **{app: {"level": level} for app in ("memobase", "blobs", "profiles", "buffer", "sync")},
            "django": {"handlers": [], "level": "WARNING"},
            # The edge logs every failed request by its route. Django's line would name the user.
            "django.request": {"filters": [lambda record: bool(record.exc_info)], "level": "ERROR"},
        },
    }


def _fields(record: logging.LogRecord) -> dict[str, str]:
    fields = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname,
        "logger": record.name,
        "message": record.getMessage().strip(),
    }
    if request_id.get():
        fields["request_id"] = request_id.get()
    if record.exc_info and (error := record.exc_info[1]):
        fields["traceback"] = _traceback(error)
    return fields


def _traceback(error: BaseException) -> str:
    """Validators, drivers and providers quote their input, so an error's message is left out unless it cannot."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    is_shown = config.log_level == "debug" or isinstance(error, ERRORS_ABOUT_CODE)
    message = str(error) if is_shown else "(MEMOBASE_LOG_LEVEL=debug shows the message)"
    text = f"Traceback (most recent call last):\n{frames}{type(error).__name__}: {message}"
    return f"{_traceback(error.__cause__)}\n\nwhich caused:\n\n{text}" if error.__cause__ else text
