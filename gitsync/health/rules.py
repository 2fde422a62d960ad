"""Decides an object's health. The table RULES has the rule for each kind."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Sequence

from gitsync.health import workloads
from gitsync.health.causes import PodContext, Severity
from gitsync.health.checks import Checks
from gitsync.health.fields import condition, explain, is_behind, is_deleting, kind_of, number, text
from gitsync.health.workloads import UNSEEN, custom_kind
from gitsync.model import kinds
from gitsync.model.health import Verdict
from gitsync.model.objects import GroupKind, Json, Ref, dicts, dig

_LONGEST_REASON = 400

# Their controllers always write observedGeneration, so without it the counts mean nothing yet.
_ALWAYS_OBSERVED = {kinds.DEPLOYMENT, kinds.STATEFUL_SET, kinds.DAEMON_SET, kinds.REPLICA_SET, kinds.PDB}

HPA_V1_CONDITIONS = "autoscaling.alpha.kubernetes.io/conditions"
# Other failures are normal for a while: the target is being created, or new Pods have no metrics yet.
_HPA_MISTAKES = ("InvalidSelector", "AmbiguousSelector", "InvalidMetricSourceType")


def assess(
    body: Json, pods: Sequence[Json] = (), *, checks: Checks | None = None, missing: Collection[Ref] = ()
) -> Verdict:
    """`pods` are the object's own. `missing` is the part of their `awaited_config` that does not exist."""
    context = PodContext(pods, text(body, "metadata", "namespace"), missing)
    checked = checks.judge(body) if checks else None
    health, reason = _with_cause(checked, context) if checked else _by_kind(body, context)
    return Verdict(health, _one_line(reason))


def assess_pod(pod: Json, namespace: str, missing: Collection[Ref] = ()) -> Verdict:
    health, reason = workloads.workload_pod(pod, PodContext((), namespace, missing))
    return Verdict(health, _one_line(reason))


def _by_kind(body: Json, context: PodContext) -> Verdict:
    kind = kind_of(body)
    if is_deleting(body):
        return _being_deleted(body)
    if kind in _ALWAYS_OBSERVED and not number(body, "status", "observedGeneration"):
        return UNSEEN
    if not (kind in WITH_PODS or kind in BY_STATUS or kinds.is_custom(kind)):
        return Verdict("Healthy")
    # A Pod's observedGeneration is its kubelet's, which never catches up once the Pod has ended.
    if kind != kinds.POD and is_behind(body, dig(body, "status")):
        return UNSEEN
    return BY_STATUS[kind](body) if kind in BY_STATUS else WITH_PODS.get(kind, custom_kind)(body, context)


def _being_deleted(body: Json) -> Verdict:
    finalizers = dig(body, "metadata", "finalizers")
    names = [each for each in finalizers if isinstance(each, str)] if isinstance(finalizers, list) else []
    return Verdict("Progressing", "being deleted" + (f", waiting for {', '.join(names)}" if names else ""))


def _with_cause(verdict: Verdict, context: PodContext) -> Verdict:
    cause = None if verdict.health == "Healthy" else context.worst_cause(context.pods)
    if cause and cause.severity > Severity.STARTING:
        return Verdict(verdict.health, f"{verdict.reason}; {cause.text}")
    return verdict


def _one_line(reason: str) -> str:
    line = " ".join(reason.split())
    if len(line) <= _LONGEST_REASON:
        return line
    # Cut between words: the redactor would not recognise half of a secret.
    return line[:_LONGEST_REASON].rpartition(" ")[0] + "…"


def service(body: Json) -> Verdict:
    return load_balanced(body) if text(body, "spec", "type") == "LoadBalancer" else Verdict("Healthy")


def load_balanced(body: Json) -> Verdict:
    entries = dicts(dig(body, "status", "loadBalancer", "ingress"))
    if not entries:
        return Verdict("Progressing", "waiting for a load balancer address")
    address = text(entries[0], "hostname") or text(entries[0], "ip")
    return Verdict("Healthy", f"at {address}" if address else "has a load balancer")


def volume_claim(body: Json) -> Verdict:
    phase = text(body, "status", "phase")
    if phase == "Bound":
        return Verdict("Healthy", "bound")
    if phase == "Lost":
        return Verdict("Degraded", "its volume is lost")
    return Verdict("Progressing", "waiting for a volume, or for the first Pod that uses it")


def autoscaler(body: Json) -> Verdict:
    reported = _with_v1_conditions(body)
    unable, inactive = (condition(reported, name, "False") for name in ("AbleToScale", "ScalingActive"))
    if text(inactive, "reason") in _HPA_MISTAKES:
        return Verdict("Degraded", explain(inactive, ""))
    if unable:
        return Verdict("Progressing", explain(unable, "cannot scale its target"))
    if text(inactive, "reason") == "ScalingDisabled":
        return Verdict("Healthy", "idle while its target is scaled to 0")
    if inactive:
        return Verdict("Progressing", explain(inactive, "has no metrics"))
    if condition(reported, "AbleToScale", "True"):
        return Verdict("Healthy", "able to scale")
    return Verdict("Progressing", "waiting for the autoscaler")


def disruption_budget(body: Json) -> Verdict:
    allowed = condition(body, "DisruptionAllowed", "False")
    if text(allowed, "reason") == "SyncFailed":
        return Verdict("Progressing", explain(allowed, ""))
    healthy, needed, expected = (
        number(body, "status", key) for key in ("currentHealthy", "desiredHealthy", "expectedPods")
    )
    # A budget that asks for more Pods than exist blocks drains, but no wait would change that.
    is_met = healthy >= min(needed, expected)
    return Verdict("Healthy" if is_met else "Progressing", f"{healthy} healthy, {needed} needed")


def definition(body: Json) -> Verdict:
    if refused := condition(body, "NamesAccepted", "False"):
        return Verdict("Degraded", explain(refused, "its names are taken"))
    if condition(body, "Established", "True"):
        return Verdict("Healthy", "established")
    return Verdict("Progressing", explain(condition(body, "Established"), "not yet established"))


def api_service(body: Json) -> Verdict:
    if condition(body, "Available", "True"):
        return Verdict("Healthy", "available")
    return Verdict("Progressing", explain(condition(body, "Available"), "not yet available"))


def _with_v1_conditions(autoscaler: Json) -> Json:
    try:
        conditions = json.loads(text(autoscaler, "metadata", "annotations", HPA_V1_CONDITIONS))
    except (ValueError, RecursionError):
        return autoscaler
    return {"status": {"conditions": conditions}}


WITH_PODS: dict[GroupKind, Callable[[Json, PodContext], Verdict]] = {
    kinds.DEPLOYMENT: workloads.deployment,
    kinds.STATEFUL_SET: workloads.stateful_set,
    kinds.DAEMON_SET: workloads.daemon_set,
    kinds.REPLICA_SET: workloads.replica_set,
    kinds.POD: workloads.pod,
    kinds.JOB: workloads.job,
    kinds.CRON_JOB: workloads.cron_job,
}
BY_STATUS: dict[GroupKind, Callable[[Json], Verdict]] = {
    kinds.SERVICE: service,
    kinds.INGRESS: load_balanced,
    kinds.PVC: volume_claim,
    kinds.HPA: autoscaler,
    kinds.PDB: disruption_budget,
    kinds.CRD: definition,
    kinds.API_SERVICE: api_service,
}
