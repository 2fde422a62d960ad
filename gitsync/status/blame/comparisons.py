"""The ways to tell whether two commits are alike in what is broken: by objects, by an error or by a file."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

from gitsync.apply.hashing.names import stem_of
from gitsync.model.field_paths import Item, parse_path
from gitsync.model.files import File
from gitsync.model.kinds import CONFIG, POD
from gitsync.model.objects import Json, Manifest, Ref, declared_ref, dig
from gitsync.model.pod_templates import pod_specs, required_objects
from gitsync.model.problems import Problem
from gitsync.model.redact import printable

# An object, its place among those of the same name, and the path of one of its fields.
Key = tuple[Any, ...]
_ABSENT = object()
_NAMED_FIELD = re.compile(r"(?:^|: |\[)(\.?[a-z]\w*[.\[]\S+): ")


@dataclass(frozen=True, eq=False)
class RenderedCommit:
    """An app at one commit. It can hold secrets, so nothing of it is shown or stored."""

    namespace: str
    files: Mapping[str, File]
    manifests: Sequence[Manifest] = ()
    problems: Sequence[Problem] = ()
    lacks_path: bool = False  # the app did not exist yet

    @cached_property
    def objects(self) -> Mapping[Ref, list[Manifest]]:
        found: dict[Ref, list[Manifest]] = {}
        for manifest in self.manifests:
            found.setdefault(declared_ref(manifest.body, self.namespace), []).append(manifest)
        return found

    def blob(self, file: str | None) -> str | None:
        return self.files[file].blob if file and file in self.files else None

    def find(self, name: str) -> Ref | None:
        """Finds the manifest of an object that the status names, which may be a hashed copy or a hook."""
        kind, *namespace, own_name = name.split("/")
        alike = [ref for ref in self.objects if ref.kind == kind and namespace in ([], [ref.namespace])]

        def is_made_from(ref: Ref) -> bool:
            if ref.group_kind in CONFIG:
                return stem_of(ref._replace(name=own_name)) == ref
            prefix = dig(self.objects[ref][0].body, "metadata", "generateName")
            return bool(prefix) and own_name.startswith(prefix)

        exact = [ref for ref in alike if printable(ref.name) == own_name]
        return next(iter(exact or filter(is_made_from, alike)), None)

    def needed_by(self, ref: Ref) -> set[Ref]:
        body = self.objects[ref][0].body
        specs = [body.get("spec") or {}] if ref.group_kind == POD else [spec for _, spec in pod_specs(body)]
        return {needed for spec in specs for needed in required_objects(spec, ref.namespace)}


class Likeness(Protocol):
    def is_same(self, other: RenderedCommit) -> bool | None:
        """Whether that commit is like the broken one. None if that cannot be told."""

    def narrowed(self, before: RenderedCommit) -> Likeness:
        """Compares only what differs from `before`, to follow one side of a merge."""


@dataclass(frozen=True)
class SameObjects:
    """Compares rendered objects, so a comment, a moved file or a neighbour in the file is no change."""

    broken: RenderedCommit
    refs: frozenset[Ref] | None  # None for all
    counts: Callable[[Key], bool] = lambda key: True
    field: str = ""  # as the error names it, if only that one counts

    def is_same(self, other: RenderedCommit) -> bool | None:
        return None if other.problems and not other.lacks_path else not self.differences(other)

    def narrowed(self, before: RenderedCommit) -> SameObjects:
        return replace(self, counts=self.differences(before).__contains__)

    def differences(self, other: RenderedCommit) -> set[Key]:
        refs = {*self.broken.objects, *other.objects} if self.refs is None else self.refs
        return {
            key
            for ref in refs
            for key in _differing(ref, self.broken.objects.get(ref, []), other.objects.get(ref, []))
            if self.counts(key)
        }

    def at_images(self) -> SameObjects:
        return replace(self, counts=lambda key: key[-1] == "image", field="an image")

    def at_field(self, ref: Ref, error: str) -> SameObjects | None:
        """Compares only the field that an error of the API server names, if the object has it."""
        if (match := _NAMED_FIELD.search(error)) is None:
            return None
        key: Key = (ref, 0)
        with suppress(ValueError, LookupError, TypeError):
            value: Any = self.broken.objects[ref][0].body
            for step in parse_path(match[1]):
                label, value = _item(value, step) if isinstance(step, Item) else (step, value[step])
                key = (*key, label)
            return replace(self, counts=lambda other: other[: len(key)] == key, field=match[1].lstrip("."))
        return None


@dataclass(frozen=True)
class SameError:
    """Looks for one error of the render, on any line and in a file that may have been renamed."""

    broken: RenderedCommit
    problem: Problem

    def is_same(self, other: RenderedCommit) -> bool | None:
        def is_in_its_file(problem: Problem) -> bool:
            is_renamed = problem.file not in self.broken.files and self.problem.file not in other.files
            return problem.file == self.problem.file or is_renamed

        wanted, near = gist(self.problem), list(filter(is_in_its_file, other.problems))
        if any(gist(problem) == wanted for problem in near):
            return True
        # An error in another file may have ended the render before it came to this one.
        file = self.problem.file
        blob = self.broken.blob(file)
        has_file = blob is None or file in other.files or SameFile(blob).is_same(other)
        may_be_hidden = other.problems and has_file and not near and not other.lacks_path
        return None if may_be_hidden else False

    def narrowed(self, before: RenderedCommit) -> SameError:
        return self


@dataclass(frozen=True)
class SameFile:
    """Compares a file's content, under any name. It is for what renders only against the cluster."""

    blob: str | None

    def is_same(self, other: RenderedCommit) -> bool | None:
        return any(file.blob == self.blob for file in other.files.values())

    def narrowed(self, before: RenderedCommit) -> SameFile:
        return self


