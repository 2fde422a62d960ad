"""An app's path in a commit, as manifests."""

from __future__ import annotations

import posixpath
import time
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from gitsync.config import AppSpec, Settings
from gitsync.model.files import Tree
from gitsync.model.masking import Masking
from gitsync.model.objects import Rendered
from gitsync.model.problems import Failure, Problem
from gitsync.model.redact import REDACTOR, Redactor
from gitsync.render.context import Context, RemoteBaseOpener
from gitsync.render.finish import Finisher
from gitsync.render.inputs import Cluster, Inputs
from gitsync.render.job import Job
from gitsync.render.masking.comparison import Decoys
from gitsync.render.masking.errors import shown_error
from gitsync.render.masking.objects import SecretTracer, names_in
from gitsync.render.paths import NotFound, Paths, Unresolved
from gitsync.render.pipeline import build
from gitsync.render.plain import PlainReader
from gitsync.render.remote.hosts import AllowedHosts
from gitsync.render.sops.decryptor import Decryptor, Plaintexts
from gitsync.render.tools.messages import BuildError
from gitsync.render.tools.workshop import STOPPED, Workshop
from gitsync.render.twins import with_twins
from gitsync.render.unused import UnusedFiles, Usage
from gitsync.render.variables import Variables
from gitsync.runtime.process import ProcessRunner

TOOL_TIMEOUT = 120.0


class MissingPath(Failure):
    """The app's path is not in the commit."""


class _Render(NamedTuple):
    inputs: Inputs
    rendered: Rendered
    usage: Usage


class Renderer:
    """One per app, used by one thread at a time. Only `close` may come from another."""

    def __init__(
        self,
        app: AppSpec,
        settings: Settings,
        *,
        open_remote_base: RemoteBaseOpener | None = None,
        tool_timeout: float = TOOL_TIMEOUT,
        redactor: Redactor = REDACTOR,
        keyless: bool = False,
    ) -> None:
        """What a `keyless` one renders can be compared, but never applied."""
        self._app = app
        self._settings = settings
        self._open_remote_base = open_remote_base
        self._tool_timeout = tool_timeout
        self._processes = ProcessRunner()
        self._plain = PlainReader(app)
        self._finisher = Finisher(app.labels)
        self._tracer = SecretTracer()
        self._plaintexts = Plaintexts(redactor, f"sops {app.name}", keyless)
        self._unused = UnusedFiles(app)
        self._last: _Render | None = None
        self._result: Rendered | None = None

    def render(self, tree: Tree, context: Context) -> Rendered:
        """The very same object as last time, if no input has changed since. Raises Failure."""
        self._check_open()
        paths, cluster = Paths(tree), Cluster(context.capabilities)
        if not (self._last and self._last.inputs.still_hold(paths, context, cluster)):
            with closing(self._new_workshop()) as workshop:
                self._last = self._render(paths, context, cluster, workshop)
            self._result = None
        rendered = self._last.rendered
        skipped = tuple(sorted({*rendered.skipped, *self._unused.among(paths, self._last.usage)}))
        if self._result is None or self._result.skipped != skipped:
            self._result = replace(rendered, skipped=skipped)
        return self._result

    def close(self) -> None:
        """Kills the running tools. That render, and each later one, fails."""
        self._processes.close()

    def _check_open(self) -> None:
        if self._processes.is_closed:
            raise Failure(STOPPED)

    def _new_workshop(self) -> Workshop:
        output_bytes = self._settings.limits.app_bytes
        return Workshop(self._processes, timeout=self._tool_timeout, output_bytes=output_bytes)

    def _render(self, paths: Paths, context: Context, cluster: Cluster, workshop: Workshop) -> _Render:
        sops = Decryptor(workshop, self._plaintexts, AllowedHosts.of(self._app), self._settings.limits)
        job = Job(self._app, self._settings, paths, workshop, sops, self._open_remote_base)
        variables = Variables(context)
        start = _resolve(paths, self._app.path)
        try:
            renders = build(job, start, self._plain, cluster)
        except BuildError as error:
            decoys = self._with_decoys(job, start, cluster, checks_schemas="schema" in error.cause)
            raise Failure(shown_error(job, error, decoys)) from None
        manifests = with_twins(*self._finisher.finish(job, renders, variables))
        masking = self._tracer.masking(job, renders[0], self._with_decoys(job, start, cluster))
        names = {self._app.name, self._app.namespace, *names_in(manifests)}
        inputs = Inputs(
            seen=paths.seen,
            substituted=variables.enabled,
            variables=variables.used,
            used_cluster=cluster.was_needed,
            capabilities=cluster.capabilities() if cluster.was_needed else None,
            floating_at=(context.commit, time.monotonic()) if job.floats else None,
        )
        masking |= Masking(public=frozenset(names))
        rendered = Rendered(
            tuple(manifests), tuple(job.skipped), sops.settle(), masking, job.unknown_api, job.helm_mode
        )
        folder = posixpath.dirname(start) if paths.file(start) else start
        return _Render(inputs, rendered, Usage(folder, job.tool_folders, paths.seen.contents))

    def _with_decoys(self, job: Job, start: str, cluster: Cluster, *, checks_schemas: bool = False) -> Decoys:
        """Renders again with other values in place of the decrypted ones, to show what depends on those."""
        if not job.sops.secrets:
            return Decoys(secrets=job.secret_inputs)
        with closing(self._new_workshop()) as workshop:
            other = job.with_decoys(workshop, checks_schemas=checks_schemas)
            manifests, cause = [], ""
            try:
                manifests = build(other, start, self._plain, cluster)[0]
            except BuildError as error:
                cause = error.cause
            except Failure:  # with nothing to compare with, more is masked
                self._check_open()
        return Decoys(other.sops.secrets | other.secret_inputs, manifests, cause)


def _resolve(paths: Paths, path: str) -> str:
    try:
        return paths.resolve(path)
    except NotFound:
        is_link = paths.file(path) is not None
        message = "the path is a symlink to nothing" if is_link else "the path does not exist in this commit"
        fix = f"commit it, or correct the app's path; the nearest that exists is {paths.nearest(path)}"
        raise MissingPath(Problem(message, fix, path)) from None
    except Unresolved as why:
        fix = "point the symlink at a file or folder in the repository by a relative path"
        raise Failure(Problem(f"the path goes through a symlink that {why}", fix, path)) from None
