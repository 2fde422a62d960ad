"""Downloads a chart from a Helm repository or an OCI registry. An exact version is downloaded once."""

from __future__ import annotations

import hashlib
import os
import re
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from gitsync.render.helm.archives import Archive, NotAChart, inspect
from gitsync.render.job import BadReference, Job
from gitsync.render.remote.hosts import Url
from gitsync.render.tools.messages import error_part, is_network_fault
from gitsync.runtime.process import ExitError, network_variables

EXACT_VERSION = re.compile(r"v?\d+\.\d+\.\d+(-[\w.-]+)?(\+[\w.-]+)?")
_CHART_NAME = re.compile(r"\w[\w.+-]*")
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|\[::1\]")
_KEPT_UNUSED_SECONDS = 90 * 24 * 3600


def pull(job: Job, chart: Url, version: str) -> tuple[bytes, Archive]:
    """`chart` ends in the chart's name. Raises BadReference."""
    is_exact = bool(EXACT_VERSION.fullmatch(version))
    job.floats |= not is_exact
    key = f"{chart} {version}"
    cached = job.settings.cache_dir / "charts" / hashlib.sha256(key.encode()).hexdigest()
    known = job.downloads.get(key) or (_recall(cached) if is_exact else None)
    content = job.downloads[key] = known or _download(job, chart, version)
    archive = inspect(job, chart.shown, content)
    if is_exact and not known:
        _keep(cached, content)
    return content, archive


def _download(job: Job, chart: Url, version: str) -> bytes:
    repository, _, name = chart.shown.rpartition("/")
    if not chart.path or chart.query or not _CHART_NAME.fullmatch(name):
        raise BadReference(
            "does not end in a chart's name", "write https://HOST/PATH/NAME or oci://HOST/PATH/NAME"
        )
    folder = job.workshop.write(f"{job.workshop.new_name('pulled')}/.keep", b"").parent
    source = [chart.shown] if chart.scheme == "oci" else [name, f"--repo={repository}"]
    try:
        _helm_pull(job, chart, *source, f"--version={version}", f"--destination={folder}")
    except ExitError as error:
        cause = error_part(error.stderr)
        transient = is_network_fault(cause)
        fix = (
            "check that the server is up"
            if transient
            else "check its name and version, and that it is public"
        )
        raise BadReference(f"cannot be fetched: {job.explain(cause)}", fix, transient=transient) from None
    for file in folder.iterdir():
        if file.name != ".keep":
            job.count(file.stat().st_size, chart.shown)
            return file.read_bytes()
    raise NotAChart(chart.shown)


def _helm_pull(job: Job, chart: Url, *args: str) -> None:
    env = network_variables()
    try:
        job.workshop.run("helm", "pull", *args, about=chart.shown, env=env)
    except ExitError as error:
        # As with Docker, only a registry on this machine may do without TLS.
        if not (_LOOPBACK.fullmatch(chart.host) and "HTTP response to HTTPS client" in error.stderr):
            raise
        job.workshop.run("helm", "pull", *args, "--plain-http", about=chart.shown, env=env)


def _recall(file: Path) -> bytes | None:
    """An entry starts with its own digest, so a damaged one is just downloaded again."""
    try:
        entry = file.read_bytes()
    except OSError:
        return None
    with suppress(OSError):
        os.utime(file)
    digest, content = entry[:32], entry[32:]
    return content if hashlib.sha256(content).digest() == digest else None


def _keep(file: Path, content: bytes) -> None:
    with suppress(OSError):  # a full or read-only cache only costs a download
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as partial:
            partial.write(hashlib.sha256(content).digest() + content)
        Path(partial.name).replace(file)
        for other in file.parent.iterdir():
            if time.time() - other.stat().st_mtime > _KEPT_UNUSED_SECONDS:
                other.unlink()
