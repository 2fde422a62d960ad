"""A remote base's repository as a Tree. We fetch it, not Kustomize, so that what it names is checked too."""

from __future__ import annotations

import re
from typing import NamedTuple
from urllib.parse import parse_qs

from gitsync.model.files import Tree
from gitsync.model.problems import Failure
from gitsync.render.job import BadReference, Job
from gitsync.render.remote.hosts import Url
from gitsync.render.tools.messages import is_network_fault

# Where Kustomize sees the repository end and the folder begin. With no sign, that is after two names.
_SIGNS = (r"(.*?/_git/[^/]+)/*(.*)", r"(.+?)//(.*)", r"(.*?\.git)(?:/|$)(.*)")
_TWO_NAMES = r"((?:/[^/]+){0,2})/?(.*)"


class Base(NamedTuple):
    repository: str
    ref: str
    folder: str

    @classmethod
    def at(cls, url: Url) -> Base:
        match = next(filter(None, (re.fullmatch(form, url.path) for form in (*_SIGNS, _TWO_NAMES))))
        query = parse_qs(url.query)
        (ref, *_) = query.get("ref") or query.get("version") or ["HEAD"]
        return cls(url._replace(path=match[1]).shown, ref, match[2].strip("/"))


def plainly_names_repository(url: Url) -> bool:
    return any(re.fullmatch(form, url.path) for form in _SIGNS)


def open_base(job: Job, base: Base) -> Tree:
    """Fetches the repository of a base whose URL has been allowed. Raises BadReference."""
    if not re.fullmatch(r"\w[\w./+@-]*", base.ref):
        raise BadReference("has a ref that is no branch, tag or commit", "correct the ref")
    if job.open_remote_base is None:
        raise BadReference("is a remote base, which this command cannot fetch", "commit a copy")
    job.floats |= not re.fullmatch(r"[0-9a-f]{40}", base.ref)
    workshop = job.workshop
    try:
        return job.open_remote_base(
            base.repository,
            base.ref,
            folder=workshop.folder / workshop.new_name("remote"),
            processes=workshop.processes,
            timeout=workshop.timeout,
            output_bytes=job.limits.app_bytes,
        )
    except Failure as failed:
        cause = failed.problems[0]
    fix = cause.fix or "check the URL and its ref; the repository must be public, and must not redirect"
    transient = cause.transient or is_network_fault(cause.message)
    raise BadReference(f"cannot be fetched: {job.explain(cause.message)}", fix, transient=transient)
