"""Which config an app's own Roles let its workloads write. Such config is state, not settings. Pure."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from gitsync.model import kinds
from gitsync.model.desired import Desired, DesiredSet
from gitsync.model.objects import Json, Ref, dicts, dig
from gitsync.model.pod_templates import account_of, pod_specs

_SERVICE_ACCOUNTS = "system:serviceaccounts"


class Grants:
    def __init__(self, declared: DesiredSet) -> None:
        # By user or group name: the namespace in which a rule holds ("" for all), and the rule.
        self._rules: dict[str, list[tuple[str, Json]]] = defaultdict(list)
        for ref, binding in declared.items():
            if ref.group_kind not in kinds.BINDINGS:
                continue
            kind, name = (str(dig(binding.body, "roleRef", key)) for key in ("kind", "name"))
            role = declared.get(Ref(ref.group, kind, ref.namespace if kind == kinds.ROLE.kind else "", name))
            rules = [(ref.namespace, rule) for rule in dicts(role and role.body.get("rules"))]
            for subject in dicts(binding.body.get("subjects")):
                who = str(subject.get("name"))
                if subject.get("kind") == kinds.SERVICE_ACCOUNT.kind:
                    who = _user(subject.get("namespace") or ref.namespace, who)
                self._rules[who] += rules

    def may_update(self, workload: Desired, config: Ref) -> bool:
        if not self._rules:
            return False
        namespace = config.namespace
        accounts = (account_of(spec) for _, spec in pod_specs(workload.body))
        names = [
            _SERVICE_ACCOUNTS,
            f"{_SERVICE_ACCOUNTS}:{namespace}",
            *(_user(namespace, a) for a in accounts),
        ]
        return any(
            scope in ("", namespace) and _allows_update(rule, config)
            for name in names
            for scope, rule in self._rules.get(name, ())
        )


def _user(namespace: str, account: str) -> str:
    return f"system:serviceaccount:{namespace}:{account}"


def _allows_update(rule: Json, config: Ref) -> bool:
    return (
        _lists(rule.get("apiGroups"), "", "*")
        and _lists(rule.get("resources"), f"{config.kind.lower()}s", "*")
        and _lists(rule.get("verbs"), "update", "patch", "*")
        and (not rule.get("resourceNames") or _lists(rule["resourceNames"], config.name))
    )


def _lists(values: Any, *wanted: str) -> bool:
    return isinstance(values, list) and any(value in values for value in wanted)
