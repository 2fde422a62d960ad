"""Runs a credential plugin within limits of time and output, and leaves no failed one behind."""

from __future__ import annotations

import atexit
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

_MOST_OUTPUT_BYTES = 1024 * 1024
_CHUNK_BYTES = 64 * 1024
_EXIT_CHECK_SECONDS = 0.02
_running: set[subprocess.Popen[bytes]] = set()


class Ended(NamedTuple):
    fault: str | None  # such as "exited with 1"
    stdout: str
    stderr: str


def run_process(
    command: Sequence[str],
    environment: Mapping[str, str],
    *,
    stdin: int | None,
    on_terminal: bool,
    timeout: float,
) -> Ended:
    """On a terminal it keeps our session and standard error, to talk to a person. Raises OSError."""
    with subprocess.Popen(
        command,
        env=environment,
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=None if on_terminal else subprocess.PIPE,
        start_new_session=not on_terminal,
    ) as child:
        _running.add(child)
        stdout, stderr = bytearray(), bytearray()
        try:
            fault = _read_until_exit(child, stdout, stderr, timeout)
        finally:
            _kill(child)
            _running.discard(child)
    return Ended(fault, stdout.decode(errors="replace"), stderr.decode(errors="replace"))


def _read_until_exit(
    child: subprocess.Popen[bytes], stdout: bytearray, stderr: bytearray, timeout: float
) -> str | None:
    """Does not wait for the pipes to close, since a browser or an agent that it started may hold them."""
    deadline = time.monotonic() + timeout
    with selectors.DefaultSelector() as pipes:
        for pipe, output in ((child.stdout, stdout), (child.stderr, stderr)):
            if pipe:
                pipes.register(pipe, selectors.EVENT_READ, output)
        while time.monotonic() < deadline:
            code = child.poll()
            ready = pipes.select(_EXIT_CHECK_SECONDS if code is None else 0)
            if code is not None and not ready:
                return f"was ended by signal {-code}" if code < 0 else f"exited with {code}" if code else None
            for key, _ in ready:
                key.data.extend(chunk := os.read(key.fd, _CHUNK_BYTES))
                if not chunk:
                    pipes.unregister(key.fileobj)
            if len(stdout) + len(stderr) > _MOST_OUTPUT_BYTES:
                return "printed too much"
    return f"did not finish within {timeout:g}s"


def _kill(child: subprocess.Popen[bytes]) -> None:
    if child.poll() is None:
        with suppress(ProcessLookupError, PermissionError):  # on a terminal it leads no group
            os.killpg(child.pid, signal.SIGKILL)
        child.kill()


@atexit.register
def _kill_all() -> None:
    for child in list(_running):
        _kill(child)
