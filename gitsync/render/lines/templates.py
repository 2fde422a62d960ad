"""Finds a field in a Helm template. That is not YAML yet, so only the indentation is read."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from gitsync.model.decrypted import as_text
from gitsync.model.objects import ValuePath

_ENTRY = re.compile(r"""(?P<indent>[ -]*)["']?(?P<key>[^\s"'#{:]+)["']?:(?:\s+(?P<text>.*))?""")


def in_template(content: bytes, first_line: int, path: ValuePath, value: Any) -> int | None:
    """The line of a field of the object that starts at `first_line`, if only one line can have made it."""
    keys = [step for step in path if isinstance(step, str)]
    entries = _entries(content.decode(errors="replace").split("\n"), first_line)
    lines = [line for line, found, text in entries if found == keys and _may_give(text, value)]
    return lines[0] if len(lines) == 1 else None


def _entries(lines: list[str], first_line: int) -> Iterator[tuple[int, list[str], str]]:
    """Yields each `key: text` up to the end of the document, with its line and all keys that lead to it."""
    parents: list[tuple[int, str]] = []
    for number, line in enumerate(lines[first_line - 1 :], first_line):
        if line.startswith("---") and parents:
            return
        if entry := _ENTRY.fullmatch(line.rstrip()):
            indent = len(entry["indent"])
            parents = [*(parent for parent in parents if parent[0] < indent), (indent, entry["key"])]
            yield number, [key for _, key in parents], entry["text"] or ""


def _may_give(text: str, value: Any) -> bool:
    if "{{" in text or "${" in text or isinstance(value, dict | list):
        return True
    return text.partition(" #")[0].strip().strip("\"'") == as_text(value)
