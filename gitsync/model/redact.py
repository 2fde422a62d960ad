"""Masks secrets. Every message, log line, Event and record passes through here."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from gitsync.model.objects import Json
from gitsync.model.problems import Problem

MASK = "***"
# A key or a line that suggests a credential.
CREDENTIAL = re.compile(r"passw|secret(?!Name|Ref|Key)|token|credential|(api|access|private).?key", re.I)
_PUBLIC_IN_SECRETS = ("apiVersion", "kind", "metadata", "type", "immutable")
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")
_LAST_APPLIED = re.compile(r"(last-applied-configuration\W{1,6})\{.*")
_CONTROL_CHARACTERS = re.compile(
    r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
# Masking "1" or "on" everywhere would garble each message, and the gaps would reveal the value.
SHORTEST_MASKED_EVERYWHERE = 4
_SHORTEST_MASKED_INSIDE_WORDS = 8


class _SecretGroup(NamedTuple):
    secrets: frozenset[str]
    public: str


class Redactor:
    """Masks known secrets. They are kept in named groups, so that an app's next commit replaces them.

    A secret that is also public text, such as a name, is not masked, because the gap would reveal it.
    """

    def __init__(self) -> None:
        self._groups: dict[str, _SecretGroup] = {}

    @classmethod
    def of(cls, secrets: Iterable[str], public: Iterable[str] = ()) -> Redactor:
        redactor = cls()
        redactor.remember("", secrets, public)
        return redactor

    def remember(self, group: str, secrets: Iterable[str], public: Iterable[str] = ()) -> None:
        """Replaces a group's secrets. A secret of any group stays readable if it is part of `public`."""
        forms = frozenset(form for secret in secrets for form in _spellings(secret))
        if any(entry := _SecretGroup(forms, "\0".join(public))):
            self._groups[group] = entry
        else:  # an empty group would still slow down every call
            self._groups.pop(group, None)

    def text(self, text: str, *, shortest: int = SHORTEST_MASKED_EVERYWHERE) -> str:
        return _without_embedded_secrets(self.mask(text, shortest=shortest))

    def mask(self, text: str, *, shortest: int = SHORTEST_MASKED_EVERYWHERE) -> str:
        """Hides the known secrets, and changes nothing else."""
        found = self._parts_of(text)
        return _masked(text, (each for each in found if len(each) >= shortest and not self.is_public(each)))

    def found_in(self, text: str) -> set[str]:
        """The known secrets that occur in `text`, as they are spelled there."""
        return {each for each in self._parts_of(text) if _occurs(each, text)}

    def _parts_of(self, text: str) -> set[str]:
        """Like `found_in`, but includes short secrets inside a word, which may be next to another secret."""
        return {each for group in list(self._groups.values()) for each in group.secrets if each in text}

    def is_public(self, secret: str) -> bool:
        return any(_occurs(secret, group.public) for group in list(self._groups.values()))

    def problem(self, problem: Problem) -> Problem:
        if problem.ref and problem.ref.kind == "Secret":
            # The server may quote any of its values, so only its own name and namespace stay readable.
            names = f"{problem.ref.namespace}\0{problem.ref.name}"
            found = (each for each in self._parts_of(problem.message) if not _occurs(each, names))
            message = _without_embedded_secrets(_masked(problem.message, found))
        else:
            message = self.text(problem.message)
        return replace(
            problem,
            message=message,
            fix=problem.fix and self.text(problem.fix),
            file=problem.file and printable(problem.file),
        )


REDACTOR = Redactor()


def printable(text: str) -> str:
    """Escapes control characters except the newline, so that text from Git cannot control a terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def without_credentials(url: str) -> str:
    """Removes a password or an HTTP user name from a URL. An SSH user name is part of the address."""
    if url.startswith(("ssh://", "git+ssh://")):
        return re.sub(r"(?<=://)([^/:@]*):[^/]*@", r"\1@", url)
    return re.sub(r"(?<=://)[^/]*@", "", url, count=1)


def resembles_secret(body: Json) -> bool:
    """Whether the object is a Secret, even if its kind or group is misspelled."""
    return body["kind"].lower() == "secret" or "stringData" in body


def secret_values(secret: Json) -> Iterator[str]:
    """Yields every value of a Secret, both encoded and decoded, even if it has the wrong type."""
    yield from _scalars(secret.get("stringData"))
    for encoded in _scalars(secret.get("data")):
        yield encoded
        with suppress(ValueError):
            yield base64.b64decode(encoded).decode(errors="replace")


def masked_secret(secret: Json) -> Json:
    def masked(values: Any) -> Any:
        return dict.fromkeys(values, MASK) if isinstance(values, dict) else MASK

    return {key: value if key in _PUBLIC_IN_SECRETS else masked(value) for key, value in secret.items()}


def _occurs(secret: str, text: str) -> bool:
    if secret not in text:
        return False
    return len(secret) >= _SHORTEST_MASKED_INSIDE_WORDS or re.search(_whole_word(secret), text) is not None


def _masked(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_MASKED_INSIDE_WORDS:
            text = text.replace(secret, MASK)
        else:
            text = re.sub(_whole_word(secret), MASK, text)
    return text


def _whole_word(secret: str) -> str:
    return rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])"


def _without_embedded_secrets(text: str) -> str:
    """Masks URL credentials and last-applied annotations, and escapes control characters."""
    return printable(_URL_CREDENTIALS.sub(f"{MASK}@", _LAST_APPLIED.sub(rf"\1{MASK}", text)))


def _scalars(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _scalars(item)
    elif value is not None:
        yield value if isinstance(value, str) else json.dumps(value)


def _spellings(secret: str) -> set[str]:
    """The ways in which a server or a tool may quote a value."""
    forms = {
        secret,
        secret.strip(),
        json.dumps(secret)[1:-1],
        json.dumps(secret, ensure_ascii=False)[1:-1],
        base64.b64encode(secret.encode(errors="replace")).decode(),
    }
    lines = (line.strip() for line in secret.splitlines())
    forms.update(line for line in lines if len(line) >= _SHORTEST_MASKED_INSIDE_WORDS)
    return {form for form in forms if form.strip()}
