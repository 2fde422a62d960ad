"""Runs other programs with a deadline and bounded output, and kills them together with their children."""

from __future__ import annotations

import math
import os
import selectors
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

_CHUNK_BYTES = 256 * 1024
_EXIT_CHECK_SECONDS = 0.05
_SECONDS_TO_CLOSE_PIPES = 0.2
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "CURL_CA_BUNDLE")


class ProcessError(Exception):
    """A process did not succeed. The text completes "NAME …", and omits the output, which may be secret."""

    stdout = b""  # only from `run`
    stderr = ""


class ExitError(ProcessError):
    def __init__(self, code: int) -> None:
        super().__init__(f"was ended by signal {-code}" if code < 0 else f"exited with {code}")
        self.code = code


class ProcessTimeout(ProcessError):
    def __init__(self, timeout: float) -> None:
        super().__init__(f"did not finish within {timeout:g}s")


class OutputTooLarge(ProcessError):
    def __init__(self) -> None:
        super().__init__("printed too much")


class RunnerClosed(ProcessError):
    def __init__(self) -> None:
        super().__init__("was stopped")


@dataclass(frozen=True)
class ProcessLimits:
    timeout: float
    output_bytes: float = math.inf
    # How much of the end of stderr to keep. With None all is kept, and counts towards `output_bytes`.
    stderr_bytes: int | None = None
    # When to kill what the process has started. "if stopped" is for a process that we had to kill.
    kill_children: Literal["always", "on failure", "if stopped"] = "always"


class ProcessOutput(NamedTuple):
    stdout: bytes
    stderr: str


class ProcessRunner:
    """A set of processes that can be killed together. Thread-safe."""

    def __init__(self) -> None:
        self.is_closed = False
        self._running: set[subprocess.Popen[bytes]] = set()
        self._lock = threading.RLock()  # reentrant, for signal handlers and the garbage collector

    def run(
        self,
        command: Sequence[str],
        limits: ProcessLimits,
        *,
        env: Mapping[str, str],
        cwd: Path | None = None,
        stdin: bytes | None = b"",
        on_terminal: bool = False,
    ) -> ProcessOutput:
        """Runs a command to its end. Raises ProcessError, or what Popen raises if it cannot start.

        With `stdin=None` it reads our own input. `on_terminal` shares our session and our stderr
        with it, so that it can talk to a person. Its children are then never killed.
        """
        if self.is_closed:
            raise RunnerClosed
        child = subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=None if stdin is None else subprocess.PIPE if stdin else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if on_terminal else subprocess.PIPE,
            start_new_session=not on_terminal,
        )
        stdout, stderr = bytearray(), bytearray()
        try:
            for chunk in self._supervise(child, limits, stdin or b"", stderr):
                stdout += chunk
        except ProcessError as error:
            error.stdout = bytes(stdout)
            raise
        return ProcessOutput(bytes(stdout), stderr.decode(errors="replace"))

    def stream(
        self, child: subprocess.Popen[bytes], limits: ProcessLimits, stdin: bytes = b""
    ) -> Generator[bytes, None, None]:
        """Yields the output of a process that the caller has just started in a new session.

        Closing the generator kills the process. Raises ProcessError.
        """
        return self._supervise(child, limits, stdin, bytearray())

    def kill_running(self) -> None:
        with self._lock:
            for child in list(self._running):
                _kill(child)

    def close(self) -> None:
        """Kills the running processes. They, and all later ones, raise RunnerClosed."""
        self.is_closed = True
        self.kill_running()

    def _supervise(
        self, child: subprocess.Popen[bytes], limits: ProcessLimits, stdin: bytes, stderr: bytearray
    ) -> Generator[bytes, None, None]:
        try:
            with self._lock:
                self._running.add(child)
            if self.is_closed:  # close() came too early to see this child
                raise RunnerClosed
            yield from _communicate(child, limits, stdin, stderr)
            if child.returncode != 0:
                raise RunnerClosed if self.is_closed else ExitError(child.returncode)
        except ProcessError as error:
            error.stderr = stderr.decode(errors="replace")
            raise
        finally:
            with self._lock:
                self._running.discard(child)
            when = limits.kill_children
            if child.returncode is None or when == "always" or (when == "on failure" and child.returncode):
                _kill(child)
            with child:  # closes its pipes and reaps it
                pass


