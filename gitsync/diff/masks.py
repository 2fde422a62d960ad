"""Masks secrets in both versions of an object, and still shows where the versions differ.

A live object can hold a secret that neither commit has, such as an old password.
If that is possible, a live value is shown only if Git has it too.
"""

from __future__ import annotations

import base64
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import filterfalse
from typing import Any

from gitsync.diff.fields import ABSENT, counterpart_in
from gitsync.diff.findings import Finding, Findings
from gitsync.model import kinds
from gitsync.model.decrypted import KEYS, KeyPath, as_text, child_path
from gitsync.model.desired import Desired
from gitsync.model.field_paths import values_at
from gitsync.model.objects import Json, leaves
from gitsync.model.problems import Problem
from gitsync.model.redact import (
    CREDENTIAL,
    MASK,
    REDACTOR,
    Redactor,
    printable,
    resembles_secret,
    secret_values,
)
from gitsync.render.sops.formats import is_ciphertext

_IDENTITY = frozenset({("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace")})
_PUBLIC_IN_SECRETS = ("metadata", "type", "immutable")
_FREE_TEXT = frozenset({"data", "binaryData", "annotations", "value", "args", "command"})
_NAMES = ("image", "name")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{6,}={0,2}")


@dataclass(frozen=True)
class _MaskRules:
    is_secret: bool
    is_custom: bool
    in_git: Collection[str] | None  # every line of every value; None where both versions are Git's
    in_doubt: bool


class Mask:
    """Masks one diff. The secrets that it learns are not added to the global redactor."""

    def __init__(self, found: Findings) -> None:
        self._masking = masking = found.masking
        public = Redactor.of((), masking.public)
        self._hidden = {*found.secret_variables, *filterfalse(public.is_public, masking.values)}
        versions: list[tuple[Json, Iterable[Desired]]] = [(item.body, [item]) for item in found.declared]
        for finding in (*found.objects, *found.refused.values()):
            versions += [(body, finding.in_git) for body in (finding.before, finding.after) if body]
        self._hidden.update(value for body, in_git in versions for value in _random_values(body, in_git))
        self._hidden.discard("")
        self._of_hidden = Redactor.of(self._hidden)
        secrets = (value for body, _ in versions if resembles_secret(body) for value in secret_values(body))
        self._of_all = Redactor.of({*self._hidden, *secrets}, masking.public)
        self.text = cache(lambda text: REDACTOR.text(self._of_all.mask(text)))
        self._key = cache(lambda key: printable(self._of_hidden.mask(key)))

    def pair(self, finding: Finding) -> tuple[Json | None, Json | None]:
        rules, before, after = self._rules_for(finding), finding.before, finding.after
        return (
            before and self._walk(before, after or ABSENT, (), rules, "before"),
            after and self._walk(after, before or ABSENT, (), rules, "after"),
        )

    def problem(self, problem: Problem, about: Finding | None) -> Problem:
        """Masks a problem like the live object that it is about, because the server may quote that object."""
        if about and (live := about.before):
            shown = set(_lines(self._walk(live, ABSENT, (), self._rules_for(about), "before")))
            quoted = Redactor.of(set(_lines(live)) - shown, self._masking.public)
            problem = replace(problem, message=quoted.mask(self._of_all.mask(problem.message)))
        return self._of_all.problem(problem)

    def _rules_for(self, finding: Finding) -> _MaskRules:
        is_secret = any(resembles_secret(body) for body in (finding.before, finding.after) if body)
        lines = {line for item in finding.in_git for line in _lines(item.body)}
        in_doubt = finding.is_live and (
            is_secret
            or finding.may_hold_old_secrets
            or any(item.random_fields for item in finding.in_git)
            or any(self._has_encrypted(item.body, ()) for item in finding.in_git)
            or any(map(is_ciphertext, lines))  # another tool may have applied it decrypted
            or any(line in self._hidden or self._of_hidden.mask(line) != line for line in lines)
        )
        is_custom = kinds.is_custom(finding.ref.group_kind)
        return _MaskRules(is_secret, is_custom, lines if finding.is_live else None, in_doubt)

    def _has_encrypted(self, value: Any, path: KeyPath) -> bool:
        if not self._masking.fields:
            return False
        if isinstance(value, dict):
            return any(self._has_encrypted(item, child_path(path, value, key)) for key, item in value.items())
        if isinstance(value, list):
            return any(self._has_encrypted(item, path) for item in value)
        return self._masking.shown(path, value) is not None

    def _walk(self, value: Any, other: Any, path: KeyPath, rules: _MaskRules, side: str) -> Any:
        if isinstance(value, dict):
            others = other if isinstance(other, dict) else {}
            return {
                self._key(self._masking.shown((*path, KEYS), key) or key): self._walk(
                    child, others.get(key, ABSENT), child_path(path, value, key), rules, side
                )
                for key, child in value.items()
            }
        if isinstance(value, list):
            pairs = ((item, counterpart_in(other, item, index)) for index, item in enumerate(value))
            return [self._walk(*pair, path, rules, side) for pair in pairs]
        shown = self._leaf(value, other, path, rules)
        is_comparable = other is not ABSENT and not isinstance(other, dict | list)
        if is_comparable and other != value and shown == self._leaf(other, value, path, rules):
            return f"{shown} ({side})"
        return shown

    def _leaf(self, value: Any, other: Any, path: KeyPath, rules: _MaskRules) -> Any:
        if path in _IDENTITY:
            return printable(str(value))
        if rules.is_secret and path[0] not in _PUBLIC_IN_SECRETS:
            return MASK
        if value is None or isinstance(value, bool):
            return value
        text = as_text(value)
        if text in self._hidden or self._encodes_a_secret(text):
            return MASK
        if shown := self._masking.shown(path, value):
            return self.text(self._of_hidden.mask(shown))
        if rules.in_git is not None:
            known, is_suspect = rules.in_git, self._is_suspect
            text = "\n".join(
                MASK if line not in known and is_suspect(line, value, other, path, rules) else line
                for line in text.split("\n")
            )
        return self.text(self._of_hidden.mask(text)) if isinstance(value, str) or text == MASK else value

    def _is_suspect(self, line: str, value: Any, other: Any, path: KeyPath, rules: _MaskRules) -> bool:
        """Returns whether a line that only the cluster has could be a secret."""
        if not line.strip():
            return False
        is_scalar = isinstance(other, str | int | float)
        if is_scalar and (as_text(other) in self._hidden or self._masking.shown(path, other)):
            return True
        if isinstance(other, str) and is_ciphertext(other) and not is_ciphertext(line):
            return True
        if not isinstance(value, str):
            return False
        if "annotations" in path and value.startswith("{"):  # other tools keep whole manifests there
            return True
        if rules.is_custom or not _FREE_TEXT.isdisjoint(path):
            return rules.in_doubt or CREDENTIAL.search(" ".join([*path[-2:], line])) is not None
        return rules.in_doubt and value != other and path[-1] not in _NAMES

    def _encodes_a_secret(self, text: str) -> bool:
        if len(text) % 4 or not _BASE64.fullmatch(text):
            return False
        decoded = base64.b64decode(text).decode(errors="replace")
        return self._of_all.mask(decoded) != decoded


def _lines(body: Json) -> Iterator[str]:
    return (line for _, leaf in leaves(body) for line in as_text(leaf).split("\n"))


def _random_values(body: Json, versions: Iterable[Desired]) -> Iterator[str]:
    for path in (path for item in versions for path in item.random_fields):
        for _, leaf in leaves(list(values_at(body, path))):
            if leaf is not None and not isinstance(leaf, bool):
                yield as_text(leaf)
