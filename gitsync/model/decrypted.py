"""What to mask in an app's objects and messages because it was encrypted, and what to leave readable."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

# The keys that lead to a value. List positions are left out, since the server may change them.
KeyPath = tuple[str, ...]
# Ends the path of a map to mean its keys, and not their values.
KEYS = "\0keys"


@dataclass(frozen=True, repr=False)
class Masking:
    values: frozenset[str] = frozenset()  # decrypted, or made from a decrypted value
    fields: Mapping[tuple[KeyPath, str], str] = field(default_factory=dict)  # where they are: what to show
    public: frozenset[str] = frozenset()  # names and unencrypted text, masked only in those fields

    def __or__(self, other: Masking) -> Masking:
        return Masking(
            self.values | other.values, {**self.fields, **other.fields}, self.public | other.public
        )

    def shown(self, path: KeyPath, value: Any) -> str | None:
        """Returns what to show in place of a value at `path`, or None if it is not secret."""
        return self.fields.get((path, as_text(value))) if self.fields else None


def child_path(path: KeyPath, parent: Mapping[str, Any], key: str) -> KeyPath:
    """Returns the path of `parent[key]`. For a name and value pair, as in `env`, it includes the name."""
    is_variable = "name" in parent and "value" in parent
    return (*path, str(parent["name"]), key) if is_variable else (*path, key)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
