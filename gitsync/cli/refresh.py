"""`gitsync refresh`."""

import time

from gitsync.cli.formatting import no_daemon_holds, short
from gitsync.cli.options import ClusterFlags, Output, Timeout, seconds
from gitsync.cli.output import progress, say, say_json
from gitsync.cli.selection import AllApps, AppPatterns, Selection
from gitsync.model.problems import Failure, Problem
from gitsync.status.reader import recorded_summary
from gitsync.store.peers import Liveness
from gitsync.store.refreshes import PollAnswer, read_refreshes, request_refresh
from gitsync.store.snapshot import StoreSnapshot
from gitsync.store.store import Store

_SECONDS_TO_TAKE_AN_APP = 10.0  # the push may have added it, or it may be passing to another replica


def refresh(
    cluster: ClusterFlags,
    apps: AppPatterns = None,
    all_apps: AllApps = False,
    timeout: Timeout = "1m",
    output: Output = "text",
) -> None:
    """Make the running daemon poll Git now, and print the commit that it finds for each app.

    Once this has succeeded, `gitsync wait` waits for that commit.

    Examples:
      gitsync refresh shop
      gitsync refresh 'shop-*' mail
      gitsync refresh --all
    """
    selection, time_limit = Selection.of(apps, all_apps), seconds("--timeout", timeout)
    store = cluster.store()
    if Liveness(store).has_no_daemon():
        cause = f"no daemon is running with the state namespace {store.namespace}"
        raise Failure(Problem(cause, "check --state-namespace and --context, or deploy with `gitsync sync`"))
    answers, problems = _ask(store, selection, time_limit)
    commits = {app: answer.commit for app, answer in answers.items() if not answer.error}
    problems += [Problem(f"{app}: {answer.error}") for app, answer in answers.items() if answer.error]
    if output == "json":
        say_json({"apps": [{"name": app, "commit": sha} for app, sha in commits.items()], "errors": []})
    else:
        for app, sha in commits.items():
            say(f"{app}: Git is at {short(sha)}")
    if problems:
        raise Failure(*problems)


def _ask(
    store: Store, selection: Selection, time_limit: float
) -> tuple[dict[str, PollAnswer], list[Problem]]:
    """Returns the answers, and a problem for each app or glob that has got none."""
    asked: dict[str, int] = {}
    answers: dict[str, PollAnswer] = {}
    patience = time.monotonic() + _SECONDS_TO_TAKE_AN_APP
    with progress(f"refreshing {selection}") as on_wait:
        for _ in store.cluster.interrupt.attempts(time_limit, longest_pause=0.5):
            # The answers are read first, so that the apps include any that their poll has added.
            entries, snapshot = read_refreshes(store), selection.look(store)
            names, unmatched = selection.apps(snapshot), selection.unmatched(snapshot)
            answers = {
                app: entries[app].answer
                for app in names
                if app in asked and app in entries and entries[app].answered >= asked[app]
            }
            if new := [each for each in (*names, *unmatched) if each not in asked]:
                asked |= dict.fromkeys(new, request_refresh(store, new))
            unheld = unmatched | {
                app: cause for app in names if app not in answers and (cause := _why_unheld(snapshot, app))
            }
            silent = [app for app in names if app not in answers and app not in unheld]
            if not silent and (not unheld or time.monotonic() > patience):
                break
            if unheld and not silent:
                on_wait(f"{next(iter(unheld.values()))}; waiting briefly, in case the poll changes that")
    fix = "see its log; Git may be slow, or the daemon may be too old for `gitsync refresh`"
    problems = [Problem(f"the daemon has not answered for {app} in time", fix) for app in silent]
    return answers, [
        *problems,
        *(Problem(cause, "`gitsync status` lists the apps") for cause in unheld.values()),
    ]


def _why_unheld(snapshot: StoreSnapshot, app: str) -> str | None:
    if (summary := recorded_summary(snapshot, app)) is None:
        return f"the namespace {snapshot.namespace} has no app named {app}"
    return None if summary.replica or summary.replica_unknown else no_daemon_holds(app, is_unknown=False)
