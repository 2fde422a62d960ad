"""Acts as the kubeconfig's `as` user or as an app's account, with no more rights than that user has."""

from __future__ import annotations

import time
from collections.abc import Callable
from urllib.parse import quote

from gitsync.cluster.auth.kubeconfig_format import Impersonation
from gitsync.cluster.errors import ApiError
from gitsync.model.objects import Json, dig

ACCESS_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_SECONDS_TO_TRUST_A_REVIEW = 10.0

Headers = list[tuple[str, str]]


class Impersonator:
    """Kubernetes does not chain impersonation: it checks only the rights of the user who logged in.

    So an account replaces the `as` user only after the server has said that this user may impersonate it.
    """

    def __init__(self, base: Impersonation, review: Callable[[Json], Json]) -> None:
        """`review` posts an access review as the `as` user."""
        self._base = base
        self._review = review
        self._allowed_until: dict[str, float] = {}

    def headers(self, account: str | None) -> Headers:
        """`account` is a ServiceAccount's user name. Raises a 403 where it may not be impersonated."""
        if not account or account == self._base.name:
            return _headers(self._base)
        if self._base.name and time.monotonic() >= self._allowed_until.get(account, 0):
            self._require_right(account)
            self._allowed_until[account] = time.monotonic() + _SECONDS_TO_TRUST_A_REVIEW
        return [("Impersonate-User", account)]

    def _require_right(self, account: str) -> None:
        *_, namespace, name = account.split(":")
        right = {"verb": "impersonate", "resource": "serviceaccounts", "namespace": namespace, "name": name}
        body = {"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview"}
        if not dig(self._review(body | {"spec": {"resourceAttributes": right}}), "status", "allowed"):
            user = f"the kubeconfig acts as {self._base.name}"
            raise ApiError(403, f"{user}, who may not impersonate the ServiceAccount {namespace}/{name}")


def _headers(user: Impersonation) -> Headers:
    fields = [
        *((key, value) for key, value in (("User", user.name), ("Uid", user.uid)) if value),
        *(("Group", group) for group in user.groups),
        *((f"Extra-{quote(key, safe='')}", value) for key, values in user.extra.items() for value in values),
    ]
    # Python writes headers as Latin-1, and the server reads them as UTF-8.
    return [(f"Impersonate-{key}", value.encode().decode("latin-1")) for key, value in fields]
