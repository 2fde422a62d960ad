"""Compiles the apps' health checks, so that an invalid configuration is rejected before it is used."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from gitsync.config.entry import AppEntry
from gitsync.config.sections import HealthCheck
from gitsync.health.checks import Checks
from gitsync.model.problems import Failure, Problem


def validate_apps(entries: Iterable[AppEntry]) -> None:
    problems = [
        entry.problem(("healthChecks",), problem.message, problem.fix)
        for entry in entries
        for problem in _mistakes_in(entry.app.health_checks)
    ]
    if problems:
        raise Failure(*dict.fromkeys(problems))


@lru_cache(maxsize=64)  # many apps take the same checks from the defaults
def _mistakes_in(checks: tuple[HealthCheck, ...]) -> tuple[Problem, ...]:
    try:
        Checks(checks)
    except Failure as failure:
        return failure.problems
    return ()
