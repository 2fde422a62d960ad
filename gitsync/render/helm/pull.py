"""Chooses a chart's version, and downloads it from a Helm repository or an OCI registry."""

from __future__ import annotations

import hashlib
import os
import re
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import semantic_version

from gitsync.model.objects import Json
from gitsync.render.errors import BadReference, error_part, is_network_error
from gitsync.render.helm.archives import Archive, NotAChart, inspect
from gitsync.render.remote.hosts import Url
from gitsync.render.state import RenderState
from gitsync.runtime.process import ExitError, network_variables

EXACT_VERSION = re.compile(r"v?\d+\.\d+\.\d+(-[\w.-]+)?(\+[\w.-]+)?")
_CHART_NAME = re.compile(r"\w[\w.+-]*")
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|\[::1\]")
_KEPT_UNUSED_SECONDS = 90 * 24 * 3600


def pull(state: RenderState, chart: Url, version: str) -> tuple[bytes, Archive]:
    """Downloads a chart, whose URL ends in its name. An exact version is cached. Raises BadReference."""
    is_exact = bool(EXACT_VERSION.fullmatch(version))
    state.has_unpinned_input |= not is_exact
    key = f"{chart} {version}"
    cached = state.settings.cache_dir / "charts" / hashlib.sha256(key.encode()).hexdigest()
    known = state.downloads.get(key) or (_read_cached(cached) if is_exact else None)
    content = state.downloads[key] = known or _download(state, chart, version)
    archive = inspect(state, chart.shown, content)
    if is_exact and not known:
        _write_cached(cached, content)
    return content, archive


def _download(state: RenderState, chart: Url, version: str) -> bytes:
    repository, _, name = chart.shown.rpartition("/")
    if not chart.path or chart.query or not _CHART_NAME.fullmatch(name):
        raise BadReference(
            "does not end in a chart's name", "write https://HOST/PATH/NAME or oci://HOST/PATH/NAME"
        )
    folder = state.workspace.write(f"{state.workspace.new_name('pulled')}/.keep", b"").parent
    source = [chart.shown] if chart.scheme == "oci" else [name, f"--repo={repository}"]
    try:
        _helm_pull(state, chart, *source, f"--version={version}", f"--destination={folder}")
    except ExitError as error:
        cause = error_part(error.stderr)
        transient = is_network_error(cause)
        fix = (
            "check that the server is up"
            if transient
            else "check its name and version, and that it is public"
        )
        raise BadReference(f"cannot be fetched: {state.explain(cause)}", fix, transient=transient) from None
    for file in folder.iterdir():
        if file.name != ".keep":
            state.count(file.stat().st_size, chart.shown)
            return file.read_bytes()
    raise NotAChart(chart.shown)


def _helm_pull(state: RenderState, chart: Url, *args: str) -> None:
    env = network_variables()
    try:
        state.workspace.run("helm", "pull", *args, about=chart.shown, env=env)
    except ExitError as error:
        # As with Docker, only a registry on this machine may do without TLS.
        if not (_LOOPBACK.fullmatch(chart.host) and "HTTP response to HTTPS client" in error.stderr):
            raise
        state.workspace.run("helm", "pull", *args, "--plain-http", about=chart.shown, env=env)


def _read_cached(file: Path) -> bytes | None:
    """The cached chart, or None if it is missing or does not match the digest that it starts with."""
    try:
        entry = file.read_bytes()
    except OSError:
        return None
    with suppress(OSError):
        os.utime(file)
    digest, content = entry[:32], entry[32:]
    return content if hashlib.sha256(content).digest() == digest else None


def _write_cached(file: Path, content: bytes) -> None:
    with suppress(OSError):  # a full or read-only cache only costs a download
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as partial:
            partial.write(hashlib.sha256(content).digest() + content)
        Path(partial.name).replace(file)
        for other in file.parent.iterdir():
            if time.time() - other.stat().st_mtime > _KEPT_UNUSED_SECONDS:
                other.unlink()


def version_to_fetch(dependency: Json, locked: list[Json]) -> str:
    """The version of a dependency to download: the locked one if it fits the range, else the range."""
    wanted = str(dependency.get("version") or "*")
    if EXACT_VERSION.fullmatch(wanted):
        return wanted
    same = (
        entry for entry in locked if all(entry.get(k) == dependency.get(k) for k in ("name", "repository"))
    )
    versions = (str(entry.get("version")) for entry in same)
    return next((version for version in versions if _may_satisfy(version, wanted)), wanted)


def is_outside_range(version: str, wanted: str) -> bool:
    """Whether a version clearly misses a range. In Helm, a range with a pre-release accepts them all."""
    if "-" in wanted and not EXACT_VERSION.fullmatch(wanted):
        return "-" not in version and not _may_satisfy(version, wanted)
    return not _may_satisfy(version, wanted)


def _may_satisfy(version: str, wanted: str) -> bool:
    try:
        spec = semantic_version.NpmSpec(" ".join(wanted.replace(",", " ").split()))
        return bool(spec.match(semantic_version.Version(version.removeprefix("v"))))
    except ValueError:
        return True  # Helm knows more spellings of a range, and it wrote the lock
