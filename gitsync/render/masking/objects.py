"""Works out what to mask in a render's objects, and which text stays readable."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from gitsync.model.decrypted import KeyPath, Masking
from gitsync.model.kinds import CRD
from gitsync.model.objects import Json, Manifest, dicts, dig, group_kind_of
from gitsync.model.redact import MASK, SHORTEST_MASKED_EVERYWHERE, Redactor
from gitsync.render.masking.comparison import Comparison, Decoys, Dependence, UnencryptedWords
from gitsync.render.sops.placeholders import decoded
from gitsync.render.state import RenderState

_POD_SPECS = (("spec",), ("spec", "template", "spec"), ("spec", "jobTemplate", "spec", "template", "spec"))


class _Compared(NamedTuple):
    manifest: Manifest  # kept alive, so that its id stays its own
    match: Manifest | None
    dependence: Dependence


class SecretTracer:
    """Finds what to mask in one app. It reuses its previous results for the objects of unchanged files."""

    def __init__(self) -> None:
        self._compared: dict[int, _Compared] = {}
        self._containers: dict[int, tuple[Manifest, tuple[str, ...]]] = {}

    def masking(self, state: RenderState, built: Sequence[Manifest], decoys: Decoys) -> Masking:
        """Compares the two renders. Neither has variables filled in, because those may come from a Secret."""
        secrets = state.sops.secrets
        results = self._compare(state, built, decoys) if secrets else []
        fields = {key: shown for result in results for key, shown in result.dependence.fields.items()}
        fields |= _substituted(fields, state.substituted)
        derived = (text for result in results for text in result.dependence.derived)
        values = secrets.union(text for text in derived if len(text) >= SHORTEST_MASKED_EVERYWHERE)
        # A CRD's descriptions have nearly every English word.
        unencrypted = {
            text
            for result in results
            if group_kind_of(result.manifest.body) != CRD
            for text in result.dependence.unencrypted
        }
        candidates = Redactor.of([*values, *filter(None, map(decoded, secrets))])
        # The comparison proves nothing about a secret that the other render had too.
        public = candidates.found_in("\0".join(unencrypted)) - secrets.intersection(decoys.secrets)
        containers = self._containers_in(built)
        public |= containers & unencrypted if secrets else containers
        return Masking(frozenset(values), fields, frozenset(public))

    def _containers_in(self, built: Sequence[Manifest]) -> set[str]:
        known = self._containers.get
        self._containers = {id(m): known(id(m)) or (m, tuple(_containers(m.body))) for m in built}
        return {text for _, texts in self._containers.values() for text in texts}

    def _compare(self, state: RenderState, built: Sequence[Manifest], decoys: Decoys) -> list[_Compared]:
        pairs = list(_paired(built, decoys.manifests))
        renamed = {_name(one): _name(other) for one, other in pairs if other and _name(one) != _name(other)}
        comparison = Comparison(state.sops.secrets, decoys.secrets, renamed, UnencryptedWords(state).explain)
        last, self._compared = self._compared, {}
        for manifest, match in pairs:
            result = last.get(id(manifest))
            if not (result and match and result.match is match):
                result = _Compared(
                    manifest, match, comparison.of(manifest.body, match.body if match else None)
                )
            self._compared[id(manifest)] = result
        return list(self._compared.values())


def names_in(manifests: Iterable[Manifest]) -> set[str]:
    """The objects' names and namespaces. Status shows them, so masking one would reveal it is a secret."""
    metadata = [manifest.body["metadata"] for manifest in manifests]
    return {each["name"] for each in metadata} | {each.get("namespace") or "" for each in metadata}


def _containers(body: Json) -> Iterator[str]:
    """The names and images that messages about Pods quote."""
    for spec in (dig(body, *path) for path in _POD_SPECS) if "spec" in body else ():
        for container in (*dicts(dig(spec, "containers")), *dicts(dig(spec, "initContainers"))):
            yield from (text for key in ("name", "image") if isinstance(text := container.get(key), str))


def _paired(
    built: Sequence[Manifest], with_decoys: Sequence[Manifest]
) -> Iterator[tuple[Manifest, Manifest | None]]:
    """Pairs the objects of both renders: by identity, or by order, as a name can hold a secret's hash."""
    by_identity = {_identity(other): other for other in with_decoys}
    rest: dict[tuple[str, str], list[Manifest]] = defaultdict(list)
    unmatched = []
    for manifest in built:
        if other := by_identity.pop(_identity(manifest), None):
            yield manifest, other
        else:
            unmatched.append(manifest)
    for other in by_identity.values():
        rest[other.origin.file, other.body["kind"]].append(other)
    for manifest in unmatched:
        others = rest[manifest.origin.file, manifest.body["kind"]]
        yield manifest, others.pop(0) if others else None


def _identity(manifest: Manifest) -> tuple[str | None, ...]:
    body = manifest.body
    return body["apiVersion"], body["kind"], body["metadata"].get("namespace"), _name(manifest)


def _name(manifest: Manifest) -> str:
    return str(manifest.body["metadata"]["name"])


def _substituted(
    fields: Mapping[tuple[KeyPath, str], str], changed: Mapping[str, str]
) -> dict[tuple[KeyPath, str], str]:
    """The same fields with their variables filled in."""
    result = {}
    for (path, text), shown in fields.items() if changed else ():
        filled = changed.get(text, text)
        if filled != text:
            old, masked, new = (each.split("\n") for each in (text, shown, filled))
            lines = zip(old, masked, new, strict=True) if len(old) == len(masked) == len(new) else None
            shown = "\n".join(now if was == seen else seen for was, seen, now in lines) if lines else MASK
        result[tuple(changed.get(key, key) for key in path), filled] = shown
    return result
