"""The status of one simulated container. Nothing runs: the image's tag decides what happens."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

from gitsync.model.objects import Json

# A Job's default backoff limit, so that a Job with `restartPolicy: OnFailure` fails immediately.
CRASH_LOOP_RESTARTS = 6
EXIT_OF_TAG_WORD = {"crash": (1, "Error"), "oom": (137, "OOMKilled")}


def tag_of(image: str) -> str:
    return image.partition("@")[0].rpartition("/")[2].partition(":")[2]


@dataclass(frozen=True)
class Container:
    pod_uid: str
    spec: Json
    previous: Json  # its last reported status, empty at first
    restart_policy: str
    now: str

    @property
    def has_run_this_image(self) -> bool:
        """Whether it has started. After that, not even deleting its ConfigMaps or Secrets affects it."""
        reason = self.previous.get("state", {}).get("waiting", {}).get("reason")
        return self.previous.get("image") == self.spec["image"] and reason in (None, "CrashLoopBackOff")

    def waiting(self, reason: str, message: str | None = None) -> Json:
        state = {"reason": reason, "message": message} if message else {"reason": reason}
        return self._status({"waiting": state}, self._last_run(), self.previous.get("restartCount", 0))

    def pull_failure(self) -> Json | None:
        if "missing" not in tag_of(self.spec["image"]):
            return None
        return self.waiting("ImagePullBackOff", f'Back-off pulling image "{self.spec["image"]}"')

    def run(self) -> Json:
        tag = tag_of(self.spec["image"])
        last_run = self._last_run()
        restarts = self.previous.get("restartCount", 0) + bool(last_run)
        if fault := next((ending for word, ending in EXIT_OF_TAG_WORD.items() if word in tag), None):
            if self.restart_policy == "Never":
                return self._status(self._terminated(*fault), last_run, restarts)
            message = f"back-off 5m0s restarting failed container={self.spec['name']}"
            backing_off = {"waiting": {"reason": "CrashLoopBackOff", "message": message}}
            return self._status(backing_off, self._terminated(*fault), restarts + CRASH_LOOP_RESTARTS)
        if self.restart_policy == "Always" or "forever" in tag or "unready" in tag:
            running = self._status({"running": {"startedAt": self.now}}, last_run, restarts)
            return {**running, "started": True, "ready": "unready" not in tag}
        return self._status(self._terminated(0, "Completed"), last_run, restarts)

    def _terminated(self, exit_code: int, reason: str) -> Json:
        return _terminated(exit_code, reason, self.now, self.now)

    def _last_run(self) -> Json:
        state: Json = stopped(self.previous, 0, self.now).get("state", {})
        last_state: Json = self.previous.get("lastState", {})
        return state if "terminated" in state else last_state

    def _status(self, state: Json, last_state: Json, restarts: int) -> Json:
        image = self.spec["image"]
        status = {
            "name": self.spec["name"],
            "image": image,
            "imageID": "",
            "ready": False,
            "started": False,
            "state": state,
            "lastState": last_state,
            "restartCount": restarts,
        }
        if "waiting" not in state or last_state:
            identity = f"{self.pod_uid}/{self.spec['name']}/{restarts}"
            status["containerID"] = f"simulated://{_digest(identity)}"
            repository = image.removesuffix(f":{tag_of(image)}")
            status["imageID"] = image if "@" in image else f"{repository}@sha256:{_digest(image)}"
        return status


def stopped(status: Json, exit_code: int, now: str) -> Json:
    """Returns the status after the container was told to stop. It changes only a running container."""
    running = status.get("state", {}).get("running")
    if running is None:
        return status
    state = _terminated(exit_code, "Error" if exit_code else "Completed", running.get("startedAt", now), now)
    return {**status, "state": state, "ready": False, "started": False}


def _terminated(exit_code: int, reason: str, started: str, finished: str) -> Json:
    details = {"exitCode": exit_code, "reason": reason, "startedAt": started, "finishedAt": finished}
    return {"terminated": details}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
