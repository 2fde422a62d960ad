"""Why a Pod is not ready, and whether waiting is likely to help."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

from gitsync.health import timing
from gitsync.health.fields import condition, explain, is_deleting, number, text, time_at
from gitsync.health.pods import BEING_CREATED, STATUS_LISTS, awaited_config, declared_images, phase
from gitsync.model.health import Grace, GracePeriods, Verdict
from gitsync.model.objects import Json, Ref, dicts, dig, has_ended

_FAILED_PULLS = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "RegistryUnavailable")
_NAMES_A_PULL = re.compile(rf"\b({'|'.join(_FAILED_PULLS)}|InvalidImageName): ")
_RESTARTS_OF_A_LOOP = 2
# The kubelet and containerd name the image up to four times before they say what is wrong.
_PULL_PREAMBLE = re.compile(
    r'(Back-off pulling image "[^"]*"(: |$))?(ErrImagePull: )?(rpc error: code = \w+ desc = )?'
    r'(failed to pull and unpack image "[^"]*": )?'
    r'(failed to resolve reference "(?P<name>[^"]*)": ((?P=name): )?)?'
)
_CREATION_PREAMBLE = re.compile(
    r'(\(combined from similar events\): )?(Error creating: )?(pods "[^"]*" is forbidden: )?'
)


class Severity(IntEnum):
    STARTING = 1  # every Pod passes through this
    BLOCKED = 2  # something is wrong, but it often clears by itself
    CRASH_LOOP = 3
    NO_IMAGE = 4


class Cause(NamedTuple):
    severity: Severity
    text: str
    is_fatal: bool = False  # waiting is unlikely to help, and any grace period is over
    grace: Grace | None = None

    @property
    def verdict(self) -> Verdict:
        return Verdict("Degraded" if self.is_fatal else "Progressing", self.text, self.grace)

    @property
    def urgency(self) -> tuple[bool, Severity, float]:
        return self.is_fatal, self.severity, -self.grace.ends_at if self.grace else -math.inf


@dataclass(frozen=True)
class HealthContext:
    """What an object's health depends on, apart from the object itself."""

    pods: Sequence[Json]
    namespace: str
    missing: Collection[Ref]  # the ConfigMaps and Secrets that Pods wait for and that do not exist
    grace: GracePeriods
    clock: timing.Clock
    declares_status: bool = False  # whether the CRD of a custom resource does

    def worst_cause(self, pods: Iterable[Json]) -> Cause | None:
        """The most severe cause among the Pods that have not ended, with the name of a Pod that has it."""
        live = (pod for pod in pods if not (is_deleting(pod) or has_ended(pod)))
        found = [(cause, text(pod, "metadata", "name")) for pod in live if (cause := self.cause_of(pod))]
        if not found:
            return None
        cause, name = max(sorted(found, key=lambda each: each[1]), key=lambda each: each[0].urgency)
        return cause._replace(text=f"Pod {name}: {cause.text}")

    def worst_problem(self, pods: Iterable[Json]) -> str:
        """Describes the worst cause, unless the Pods are only starting."""
        cause = self.worst_cause(pods)
        return cause.text if cause and cause.severity > Severity.STARTING else ""

    def cause_of(self, pod: Json) -> Cause | None:
        return max(self._causes(pod), key=lambda cause: cause.urgency, default=None)

    def _causes(self, pod: Json) -> Iterator[Cause]:
        if unscheduled := condition(pod, "PodScheduled", "False"):
            yield Cause(Severity.BLOCKED, explain(unscheduled, "not scheduled"))
        for ref in sorted(awaited_config(pod, self.namespace)) if self.missing else ():
            if ref in self.missing:
                yield Cause(Severity.BLOCKED, f"{ref.kind} {ref.name} not found, and a volume needs it")
        images = declared_images(dig(pod, "spec"))
        for who, status in _containers(pod):
            if cause := self._container_cause(pod, who, status, images.get(text(status, "name"), "")):
                yield cause

    def _container_cause(self, pod: Json, who: str, status: Json, image: str) -> Cause | None:
        if isinstance(dig(status, "state", "running"), dict):
            return self._running_cause(pod, who, status)
        if status.get("ready") is True:
            return None
        waiting, ending = dig(status, "state", "waiting"), dig(status, "state", "terminated")
        reason, message = text(waiting, "reason"), text(waiting, "message")
        last_run, restarts = dig(status, "lastState", "terminated"), number(status, "restartCount")
        if reason in (*_FAILED_PULLS, "InvalidImageName"):
            return self._pull_cause(pod, who, waiting, image or text(status, "image"))
        if reason == "CrashLoopBackOff":
            return self._crash_loop(pod, who, last_run, restarts)
        if reason in BEING_CREATED:
            return Cause(Severity.STARTING, reason)
        if reason:
            words = f"{reason}: {who}" + (f": {message}" if message else "")
            # A command that cannot be started shows this after each attempt, in turn with CrashLoopBackOff.
            if reason == "RunContainerError" and restarts >= _RESTARTS_OF_A_LOOP:
                return self._after(self._crash_grace(pod, last_run, restarts), Severity.CRASH_LOOP, words)
            return Cause(Severity.BLOCKED, words)
        has_failed = bool(number(ending, "exitCode"))
        # Exit code 0 is a success, unless the kubelet has already restarted the container after one.
        will_restart = has_failed or (bool(ending) and dig(last_run, "exitCode") == 0)
        # Between two back-offs, a crash loop shows as a terminated container.
        if will_restart and restarts >= _RESTARTS_OF_A_LOOP and timing.was_brief(ending):
            return self._crash_loop(pod, who, ending, restarts)
        return Cause(Severity.BLOCKED, f"{who} {_ended(ending)}") if has_failed else None

    def _running_cause(self, pod: Json, who: str, status: Json) -> Cause | None:
        last_run, restarts = dig(status, "lastState", "terminated"), number(status, "restartCount")
        has_crashed = bool(number(last_run, "exitCode"))
        words = f"{who} {_ended(last_run)} and was restarted" if last_run else f"{who} was restarted"
        restarted = Cause(Severity.BLOCKED, words)
        # The kubelet forgets the last run if it removes that container before it starts the next.
        is_forgotten = restarts > 0 and not last_run
        # A container with no readiness probe is ready during each run of a crash loop.
        may_loop = has_crashed or is_forgotten or restarts >= _RESTARTS_OF_A_LOOP
        recovers_at = timing.recovers_at(
            status, keeps_crashing=has_crashed and restarts >= _RESTARTS_OF_A_LOOP
        )
        if may_loop and timing.was_brief(last_run) and self.clock.is_before(recovers_at):
            grace = self._crash_grace(pod, last_run, restarts - 1)
            # A run that began within the grace period gets its chance, even if that period has ended since.
            began_too_late = time_at(status, "state", "running", "startedAt") > grace.ends_at
            if began_too_late and restarts >= _RESTARTS_OF_A_LOOP:
                return self._crash_loop(pod, who, last_run, restarts - 1)
            return restarted._replace(grace=grace if self.clock.is_before(grace.ends_at) else None)
        if status.get("ready") is True:
            return None
        return restarted if has_crashed else Cause(Severity.STARTING, f"{who} is running but not ready")

    def _pull_cause(self, pod: Json, who: str, waiting: Json, image: str) -> Cause:
        reason = text(waiting, "reason")
        detail = _PULL_PREAMBLE.sub("", text(waiting, "message"), count=1)
        words = f"{reason}: {who} cannot pull {image}" + (f": {detail}" if detail else "")
        if reason == "InvalidImageName":  # no push can make it valid
            return Cause(Severity.NO_IMAGE, words, is_fatal=True)
        since = timing.unready_since(pod)
        if reason == "ErrImagePull" and not since:  # it may be the very first attempt
            return Cause(Severity.BLOCKED, words)
        return self._after(
            Grace(self.grace.image_pull, since + self.grace.image_pull), Severity.NO_IMAGE, words
        )

    def _crash_loop(self, pod: Json, who: str, ending: Any, earlier_runs: int) -> Cause:
        grace = self._crash_grace(pod, ending, earlier_runs)
        return self._after(grace, Severity.CRASH_LOOP, f"CrashLoopBackOff: {who} {_ended(ending)}")

    def _crash_grace(self, pod: Json, ending: Any, earlier_runs: int) -> Grace:
        return Grace(self.grace.crash, timing.first_crash_at(pod, ending, earlier_runs) + self.grace.crash)

    def _after(self, grace: Grace, severity: Severity, words: str) -> Cause:
        """A cause that is fatal once the grace period is over. A period of 0 ignores a node's fast clock."""
        return Cause(severity, words, not (grace.seconds and self.clock.is_before(grace.ends_at)), grace)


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


