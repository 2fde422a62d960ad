"""Removes the parts of a manifest that are never sent, and rewrites others into one standard form."""

from __future__ import annotations

import base64
from collections.abc import Callable, Iterator

from gitsync.model import kinds
from gitsync.model.annotations import COPY_OF, LAST_APPLIED, SHARED_FIELDS
from gitsync.model.hooks import HOOK_RUN
from gitsync.model.objects import GroupKind, Json, ValuePath, dig, group_kind_of, with_value, without

_SERVER_SET = frozenset(
    {
        *("uid", "resourceVersion", "generation", "selfLink", "managedFields"),
        *("creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"),
    }
)
# An exported manifest has them. Last-applied can hold Secret values.
_CONTROLLER_SET = frozenset(
    {
        LAST_APPLIED,
        COPY_OF,
        HOOK_RUN,
        SHARED_FIELDS,
        "deployment.kubernetes.io/revision",
        "deprecated.daemonset.template.generation",
    }
)
_CA_PLACEHOLDERS = ("", "Cg==", "\n", None)
_CONFIG_FIELDS = ("data", "stringData", "binaryData")


def normalise(body: Json) -> Json:
    """Applies the rules in _RULES. The body must have no `config_mistakes`."""
    kind = group_kind_of(body)
    for applies, rule in _RULES:
        if applies(kind):
            body = rule(body)
    return body


def config_mistakes(body: Json) -> Iterator[tuple[str, str, ValuePath]]:
    """Validates a ConfigMap's or Secret's data here, because the server's errors would quote the values."""
    kind = group_kind_of(body)
    for field in _CONFIG_FIELDS if kind in kinds.CONFIG else ():
        values = body.get(field)
        if not isinstance(values, dict | None):
            yield f"{field} must be a map", "write `key: value` lines under it", (field,)
            continue
        for key, value in (values or {}).items():
            if not isinstance(value, str | None):
                yield (
                    f"the value of {field}.{key} must be text",
                    "put it in quotes, or in a `|` block",
                    (field, key),
                )
            elif field == _encoded_field(kind) and _canonical_base64(value or "") is None:
                plain_field = "stringData" if kind == kinds.SECRET else "data"
                fix = f"encode it, or move it to {plain_field}"
                yield f"the value of {field}.{key} is not base64", fix, (field, key)


def _drop_status_and_empty_sections(body: Json) -> Json:
    return {key: value for key, value in body.items() if key != "status" and value is not None}


def _drop_server_set_and_empty_metadata(body: Json) -> Json:
    annotations = body["metadata"].get("annotations") or {}
    kept = {key: value for key, value in annotations.items() if key not in _CONTROLLER_SET}
    fields = {**body["metadata"], "annotations": kept}.items()
    return {**body, "metadata": {key: value for key, value in fields if value and key not in _SERVER_SET}}


def _drop_ca_placeholders(body: Json) -> Json:
    def drop(holder: Json, *path: str) -> Json:
        is_placeholder = isinstance(holder, dict) and dig(holder, *path) in _CA_PLACEHOLDERS
        return without(holder, *path) if is_placeholder else holder

    if isinstance(webhooks := body.get("webhooks"), list):
        return {**body, "webhooks": [drop(hook, "clientConfig", "caBundle") for hook in webhooks]}
    return drop(drop(body, "spec", "caBundle"), "spec", "conversion", "webhook", "clientConfig", "caBundle")


def _drop_aggregated_rules(body: Json) -> Json:
    return without(body, "rules") if body.get("aggregationRule") else body


def _normalise_data_values(body: Json) -> Json:
    encoded_field = _encoded_field(group_kind_of(body))
    for field in _CONFIG_FIELDS:
        if values := body.get(field):
            spell = _canonical_base64 if field == encoded_field else str
            body = with_value(body, (field,), {key: spell(value or "") for key, value in values.items()})
    return body


def _send_string_data_as_data(body: Json) -> Json:
    # The server does not track stringData, so a key dropped from it would stay for ever.
    encoded = {
        key: base64.b64encode(text.encode()).decode() for key, text in body.get("stringData", {}).items()
    }
    data = {**body.get("data", {}), **encoded}
    return {**without(body, "stringData"), **({"data": data} if data else {})}


def _encoded_field(kind: GroupKind) -> str:
    return "data" if kind == kinds.SECRET else "binaryData"


def _canonical_base64(text: str) -> str | None:
    try:
        raw = base64.b64decode(text.replace("\n", "").replace("\r", ""), validate=True)
    except ValueError:
        return None
    return base64.b64encode(raw).decode()


_RULES: tuple[tuple[Callable[[GroupKind], bool], Callable[[Json], Json]], ...] = (
    (lambda kind: True, _drop_status_and_empty_sections),
    (lambda kind: True, _drop_server_set_and_empty_metadata),
    (lambda kind: kind in kinds.ADMISSION or kind in (kinds.CRD, kinds.API_SERVICE), _drop_ca_placeholders),
    (lambda kind: kind == kinds.CLUSTER_ROLE, _drop_aggregated_rules),
    (lambda kind: kind in kinds.CONFIG, _normalise_data_values),
    (lambda kind: kind == kinds.SECRET, _send_string_data_as_data),
)
