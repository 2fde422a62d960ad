"""Why a Pod is not ready, and whether waiting is likely to help."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import IntEnum
from typing import Any, NamedTuple

from gitsync.health.fields import condition, explain, is_deleting, number, text
from gitsync.health.pods import BEING_CREATED, STATUS_LISTS, awaited_config, declared_images, phase
from gitsync.model.objects import Json, Ref, dicts, dig, has_ended

_FAILED_PULLS = ("ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
# The kubelet forgets a container's crashes once it has run this long.
_STABLE_RUN = timedelta(minutes=10)
_RESTARTS_OF_A_LOOP = 2


class Severity(IntEnum):
    STARTING = 1  # every Pod passes through this
    BLOCKED = 2  # something is wrong, but it often clears by itself
    CRASH_LOOP = 3
    NO_IMAGE = 4


class Cause(NamedTuple):
    severity: Severity
    text: str

    @property
    def is_fatal(self) -> bool:
        return self.severity >= Severity.CRASH_LOOP


@dataclass(frozen=True)
class PodContext:
    """A workload's Pods, and the ConfigMaps and Secrets that they wait for and that do not exist."""

    pods: Sequence[Json]
    namespace: str
    missing: Collection[Ref]

    def worst_cause(self, pods: Iterable[Json]) -> Cause | None:
        """The most severe cause among the Pods that have not ended, with the name of a Pod that has it."""
        live = (pod for pod in pods if not (is_deleting(pod) or has_ended(pod)))
        found = [(cause, text(pod, "metadata", "name")) for pod in live if (cause := self.cause_of(pod))]
        if not found:
            return None
        cause, name = min(found, key=lambda each: (-each[0].severity, each[1]))
        return Cause(cause.severity, f"Pod {name}: {cause.text}")

    def worst_problem(self, pods: Iterable[Json]) -> str:
        """Describes the worst cause, unless the Pods are only starting."""
        cause = self.worst_cause(pods)
        return cause.text if cause and cause.severity > Severity.STARTING else ""

    def cause_of(self, pod: Json) -> Cause | None:
        return max(self._causes(pod), key=lambda cause: cause.severity, default=None)

    def _causes(self, pod: Json) -> Iterator[Cause]:
        if unscheduled := condition(pod, "PodScheduled", "False"):
            yield Cause(Severity.BLOCKED, explain(unscheduled, "not scheduled"))
        for ref in sorted(awaited_config(pod, self.namespace)) if self.missing else ():
            if ref in self.missing:
                yield Cause(Severity.BLOCKED, f"{ref.kind} {ref.name} not found, and a volume needs it")
        images = declared_images(dig(pod, "spec"))
        for who, status in _containers(pod):
            if cause := _container_cause(who, status, images.get(text(status, "name"), "")):
                yield cause


def failure_of(pod: Json) -> str:
    """Why a Pod in phase Failed ended."""
    if text(pod, "status", "reason"):
        return explain(pod["status"], "")
    for who, status in _containers(pod):
        if number(ending := dig(status, "state", "terminated"), "exitCode"):
            return f"{who} {_ended(ending)}"
    return explain(dig(pod, "status"), "failed")


def last_failure(pods: Iterable[Json]) -> str:
    """Why the newest failed Pod ended. Empty if none has failed."""
    failed = [pod for pod in pods if phase(pod) == "Failed"]
    if not failed:
        return ""
    newest = max(failed, key=age_order)
    return f"Pod {text(newest, 'metadata', 'name')}: {failure_of(newest)}"


def age_order(pod: Json) -> tuple[str, str]:
    return text(pod, "metadata", "creationTimestamp"), text(pod, "metadata", "name")


def _containers(pod: Json) -> Iterator[tuple[str, Json]]:
    for field, noun in zip(STATUS_LISTS, ("init container", "container"), strict=True):
        for status in dicts(dig(pod, "status", field)):
            yield f"{noun} {text(status, 'name')}", status


def _container_cause(who: str, status: Json, image: str) -> Cause | None:
    if status.get("ready") is True:
        return None
    waiting, ending = dig(status, "state", "waiting"), dig(status, "state", "terminated")
    last_ending = dig(status, "lastState", "terminated")
    reason, message = text(waiting, "reason"), text(waiting, "message")
    if reason in (*_FAILED_PULLS, "ErrImagePull"):
        image = image or text(status, "image")
        detail = message.removeprefix(f'Back-off pulling image "{image}"').lstrip(": ")
        severity = Severity.NO_IMAGE if reason in _FAILED_PULLS else Severity.BLOCKED
        return Cause(severity, f"{reason}: {who} cannot pull {image}" + (f": {detail}" if detail else ""))
    if reason == "CrashLoopBackOff":
        return Cause(Severity.CRASH_LOOP, f"CrashLoopBackOff: {who} {_ended(last_ending)}")
    if reason in BEING_CREATED:
        return Cause(Severity.STARTING, reason)
    if reason:
        return Cause(Severity.BLOCKED, f"{reason}: {who}" + (f": {message}" if message else ""))
    if number(ending, "exitCode"):
        # Between two back-offs, a crash loop shows as a terminated container.
        if number(status, "restartCount") >= _RESTARTS_OF_A_LOOP and _was_brief(ending):
            return Cause(Severity.CRASH_LOOP, f"CrashLoopBackOff: {who} {_ended(ending)}")
        return Cause(Severity.BLOCKED, f"{who} {_ended(ending)}")
    if not isinstance(dig(status, "state", "running"), dict):
        return None
    if number(last_ending, "exitCode"):
        return Cause(Severity.BLOCKED, f"{who} {_ended(last_ending)} and was restarted")
    return Cause(Severity.STARTING, f"{who} is running but not ready")


def _ended(ending: Any) -> str:
    """Says how a container ended, without its termination message, which can be its log."""
    if text(ending, "reason") == "OOMKilled":
        return "was OOMKilled"
    code = dig(ending, "exitCode")
    return f"exited with code {code}" if isinstance(code, int) else "keeps exiting"


def _was_brief(ending: Any) -> bool:
    try:
        started, finished = (datetime.fromisoformat(text(ending, key)) for key in ("startedAt", "finishedAt"))
        return finished - started < _STABLE_RUN
    except (ValueError, TypeError):
        return True
