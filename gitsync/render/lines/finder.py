"""Chooses the file that sets a field: the object's own, a Kustomize patch, or a chart's values."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from gitsync.model.files import File, Tree
from gitsync.model.limits import Limits
from gitsync.model.objects import Json, Origin, ValuePath
from gitsync.model.problems import Failure
from gitsync.render.lines.documents import in_own_file, value_at
from gitsync.render.lines.overrides import overrides_in
from gitsync.render.lines.templates import in_template
from gitsync.render.parse.document import ParsedDocument
from gitsync.render.parse.reader import documents_in


class FieldLines:
    """One app's FieldFinder. It reads and parses files again on demand, so a render records no lines."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._lock = threading.Lock()
        self._tree: weakref.ref[Tree] | None = None
        self._inputs: Mapping[str, File] = {}
        self._is_plain = True
        self._contents: dict[str, bytes] = {}
        self._parsed: dict[str, list[ParsedDocument]] = {}

    def read_from(self, tree: Tree, inputs: Mapping[str, File], *, is_plain: bool) -> None:
        """Names the files of the latest render. `is_plain` means that neither Kustomize nor Helm ran."""
        with self._lock:
            self._tree = weakref.ref(tree)  # a tree pins its commit in the cache
            self._inputs, self._is_plain, self._contents, self._parsed = inputs, is_plain, {}, {}

    def __call__(self, origin: Origin, body: Json, path: ValuePath) -> Origin:
        """Returns where the field is written, or `origin` if that cannot be known."""
        if not path:
            return origin
        with self._lock, suppress(Failure):  # an unreadable file must not replace the error that is shown
            if tree := self._tree and self._tree():
                return self._find(tree, origin, body, path) or origin
        return origin

    def _find(self, tree: Tree, origin: Origin, body: Json, path: ValuePath) -> Origin | None:
        value = value_at(body, path)
        if self._read(tree, [origin.file]):
            written = in_own_file(self._documents(origin.file), origin.line, body, path)
            if written and (self._is_plain or written.agrees_with(value)):
                return origin._replace(line=written.line)
            if not written and (line := in_template(self._contents[origin.file], origin.line, path, value)):
                return origin._replace(line=line)
        if self._is_plain:
            return None
        found = sorted(set(self._overrides(tree, body, path, value)), reverse=True)
        is_unique = len(found) == 1 or (len(found) > 1 and found[0][0] > found[1][0])
        return found[0][1] if is_unique else None

    def _overrides(self, tree: Tree, body: Json, path: ValuePath, value: Any) -> Iterator[tuple[int, Origin]]:
        """Yields each place that may set the field, with the number of its keys that match."""
        key = [step for step in path if isinstance(step, str)][-1].encode(errors="replace")
        for name in self._read(tree, list(self._inputs)):
            for document in self._documents(name) if key in self._contents[name] else ():
                for likeness, line in overrides_in(document, body, path, value, self._limits):
                    yield likeness, Origin(name, line)

    def _read(self, tree: Tree, names: list[str]) -> list[str]:
        """Reads those of the files that were inputs of the render, and returns their names."""
        inputs = (self._inputs[name] for name in names if name in self._inputs)
        files = [file for file in inputs if file.kind == "file" and file.size <= self._limits.file_bytes]
        if unread := [file for file in files if file.path not in self._contents]:
            self._contents.update(zip((file.path for file in unread), tree.read(unread), strict=True))
        return [file.path for file in files]

    def _documents(self, name: str) -> list[ParsedDocument]:
        if name not in self._parsed:
            found = documents_in(self._contents[name], self._limits, every_field=True)
            self._parsed[name] = [each for each in found if isinstance(each, ParsedDocument)]
        return self._parsed[name]
