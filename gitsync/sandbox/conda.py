"""Installs conda packages into a folder, completely or not at all. Concurrent callers share one install."""

from __future__ import annotations

import os
import platform
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from filelock import FileLock, Timeout
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn

from gitsync.model.problems import Failure, Problem
from gitsync.sandbox import conda_worker
from gitsync.sandbox.extras import require_extra
from gitsync.sandbox.process import Process

STALL_SECONDS = 180
LOCK_SECONDS = 3600


def ensure_installed(
    prefix: Path,
    package_of_program: Mapping[str, str],
    *,
    channel: str,
    alternative: str = "install the programs yourself",
) -> Path:
    """Installs the programs if needed, and returns the `bin` folder. Errors suggest `alternative`."""
    programs = prefix / "bin"

    def is_complete() -> bool:
        return all((programs / name).is_file() for name in package_of_program)

    if is_complete():
        return programs
    require_extra("rattler", distribution="py-rattler")
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{prefix}.lock", timeout=LOCK_SECONDS):
            if not is_complete():
                _install(prefix, sorted(set(package_of_program.values())), channel, alternative)
    except Timeout:
        message = f"another process has been installing into {prefix} for {LOCK_SECONDS} s"
        raise Failure(Problem(message, fix="stop it and try again")) from None
    except OSError as error:
        fix = "free some space, or set XDG_CACHE_HOME to a folder that you can write to"
        raise Failure(Problem(f"cannot install into {prefix}: {error}", fix=fix)) from None
    return programs


def _install(prefix: Path, packages: list[str], channel: str, alternative: str) -> None:
    scratch_name = f"{prefix.name}.partial-"
    for leftover in (prefix, *prefix.parent.glob(f"{scratch_name}*")):
        shutil.rmtree(leftover, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=scratch_name, dir=prefix.parent) as scratch:
        command = [sys.executable, "-P", conda_worker.__file__, channel, scratch, str(prefix), *packages]
        worker = Process("the installer", command, log=Path(scratch, "log"), env=dict(os.environ))
        try:
            worker.start()
            _show_progress(worker, f"Installing from {channel}")
        finally:
            worker.stop()
        if worker.exit_code != 0:
            raise Failure(_explain(worker, channel, alternative))
        Path(scratch, conda_worker.STAGED).rename(prefix)


def _show_progress(worker: Process, title: str) -> None:
    """Shows a progress bar until the worker ends or stalls."""
    columns = TextColumn(title), BarColumn(), DownloadColumn()
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as progress:
        bar = progress.add_task(title, total=None)
        last_line, last_change = "", time.monotonic()
        while time.monotonic() - last_change < STALL_SECONDS:
            has_ended = worker.wait(0.1)
            if (line := worker.log_tail(1)) != last_line:
                last_line, last_change = line, time.monotonic()
                if counts := conda_worker.PROGRESS_LINE.fullmatch(line):
                    progress.update(bar, completed=int(counts[1]), total=int(counts[2]))
            if has_ended:
                return


def _explain(worker: Process, channel: str, alternative: str) -> Problem:
    lines = worker.log_tail().splitlines()
    cause = "\n".join(line for line in lines if not conda_worker.PROGRESS_LINE.fullmatch(line))
    if worker.exit_code == conda_worker.NO_BUILD:
        here = f"{platform.system()} on {platform.machine()}"
        return Problem(f"{channel} has no build of the programs for {here}: {cause}", fix=alternative)
    if worker.exit_code == -signal.SIGKILL:
        cause = f"the installer was killed, or made no progress for {STALL_SECONDS} s"
    return Problem(
        f"cannot download and install the programs from {channel}: {cause}",
        fix=f"check the network (HTTPS_PROXY, SSL_CERT_FILE) and the disk and try again, or {alternative}",
    )
