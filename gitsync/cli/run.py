"""`gitsync run`."""

import ctypes
import gc
import logging
import os
import re
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from gitsync.cli.logs import LogFlags
from gitsync.cli.options import (
    BadUsage,
    ClusterFlags,
    GcGrace,
    LeaseDuration,
    ReadingFlags,
    SourceFlags,
    option,
)
from gitsync.model.problems import Problem

if TYPE_CHECKING:
    from gitsync.controller.daemon import Daemon
    from gitsync.server.listener import Listener

_SECONDS_FOR_WORKERS_TO_STOP = 5
_M_ARENA_MAX = -8
log = logging.getLogger(__name__)

Listen = Annotated[str, option("--listen", "HOST:PORT of the page, the API and the probes.")]


def run(
    source: SourceFlags,
    cluster: ClusterFlags,
    reading: ReadingFlags,
    logs: LogFlags,
    listen: Listen = "127.0.0.1:8080",
    gc_grace: GcGrace = "10m",
    lease_duration: LeaseDuration = "15s",
    page_url: Annotated[str | None, option("--page-url", "Where people reach the page, for links.")] = None,
    allow_host: Annotated[
        list[str] | None, option("--allow-host", "A host name of the page, which may hold *. Repeatable.")
    ] = None,
) -> None:
    """Keep the cluster in step with Git, and serve the status page.

    Examples:
      gitsync run --repo https://example.com/shop.git --path deploy --namespace shop
      gitsync run --config apps.yaml
    """
    # Until the daemon starts nothing needs an orderly end, and a credential plugin may hang.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    _tune_interpreter()
    # Imported here so that the other commands start without the web server.
    from gitsync.controller.daemon import Daemon
    from gitsync.server.listener import Listener

    logs.start_logging()
    config, address = source.load(), parse_address(listen)
    if page_url and not re.fullmatch(r"https?://[^\s/@?#]+(/[^\s?#]*)?", page_url):
        raise BadUsage(Problem("--page-url takes an address such as https://example.com/gitsync/"))
    settings = replace(
        reading.settings(cluster, gc_grace, lease_duration),
        page_url=page_url or None,
        allowed_hosts=tuple(allow_host or ()),
    )
    daemon = Daemon(config, settings, cluster.connect, only=source.app)
    gc.freeze()  # what is loaded by now stays, so the collector need not go through it again
    await_signal = catch_signals()
    with serving(daemon, Listener(*address)) as url:
        log.info("listening on %s", url)
        await_signal()
        log.info("stopping")


def _tune_interpreter() -> None:
    # Manifests are many small objects with no cycles, and looking for some costs a tenth of a start.
    gc.set_threshold(20_000)
    # Each step of a repair or a probe waits this long for a thread that is busy rendering.
    sys.setswitchinterval(0.001)
    with suppress(AttributeError):  # not glibc
        # It would keep freed memory in a heap for each thread, though only one runs at a time.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def parse_address(text: str) -> tuple[str, int]:
    host, colon, port = text.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 65536):
        raise BadUsage(Problem("--listen takes HOST:PORT", "write one such as 127.0.0.1:8080"))
    return host.strip("[]") or "0.0.0.0", int(port)


def catch_signals() -> Callable[[], object]:
    """A signal can land on any thread. That wakes no lock which the main one waits for, but a pipe does."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    return lambda: os.read(reader, 1)


@contextmanager
def serving(daemon: "Daemon", listener: "Listener") -> Iterator[str]:
    from gitsync.server.api import create_api

    try:
        listener.start(create_api(daemon))
        daemon.start()
        yield listener.url
    finally:
        daemon.stop(_SECONDS_FOR_WORKERS_TO_STOP)
        listener.stop()
