"""Finds the annotations of Argo CD, Flux and Helm that gitsync does not follow."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from gitsync.model import hooks
from gitsync.model.annotation_table import ANNOTATIONS, FLUX, FLUX_HELM, Annotation
from gitsync.model.objects import Json, ValuePath

_CHECKED = tuple(row for row in ANNOTATIONS if row.tool in ("Argo CD", "Flux", "Helm"))


class Unfollowed(NamedTuple):
    path: ValuePath
    message: str
    fix: str


def unfollowed_annotations(metadata: Json, *, is_applied: bool = True) -> Iterator[Unfollowed]:
    """Of an object that is not applied, only the hook annotation matters."""
    for section, prefixes in (("annotations", ""), ("labels", (FLUX, FLUX_HELM))):
        for key, value in (metadata.get(section) or {}).items():
            rows = _rows_of(key) if key.startswith(prefixes) else ()
            if rows and (is_applied or key in hooks.EVENT_KEYS):
                path = "metadata", section, key
                yield from (Unfollowed(path, *each) for each in dict.fromkeys(_warnings(key, value, rows)))


@lru_cache(maxsize=1024)
def _rows_of(key: str) -> tuple[Annotation, ...]:
    return tuple(row for row in _CHECKED if row.key in (key, f"{key.partition('/')[0]}/*"))


def _warnings(key: str, value: object, rows: tuple[Annotation, ...]) -> Iterator[tuple[str, str]]:
    """A message quotes only the table's values, since the object's may be secret."""
    known = {word.lower(): (word, row) for row in rows for word in row.values.split()}
    if not known:
        yield from ((f"{key} has no effect: {row.meaning}", row.fix) for row in rows if row.fix)
        return
    for word in filter(None, map(str.strip, str(value or "").lower().split(","))):
        if word in known:
            spelled, row = known[word]
            if row.fix:
                yield f"{key}: {spelled} has no effect: {row.meaning}", row.fix
        elif "${" not in word:  # `gitsync check` leaves the variables that it cannot read
            nearest = difflib.get_close_matches(word, known, n=1, cutoff=0.8)
            fix = f"write {known[nearest[0]][0]}" if nearest else "correct the value, or remove it"
            yield f"{key} has a value that gitsync does not know", fix
