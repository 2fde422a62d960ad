"""Decides an object's health. The table RULES has the rule for each kind."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Collection, Sequence

from gitsync.health import workloads
from gitsync.health.causes import HealthContext, Severity, creation_failure, last_failure
from gitsync.health.checks import Checks
from gitsync.health.fields import condition, explain, is_behind, is_deleting, kind_of, number, text
from gitsync.health.timing import Clock
from gitsync.model import kinds
from gitsync.model.health import DEFAULT_GRACE, GracePeriods, Verdict
from gitsync.model.objects import GroupKind, Json, Ref, dicts, dig
from gitsync.model.redact import REDACTOR

HealthRule = Callable[[Json, HealthContext], Verdict]

_LONGEST_REASON = 400
# Their controllers always write observedGeneration, so without it the counts mean nothing yet.
_ALWAYS_OBSERVED = {kinds.DEPLOYMENT, kinds.STATEFUL_SET, kinds.DAEMON_SET, kinds.REPLICA_SET, kinds.PDB}
HPA_V1_CONDITIONS = "autoscaling.alpha.kubernetes.io/conditions"
# Other failures are normal for a while: the target is being created, or new Pods have no metrics yet.
_HPA_CONFIG_ERRORS = ("InvalidSelector", "AmbiguousSelector", "InvalidMetricSourceType")


def assess(
    body: Json,
    pods: Sequence[Json] = (),
    *,
    checks: Checks | None = None,
    missing: Collection[Ref] = (),
    grace: GracePeriods = DEFAULT_GRACE,
    declares_status: bool = False,
    now: float | None = None,
) -> Verdict:
    """Returns the object's health. `missing` is the part of its Pods' `awaited_config` that is absent."""
    clock = Clock(time.time() if now is None else now)
    context = HealthContext(pods, text(body, "metadata", "namespace"), missing, grace, clock, declares_status)
    if not (checks and (verdict := checks.evaluate(body))):
        verdict = _by_kind(body, context)
    elif verdict.health != "Healthy":
        verdict = verdict.adding(context.worst_problem(pods))
    return _one_line(verdict)._replace(expires_at=clock.next_change)


def assess_pod(
    pod: Json, namespace: str, missing: Collection[Ref] = (), grace: GracePeriods = DEFAULT_GRACE
) -> Verdict:
    context = HealthContext((), namespace, missing, grace, Clock(time.time()))
    return _one_line(workloads.workload_pod(pod, context))


def assess_hook(
    body: Json,
    pods: Sequence[Json],
    *,
    events: Sequence[Json] = (),
    checks: Checks | None = None,
    missing: Collection[Ref] = (),
    grace: GracePeriods = DEFAULT_GRACE,
) -> Verdict | None:
    """Returns the trouble of a hook that has not ended, if any. `events` are its FailedCreate Events."""
    context = HealthContext(pods, text(body, "metadata", "namespace"), missing, grace, Clock(time.time()))
    if (cause := context.worst_cause(pods)) and cause.severity > Severity.STARTING:
        return _one_line(cause.verdict)
    if problem := creation_failure(events, pods) or last_failure(pods):
        return _one_line(Verdict("Progressing", problem))
    if kinds.is_custom(kind_of(body)):
        verdict = assess(body, checks=checks, grace=grace)
        return verdict if verdict.qualifier == "may recover" else None
    return None


def rule_for(kind: GroupKind) -> HealthRule | None:
    return RULES.get(kind) or (workloads.custom_kind if kinds.is_custom(kind) else None)


def _by_kind(body: Json, context: HealthContext) -> Verdict:
    kind = kind_of(body)
    if is_deleting(body):
        finalizers = dig(body, "metadata", "finalizers")
        names = [each for each in finalizers if isinstance(each, str)] if isinstance(finalizers, list) else []
        waiting = f", waiting for {', '.join(names)}" if names else ""
        return Verdict("Progressing", f"being deleted{waiting}")
    if kind in _ALWAYS_OBSERVED and not number(body, "status", "observedGeneration"):
        return workloads.NOT_OBSERVED
    if (rule := rule_for(kind)) is None:
        return Verdict("Healthy")
    # A Pod's observedGeneration is its kubelet's, which never catches up once the Pod has ended.
    if kind != kinds.POD and rule is not workloads.custom_kind and is_behind(body, dig(body, "status")):
        return workloads.NOT_OBSERVED
    return rule(body, context)


def _one_line(verdict: Verdict) -> Verdict:
    line = verdict.reason
    if len(line) > _LONGEST_REASON or line != " ".join(line.split()):
        # The redactor would not recognise a secret that was cut or whose spaces were changed.
        line = " ".join(REDACTOR.text(line).split())
    return verdict._replace(reason=line if len(line) <= _LONGEST_REASON else f"{line[:_LONGEST_REASON]}…")


def _service(body: Json, context: HealthContext) -> Verdict:
    is_load_balancer = text(body, "spec", "type") == "LoadBalancer"
    return _load_balanced(body, context) if is_load_balancer else Verdict("Healthy")


def _load_balanced(body: Json, context: HealthContext) -> Verdict:
    entries = dicts(dig(body, "status", "loadBalancer", "ingress"))
    if not entries:
        return Verdict("Progressing", "waiting for a load balancer address")
    address = text(entries[0], "hostname") or text(entries[0], "ip")
    return Verdict("Healthy", f"at {address}" if address else "has a load balancer")


def _volume_claim(body: Json, context: HealthContext) -> Verdict:
    phase = text(body, "status", "phase")
    if phase == "Bound":
        return Verdict("Healthy", "bound")
    if phase == "Lost":
        return Verdict("Degraded", "its volume is lost")
    return Verdict("Progressing", "waiting for a volume, or for the first Pod that uses it")


def _autoscaler(body: Json, context: HealthContext) -> Verdict:
    reported = _with_v1_conditions(body)
    unable, inactive = (condition(reported, name, "False") for name in ("AbleToScale", "ScalingActive"))
    if text(inactive, "reason") in _HPA_CONFIG_ERRORS:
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


def _disruption_budget(body: Json, context: HealthContext) -> Verdict:
    allowed = condition(body, "DisruptionAllowed", "False")
    if text(allowed, "reason") == "SyncFailed":
        return Verdict("Progressing", explain(allowed, ""))
    healthy, needed = number(body, "status", "currentHealthy"), number(body, "status", "desiredHealthy")
    # A budget that asks for more Pods than exist blocks drains, but no wait would change that.
    is_met = healthy >= min(needed, number(body, "status", "expectedPods"))
    return Verdict("Healthy" if is_met else "Progressing", f"{healthy} healthy, {needed} needed")


def _crd(body: Json, context: HealthContext) -> Verdict:
    if refused := condition(body, "NamesAccepted", "False"):
        return Verdict("Degraded", explain(refused, "its names are taken"))
    if condition(body, "Established", "True"):
        return Verdict("Healthy", "established")
    return Verdict("Progressing", explain(condition(body, "Established"), "not yet established"))


def _api_service(body: Json, context: HealthContext) -> Verdict:
    if condition(body, "Available", "True"):
        return Verdict("Healthy", "available")
    return Verdict("Progressing", explain(condition(body, "Available"), "not yet available"))


def _with_v1_conditions(autoscaler: Json) -> Json:
    try:
        conditions = json.loads(text(autoscaler, "metadata", "annotations", HPA_V1_CONDITIONS))
    except (ValueError, RecursionError):
        return autoscaler
    return {"status": {"conditions": conditions}}


# To add a rule, list it here, and list the fields that it reads in `_BUILT_IN` in trim.py.
# Custom kinds are judged in the package `custom`. Any other kind is healthy if it exists.
RULES: dict[GroupKind, HealthRule] = {
    kinds.DEPLOYMENT: workloads.deployment,
    kinds.STATEFUL_SET: workloads.stateful_set,
    kinds.DAEMON_SET: workloads.daemon_set,
    kinds.REPLICA_SET: workloads.replica_set,
    kinds.POD: workloads.pod,
    kinds.JOB: workloads.job,
    kinds.CRON_JOB: workloads.cron_job,
    kinds.SERVICE: _service,
    kinds.INGRESS: _load_balanced,
    kinds.PVC: _volume_claim,
    kinds.HPA: _autoscaler,
    kinds.PDB: _disruption_budget,
    kinds.CRD: _crd,
    kinds.API_SERVICE: _api_service,
}
