"""Notices when the config file changes."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from pathlib import Path

from gitsync.apps.validation import validate_apps
from gitsync.config.loading import Config, parse_config, read_config_file
from gitsync.model.problems import Failure, Problem

_SECONDS_BETWEEN_LOOKS = 0.25
_LOOKS_UNTIL_SETTLED = 4  # the first half of a file can be a valid one

log = logging.getLogger(__name__)


class ConfigWatch:
    """Compares content, which shows an edit, a rename and a mounted ConfigMap's symlink swap alike."""

    def __init__(self, config: Config, on_change: Callable[[Config | Failure], None]) -> None:
        self._config = config
        self._on_change = on_change
        self._stopped = threading.Event()

    def start(self) -> None:
        if (file := self._config.file) and not (file.is_fifo() or file.is_char_device()):  # those read once
            threading.Thread(target=self._run, args=[file], name="config", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self, file: Path) -> None:
        reported: bytes | tuple[Problem, ...] = self._config.content
        last, looks = reported, 0
        while not self._stopped.wait(_SECONDS_BETWEEN_LOOKS):
            content = _content(file)
            last, looks = content, looks + 1 if content == last else 1
            if content != reported and looks >= _LOOKS_UNTIL_SETTLED:
                reported = content
                try:
                    self._on_change(self._parsed(file, content))
                except Exception:
                    log.exception("internal error")

    def _parsed(self, file: Path, content: bytes | tuple[Problem, ...]) -> Config | Failure:
        if not isinstance(content, bytes):
            return Failure(*content)
        try:
            config = parse_config(file, content, self._config.overrides)
            validate_apps(config.entries)
        except Failure as failure:
            return failure
        return config


def _content(file: Path) -> bytes | tuple[Problem, ...]:
    try:
        return read_config_file(file)
    except Failure as failure:
        return failure.problems
