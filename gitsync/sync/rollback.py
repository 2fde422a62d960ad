"""A rollback's pin: whether its commit can be applied, and when it ends. The caller renders the commits."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from gitsync.model.controls import Rollback
from gitsync.model.digests import have_other_salts
from gitsync.model.history import HistoryEntry
from gitsync.model.objects import Json
from gitsync.model.problems import Failure, Problem
from gitsync.model.redact import REDACTOR

# A commit's output. Raises CommitUnavailable, or Failure where the commit does not render.
OutputOf = Callable[[str], str]

_LONGEST_CAUSE = 500


class CommitUnavailable(Failure):
    """Git does not give us the commit, so what it declares is not known."""


def updated_pin(
    pin: Rollback, sha: str, output_of: OutputOf, history: Sequence[HistoryEntry] = ()
) -> Rollback | None:
    """None once a commit changes the app's output. Raises Failure where that commit has none."""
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
    """The head may be the bad commit under a new SHA, so it takes a further change to end the pin."""
    doubt = f"; gitsync cannot tell whether {sha[:10]} has the same fault, since Git lacks the bad commit"
    fields = {"away_from": sha, "undone": (), "outputs": {sha: output}, "reason": pin.reason + doubt}
    return pin.model_copy(update=fields)


def checked_pin(pin: Rollback, output_of: OutputOf, substitutes: Callable[[], Iterable[str]]) -> Rollback:
    """The pin with a commit that renders, or with the cause where there is none.

    A commit stops rendering when its key is retired or Git forgets it. One with the same output will do.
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
    """The controls to store for a pin. One that is refused gives back the suspension that it ended."""
    if pin is None or not pin.checked or pin.ended_suspension is None:
        return {"rollback": pin}
    # Otherwise drift repair would undo a hotfix, with nothing to put in its place.
    suspension = {"suspended": True, "suspended_because": pin.ended_suspension or None} if pin.refused else {}
    return {"rollback": pin.model_copy(update={"ended_suspension": None}), **suspension}


def refusal(pin: Rollback, app: str) -> Problem:
    fix = f"commit a fix, or choose another commit from `gitsync history {app}` and pass it with --to"
    return Problem(f"{app} cannot be rolled back to {pin.to[:10]}: {pin.refused}", fix)


def _is_transient(failure: Failure) -> bool:
    return any(problem.transient for problem in failure.problems)
