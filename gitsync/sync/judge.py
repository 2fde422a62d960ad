"""Judges a hook, or an object that a wave waits for. It asks the server, since a watch may lag."""

from __future__ import annotations

from functools import partial

from gitsync.cluster.client import Cluster, version_of
from gitsync.cluster.errors import ApiError, suppress_status
from gitsync.config import AppSpec
from gitsync.health.checks import Checks
from gitsync.health.fields import is_deleting, kind_of, text
from gitsync.health.pods import awaited_config, workloads_of
from gitsync.health.revisions import template_of
from gitsync.health.rules import assess, assess_hook
from gitsync.model.desired import Desired
from gitsync.model.health import Verdict
from gitsync.model.kinds import EVENT, JOB, POD
from gitsync.model.objects import Json, Ref, dig, has_ended


class ReleaseJudge:
    def __init__(self, app: AppSpec, cluster: Cluster) -> None:
        self._cluster = cluster
        self._checks = Checks(app.health_checks)
        self._grace = app.grace_periods

    def __call__(self, body: Json) -> Verdict:
        """A waiting release asks often, so the Pods are read only when the wait would end."""
        declares_status = self._cluster.declares_status(kind_of(body), body)
        judge = partial(assess, body, checks=self._checks, grace=self._grace, declares_status=declares_status)
        verdict = judge()
        if has_ended(body) and verdict.health == "Degraded":
            verdict = judge(self._pods_of(body))  # only a Pod says why a Job failed
        elif not has_ended(body) and verdict.health == "Healthy":
            # Between two crashes, a workload's own status says that it is available.
            with_pods = judge(self._pods_of(body))
            return verdict if with_pods.health == "Healthy" else Verdict("Progressing", with_pods.reason)
        # An error that the operator may get past fails the release only at healthTimeout.
        return Verdict("Progressing", verdict.reason) if verdict.qualifier == "may recover" else verdict

    def why_stuck(self, hook: Desired) -> Verdict | None:
        """Returns what keeps a hook from ending. None if it has ended, or is only starting or running."""
        cluster, ref = self._cluster, hook.ref
        body = cluster.get(ref, version_of(hook.body))
        if body is None or has_ended(body) or is_deleting(body):
            return None
        pods = [body] if ref.group_kind == POD else self._pods_of(body)
        awaited = {config for pod in pods for config in awaited_config(pod, ref.namespace)}
        needs_a_pod = ref.group_kind == JOB and all(map(has_ended, pods))
        return assess_hook(
            body,
            pods,
            events=self._events_of(body) if needs_a_pod else (),
            checks=self._checks,
            missing=set(filter(self._is_missing, awaited)),
            grace=self._grace,
        )

    def _is_missing(self, config: Ref) -> bool:
        with suppress_status(403):
            return self._cluster.get(config, metadata_only=True) is None
        return False

    def _events_of(self, body: Json) -> list[Json]:
        """Only an Event says why a Job cannot create its Pod."""
        fields = f"involvedObject.uid={text(body, 'metadata', 'uid')},reason=FailedCreate"
        with suppress_status(403):
            return list(self._cluster.items(EVENT, text(body, "metadata", "namespace"), fields=fields))
        return []

    def _pods_of(self, body: Json) -> list[Json]:
        if not (template_of(body) and dig(body, "spec", "selector")):
            return []
        matches = dig(body, "spec", "selector", "matchLabels")
        labels = (
            ",".join(f"{key}={value}" for key, value in matches.items()) if isinstance(matches, dict) else ""
        )
        owner = text(body, "kind"), text(body, "metadata", "name")
        try:
            pods = self._cluster.items(POD, text(body, "metadata", "namespace"), labels=labels)
            return [pod for pod in pods if owner in workloads_of(pod)]
        except ApiError as error:
            if error.transient:
                raise
            return []  # an account need not have the right to list Pods
