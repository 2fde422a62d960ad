"""One file over HTTP. Each redirect must lead to an allowed host too."""

from __future__ import annotations

import sys

from gitsync.model.files import File
from gitsync.model.problems import Failure
from gitsync.render.job import BadReference, Job
from gitsync.render.refusals import too_large
from gitsync.render.remote import download_worker as worker
from gitsync.render.remote.hosts import URL_FIX, AllowedHosts, Url, how_to_allow
from gitsync.runtime.process import ExitError, network_variables

_MOST_REDIRECTS = 10


class NoSuchFile(BadReference):
    """The server answered, and has no file there. The URL may still name a Git repository."""


def allowed_url(job: Job, text: str, *, schemes: tuple[str, ...] = ("https", "http")) -> Url:
    url = Url.parse(text)
    if url is None or url.scheme not in schemes:
        raise BadReference("is not a URL that gitsync fetches", URL_FIX)
    if not AllowedHosts.of(job.app).allows(url):
        raise BadReference("is on a host that is not allowed", how_to_allow(url))
    return url


def download(job: Job, url: Url) -> bytes:
    """`url` has been allowed. Raises BadReference."""
    job.floats = True
    if str(url) not in job.downloads:
        job.downloads[str(url)] = _follow_redirects(job, url)
    job.count(len(job.downloads[str(url)]), url.shown)
    return job.downloads[str(url)]


def _follow_redirects(job: Job, url: Url) -> bytes:
    for _ in range(_MOST_REDIRECTS):
        try:
            return _get(job, url)
        except ExitError as error:
            outcome = error.stderr.strip()
        if outcome.startswith(worker.REFUSED):
            raise NoSuchFile(f"cannot be fetched: {outcome.removeprefix(worker.REFUSED)}", "correct the URL")
        if not outcome.startswith(worker.REDIRECT):
            cause = job.explain(outcome.removeprefix(worker.UNREACHABLE))
            raise BadReference(f"cannot be fetched: {cause}", "check that the server is up", transient=True)
        try:
            url = allowed_url(job, outcome.removeprefix(worker.REDIRECT).partition("#")[0])
        except BadReference as bad:
            raise NoSuchFile(f"redirects to an address that {bad}", bad.fix) from None
    raise NoSuchFile(f"redirects more than {_MOST_REDIRECTS} times", "correct the URL")


def _get(job: Job, url: Url) -> bytes:
    command = [sys.executable, "-I", "-S", worker.__file__, str(url), str(job.limits.file_bytes)]
    content = job.workshop.run_command("a download", command, about=url.shown, env=network_variables())
    if len(content) > job.limits.file_bytes:
        raise Failure(too_large(File(url.shown, "file", len(content), ""), job.limits))
    return content
