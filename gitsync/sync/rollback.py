"""The rules of rollback: when one starts by itself, whether its commit can be applied, and when it ends."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from datetime import datetime

from gitsync.model.controls import Rollback
from gitsync.model.digests import have_other_salts
from gitsync.model.health import Verdict
from gitsync.model.history import HistoryEntry, RolloutAnalysis
from gitsync.model.kinds import CONFIG
from gitsync.model.objects import Json, Ref
from gitsync.model.problems import Failure
from gitsync.model.redact import REDACTOR
from gitsync.sync.outcome import Outcome

# A commit's output. Raises CommitUnavailable, or Failure where the commit does not render.
OutputOf = Callable[[str], str]

_LONGEST_CAUSE = 500
_MOST_OBJECTS = 2000
_SLACK = 60.0  # for the watches to catch up


class CommitUnavailable(Failure):
    """Git does not give us the commit, so what it declares is not known."""


def updated_pin(
    pin: Rollback, sha: str, output_of: OutputOf, history: Sequence[HistoryEntry] = ()
) -> Rollback | None:
    """Returns None once a commit changes the app's output. Raises Failure if that commit does not render."""
    away_from = pin.away_from or sha
    bad = dict.fromkeys((away_from, *pin.undone))
    released = {commit: entry.output for entry in reversed(history) for commit in entry.commits}
    outputs = {commit: released[commit] for commit in bad if released.get(commit)} | pin.outputs
    if sha in bad and sha not in outputs:  # now, since Git may forget the commit
        try:
            outputs[sha] = output_of(sha)
        except Failure as failure:
            if not _is_transient(failure):
                outputs[sha] = ""
    pin = pin.model_copy(update={"away_from": away_from, "outputs": outputs})
    if sha in bad:
        return pin
    output = output_of(sha)
    if output in outputs.values():
        return pin
    # The app's variables or the salt may have changed since those outputs were noted.
    for commit in bad:
        try:
            if output == output_of(commit):
                return pin
        except Failure as failure:
            if _is_transient(failure):
                raise
            is_unknown = commit not in outputs or have_other_salts(outputs[commit], output)
            if is_unknown and isinstance(failure, CommitUnavailable):
                return _with_head_as_bad(pin, sha, output)
    return None


def _with_head_as_bad(pin: Rollback, sha: str, output: str) -> Rollback:
    """Treats Git's head as bad, since it may be the bad commit under a new SHA."""
    doubt = f"; gitsync cannot tell whether {sha[:10]} has the same fault, since Git lacks the bad commit"
    fields = {"away_from": sha, "undone": (), "outputs": {sha: output}, "reason": pin.reason + doubt}
    return pin.model_copy(update=fields)


def checked_pin(pin: Rollback, output_of: OutputOf, substitutes: Callable[[], Iterable[str]]) -> Rollback:
    """Returns the rollback with a commit that renders, or with the reason why there is none.

    A commit stops rendering when its key is retired or Git forgets it. One with equal output replaces it.
    """
    try:
        output_of(pin.to)
    except Failure as failure:
        if _is_transient(failure):
            raise
        for commit in substitutes() if pin.output and not pin.refused else ():
            with suppress(Failure):
                if commit != pin.to and output_of(commit) == pin.output:
                    return pin.model_copy(update={"to": commit, "checked": True})
        cause = str(REDACTOR.problem(failure.problems[0])).partition("\n")[0][:_LONGEST_CAUSE]
        return pin.model_copy(update={"checked": True, "refused": cause})
    return pin.model_copy(update={"checked": True, "refused": None})


def controls_for(pin: Rollback | None) -> Json:
    """Returns the controls to store. A refused rollback restores the suspension that it ended."""
    if pin is None or not pin.checked or pin.ended_suspension is None:
        return {"rollback": pin}
    # Otherwise drift repair would undo a hotfix, with nothing to put in its place.
    suspension = {"suspended": True, "suspended_because": pin.ended_suspension or None} if pin.refused else {}
    return {"rollback": pin.model_copy(update={"ended_suspension": None}), **suspension}


def _is_transient(failure: Failure) -> bool:
    return any(problem.transient for problem in failure.problems)


def can_be_blamed(analysis: RolloutAnalysis, entry: HistoryEntry, timeout: float, now: datetime) -> bool:
    """Whether the release can still be blamed. Trouble long after it is not its fault."""
    age = (now - (analysis.applied_at or now)).total_seconds()
    return age <= (timeout if entry.healthy_at else 2 * timeout + _SLACK)


def updated_analysis(
    analysis: RolloutAnalysis, outcome: Outcome, changed: Collection[Ref], now: datetime
) -> RolloutAnalysis:
    is_failing = bool(outcome.problems) and not (outcome.applied or outcome.waiting or analysis.applied_at)
    with_health = sorted(ref for ref in {*analysis.changed, *changed} if ref.group_kind not in CONFIG)
    return analysis.model_copy(
        update={
            "applied_at": analysis.applied_at or (now if outcome.applied else None),
            "failing_since": (analysis.failing_since or now) if is_failing else None,
            "hook_failed": outcome.hook_failed,
            "changed": frozenset(with_health[:_MOST_OBJECTS]),
        }
    )


def why_roll_back(
    analysis: RolloutAnalysis,
    entry: HistoryEntry,
    unhealthy: Sequence[tuple[Ref, Verdict]],
    timeout: float,
    now: datetime,
) -> str | None:
    if entry.outcome == "Failed" and (
        analysis.hook_failed or (now - (analysis.failing_since or now)).total_seconds() > timeout
    ):
        return entry.message
    if not can_be_blamed(analysis, entry, timeout, now):
        return None
    # An object that the release did not touch counts only where nothing else can explain it.
    blames_all = analysis.was_healthy_before and not entry.healthy_at
    for ref, verdict in unhealthy:
        if verdict.health == "Degraded" and (blames_all or ref in analysis.changed):
            return f"{ref} turned Degraded: {verdict.reason}"
    return None
