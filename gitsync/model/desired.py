"""The desired set: what Git declares, made ready for the cluster."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from gitsync.model.annotations import Policy
from gitsync.model.field_paths import FieldPath
from gitsync.model.kinds import HOLD_DATA
from gitsync.model.objects import FieldFinder, Json, Origin, Ref, ValuePath, object_origin
from gitsync.model.problems import Problem
from gitsync.model.record import ConfigPin

GENERATED_SUFFIX_LENGTH = 8  # of the name that a hook with `generateName` gets


@dataclass(frozen=True, slots=True)
class Desired:
    ref: Ref
    body: Json
    origin: Origin
    policy: Policy
    digest: str = ""
    autoscaled: bool = False  # by an autoscaler in the same app
    random_fields: tuple[FieldPath, ...] = ()
    shared: bool = False  # it is from a chart's crds/ folder
    fixed_parts: tuple[tuple[str, ...], ...] = ()  # of each random field: the text that is not generated
    second_body: Json | None = None  # from a second render, until the generated values are kept
    lacks_kind: bool = False  # the cluster does not serve its kind yet, so its namespace is a guess
    name_prefix: str = ""  # if its name is generated: the part that is the same in each release
    find_field: FieldFinder = field(default=object_origin, compare=False, repr=False)
    # On a workload
    needs: frozenset[Ref] = frozenset()
    copies: tuple[tuple[Ref, str], ...] = ()  # each ConfigMap or Secret, and the name of its hashed copy
    pin: ConfigPin | None = None
    # On a ConfigMap or Secret
    copy_of: str = ""
    collected: bool = False
    foreign_keys: bool = False
    hashed_name: str | None = None
    not_hashed: str | None = None  # the reason

    @property
    def is_hook(self) -> bool:
        return self.policy.hook is not None and self.policy.mode != "ignore"

    @property
    def shows_earlier_install(self) -> bool:
        """Whether its existence shows that the app was installed. What outlives an uninstall does not."""
        return not (self.is_hook or self.ref.group_kind in HOLD_DATA or self.policy.prune == "no")

    def problem(
        self, message: str, *, fix: str | None = None, transient: bool = False, at: ValuePath = ()
    ) -> Problem:
        """`at` is the field that the problem is about."""
        file, line = self.find_field(self.origin, self.body, at)
        return Problem(message, fix, file, line, self.ref, transient)


DesiredSet = Mapping[Ref, Desired]
