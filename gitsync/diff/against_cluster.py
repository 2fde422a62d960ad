"""Takes a commit through a sync's own preparation, plan, check and prune rules, and writes nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import UTC, datetime

from gitsync.apply.applier import Applier, Surroundings
from gitsync.apply.claims import contested
from gitsync.apply.declare import is_same_output
from gitsync.apply.hooks import Hooks
from gitsync.apply.steps import Step, plan
from gitsync.cluster.client import Cluster
from gitsync.config import AppSpec
from gitsync.diff.past import recall
from gitsync.diff.report import Findings, report
from gitsync.diff.survey import Survey
from gitsync.gc.prune import Pruner, leaving
from gitsync.gc.rules import Terms
from gitsync.model.controls import Controls
from gitsync.model.diff import Diff
from gitsync.model.files import Commit, Snapshot, Tree
from gitsync.model.health import Verdict
from gitsync.model.live import Observed
from gitsync.model.problems import Failure, Problem
from gitsync.model.redact import Redactor
from gitsync.sources.repository import Repository
from gitsync.store.controls import read_controls
from gitsync.store.record import Record
from gitsync.store.store import State
from gitsync.sync.executor import Deployer
from gitsync.sync.finished_jobs import inherit_finished_jobs
from gitsync.sync.outcome import Memory, Release
from gitsync.sync.release import ReleaseBuilder
from gitsync.sync.rendering import fetch
from gitsync.sync.siblings import AppDirectory, Siblings


def diff_cluster(
    app: AppSpec, family: AppDirectory, cluster: Cluster, repository: Repository, sha: str | Tree
) -> Diff:
    """`sha` may also be uncommitted files. Raises Failure where the commit has no desired set."""
    settings, redactor = family.settings, Redactor()  # its own, since the app may be running beside it
    record = Record(State(cluster.for_app(app, settings), settings.state_namespace), app.name)
    if record.load().uninstalling:
        raise Failure(Problem("the app is being uninstalled", f"finish with `gitsync uninstall {app.name}`"))
    if isinstance(sha, str):
        snapshot = fetch(repository, app, sha)
    else:
        snapshot = Snapshot(Commit("", "", "", datetime.now(UTC)), sha)
        if record.inventory.source and app.repo.startswith("/"):  # a checkout stands in for its origin
            app = app.model_copy(update={"repo": record.inventory.source.repo})
    preparer = ReleaseBuilder(app, settings, record, read_only=True, redactor=redactor)
    try:
        with closing(preparer.builder):
            release, observed = preparer.prepare(snapshot)
            variables = preparer.builder.secret_variables
            past = recall(app, record.inventory, preparer, repository)
        survey = Survey(app, settings.owner(app.name), record, release, past, variables)
        siblings = Siblings(
            family, app, snapshot.commit.sha, lambda: snapshot, repository, record.state, redactor
        )
        found = _rehearse(app, settings.owner(app.name), record, release, observed, siblings, survey)
    except Failure as failure:
        raise Failure(*map(redactor.problem, failure.problems)) from None
    return report(app.name, None, snapshot.commit.sha or None, found)


def _rehearse(
    app: AppSpec,
    owner: str,
    record: Record,
    release: Release,
    observed: Observed,
    siblings: Siblings,
    survey: Survey,
) -> Findings:
    inherit_finished_jobs(record, release, observed, siblings.apps_near)
    cluster, inventory, desired = record.state.cluster, record.inventory, release.desired
    steps = plan(desired.values(), observed, inventory, {})
    around = Surroundings(_nothing, _nothing, set(leaving(inventory, desired)))
    applier = Applier(record, app, owner, around)
    rehearsal = applier.rehearse(steps, contested(cluster, steps, owner, siblings.hands_over))
    survey.add_declared(steps, rehearsal, applier.result)
    survey.found.problems += release.awaited

    controls = read_controls(record.state, app.name)
    is_news = not is_same_output(inventory, release.output, release.commit.sha)
    if hooks := _hooks(app, owner, record, controls, release, steps, siblings, is_news=is_news):
        survey.add_hooks(hooks)
        problems = hooks.check(applier.changing)
        survey.found.problems += [p for p in problems if not (p.ref and rehearsal.awaits_groundwork(p.ref))]

    uids = {observed.live[ref].uid for ref in desired if ref in observed.live}
    terms = Terms(owner, app.prune, uids, is_output_partial=bool(release.rendered.unknown_api))
    pruner = Pruner(record, desired, observed, terms, _nothing, source=app.source, heir=siblings.heir)
    survey.add_leaving(pruner.forecast(), observed)
    survey.found.notes += _notes(app, controls, is_news=is_news)
    return survey.found


def _hooks(
    app: AppSpec,
    owner: str,
    record: Record,
    controls: Controls,
    release: Release,
    steps: Sequence[Step],
    siblings: Siblings,
    *,
    is_news: bool,
) -> Hooks | None:
    memory = Memory()
    memory.controls = controls
    deployer = Deployer(
        app,
        owner,
        record,
        memory,
        judge=lambda body: Verdict("Unknown"),
        on_change=_nothing,
        why_leave_drift=_nothing,
    )
    return deployer.hooks_for(release, steps, siblings, is_news=is_news)


def _notes(app: AppSpec, controls: Controls, *, is_news: bool) -> Iterator[str]:
    if controls.suspended:
        yield f"The app is suspended, so none of this happens before `gitsync resume {app.name}`."
    if controls.rollback:
        until = "`gitsync resume`, or a commit that changes its output"
        yield f"The app is rolled back to {controls.rollback.to[:10]}, and stays there until {until}."
    if is_news and app.sync == "manual":
        yield f"The app syncs manually, so this waits for `gitsync approve {app.name}`."


def _nothing(*_: object) -> None:
    return None
