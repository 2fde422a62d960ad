"""The daemon's log. Every line passes the redactor, and no text from Git can pose as a line of its own."""

import json
import logging
import sys
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Literal

from gitsync.cli.options import option
from gitsync.model.redact import REDACTOR, printable

_JOURNAL = "gitsync.status.events"
_FIELDS = ("app", "action", "object", "sync", "health", "commit")
# Their routine faults reach our own log as an app's errors, and their debug output can hold credentials.
_QUIET_LIBRARIES = ("apscheduler", "urllib3", "kubernetes", "git", "uvicorn", "filelock", "asyncio")


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        message = (printable if hasattr(record, "redacted") else REDACTOR.text)(super().format(record))
        time = datetime.fromtimestamp(record.created, UTC)
        fields = {key: printable(getattr(record, key)) for key in _FIELDS if hasattr(record, key)}
        level = record.levelname.lower()
        if self._as_json:
            return json.dumps(
                {
                    "time": time.isoformat(timespec="milliseconds"),
                    "level": level,
                    **fields,
                    "message": message,
                }
            )
        app = f"{fields['app']}: " if "app" in fields else ""
        return f"{time.astimezone():%H:%M:%S} {level:7} {app}{message}".replace("\n", "\n" + " " * 17)


@dataclass
class LogFlags:
    log_format: Annotated[
        Literal["text", "json"] | None, option("--log-format", "Text on a terminal and JSON otherwise.")
    ] = None
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], option("--log-level", "The least severe level shown.")
    ] = "info"

    def start_logging(self) -> None:
        handler = logging.StreamHandler()
        handler.setFormatter(
            _Formatter(self.log_format == "json" if self.log_format else not sys.stderr.isatty())
        )
        logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
        logging.captureWarnings(True)
        logging.getLogger("gitsync").setLevel(self.log_level.upper())
        logging.getLogger(_JOURNAL).disabled = False
        for name in _QUIET_LIBRARIES:
            logging.getLogger(name).setLevel(logging.ERROR)


def log_only_internal_errors() -> None:
    """For commands that print their own progress."""
    LogFlags("text", "error").start_logging()
    logging.getLogger(_JOURNAL).disabled = True