def network_variables() -> dict[str, str]:
    """Our proxy and CA settings, for a program that inherits nothing else and must reach a server."""
    names = (*_PROXIES, *map(str.lower, _PROXIES), *_CERTIFICATES)
    return {name: os.environ[name] for name in names if name in os.environ}


def _communicate(
    child: subprocess.Popen[bytes], limits: ProcessLimits, stdin: bytes, stderr: bytearray
) -> Generator[bytes, None, None]:
    """Yields stdout until the process exits. Serves all pipes at once, so that a full one cannot block it."""
    deadline = time.monotonic() + limits.timeout
    last_active = time.monotonic()
    unsent, received = memoryview(stdin), 0
    with selectors.PollSelector() as pipes:
        for output in filter(None, (child.stdout, child.stderr)):
            pipes.register(output, selectors.EVENT_READ)
        if child.stdin:
            os.set_blocking(child.stdin.fileno(), False)
            pipes.register(child.stdin, selectors.EVENT_WRITE)
        while pipes.get_map():
            if time.monotonic() >= deadline:
                raise ProcessTimeout(limits.timeout)
            if child.poll() is None:
                last_active = time.monotonic()
            # A child that outlives the process, such as gpg-agent or a browser, may hold a pipe open.
            has_ended = child.returncode is not None
            stop_waiting = has_ended and time.monotonic() - last_active > _SECONDS_TO_CLOSE_PIPES
            for pipe, _ in pipes.select(_EXIT_CHECK_SECONDS):
                if child.stdin and pipe.fileobj is child.stdin:
                    if not (unsent := _send(pipe.fd, unsent)):
                        pipes.unregister(child.stdin)
                        child.stdin.close()
                elif not (chunk := os.read(pipe.fd, _CHUNK_BYTES)):
                    pipes.unregister(pipe.fileobj)
                elif pipe.fileobj is child.stderr:
                    stderr += chunk
                    _keep_last_lines(stderr, limits.stderr_bytes)
                else:
                    received += len(chunk)
                    paused = time.monotonic()
                    yield chunk
                    last_active, stop_waiting = time.monotonic(), False
                    deadline += last_active - paused  # a slow reader is not a hung process
            if received + (0 if limits.stderr_bytes else len(stderr)) > limits.output_bytes:
                raise OutputTooLarge
            if stop_waiting:
                break
    if not _wait(child, deadline):
        raise ProcessTimeout(limits.timeout)


def _send(pipe: int, data: memoryview) -> memoryview:
    """Writes as much as fits, and returns the rest."""
    try:
        return data[os.write(pipe, data[:_CHUNK_BYTES]) :]
    except BlockingIOError:
        return data
    except BrokenPipeError:
        return data[:0]


def _keep_last_lines(text: bytearray, size: int | None) -> None:
    # The error follows the warnings. Half a line could hold half a secret, which could not be masked.
    if size and len(text) > size:
        del text[: text.find(b"\n", len(text) - size) + 1 or len(text)]


def _wait(child: subprocess.Popen[bytes], deadline: float) -> bool:
    """Waits for the process to exit, and returns whether it did so in time."""
    if sys.platform == "linux" and child.poll() is None:
        # Popen.wait with a timeout polls, which adds a millisecond to each process.
        with suppress(OSError, AttributeError), selectors.PollSelector() as selector:
            handle = os.pidfd_open(child.pid)
            try:
                selector.register(handle, selectors.EVENT_READ)
                selector.select(deadline - time.monotonic())
            finally:
                os.close(handle)
    with suppress(subprocess.TimeoutExpired):
        child.wait(max(deadline - time.monotonic(), 0))
    return child.returncode is not None


def _kill(child: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS raises the latter for a zombie
        os.killpg(child.pid, signal.SIGKILL)
    child.kill()  # on a terminal it has no process group of its own
