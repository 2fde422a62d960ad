"""Describes outages of Git and of the cluster, and takes out of a status what they leave unknown."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from typing import Any, TypeVar

from gitsync.config.addresses import origin_of
from gitsync.model.status import AppStatus, AppSummary, ErrorStatus, Outage

S = TypeVar("S", bound=AppSummary)

_CLAIMS_ABOUT_NOW = ("Synced", "OutOfSync")


def git_outage(repo: str, since: datetime, errors: Iterable[ErrorStatus]) -> Outage:
    """The repositories of one server share an outage. `repo` must have no credentials."""
    origin = origin_of(repo)
    source = repo if origin == "file://" else origin.partition("://")[2]
    return Outage(of="git", source=source, since=since, errors=list(dict.fromkeys(errors)))


def without_the_cluster(app: S, outage: Outage) -> S:
    """Returns the status as far as it holds while the cluster cannot be read."""
    cause = outage.errors[0].message
    caused = [error for error in app.own_errors if not (error.file or error.object)]
    still_shown = ["rollback", "error"] if len(caused) < len(app.own_errors) else ["rollback"]
    said = {error.message for error in app.errors}
    fields: dict[str, Any] = {
        "outages": [outage.model_copy(update={"errors": [*outage.errors, *caused]}), *app.outages],
        "errors": [*app.errors, *(error for error in outage.errors if error.message not in said)],
        "sync": "Unknown" if app.sync in _CLAIMS_ABOUT_NOW else app.sync,
        "health": "Unknown",
        "health_message": cause,
        "message": cause if app.message == app.health_message else app.message,
        "grace_until": None,
        "assumed_count": 0,
        "blame": app.blame if app.blame and app.blame.about in still_shown else None,
        "health_blame": None,
    }
    if isinstance(app, AppStatus):
        unknown = {
            "message": None,
            "grace_until": None,
            "health_assumed": False,
            "running": None,
            "pods": None,
        }
        fields["objects"] = [
            row.model_copy(
                update={
                    **unknown,
                    "sync": "Unknown" if row.sync in _CLAIMS_ABOUT_NOW else row.sync,
                    "health": row.health and "Unknown",
                }
            )
            for row in app.objects
        ]
    return app.model_copy(update=fields)
