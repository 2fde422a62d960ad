"""A bash session whose output goes to a terminal, as a reader's does."""

import os
import pty
import re
import select
import signal
import subprocess
import time
import tty
from contextlib import suppress

FINISHED = "<commands finished>\n"


class Terminal:
    """Runs commands in one shell. The first command that fails ends the shell, and fails the test."""

    def __init__(self, folder, environment):
        self._screen, device = pty.openpty()
        tty.setraw(device)
        self._output = b""
        self._shell = subprocess.Popen(
            ["bash", "-e", "-o", "pipefail"],
            cwd=folder,
            # A dumb terminal gets no colours and no spinner, and a wide one gets no wrapped lines.
            env={**environment, "TERM": "dumb", "COLUMNS": "200", "LINES": "50"},
            stdin=subprocess.PIPE,
            stdout=device,
            stderr=device,
            start_new_session=True,
        )
        os.close(device)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(ProcessLookupError):
            os.killpg(self._shell.pid, signal.SIGKILL)  # also its background jobs
        self._shell.communicate()
        os.close(self._screen)

    def run(self, commands, timeout=90):
        self._output = b""
        self._shell.stdin.write(f"{commands}\necho '{FINISHED.strip()}'\n".encode())
        self._shell.stdin.flush()
        deadline = time.monotonic() + timeout
        while FINISHED.encode() not in self._output:
            if not self._read(wait=0.1) and self._shell.poll() is not None:
                raise RuntimeError(f"a command failed:\n{commands}\n{self.output()}")
            if time.monotonic() > deadline:
                raise TimeoutError(f"a command did not finish:\n{commands}\n{self.output()}")

    def output(self):
        """Returns all that was printed since the last `run` began, also by background jobs."""
        while self._read(wait=0):
            pass
        return re.sub(r"\x1b\[[0-9;]*m", "", self._output.decode(errors="replace")).replace(FINISHED, "")

    def _read(self, wait):
        data = b""
        if select.select([self._screen], [], [], wait)[0]:
            with suppress(OSError):  # Linux reports a closed terminal as an error
                data = os.read(self._screen, 65536)
        self._output += data
        return bool(data)
