"""Refuses objects that another app still declares, so that two apps never fight over one."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache, partial

from gitsync.apply.other_apps import other_inventory
from gitsync.apply.steps import Step
from gitsync.cluster.client import Cluster
from gitsync.model.objects import Ref
from gitsync.model.problems import Problem

# Whether that owner, at the commit in hand, no longer declares the object.
HandsOver = Callable[[str, Ref], bool]


def contested(
    cluster: Cluster, steps: Iterable[Step], owner: str, hands_over: HandsOver
) -> dict[Ref, Problem]:
    inventory_of = cache(partial(other_inventory, cluster, owner))
    problems = {}
    for step in steps:
        other = step.live.owner if step.live else ""
        if other in ("", owner) or not isinstance(step.verdict, str):
            continue
        inventory = inventory_of(other)
        # An object that was taken from us went by a commit that we have not seen yet.
        was_ours = step.entry is not None and step.entry.uid and not step.entry.left_at
        if inventory is None:
            cause = f"it belongs to the app {other}, whose record {owner} may not read"
            problems[step.ref] = step.desired.problem(
                cause, fix="remove its gitsync.io/owner annotation to take it"
            )
        elif inventory.declares(step.ref) and (was_ours or not hands_over(other, step.ref)):
            cause = f"the apps {owner} and {other} both declare it, and {other} has it"
            problems[step.ref] = step.desired.problem(cause, fix="remove it from one of the two")
    return problems