def creation_failure(events: Iterable[Json], pods: Iterable[Json]) -> str:
    """Why a Job cannot create a Pod, from its FailedCreate Events. Empty if it has created one since."""
    newest = max(events, key=lambda event: text(event, "lastTimestamp"), default=None)
    if newest is None or any(age_order(pod)[0] > text(newest, "lastTimestamp") for pod in pods):
        return ""
    # Each attempt has another name for the Pod, which would change the status every time.
    return f"it cannot create a Pod: {_CREATION_PREAMBLE.sub('', text(newest, 'message'), count=1)}"


def age_order(pod: Json) -> tuple[str, str]:
    return text(pod, "metadata", "creationTimestamp"), text(pod, "metadata", "name")


def _containers(pod: Json) -> Iterator[tuple[str, Json]]:
    for field, noun in zip(STATUS_LISTS, ("init container", "container"), strict=True):
        for status in dicts(dig(pod, "status", field)):
            yield f"{noun} {text(status, 'name')}", status


def _ended(ending: Any) -> str:
    """Says how a container ended, without its termination message, which can be its log."""
    if text(ending, "reason") == "OOMKilled":
        return "was OOMKilled"
    code = dig(ending, "exitCode")
    return f"exited with code {code}" if isinstance(code, int) else "keeps exiting"


def is_failed_pull(reason: str) -> bool:
    return _NAMES_A_PULL.search(reason) is not None