def gist(problem: Problem) -> str:
    """An error's message without its file and the line numbers that tools put into it."""
    message = problem.message.replace(problem.file, "") if problem.file else problem.message
    return re.sub(r"(?i)(line |column |:)\d+", r"\1", message)


def _differing(ref: Ref, ours: Sequence[Manifest], theirs: Sequence[Manifest]) -> set[Key]:
    if [each.body for each in ours] == [each.body for each in theirs]:
        return set()

    def fields(manifests: Sequence[Manifest], *, second: bool = False) -> dict[Key, Any]:
        bodies = ((second and each.second_body) or each.body for each in manifests)
        return {key: value for n, body in enumerate(bodies) for key, value in _flattened(body, (ref, n))}

    def between(first: Mapping[Key, Any], second: Mapping[Key, Any]) -> set[Key]:
        return {key for key in {*first, *second} if first.get(key, _ABSENT) != second.get(key, _ABSENT)}

    generated = [between(fields(side), fields(side, second=True)) for side in (ours, theirs)]
    return between(fields(ours), fields(theirs)).difference(*generated)


def _flattened(value: Any, key: Key) -> Iterator[tuple[Key, Any]]:
    if value and isinstance(value, dict):
        for name, child in value.items():
            yield from _flattened(child, (*key, name))
    elif value and isinstance(value, list):
        yield key, (labels := _labels(value))  # the order counts too
        for label, child in zip(labels, value, strict=True):
            yield from _flattened(child, (*key, label))
    else:
        yield key, value


def _labels(items: list[Any]) -> list[str | int]:
    """Names the items of a list, so that one keeps its key when another is put before it."""
    names = [name for item in items if isinstance(name := dig(item, "name"), str)]
    return list(names) if len(set(names)) == len(items) else list(range(len(items)))


def _item(items: list[Json], step: Item) -> tuple[str | int, Any]:
    index = [str(dig(item, step.key)) for item in items].index(step.value) if step.key else int(step.value)
    return _labels(items)[index], items[index]
