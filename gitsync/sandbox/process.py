"""A child process that logs to a file, gets no signals from the terminal, and dies with its parent."""

from __future__ import annotations

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from gitsync.model.problems import Failure, Problem

# Runs in the child, then becomes the program. It replaces preexec_fn, which is unsafe with threads.
DIE_WITH_PARENT = """
import ctypes, os, signal, sys
PR_SET_PDEATHSIG = 1
ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
if os.getppid() != int(sys.argv[1]):
    sys.exit("the parent has already ended")
try:
    os.execv(sys.argv[2], sys.argv[2:])
except OSError as error:
    sys.exit(f"{sys.argv[2]}: {error.strerror}")
"""

START_SECONDS = 90
STOP_SECONDS = 10
TAIL_BYTES = 8192


class PortTaken(Failure):
    """Another process bound the port before the program could."""


class Process:
    def __init__(self, name: str, command: Sequence[str], *, log: Path, env: Mapping[str, str]) -> None:
        self.name = name
        self.log = log
        self.exit_code: int | None = None
        self._command = list(command)
        self._env = env
        self._log_start = log.stat().st_size if log.exists() else 0
        self._lock = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None
        self._spawn_error: OSError | None = None
        self._is_cancelled = False
        self._ended = threading.Event()

    def start(self) -> None:
        # Linux sends the death signal when the spawning *thread* ends, so that thread stays for the
        # child's whole life. It also keeps KeyboardInterrupt from landing in the middle of the spawn.
        threading.Thread(target=self._spawn_and_wait, name=f"sandbox {self.name}", daemon=True).start()

    def kill(self) -> None:
        with self._lock:
            self._is_cancelled = True
            if self._child is None:
                self._ended.set()
            else:
                self._child.kill()

    def stop(self) -> None:
        self.kill()
        self.wait(STOP_SECONDS)

    def wait(self, seconds: float) -> bool:
        """Waits up to `seconds` for the process to end, and returns whether it has."""
        return self._ended.wait(seconds)

    @property
    def is_running(self) -> bool:
        return not self._ended.is_set()

    def wait_until(self, is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not is_ready():
            if self.wait(0.05):
                raise self._failure(f"ended with status {self.exit_code} before it was ready")
            if time.monotonic() > deadline:
                raise self._failure(f"was not ready after {START_SECONDS} s")

    def log_tail(self, lines: int = 15) -> str:
        if not self.log.exists():
            return ""
        with self.log.open("rb") as log:
            log.seek(max(self._log_start, self.log.stat().st_size - TAIL_BYTES))
            return "\n".join(log.read().decode(errors="replace").splitlines()[-lines:])

    def _failure(self, what_happened: str) -> Failure:
        if self._spawn_error:
            return Failure(Problem(f"cannot start {self.name}: {self._spawn_error}"))
        tail = self.log_tail()
        problem = Problem(f"{self.name} {what_happened}. The end of {self.log}:\n{tail}")
        return PortTaken(problem) if "address already in use" in tail else Failure(problem)

    def _spawn_and_wait(self) -> None:
        command = self._command
        if sys.platform == "linux":
            command = [sys.executable, "-I", "-S", "-c", DIE_WITH_PARENT, str(os.getpid()), *command]
        try:
            with self._lock:
                if self._is_cancelled:
                    return
                self.log.touch(0o600)
                with self.log.open("ab") as log:
                    self._child = subprocess.Popen(
                        command,
                        stdin=subprocess.DEVNULL,
                        stdout=log,
                        stderr=log,
                        env=self._env,
                        start_new_session=True,
                    )
            self.exit_code = self._child.wait()
        except OSError as error:
            self._spawn_error = error
        finally:
            self._ended.set()
