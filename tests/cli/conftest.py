import fcntl
import json
import os
import struct
import subprocess
import termios
from contextlib import suppress
from typing import NamedTuple

import pytest

from tests.support.world import GITSYNC


class Done(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def lines(self):
        """Without the padding of columns."""
        return [" ".join(line.split()) for line in self.out.splitlines()]


@pytest.fixture
def gitsync(world):
    def run(*arguments):
        done = world.cli(*arguments)
        return Done(done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture
def on_terminal(world):
    """Runs a command on a terminal of 80 columns, and returns all that it wrote there."""

    def run(*arguments, **env):
        screen, tty = os.openpty()
        fcntl.ioctl(tty, termios.TIOCSWINSZ, struct.pack("HHHH", 24, 80, 0, 0))
        kept = {key: value for key, value in world.environment().items() if "COLOR" not in key}
        environment = kept | {"TERM": "xterm", "COLUMNS": "80", "PYTHONUTF8": "1", "TTY_COMPATIBLE": ""} | env
        with subprocess.Popen([*GITSYNC, *arguments], stdin=tty, stdout=tty, stderr=tty, env=environment):
            os.close(tty)
            written = b""
            with suppress(OSError):  # how Linux says that the other end has closed
                while chunk := os.read(screen, 65536):
                    written += chunk
        os.close(screen)
        return written.decode().replace("\r\n", "\n")

    return run
