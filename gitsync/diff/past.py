"""The release that the cluster has now, rendered again: it tells which live values are secrets."""

from __future__ import annotations

from dataclasses import dataclass, field

from gitsync.apply.declare import is_same_output
from gitsync.config import AppSpec
from gitsync.model.desired import DesiredSet
from gitsync.model.masking import Masking
from gitsync.model.problems import Failure
from gitsync.model.record import Inventory
from gitsync.sources.repository import Repository
from gitsync.sync.release import ReleaseBuilder
from gitsync.sync.rendering import fetch


@dataclass(frozen=True)
class Past:
    declared: DesiredSet = field(default_factory=dict, repr=False)
    masking: Masking = field(default_factory=Masking)
    is_exact: bool = False  # it is what was applied: no variable, value or later commit has come between


def render_applied(
    app: AppSpec, inventory: Inventory, releases: ReleaseBuilder, repository: Repository
) -> Past:
    if not inventory.revision:
        return Past()
    try:
        rendered, declared = releases.declare(fetch(repository, app, inventory.revision))
    except Failure:  # a force push, or a key that is gone
        return Past()
    return Past(declared.objects, rendered.masking, is_same_output(inventory, declared.output, ""))
