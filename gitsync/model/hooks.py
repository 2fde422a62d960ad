"""Reads the hook and wave annotations of gitsync, Argo CD and Helm."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from gitsync.model.annotation_table import ANNOTATIONS, ARGO, HELM, HookEvent, Phase, Tool
from gitsync.model.objects import Json

HOOK, WAVE, HOOK_DELETE = "gitsync.io/hook", "gitsync.io/wave", "gitsync.io/hook-delete"
HOOK_RUN = "gitsync.io/hook-run"  # set by gitsync, to recognise a started hook after a restart

_WAVE_KEYS = (WAVE, f"{ARGO}sync-wave", f"{HELM}hook-weight")
# In order of precedence.
EVENT_KEYS: dict[str, Tool] = {row.key: row.tool for row in ANNOTATIONS if row.event}
HOOK_KEYS = frozenset({*EVENT_KEYS, *_WAVE_KEYS})


def _words(value: object) -> list[str]:
    return re.sub(r"[-\s]", "", str(value or "")).lower().replace(",", " ").split()


_EVENTS = {(row.key, _words(row.values)[0]): row.event for row in ANNOTATIONS if row.event}
_DELETIONS = {_words(row.values)[0]: row.deletes for row in ANNOTATIONS if row.deletes}
_DELETE_KEYS = frozenset(row.key for row in ANNOTATIONS if row.deletes)


@dataclass(frozen=True, slots=True)
class Hook:
    events: frozenset[HookEvent]  # none for a test, delete or rollback hook
    delete_when: frozenset[str]  # "before" it runs again, once it has "succeeded", once it has "failed"
    tool: Tool  # whose annotation it has, and so whose rules it follows

    @property
    def after_health(self) -> bool:
        """False for Helm's post hooks, which some charts need in order to become healthy."""
        return self.tool != "Helm"

    def runs_in(self, phase: Phase, *, install: bool) -> bool:
        return (phase, None) in self.events or (phase, install) in self.events


def hook_of(annotations: Json) -> Hook | None:
    key = next((key for key in EVENT_KEYS if key in annotations), None)
    if key is None or _words(annotations[key]) == ["crdinstall"]:
        return None
    events = frozenset(_EVENTS[key, word] for word in _words(annotations[key]) if (key, word) in _EVENTS)
    words = (word for key in _DELETE_KEYS for word in _words(annotations.get(key)))
    delete_when = frozenset(_DELETIONS.get(word, word) for word in words) or frozenset({"before"})
    return Hook(events, delete_when, EVENT_KEYS[key])


def wave_of(annotations: Json) -> int:
    values = (_whole_number(annotations[key]) for key in _WAVE_KEYS if key in annotations)
    return next(values, 0) or 0


def hook_mistakes(annotations: Json) -> Iterator[tuple[str, str]]:
    # Helm treats a weight that is not a number as 0, and charts rely on that.
    for key in _WAVE_KEYS[:2]:
        if key in annotations and _whole_number(annotations[key]) is None:
            yield f"{key} is not a whole number", 'write one such as "1" or "-5"'
    for key in (HOOK, HOOK_DELETE):
        allowed = [row.values for row in ANNOTATIONS if row.key == key]
        if key in annotations and not set(_words(annotations[key]) or [""]) <= set(allowed):
            yield f"{key} has an unknown value", f"write one or more of {', '.join(allowed)}"


def _whole_number(value: object) -> int | None:
    return int(text) if re.fullmatch(r"[-+]?[0-9]{1,18}", text := str(value).strip()) else None
