"""The planner, with plain values: each row is Git, the record and the cluster, and what the plan says."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from gitsync.apply.steps import NEEDS_SYNC
from gitsync.config import AppSpec
from gitsync.gc.rules import Inspection
from gitsync.model.annotations import Policy, policy_of
from gitsync.model.desired import Desired
from gitsync.model.files import Commit
from gitsync.model.kinds import CONFIG_MAP, JOB, NAMESPACE, PVC, SERVICE
from gitsync.model.live import Live, Observed
from gitsync.model.objects import Origin, Rendered
from gitsync.model.problems import Problem
from gitsync.model.record import Entry, HookRun, Inventory, PruneHold
from gitsync.model.report import Note
from gitsync.sync.plan import Facts, Scope, build_plan
from gitsync.sync.release import Release

APP, OWNER = AppSpec(repo="https://example.com/shop.git", name="shop"), "system/shop"
WEB, OLD = SERVICE.ref("shop", "web"), SERVICE.ref("shop", "old")
DATA, MIGRATE, SHOP = PVC.ref("shop", "data"), JOB.ref("shop", "migrate"), NAMESPACE.ref("", "shop")
ENTRY, LIVE = Entry("uid", "digest", "same", provenance="created"), Live("uid", "1", "same", OWNER)
PRE_HOOK = policy_of({"annotations": {"gitsync.io/hook": "pre"}})
UNREADABLE = Problem("the API is down", transient=True)


def declared(ref=WEB, digest="digest", policy=None, **fields):
    body = {"metadata": {"annotations": {"gitsync.io/owner": OWNER}}}
    return Desired(ref, body, Origin("shop.yaml", 1), policy or Policy(), digest, **fields)


def plan(*items, entries, live, unknown=(), head=(), purpose="sync", only=None, app=APP, **facts):
    commit = Commit("b" * 40, "", "", datetime(2026, 1, 1, tzinfo=UTC))
    release = Release(commit, Rendered((), ()), {item.ref: item for item in items}, "salt-new")
    recorded = {"revision": "a" * 40, "output": "salt-old", "size": len(entries)} | dict(head)
    inventory, observed = Inventory(APP.source, entries=entries, **recorded), Observed(live, dict(unknown))
    facts = Facts(inventory, observed, **{"source": APP.source, "new_id": "new"} | facts)
    return build_plan(app, OWNER, release, Scope(purpose, only), facts)


def verdict_of(step):
    return step.verdict if isinstance(step.verdict, str) else step.verdict.sync


@pytest.mark.parametrize(
    ("item", "entry", "live", "purpose", "verdict"),
    [
        (declared(), ENTRY, LIVE, "sync", "Synced"),
        (declared(), None, None, "sync", "write"),
        (declared(), None, replace(LIVE, owner=""), "sync", "write"),
        (declared(digest="edited"), ENTRY, LIVE, "sync", "write"),
        (declared(), replace(ENTRY, digest=""), LIVE, "sync", "write"),
        (declared(), ENTRY, replace(LIVE, fingerprint="edited"), "sync", "confirm"),
        (declared(), ENTRY, None, "repair", "confirm"),
        (declared(), ENTRY, LIVE, "repair", "Synced"),
        (declared(), ENTRY, LIVE, "check", "confirm"),
        (declared(digest="edited"), ENTRY, replace(LIVE, policy=Policy(paused=True)), "sync", "Paused"),
        (declared(), ENTRY, replace(LIVE, deleting_since="2026-01-01"), "sync", "OutOfSync"),
        (declared(digest="edited", policy=Policy(mode="create-only")), ENTRY, LIVE, "sync", "Synced"),
        (declared(policy=Policy(mode="ignore")), None, None, "sync", "Ignored"),
    ],
)
def test_what_an_object_needs(item, entry, live, purpose, verdict):
    result = plan(
        item, entries={WEB: entry} if entry else {}, live={WEB: live} if live else {}, purpose=purpose
    )
    assert [verdict_of(step) for step in result.steps] == [verdict]


def test_an_object_that_cannot_be_read_is_unknown_and_not_missing():
    (step,) = plan(declared(), entries={WEB: ENTRY}, live={}, unknown={WEB: UNREADABLE}).steps
    assert step.verdict == Note("Unknown", "the API is down", recheck=True)


def test_a_narrow_scope_plans_those_objects_as_the_whole_plan_does():
    items, state = (declared(digest="edited"), declared(OLD)), {"entries": {WEB: ENTRY}, "live": {WEB: LIVE}}
    assert plan(*items, only=[WEB], **state).steps == plan(*items, **state).steps[:1]


def test_a_repair_prunes_nothing_and_leaves_alone_what_a_later_commit_has_begun_to_change():
    entries, live = {WEB: replace(ENTRY, digest=""), OLD: ENTRY}, {OLD: LIVE}
    result = plan(declared(), entries=entries, live=live, purpose="repair", inspections={OLD: Inspection()})
    assert (result.steps, result.prunes.entries, result.prunes.delete) == ([], {}, ())


def test_a_repair_leaves_a_deleted_job_that_mounts_a_config_map_to_a_sync():
    job = declared(MIGRATE, needs=frozenset({CONFIG_MAP.ref("shop", "settings")}))
    assert plan(job, entries={MIGRATE: ENTRY}, live={}, purpose="repair").steps[0].verdict == NEEDS_SYNC


@pytest.mark.parametrize(
    ("claim", "entry", "purpose", "outcome"),
    [
        (None, None, "sync", "conflict"),
        ("unreadable", None, "sync", "conflict"),
        ("declared", None, "sync", "conflict"),
        ("dropped", None, "sync", "write"),
        ("handed over", None, "sync", "write"),
        ("handed over", ENTRY, "sync", "conflict"),  # it was taken from us by a commit that we have not seen
        ("handed over", replace(ENTRY, uid=""), "repair", "conflict"),
        ("declared", None, "rollback", "Ignored"),
        ("dropped", None, "rollback", "write"),
    ],
)
def test_an_object_of_another_app_is_taken_only_once_that_app_has_let_it_go(claim, entry, purpose, outcome):
    live, claims = (
        {WEB: replace(LIVE, owner="system/billing", fingerprint="other")},
        {WEB: claim} if claim else {},
    )
    result = plan(
        declared(), entries={WEB: entry} if entry else {}, live=live, purpose=purpose, claims=claims
    )
    assert ("conflict" if result.conflicts else verdict_of(result.steps[0])) == outcome
    assert bool(result.unknown_claims) is (claim is None)


def prune(left, entries=None, **options):
    """Plans for an app that keeps WEB, and from which the objects in `left` have gone."""
    entries = {WEB: ENTRY} | dict.fromkeys(left, ENTRY) | (entries or {})
    live = {WEB: replace(LIVE, uid="web")} | {ref: each for ref, each in left.items() if each}
    options.setdefault("inspections", dict.fromkeys(left, Inspection()))
    return plan(declared(), entries=entries, live=live, **options).prunes


def decision_on(ref, prunes):
    lists = {"delete": [it.ref for it in prunes.delete], "release": [it.ref for it in prunes.release]}
    listed = (name for name, refs in (lists | {"held": prunes.held}).items() if ref in refs)
    return next(listed, None) or (prunes.notes[ref].sync if ref in prunes.notes else prunes.entries[ref])


@pytest.mark.parametrize(
    ("live", "entry", "options", "decision"),
    [
        (LIVE, ENTRY, {}, "delete"),
        (None, ENTRY, {}, None),  # its entry is removed
        (replace(LIVE, owner="system/billing"), ENTRY, {}, None),
        (replace(LIVE, uid="web"), ENTRY, {}, None),  # the declared object, under another API group
        (None, ENTRY, {"unknown": {OLD: UNREADABLE}}, "Unknown"),
        (LIVE, ENTRY, {"inspections": {}}, "Unknown"),
        (LIVE, ENTRY, {"inspections": {OLD: Inspection(Note("Kept", "it is handed over"))}}, "Kept"),
        (LIVE, ENTRY, {"inspections": {OLD: Inspection(risk="may own a claim")}}, "held"),
        (replace(LIVE, deleting_since="2026-01-01"), ENTRY, {}, "Deleting"),
        (replace(LIVE, policy=Policy(paused=True)), ENTRY, {}, "Kept"),
        (replace(LIVE, policy=Policy(prune="no")), ENTRY, {}, "release"),
        (LIVE, replace(ENTRY, prune="no"), {}, "release"),
        (LIVE, replace(ENTRY, prune="confirm"), {}, "held"),
        (LIVE, ENTRY, {"app": APP.model_copy(update={"prune": False})}, "Kept"),
        (LIVE, ENTRY, {"source": APP.source._replace(path="elsewhere")}, "held"),
        (LIVE, ENTRY, {"purpose": "rollback"}, "delete"),
        (LIVE, replace(ENTRY, provenance="adopted"), {"purpose": "rollback"}, "Kept"),
        (LIVE, replace(ENTRY, provenance=""), {"purpose": "rollback"}, "Kept"),
    ],
)
def test_what_becomes_of_an_object_that_has_left_git(live, entry, options, decision):
    assert decision_on(OLD, prune({OLD: live}, {OLD: entry}, **options)) == decision


def test_a_hashed_copy_is_marked_for_the_collector_and_not_pruned():
    prunes = prune({OLD: LIVE}, {OLD: replace(ENTRY, collected=True)}, now=5.0)
    assert (prunes.entries[OLD].left_at, prunes.delete, prunes.uninspected) == (5.0, [], [])


@pytest.mark.parametrize(
    ("held_before", "approved", "hold_id", "decision"),
    [
        ([], None, "new", "held"),
        ([DATA, OLD], None, "shown", "held"),
        ([DATA, OLD], "another", "shown", "held"),
        ([DATA, OLD], "shown", None, "delete"),
        ([DATA], "shown", "new", "held"),  # the list has grown since it was approved
    ],
)
def test_an_approval_covers_exactly_the_list_that_was_shown(held_before, approved, hold_id, decision):
    entries = dict.fromkeys(held_before, replace(ENTRY, left_at=1.0, approval="held"))
    head = {"prune_hold": PruneHold("shown", "")} if held_before else {}
    prunes = prune({DATA: LIVE, OLD: LIVE}, entries, head=head, approved=approved)
    assert (prunes.hold and prunes.hold.id, decision_on(DATA, prunes), decision_on(OLD, prunes)) == (
        hold_id,
        decision,
        decision,
    )


def test_an_object_that_cannot_be_read_still_holds_the_others():
    prunes = prune({DATA: None, OLD: LIVE}, unknown={DATA: UNREADABLE})
    assert (prunes.hold.reason, prunes.held) == (f"{DATA} may hold data", [OLD])


def test_a_hold_names_what_kubernetes_deletes_with_the_objects():
    inside = Inspection(dependents=(CONFIG_MAP.ref("other", "notes"),))
    prunes = prune({(other := NAMESPACE.ref("", "other")): LIVE}, inspections={other: inside})
    assert prunes.hold.reason == f"{other} may hold data; the prune also deletes ConfigMap/other/notes"


def test_a_namespace_is_judged_after_what_it_holds():
    other, inside = NAMESPACE.ref("", "other"), SERVICE.ref("other", "db")
    left = {SHOP: LIVE, other: LIVE, inside: LIVE}
    first = prune(left, inspections={})
    assert ([it.ref for it in first.uninspected], first.may_delete) == ([inside], [other, inside])
    assert first.notes[SHOP] == Note("Kept", f"it holds {WEB}")
    assert [it.ref for it in prune(left, inspections={inside: Inspection()}).uninspected] == [other]
    kept = prune(left, inspections={inside: Inspection(Note("Kept", "it is handed over"))})
    assert (kept.notes[other], kept.uninspected) == (Note("Kept", f"it holds {inside}"), [])


RUNNING = HookRun("old", "salt-new", install=False, resumes=0)
FAILED = RUNNING._replace(failed="it crashed")


@pytest.mark.parametrize(
    ("head", "options", "run"),
    [
        ({}, {}, ("new", False)),
        ({"output": "salt-new"}, {}, None),
        ({"revision": None, "output": ""}, {"live": {}}, ("new", True)),
        ({"revision": None, "output": ""}, {}, ("new", False)),  # the app is adopted
        ({"output": "salt-new", "run": RUNNING}, {}, ("old", False)),
        ({"run": RUNNING._replace(output="salt-other")}, {}, ("new", False)),
        ({"run": FAILED}, {}, ("old", False)),
        ({"run": FAILED}, {"resumes": 1}, ("new", False)),
        ({}, {"purpose": "rollback"}, None),
        ({"revision": None, "output": ""}, {"purpose": "rollback", "live": {}}, ("new", True)),
    ],
)
def test_hooks_run_once_for_each_release(head, options, run):
    state = {"entries": {WEB: ENTRY}, "live": {WEB: LIVE}} | options
    planned = plan(declared(), declared(MIGRATE, policy=PRE_HOOK), head=head, **state).hook_run
    assert (planned and (planned.id, planned.install)) == run
