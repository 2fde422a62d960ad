"""Recognises the values that a render with no keys and no cluster could not know."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from gitsync.model.annotations import annotation_mistakes
from gitsync.model.decrypted import as_text
from gitsync.model.kinds import CONFIG
from gitsync.model.objects import Json, Manifest, Rendered, group_kind_of, with_value
from gitsync.model.redact import Redactor


class UnknownValues:
    """Holds a keyless render's placeholders, what a tool made of them, and its unset variables."""

    def __init__(self, rendered: Rendered, others: Iterable[str] = (), *, keeps_unset: bool = False) -> None:
        self._placeholders = Redactor.of([*rendered.secrets, *rendered.masking.values, *others])
        unset = (name for name, value in rendered.variables.items() if value is None and keeps_unset)
        self._references = [f"${{{name}}}" for name in unset]

    def __contains__(self, value: Any) -> bool:
        if value is None or isinstance(value, bool | dict | list):
            return False
        text = as_text(value)
        return self.has_variable(text) or bool(self._placeholders.found_in(text))

    def has_variable(self, text: str) -> bool:
        return any(reference in text for reference in self._references)

    def excused(self, manifest: Manifest) -> Manifest:
        """Removes each unknown value that gitsync's own rules would refuse, since the real one may pass."""
        body = manifest.body
        if annotations := body["metadata"].get("annotations"):
            kept = {key: text for key, text in annotations.items() if not self._is_refused(key, text)}
            body = with_value(body, ("metadata", "annotations"), kept)
        for field in ("data", "binaryData") if group_kind_of(body) in CONFIG else ():
            if isinstance(values := body.get(field), dict):
                body = {**body, field: self._without_variables(values)}
        return replace(manifest, body=body)

    def _is_refused(self, key: str, text: str) -> bool:
        return any(annotation_mistakes({"annotations": {key: text}})) and text in self

    def _without_variables(self, values: Json) -> Json:
        """A placeholder is valid base64, but a variable's name is not."""
        return {key: "" if self.has_variable(as_text(value)) else value for key, value in values.items()}
