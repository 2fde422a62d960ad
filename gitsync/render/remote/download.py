"""Downloads one file over HTTP. Each redirect must also lead to an allowed host."""

from __future__ import annotations

import sys

from gitsync.model.files import File
from gitsync.model.problems import Failure
from gitsync.render.errors import BadReference, too_large
from gitsync.render.remote import download_worker as worker
from gitsync.render.remote.hosts import URL_FIX, AllowedHosts, Url, how_to_allow
from gitsync.render.state import RenderState
from gitsync.runtime.process import ExitError, network_variables

_MOST_REDIRECTS = 10


class NoSuchFile(BadReference):
    """The server answered, and has no file there. The URL may still name a Git repository."""


def allowed_url(state: RenderState, text: str, *, schemes: tuple[str, ...] = ("https", "http")) -> Url:
    url = Url.parse(text)
    if url is None or url.scheme not in schemes:
        raise BadReference("is not a URL that gitsync fetches", URL_FIX)
    if not AllowedHosts.of(state.app).allows(url):
        raise BadReference("is on a host that is not allowed", how_to_allow(url))
    return url


def download(state: RenderState, url: Url) -> bytes:
    """Downloads a URL that `allowed_url` has accepted. Raises BadReference."""
    state.has_unpinned_input = True
    if str(url) not in state.downloads:
        state.downloads[str(url)] = _follow_redirects(state, url)
    state.count(len(state.downloads[str(url)]), url.shown)
    return state.downloads[str(url)]


def _follow_redirects(state: RenderState, url: Url) -> bytes:
    for _ in range(_MOST_REDIRECTS):
        try:
            return _get(state, url)
        except ExitError as error:
            outcome = error.stderr.strip()
        if outcome.startswith(worker.REFUSED):
            raise NoSuchFile(f"cannot be fetched: {outcome.removeprefix(worker.REFUSED)}", "correct the URL")
        if not outcome.startswith(worker.REDIRECT):
            cause = state.explain(outcome.removeprefix(worker.UNREACHABLE))
            raise BadReference(f"cannot be fetched: {cause}", "check that the server is up", transient=True)
        try:
            url = allowed_url(state, outcome.removeprefix(worker.REDIRECT).partition("#")[0])
        except BadReference as bad:
            raise NoSuchFile(f"redirects to an address that {bad}", bad.fix) from None
    raise NoSuchFile(f"redirects more than {_MOST_REDIRECTS} times", "correct the URL")


def _get(state: RenderState, url: Url) -> bytes:
    command = [sys.executable, "-I", "-S", worker.__file__, str(url), str(state.limits.file_bytes)]
    content = state.workspace.run_command("a download", command, about=url.shown, env=network_variables())
    if len(content) > state.limits.file_bytes:
        raise Failure(too_large(File(url.shown, "file", len(content), ""), state.limits))
    return content
