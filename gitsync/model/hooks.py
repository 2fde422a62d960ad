"""Reads the hook and wave annotations of gitsync, Argo CD and Helm."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from gitsync.model.objects import Json

HOOK, WAVE, HOOK_DELETE = "gitsync.io/hook", "gitsync.io/wave", "gitsync.io/hook-delete"
HOOK_RUN = "gitsync.io/hook-run"  # set by gitsync, to recognise a started hook after a restart

# "sync" is Argo's: such a hook runs within its wave.
Phase = Literal["pre", "sync", "post", "fail"]

_ARGO, _HELM = "argocd.argoproj.io/", "helm.sh/"
_WAVE_KEYS = (WAVE, f"{_ARGO}sync-wave", f"{_HELM}hook-weight")
_DELETE_KEYS = (HOOK_DELETE, f"{_ARGO}hook-delete-policy", f"{_HELM}hook-delete-policy")
# By key, in order of precedence: each value's phase, and whether it is for an install, an upgrade or both.
_EVENTS: dict[str, dict[str, tuple[Phase, bool | None]]] = {
    HOOK: {"pre": ("pre", None), "post": ("post", None), "fail": ("fail", None)},
    f"{_ARGO}hook": {
        "presync": ("pre", None),
        "sync": ("sync", None),
        "postsync": ("post", None),
        "syncfail": ("fail", None),
    },
    f"{_HELM}hook": {
        "preinstall": ("pre", True),
        "preupgrade": ("pre", False),
        "postinstall": ("post", True),
        "postupgrade": ("post", False),
    },
}
_DELETIONS = {"beforehookcreation": "before", "hooksucceeded": "succeeded", "hookfailed": "failed"}
HOOK_KEYS = frozenset({*_EVENTS, *_WAVE_KEYS})


@dataclass(frozen=True, slots=True)
class Hook:
    events: frozenset[tuple[Phase, bool | None]]  # none for a test, delete or rollback hook
    delete_when: frozenset[str]  # "before" it runs again, once it has "succeeded", once it has "failed"
    after_health: bool  # false for Helm's post hooks, which some charts need in order to become healthy

    def runs_in(self, phase: Phase, *, install: bool) -> bool:
        return (phase, None) in self.events or (phase, install) in self.events


def hook_of(annotations: Json) -> Hook | None:
    key = next((key for key in _EVENTS if key in annotations), None)
    if key is None or _words(annotations[key]) == ["crdinstall"]:
        return None
    events = frozenset(_EVENTS[key][word] for word in _words(annotations[key]) if word in _EVENTS[key])
    words = (word for key in _DELETE_KEYS for word in _words(annotations.get(key)))
    delete_when = frozenset(_DELETIONS.get(word, word) for word in words) or frozenset({"before"})
    return Hook(events, delete_when, after_health=not key.startswith(_HELM))


def wave_of(annotations: Json) -> int:
    values = (_whole_number(annotations[key]) for key in _WAVE_KEYS if key in annotations)
    return next(values, 0) or 0


def hook_mistakes(annotations: Json) -> Iterator[tuple[str, str]]:
    # Helm treats a weight that is not a number as 0, and charts rely on that.
    for key in _WAVE_KEYS[:2]:
        if key in annotations and _whole_number(annotations[key]) is None:
            yield f"{key} is not a whole number", 'write one such as "1" or "-5"'
    for key, allowed in ((HOOK, _EVENTS[HOOK]), (HOOK_DELETE, _DELETIONS.values())):
        if key in annotations and not set(_words(annotations[key]) or [""]) <= set(allowed):
            yield f"{key} has an unknown value", f"write one or more of {', '.join(allowed)}"


def _words(value: object) -> list[str]:
    return re.sub(r"[-\s]", "", str(value or "")).lower().replace(",", " ").split()


def _whole_number(value: object) -> int | None:
    return int(text) if re.fullmatch(r"[-+]?[0-9]{1,18}", text := str(value).strip()) else None
