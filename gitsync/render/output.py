"""Writes objects as readable YAML that both gitsync and kubectl read back unchanged."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import yaml

from gitsync.model.objects import Json
from gitsync.render.parse import scalars

_UNFOLDED = -1
# YAML takes these for line breaks, and only an escape keeps them as they are.
_UNUSUAL_BREAK = re.compile("[\r\x85\u2028\u2029]")
# Strings to kubectl, but other YAML readers make dates, base-60 numbers or merge keys of them.
_AMBIGUOUS = re.compile(r"<<|=|[0-9]{4}-[0-9]+-[0-9]+([Tt ].*)?|[-+]?[0-9][0-9_]*(:[0-9_.]+)+")


def to_yaml(bodies: Iterable[Json]) -> str:
    return "---\n".join(
        yaml.emit(_document(body), Dumper=yaml.CSafeDumper, width=_UNFOLDED, allow_unicode=True)
        for body in bodies
    )


def _document(body: Json) -> Iterator[yaml.Event]:
    yield yaml.StreamStartEvent()
    yield yaml.DocumentStartEvent(explicit=False)
    yield from _events(body)
    yield yaml.DocumentEndEvent(explicit=False)
    yield yaml.StreamEndEvent()


def _events(value: Any) -> Iterator[yaml.Event]:
    if isinstance(value, dict):
        yield yaml.MappingStartEvent(None, None, implicit=True)
        for key, item in value.items():
            yield _string(key)
            yield from _events(item)
        yield yaml.MappingEndEvent()
    elif isinstance(value, list):
        yield yaml.SequenceStartEvent(None, None, implicit=True)
        for item in value:
            yield from _events(item)
        yield yaml.SequenceEndEvent()
    elif isinstance(value, str):
        yield _string(value)
    else:
        yield yaml.ScalarEvent(None, None, (True, True), json.dumps(value))


def _string(text: str) -> yaml.ScalarEvent:
    """Chooses the style of a string. libyaml falls back to quotes if that style cannot hold the text."""
    style: str | None
    if _UNUSUAL_BREAK.search(text) or text.startswith("\t"):
        style = '"'
    elif "\n" in text:
        style = "|"
    else:
        style = None if isinstance(scalars.plain(text), str) and not _AMBIGUOUS.fullmatch(text) else '"'
    return yaml.ScalarEvent(None, None, (True, True), str(text), style=style)
