"""Takes the suffixes off hashed names, so that config goes by its own name and no digest is shown."""

from __future__ import annotations

import re
from typing import Any

from gitsync.apply.hashing.names import SUFFIX_LENGTH
from gitsync.model.desired import DesiredSet
from gitsync.model.objects import Ref

_NAME = re.compile(r"[a-z0-9][-.a-z0-9]*[a-z0-9]")
_SUFFIXED = re.compile(rf"(.+)-[a-z0-9]{{{SUFFIX_LENGTH}}}")


def unsuffixed(name: str) -> str | None:
    match = _SUFFIXED.fullmatch(name)
    return match[1] if match else None


class OwnNames:
    def __init__(self, *desired_sets: DesiredSet) -> None:
        self._own = {
            ref.name: item.copy_of or unsuffixed(ref.name) or ref.name
            for desired in desired_sets
            for ref, item in desired.items()
            if item.collected
        }

    def __contains__(self, name: str) -> bool:
        return name in self._own

    def add(self, name: str, own: str) -> None:
        self._own[name] = own

    def ref(self, ref: Ref) -> Ref:
        return ref._replace(name=self._own.get(ref.name, ref.name))

    def text(self, text: str) -> str:
        if not self._own or "-" not in text:
            return text
        return _NAME.sub(lambda match: self._own.get(match[0], match[0]), text)

    def within(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.within(child) for key, child in value.items()}
        if isinstance(value, list):
            return [self.within(child) for child in value]
        return self.text(value) if isinstance(value, str) else value
