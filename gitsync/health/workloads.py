"""The health rules for kinds that run Pods: workloads, Pods, Jobs, CronJobs and custom resources."""

from __future__ import annotations

from gitsync.health import revisions
from gitsync.health.causes import PodContext, Severity, age_order, failure_of, last_failure
from gitsync.health.fields import condition, explain, is_behind, is_deleting, number, text
from gitsync.health.pods import label, phase
from gitsync.model.health import Verdict
from gitsync.model.objects import Json, dicts, dig

KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"

UNSEEN = Verdict("Progressing", "waiting for its controller to see the latest change")


def deployment(body: Json, context: PodContext) -> Verdict:
    wanted = number(body, "spec", "replicas", default=1)
    updated = number(body, "status", "updatedReplicas")
    old = number(body, "status", "replicas") - updated
    verdict = _readiness(body, wanted, "readyReplicas", "availableReplicas")
    if dig(body, "spec", "paused") is True:
        # Someone asked for this, and no wait would end it.
        verdict = Verdict(verdict.health, f"paused with {updated} of {wanted} updated, {verdict.reason}")
    else:
        if updated < wanted:
            verdict = Verdict("Progressing", f"{updated} of {wanted} updated")
        elif old > 0:
            verdict = Verdict("Progressing", f"{updated} of {wanted} updated, {old} old still to be replaced")
        if verdict.health != "Healthy" and _has_missed_deadline(body, context):
            verdict = Verdict("Degraded", f"ProgressDeadlineExceeded: {verdict.reason}")
    current = revisions.of_deployment(body, context.pods)
    return with_pods(_with_replica_failure(body, verdict), context, current)


def replica_set(body: Json, context: PodContext) -> Verdict:
    wanted = number(body, "spec", "replicas", default=1)
    verdict = _with_replica_failure(body, _readiness(body, wanted, "readyReplicas", "availableReplicas"))
    return with_pods(verdict, context, revisions.of_replica_set(body, context.pods))


def stateful_set(body: Json, context: PodContext) -> Verdict:
    wanted = number(body, "spec", "replicas", default=1)
    updated = number(body, "status", "updatedReplicas")
    surplus = number(body, "status", "replicas") - wanted
    held_back = number(body, "spec", "updateStrategy", "rollingUpdate", "partition")
    verdict = _readiness(body, wanted, "readyReplicas", "availableReplicas")
    if _updates_on_delete(body):
        verdict = _with_on_delete_note(verdict, updated, wanted)
    elif updated < wanted - held_back:
        verdict = Verdict("Progressing", f"{updated} of {wanted - held_back} updated")
    elif updated < wanted:
        verdict = Verdict(verdict.health, f"{verdict.reason}, {updated} updated (partition {held_back})")
    if verdict.health == "Healthy" and surplus > 0:
        verdict = Verdict("Progressing", f"scaling down to {wanted}, {surplus} still to stop")
    # This controller waits for a broken Pod to be ready before it replaces it.
    is_ordered = text(body, "spec", "podManagementPolicy") != "Parallel"
    advice = "delete it to let the update go on" if is_ordered or _updates_on_delete(body) else ""
    return with_pods(verdict, context, revisions.of_stateful_set(body, context.pods), advice=advice)


def daemon_set(body: Json, context: PodContext) -> Verdict:
    wanted = number(body, "status", "desiredNumberScheduled")
    updated = number(body, "status", "updatedNumberScheduled")
    verdict = _readiness(body, wanted, "numberReady", "numberAvailable")
    if not wanted:
        verdict = Verdict("Healthy", "no node matches")
    elif _updates_on_delete(body):
        verdict = _with_on_delete_note(verdict, updated, wanted)
    elif updated < wanted:
        verdict = Verdict("Progressing", f"{updated} of {wanted} updated")
    return with_pods(verdict, context, revisions.of_daemon_set(body, context.pods))


def with_pods(verdict: Verdict, context: PodContext, current: list[Json], *, advice: str = "") -> Verdict:
    """Lets the current Pods overrule the status, which trails them. Other Pods can only explain it."""
    cause = context.worst_cause(current)
    if cause and cause.is_fatal:
        return Verdict("Degraded", cause.text)
    if verdict.health == "Healthy":
        is_hindered = cause and cause.severity == Severity.HINDERED
        return Verdict("Progressing", cause.text) if cause and is_hindered else verdict
    if cause:
        return Verdict(verdict.health, f"{verdict.reason}; {cause.text}")
    other = context.worst_cause(context.pods)
    if other and other.severity > Severity.STARTING:
        note = f" (it is outdated: {advice})" if advice else ""
        return Verdict(verdict.health, f"{verdict.reason}; {other.text}{note}")
    return verdict


def _readiness(body: Json, wanted: int, ready_field: str, available_field: str) -> Verdict:
    available = number(body, "status", available_field)
    ready = max(number(body, "status", ready_field), available)
    if ready < wanted:
        return Verdict("Progressing", f"{ready} of {wanted} ready")
    if available < wanted and number(body, "spec", "minReadySeconds"):
        return Verdict("Progressing", f"{available} of {wanted} ready for minReadySeconds")
    return Verdict("Healthy", f"{wanted} of {wanted} ready" if wanted else "scaled to 0")


def _has_missed_deadline(deployment: Json, context: PodContext) -> bool:
    is_late = text(condition(deployment, "Progressing"), "reason") == "ProgressDeadlineExceeded"
    return is_late and not revisions.has_outdated_progress(deployment, context.pods)


