"""Finds free ports on loopback."""

from __future__ import annotations

import random
import socket
from collections.abc import Callable

from gitsync.model.problems import Failure, Problem
from gitsync.sandbox.process import PortTaken

LOOPBACK = "127.0.0.1"

# Below the range that the kernel hands to clients, so none takes a stopped API server's port.
PORTS = range(20000, 32000)
START_ATTEMPTS = 5


def free_port() -> int:
    # Not the shared generator: tests that seed it alike would all choose the same port.
    for port in random.SystemRandom().sample(PORTS, 100):
        with socket.socket() as probe:
            try:
                probe.bind((LOOPBACK, port))
            except OSError:
                continue
        return port
    raise Failure(Problem(f"found no free port from {PORTS[0]} to {PORTS[-1]} on {LOOPBACK}"))


def start_on_free_port(start: Callable[[int], None]) -> None:
    for _ in range(START_ATTEMPTS - 1):
        try:
            return start(free_port())
        except PortTaken:
            continue
    return start(free_port())
