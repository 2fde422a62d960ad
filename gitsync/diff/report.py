"""Turns findings into a Diff that is safe to show and bounded in size. Pure."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, takewhile
from typing import Any

from gitsync.diff.fields import ABSENT, Difference, differences, tidy
from gitsync.diff.finding import Finding
from gitsync.diff.masks import Mask
from gitsync.diff.own_names import OwnNames
from gitsync.diff.restarts import config_behind, restarts
from gitsync.model.desired import Desired
from gitsync.model.diff import Action, Diff, FieldDiff, ObjectDiff
from gitsync.model.field_paths import format_path
from gitsync.model.masking import Masking
from gitsync.model.objects import Json, Ref, without
from gitsync.model.problems import Problem
from gitsync.model.redact import printable
from gitsync.model.status import ErrorStatus
from gitsync.render.output import to_yaml

MOST_OBJECTS, MOST_FIELDS, MOST_ERRORS = 1000, 200, 100
LONGEST_VALUE, LONGEST_YAML, MOST_CHARACTERS = 20_000, 100_000, 4_000_000
_LINES_OF_CONTEXT = 3
# What is most worth a look comes first, and so is the last to be left out.
_ORDER: tuple[Action, ...] = ("held", "prune", "replace", "change", "hook", "create", "keep", "adopt")
_OTHER_TOOLS_MARKS = re.compile(
    r"(kustomize|helm)\.toolkit\.fluxcd\.io/.*|meta\.helm\.sh/.*|app\.kubernetes\.io/(managed-by|instance)"
    r"|argocd\.argoproj\.io/(tracking-id|instance|installation-id)"
)


@dataclass
class Findings:
    names: OwnNames
    declared: list[Desired]  # at either end, for the secrets in them
    secret_variables: Collection[str] = field(repr=False)
    objects: list[Finding] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    refused: dict[Ref, Finding] = field(default_factory=dict)  # the live objects that problems are about
    notes: list[str] = field(default_factory=list)
    masking: Masking = field(default_factory=Masking)

    @property
    def has_secrets(self) -> bool:
        return bool(self.masking.values or self.secret_variables)


def report(app: str, base: str | None, target: str | None, found: Findings) -> Diff:
    names = found.names
    mask = Mask(
        found.masking, found.secret_variables, found.declared, [*found.objects, *found.refused.values()]
    )
    judged = [_judged(finding, names) for finding in found.objects]
    listed = sorted(
        (finding for finding in judged if finding.action != "match"),
        key=lambda finding: (_ORDER.index(finding.action), finding.ref[2:], finding.ref),
    )
    changed = {names.ref(finding.ref) for finding in listed if finding.action in ("change", "replace")}
    objects: list[ObjectDiff] = []
    room = MOST_CHARACTERS
    for finding in listed[:MOST_OBJECTS]:
        reasons = filter(None, (finding.reason, config_behind(finding, names, changed)))
        objects.append(_shown(replace(finding, reason="; ".join(reasons)), names, mask))
        if (room := room - len(objects[-1].model_dump_json())) < 0:
            break

    def named(findings: Iterable[Finding]) -> list[str]:
        return [printable(str(names.ref(finding.ref))) for finding in findings]

    return Diff(
        app=app,
        base=base,
        target=target,
        matching=sum(finding.action in ("match", "adopt") for finding in judged),
        objects=objects,
        omitted=len(listed) - len(objects),
        counts=Counter(finding.action for finding in listed if finding.action != "match"),
        restarts=named(filter(restarts, listed)),
        replaced=named(finding for finding in listed if finding.action == "replace"),
        pruned=named(finding for finding in listed if finding.action == "prune"),
        held=named(finding for finding in listed if finding.action == "held"),
        notes=[mask.text(names.text(note)) for note in found.notes],
        errors=_errors(found, mask),
    )


def _judged(finding: Finding, names: OwnNames) -> Finding:
    before, after = (body and tidy(body) for body in (finding.before, finding.after))
    if finding.ref.name in names:  # it is gitsync that makes Kustomize's hashed config immutable
        before, after = (body and without(body, "immutable") for body in (before, after))
    finding = replace(finding, before=before, after=after)
    if finding.action != "change" or not (before and after):
        return finding
    if finding.adopting and all(map(_drops_a_tools_mark, differences(before, after))):
        return replace(finding, action="adopt")
    if finding.adopting:
        return replace(finding, reason=finding.reason or "it is adopted")
    return replace(finding, action="match") if before == after else finding


def _drops_a_tools_mark(difference: Difference) -> bool:
    path = difference.path
    is_mark = len(path) == 3 and path[0] == "metadata" and _OTHER_TOOLS_MARKS.fullmatch(str(path[2]))
    return bool(is_mark) and difference.after is ABSENT


def _shown(finding: Finding, names: OwnNames, mask: Mask) -> ObjectDiff:
    assert finding.action != "match"
    in_git = tuple(replace(item, body=names.within(item.body)) for item in finding.in_git)
    before, after = mask.pair(
        replace(
            finding, before=names.within(finding.before), after=names.within(finding.after), in_git=in_git
        )
    )
    found = list(islice(differences(before, after), MOST_FIELDS + 1)) if before and after else []
    whole = [(_spelt(each.before), _spelt(each.after)) for each in found[:MOST_FIELDS]]
    values = [_shortened(*pair) for pair in whole]
    texts = [to_yaml([body]) if body else None for body in (before, after)]
    is_large = any(len(text) > LONGEST_YAML for text in texts if text)
    group, kind, namespace, name = map(printable, names.ref(finding.ref))
    origin = finding.origin
    return ObjectDiff(
        group=group,
        kind=kind,
        namespace=namespace,
        name=name,
        file=printable(origin.file) if origin else None,
        line=origin.line if origin else None,
        action=finding.action,
        restarts=restarts(finding),
        reason=mask.text(names.text(finding.reason)) if finding.reason else None,
        fields=[
            FieldDiff(path=format_path(each.path), before=old, after=new)
            for each, (old, new) in zip(found, values, strict=False)
        ],
        before=None if is_large else texts[0],
        after=None if is_large else texts[1],
        truncated=is_large or len(found) > MOST_FIELDS or values != whole,
    )


def _spelt(value: Any) -> str | None:
    if value is ABSENT:
        return None
    if isinstance(value, dict | list) and value:
        nested: Json = value  # type: ignore[assignment]
        return to_yaml([nested])
    return value if isinstance(value, str) else json.dumps(value)


def _shortened(before: str | None, after: str | None) -> tuple[str | None, str | None]:
    """A long value keeps the part from its first changed line to its last."""
    if max(len(before or ""), len(after or "")) <= LONGEST_VALUE:
        return before, after
    old, new = (before or "").split("\n"), (after or "").split("\n")
    head = _needless_lines(old, new)
    tail = _needless_lines(old[head:][::-1], new[head:][::-1])

    def cut(lines: Sequence[str]) -> str:
        text = "\n".join(lines[head : len(lines) - tail])
        is_open = tail or len(text) > LONGEST_VALUE
        return ("…\n" if head else "") + text[:LONGEST_VALUE] + ("\n…" if is_open else "")

    return before and cut(old), after and cut(new)


def _needless_lines(old: Sequence[str], new: Sequence[str]) -> int:
    equal = takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False))
    return max(len(list(equal)) - _LINES_OF_CONTEXT, 0)


def _errors(found: Findings, mask: Mask) -> list[ErrorStatus]:
    problems = sorted(found.problems, key=lambda problem: (problem.file or "", problem.line or 0))
    errors = []
    for problem in problems[:MOST_ERRORS]:
        safe = mask.problem(problem, found.refused.get(problem.ref) if problem.ref else None)
        message = found.names.text(safe.message)[:LONGEST_VALUE]
        errors.append(
            ErrorStatus.of(replace(safe, message=message, ref=safe.ref and found.names.ref(safe.ref)))
        )
    if (more := len(problems) - MOST_ERRORS) > 0:
        errors.append(ErrorStatus.of(Problem(f"and {more} more errors")))
    return errors
