"""Keeps the values that controllers have set, by the rules in `controller_rules`. No I/O.

The server records one owner for a whole selector or list, and after our write that is gitsync. So an
annotation records whose values were kept, and what Git declared there. If Git changes that, Git wins.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from functools import cache
from typing import Any, NamedTuple

from gitsync.apply.ssa.adoption import is_by_hand, is_controller
from gitsync.apply.ssa.controller_rules import RULES, SCALERS, Controller, Rule, Scaler
from gitsync.apply.ssa.managed_fields import declares, entries_of
from gitsync.apply.ssa.preserved import REPLICAS
from gitsync.model import kinds
from gitsync.model.annotations import SHARED_FIELDS
from gitsync.model.digests import digest
from gitsync.model.field_paths import (
    FieldPath,
    Place,
    format_place,
    is_paired,
    keyed_items,
    parse_path,
    rewrite_at,
)
from gitsync.model.live import MANAGER
from gitsync.model.objects import Json, dig, group_kind_of, with_value, without

_ANNOTATION = ("metadata", "annotations", SHARED_FIELDS)


class KeptField(NamedTuple):
    controller: str
    field: str


class _LastWrite(NamedTuple):
    kept_for: list[str]
    git: dict[str, str]  # digests of places, and of Git's values there


def keep_controller_values(body: Json, live: Json, *, is_commit: bool) -> tuple[Json, list[KeptField]]:
    """Returns the body to apply, and the fields kept. `is_commit` means that Git changed the object."""
    kept: list[KeptField] = []
    for rule in _rules_for(body):
        merge = _FieldMerge(rule, live, is_commit=is_commit)
        body = rewrite_at(body, live, _path(rule.field), merge.field)
        kept += merge.kept
    # The annotation changes only with a write that is needed anyway, so it does not count as drift.
    if (annotation := dig(live, *_ANNOTATION)) is not None:
        body = with_value(body, _ANNOTATION, annotation)
    return body, list(dict.fromkeys(kept))


def with_shared_fields(body: Json, in_git: Json, kept: Collection[KeptField]) -> Json:
    """Adds the annotation that the next merge needs, if it needs one."""
    controllers = sorted({each.controller for each in kept})
    rules = _rules_for(in_git)
    # Taken before any controller acts, since afterwards nothing else shows what Git declared.
    git = {place: value for rule in rules for place, value in _digests(rule, in_git).items()}
    if not (git or controllers or any(map(_is_expected, rules))):
        return without(body, *_ANNOTATION)
    text = json.dumps(_LastWrite(controllers, git)._asdict(), sort_keys=True, separators=(",", ":"))
    return with_value(body, _ANNOTATION, text)


def scaler_of(body: Json, live: Json) -> Scaler | None:
    """The controller that has changed the replica count from the one in Git, if any."""
    if dig(body, *REPLICAS) in (None, dig(live, *REPLICAS)):
        return None
    owners = _owners(live, REPLICAS)
    return next((each for each in SCALERS if _includes(owners, each.controller)), None)


class _FieldMerge:
    """Applies one rule to one live object."""

    def __init__(self, rule: Rule, live: Json, *, is_commit: bool) -> None:
        self.kept: list[KeptField] = []
        self._rule = rule
        self._live = live
        self._is_commit = is_commit
        last = _last_write(live)
        self._was_kept = last is not None and rule.controller.name in last.kept_for
        self._git_before = last.git if last else None

    def field(self, ours: Any, theirs: Any, place: Place) -> Any:
        rule = self._rule
        if theirs is None or ours == theirs:
            return ours
        merge_part = self._items if rule.action == "adds" else self._value
        merged = rewrite_at(ours, theirs, _path(rule.part), merge_part, place)
        if merged == ours:
            return ours
        owners = _owners(self._live, place)
        if ours is None and any(map(is_controller, owners)):
            # The apply leaves the field alone, unless it may still hold what Git has just dropped.
            has_leftovers = self._is_commit and merged != theirs and _includes(owners, rule.controller)
            if not (has_leftovers and rule.items):
                return ours
        if not self._is_the_controllers(owners, differs_otherwise=merged != theirs):
            return ours
        self.kept.append(KeptField(rule.controller.name, format_place(place)))
        return merged

    def _is_the_controllers(self, owners: Collection[str], *, differs_otherwise: bool) -> bool:
        controller = self._rule.controller
        is_known_by_name = self._rule.action == "marks" or self._rule.items is not None
        if _includes(owners, controller) or (is_known_by_name and any(map(is_controller, owners))):
            return True
        if any(map(is_by_hand, owners)):
            # A person who edits one part of the field becomes the owner of all of it.
            managers = [entry.get("manager", "") for entry in entries_of(self._live)]
            return is_known_by_name and (differs_otherwise or _includes(managers, controller))
        return self._was_kept and set(owners) == {MANAGER}

    def _value(self, ours: Any, theirs: Any, place: Place) -> Any:
        action = self._rule.action
        is_unset = (action == "replaces" and ours is None) or (action == "marks" and theirs is None)
        if is_unset or not is_paired(place) or self._git_has_changed(format_place(place), ours):
            return ours
        return theirs

    def _items(self, ours: Any, theirs: Any, place: Place) -> Any:
        if not isinstance(ours, list | None):
            return ours
        rule = self._rule
        merged, live = _named_items(rule, ours), _named_items(rule, theirs)
        declared = len(merged)
        position = declared
        for name, item in reversed(live):
            names = [each for each, _ in merged]
            if name in names:
                position = names.index(name)
            elif self._was_added(item, f"{format_place(place)}[{name}]"):
                merged.insert(position, (name, item))
        if len(merged) == declared:
            return ours
        # These lists are sets, which a controller may sort.
        return theirs if rule.items and dict(merged) == dict(live) else [item for _, item in merged]

    def _was_added(self, item: Any, place: str) -> bool:
        if self._rule.items is None and self._git_before is None and self._is_commit:
            return False  # it may have just left Git, and the controller restores its own
        return _may_add(self._rule, item) and not self._git_has_changed(place, None)

    def _git_has_changed(self, place: str, value: Any) -> bool:
        before = self._git_before
        return before is not None and before.get(_short(place)) != (None if value is None else _short(value))


def _rules_for(body: Json) -> list[Rule]:
    kind, keys = group_kind_of(body), dig(body, "metadata", "annotations") or ()
    rules = (rule for rule in RULES if kind in rule.kinds)
    return [rule for rule in rules if not rule.annotation or any(re.search(rule.annotation, k) for k in keys)]


@cache
def _path(text: str) -> FieldPath:
    """Parses a rule's path. Unlike a user's path, it may be empty or start with a list item."""
    return parse_path(f"_{text}" if text[:1] in ("", "[") else f"_.{text}")[1:]


def _is_expected(rule: Rule) -> bool:
    """Whether the controller is so likely to act that even the absence of a value in Git is recorded."""
    return bool(rule.annotation) or all(map(kinds.is_custom, rule.kinds))


def _digests(rule: Rule, in_git: Json) -> dict[str, str]:
    found: dict[str, str] = {}

    def note(value: Any, _: Any, place: Place) -> Any:
        if rule.action == "adds":
            names = (name for name, item in _named_items(rule, value) if _may_add(rule, item))
            found.update({_short(f"{format_place(place)}[{name}]"): "" for name in names})
        elif value is not None:
            found[_short(format_place(place))] = _short(value)
        return value

    rewrite_at(in_git, None, (*_path(rule.field), *_path(rule.part)), note)
    return found


def _named_items(rule: Rule, items: Any) -> list[tuple[str, Any]]:
    return [(digest(item) if rule.items else name, item) for name, item in keyed_items(items)]


def _may_add(rule: Rule, item: Any) -> bool:
    key, pattern = rule.items or ("name", ".")
    return bool(re.search(pattern, str(dig(item, key) or "")))


def _last_write(live: Json) -> _LastWrite | None:
    try:
        last = _LastWrite(**json.loads(dig(live, *_ANNOTATION)))
    except (TypeError, ValueError):
        return None
    return last if isinstance(last.kept_for, list) and isinstance(last.git, dict) else None


def _owners(live: Json, place: Place) -> list[str]:
    entries = (entry for entry in entries_of(live) if entry.get("fieldsV1"))
    return [entry.get("manager", "") for entry in entries if _covers(entry["fieldsV1"], place)]


def _covers(owned: Json, place: Place) -> bool:
    if not (owned and place):
        return True
    step, rest = place[0], place[1:]
    if isinstance(step, str):
        return f"f:{step}" in owned and _covers(owned[f"f:{step}"], rest)
    return any(
        key != "." and declares([step.counterpart], (key,)) and _covers(owned[key], rest) for key in owned
    )


def _includes(managers: Collection[str], controller: Controller) -> bool:
    return any(re.search(controller.managers, name) and not is_by_hand(name) for name in managers)


def _short(value: Any) -> str:
    return digest(value, length=6)