def _with_replica_failure(body: Json, verdict: Verdict) -> Verdict:
    """A quota or an admission policy refuses the Pods, so there is no Pod to ask."""
    failure = condition(body, "ReplicaFailure", "True")
    if not failure or verdict.health == "Healthy":
        return verdict
    return Verdict(verdict.health, f"{verdict.reason}; {explain(failure, 'cannot create Pods')}")


def _updates_on_delete(body: Json) -> bool:
    return text(body, "spec", "updateStrategy", "type") == "OnDelete"


def _with_on_delete_note(verdict: Verdict, updated: int, wanted: int) -> Verdict:
    note = f", {updated} updated (OnDelete)" if updated < wanted else ""
    return Verdict(verdict.health, verdict.reason + note)


def pod(body: Json, context: PodContext) -> Verdict:
    if phase(body) == "Succeeded":
        return Verdict("Healthy", "completed")
    if phase(body) == "Failed":
        return Verdict("Degraded", failure_of(body))
    if phase(body) == "Unknown":
        return Verdict("Unknown", "its node does not report")
    if cause := context.cause_of(body):
        return Verdict("Degraded" if cause.is_fatal else "Progressing", cause.text)
    if phase(body) != "Running":
        return Verdict("Progressing", "waiting to start")
    if text(body, "spec", "restartPolicy") in ("Never", "OnFailure"):
        return Verdict("Progressing", "running, not yet complete")
    if condition(body, "Ready", "True"):
        return Verdict("Healthy", "ready")
    return Verdict("Progressing", explain(condition(body, "Ready"), "not ready"))


def workload_pod(body: Json, context: PodContext) -> Verdict:
    """One of a workload's trimmed Pods, which keep their containers' readiness but not their own."""
    if is_deleting(body):
        return Verdict("Progressing", "being deleted")
    statuses = dicts(dig(body, "status", "containerStatuses"))
    if phase(body) == "Running" and statuses and all(status.get("ready") is True for status in statuses):
        return Verdict("Healthy", "ready")
    return pod(body, context)


def job(body: Json, context: PodContext) -> Verdict:
    if condition(body, "Complete", "True"):
        return Verdict("Healthy", "completed")
    cause = context.worst_cause(context.pods)
    trouble = cause.text if cause and cause.severity > Severity.STARTING else last_failure(context.pods)
    if failed := condition(body, "Failed", "True") or condition(body, "FailureTarget", "True"):
        return Verdict("Degraded", _joined(explain(failed, "failed"), trouble))
    if dig(body, "spec", "suspend") is True:
        if queue := label(body, KUEUE_QUEUE):
            return Verdict("Progressing", f"waiting in queue {queue}")
        return Verdict("Healthy", "suspended")
    # Crashes are for backoffLimit to judge, but a pull that fails never counts towards it.
    if cause and cause.severity == Severity.NO_IMAGE:
        return Verdict("Degraded", cause.text)
    active, succeeded, failures = (number(body, "status", key) for key in ("active", "succeeded", "failed"))
    counts = f"{active} active, {succeeded} succeeded, {failures} failed"
    return Verdict(
        "Progressing", _joined(counts if active or succeeded or failures else "no Pod yet", trouble)
    )


def cron_job(body: Json, context: PodContext) -> Verdict:
    if dig(body, "spec", "suspend") is True:
        return Verdict("Healthy", "suspended")
    cause = context.worst_cause(revisions.with_same_images(body, context.pods))
    if cause and cause.severity == Severity.NO_IMAGE:
        return Verdict("Degraded", cause.text)
    current = revisions.with_same_checksum(body, context.pods)
    if (cause := context.worst_cause(current)) and cause.severity > Severity.STARTING:
        return Verdict("Progressing", cause.text)
    if dicts(dig(body, "status", "active")):
        return Verdict("Healthy", "running")
    scheduled = text(body, "status", "lastScheduleTime")
    if not scheduled:
        return Verdict("Healthy", "has not run yet")
    if text(body, "status", "lastSuccessfulTime") >= scheduled:
        return Verdict("Healthy", "the last run succeeded")
    # The next run may be weeks away, so a fixing commit must not be blamed for the last one.
    last_run = [each for each in current if age_order(each)[0] >= scheduled]
    if (failure := last_failure(last_run)) and all(phase(each) == "Failed" for each in last_run):
        return Verdict("Degraded", f"the last run failed; {failure}")
    return Verdict("Healthy", "the last run did not succeed; waiting for the next")


def _joined(*parts: str) -> str:
    return "; ".join(filter(None, parts))


def custom_kind(body: Json, context: PodContext) -> Verdict:
    if not isinstance(dig(body, "status"), dict):
        return Verdict("Healthy")
    stalled, reconciling = (condition(body, name, "True") for name in ("Stalled", "Reconciling"))
    ready = condition(body, "Ready")
    if is_behind(body, stalled or reconciling or ready):
        return UNSEEN
    if stalled:
        verdict = Verdict("Degraded", explain(stalled, "stalled"))
    elif reconciling:
        verdict = Verdict("Progressing", explain(reconciling, "reconciling"))
    elif ready and ready.get("status") != "True":
        verdict = Verdict("Progressing", explain(ready, "not ready"))
    else:
        verdict = Verdict("Healthy", "ready" if ready else "")
    return with_pods(verdict, context, revisions.of_custom_kind(body, context.pods))
