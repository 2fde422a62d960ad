"""Renders an app as a first install on a cluster with known APIs, with no keys and no cluster inputs."""

from __future__ import annotations

from contextlib import closing
from dataclasses import dataclass, field

from gitsync.check.kinds import KnownKinds
from gitsync.config import AppSpec, Settings
from gitsync.model.charts import Query
from gitsync.model.files import Tree
from gitsync.model.kinds import CRD
from gitsync.model.objects import Json, Rendered, group_kind_of
from gitsync.model.problems import Failure, Problem
from gitsync.model.redact import Redactor, resembles_secret, secret_values
from gitsync.render.app import NeedsKeys, Renderer
from gitsync.render.context import Capabilities, Context, HelmRun
from gitsync.render.sops.placeholders import placeholder
from gitsync.sources.remote_base import open_remote_base
from gitsync.sync.rendering import require_manifests

_NO_COMMIT = "0" * 40


@dataclass
class OfflineRender:
    app: AppSpec
    tree: Tree | None = None  # None if the commit could not be fetched
    sha: str = ""
    rendered: Rendered = field(default_factory=lambda: Rendered((), ()))
    problems: tuple[Problem, ...] = ()
    why_unchecked: str | None = None  # set if a sync may not have those problems
    redactor: Redactor = field(default_factory=Redactor)
    saw_apis: bool = False  # a chart was told which APIs the cluster has
    lacks: str | None = None  # what a chart would have read from the cluster
    stand_ins: tuple[str, ...] = ()  # for the single values of `helm.valuesFrom`

    @property
    def crds(self) -> list[Json]:
        return [each.body for each in self.rendered.manifests if group_kind_of(each.body) == CRD]


def render_offline(
    app: AppSpec, settings: Settings, tree: Tree, sha: str, kinds: KnownKinds
) -> OfflineRender:
    values_from = tuple(
        placeholder(each.target_path) if each.target_path else None for each in app.values_from
    )
    lacks = "helm.valuesFrom" if app.values_from else None
    result = OfflineRender(app, tree, sha, lacks=lacks, stand_ins=tuple(filter(None, values_from)))

    def capabilities() -> Capabilities:
        result.saw_apis = True
        return kinds.capabilities()

    def find_nothing(query: Query) -> None:
        result.lacks = result.lacks or "`lookup`"

    run = HelmRun("install", find_nothing if app.helm is None or app.helm.lookup else lambda query: None)
    context = Context(
        sha or _NO_COMMIT,
        (app.vars or {}) if app.vars_from else app.vars,
        capabilities,
        keep_unset=bool(app.vars_from),
        choose_run=lambda inputs: run,
        values_from=values_from,
    )
    renderer = Renderer(
        app, settings, open_remote_base=open_remote_base, redactor=result.redactor, keyless=True
    )
    try:
        with closing(renderer):
            result.rendered = rendered = renderer.render(tree, context)
        require_manifests(rendered, app)
    except Failure as failure:
        result.problems = failure.problems
        if isinstance(failure, NeedsKeys):
            result.why_unchecked = "it does not render without its keys"
        elif result.lacks and all(map(_may_need_the_cluster, failure.problems)):
            result.why_unchecked = f"the chart does not render without {result.lacks}"
    else:
        bodies = (manifest.body for manifest in rendered.manifests if resembles_secret(manifest.body))
        values = [value for body in bodies for value in secret_values(body)]
        result.redactor.remember("rendered", values, rendered.masking.public)
    return result


def _may_need_the_cluster(problem: Problem) -> bool:
    return problem.message.startswith("helm failed") and "parse error" not in problem.message
