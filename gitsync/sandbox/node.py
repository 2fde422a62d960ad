"""A simulated node. It acts as scheduler and kubelet towards the API server, and runs no containers."""

from __future__ import annotations

import functools
import logging
import queue
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from gitsync.model.objects import Json, dig
from gitsync.model.problems import Failure, Problem
from gitsync.sandbox.api import JSON, METADATA_ONLY, Api
from gitsync.sandbox.pod_status import FINAL_PHASES, bound_status, terminated_status, unschedulable_status

NODE_NAME = "simulated-node"
NODE_LABELS = {
    "sandbox.gitsync.io/simulated": "true",
    "kubernetes.io/hostname": NODE_NAME,
    "kubernetes.io/os": "linux",
    "kubernetes.io/arch": "amd64",
}
HOLD_TERMINATION = "sandbox.gitsync.io/hold-termination"
RETRY_SECONDS = 0.5

# What a Pod may wait for: the kind, namespace and name of a ConfigMap, a Secret or the Node.
Dependency = tuple[str, str, str]
THE_NODE = ("Node", "", NODE_NAME)

log = logging.getLogger(__name__)


class SimulatedNode:
    """Gives each Pod a status. Watches feed one worker thread, which holds all the state."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._labels = NODE_LABELS
        self._events: queue.SimpleQueue[tuple[str, str, Json] | None] = queue.SimpleQueue()
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        # Each by the Pod's uid.
        self._due: dict[str, Json] = {}
        self._to_retry: dict[str, Json] = {}
        self._waiting: dict[str, tuple[Json, set[Dependency]]] = {}

    def start(self) -> None:
        self._register()
        self._spawn(self._work)
        self._spawn(self._watch, "Pod", "/api/v1/pods", JSON)
        self._spawn(self._watch, "Node", f"/api/v1/nodes?fieldSelector=metadata.name%3D{NODE_NAME}", JSON)
        self._spawn(self._watch, "ConfigMap", "/api/v1/configmaps", METADATA_ONLY)
        self._spawn(self._watch, "Secret", "/api/v1/secrets", METADATA_ONLY)

    def ask_to_stop(self) -> None:
        """Tells the threads to stop. Stop the API server before `join`, since only that ends the watches."""
        self._stopping.set()
        self._events.put(None)

    def join(self) -> None:
        for thread in self._threads:
            thread.join(timeout=5)

    def _spawn(self, target: Callable[..., None], *args: str) -> None:
        thread = threading.Thread(target=target, args=args, name="sandbox node", daemon=True)
        thread.start()
        self._threads.append(thread)

    def _register(self) -> None:
        capacity = {"cpu": "1000", "memory": "1000Gi", "pods": "100000"}
        ready = {"type": "Ready", "status": "True", "reason": "Simulated", "message": "no container runs"}
        ready |= {"lastHeartbeatTime": _now(), "lastTransitionTime": _now()}
        info = {"kubeletVersion": "simulated", "operatingSystem": "linux", "architecture": "amd64"}
        status = {"capacity": capacity, "conditions": [ready], "nodeInfo": info}
        metadata = {"name": NODE_NAME, "labels": NODE_LABELS}
        self._request("POST", "/api/v1/nodes", {"metadata": metadata, "status": status})

    def _watch(self, kind: str, path: str, accept: str) -> None:
        # Each new watch replays what exists, so nothing is lost while the API server is away.
        while True:
            try:
                for change, body in self._api.watch(path, accept=accept):
                    if (kind, change) == ("Node", "DELETED"):
                        self._register()
                    self._events.put((kind, change, body))
            except Failure as failure:
                log.debug("%s", failure)
            if self._stopping.wait(RETRY_SECONDS):
                return

    def _work(self) -> None:
        next_retry = 0.0
        while not self._stopping.is_set():
            if self._to_retry and time.monotonic() >= next_retry:
                self._due, self._to_retry = self._due | self._to_retry, {}
                next_retry = time.monotonic() + RETRY_SECONDS
            try:
                # Events come first, so that only the newest version of a Pod is acted on.
                event = self._events.get(not self._due, RETRY_SECONDS if self._to_retry else None)
            except queue.Empty:
                if self._due:
                    self._try_next_pod()
            else:
                if event:
                    self._handle_event(*event)

    def _handle_event(self, kind: str, change: str, body: Json) -> None:
        metadata = body["metadata"]
        if kind == "Pod":
            self._waiting.pop(metadata["uid"], None)
            self._to_retry.pop(metadata["uid"], None)
            if change == "DELETED":
                self._due.pop(metadata["uid"], None)
            else:
                self._due[metadata["uid"]] = body
            return
        if kind == "Node":
            self._labels = metadata.get("labels", {})
        changed = (kind, metadata.get("namespace", ""), metadata["name"])
        for uid in [uid for uid, (_, awaited) in self._waiting.items() if changed in awaited]:
            self._due[uid] = self._waiting.pop(uid)[0]

    def _try_next_pod(self) -> None:
        uid = next(iter(self._due))
        pod = self._due.pop(uid)
        try:
            self._advance(pod)
        except Failure as failure:
            log.debug("%s", failure)
            self._to_retry[uid] = pod
        except Exception:  # one odd Pod must not stop all the others
            log.exception("the simulated node cannot handle %s", _path_of(pod))

    def _advance(self, pod: Json) -> None:
        """Moves the Pod one step on, with at most one write. The event of that write starts the next step."""
        node_name = pod["spec"].get("nodeName")
        if node_name not in (None, NODE_NAME):
            return
        if "deletionTimestamp" in pod["metadata"]:
            self._finish_deletion(pod)
        elif node_name is None:
            self._schedule(pod)
        elif pod["status"]["phase"] not in FINAL_PHASES:
            self._run(pod)

    def _schedule(self, pod: Json) -> None:
        if pod["spec"].get("schedulingGates"):
            return
        if pod["spec"].get("nodeSelector", {}).items() <= self._labels.items():
            identity = {key: pod["metadata"][key] for key in ("name", "uid")}
            binding = {"metadata": identity, "target": {"kind": "Node", "name": NODE_NAME}}
            self._request("POST", f"{_path_of(pod)}/binding", binding)
        else:
            self._waiting[pod["metadata"]["uid"]] = pod, {THE_NODE}
            self._write_status(pod, unschedulable_status(pod, _now()))

    def _run(self, pod: Json) -> None:
        namespace = pod["metadata"]["namespace"]
        consulted: set[Dependency] = set()

        # Asks the server, since a cache could lag behind a ConfigMap or Secret written just before the Pod.
        @functools.cache
        def keys_of(kind: str, name: str) -> frozenset[str] | None:
            consulted.add((kind, namespace, name))
            path = f"/api/v1/namespaces/{namespace}/{kind.lower()}s/{quote(name, safe='')}"
            found = self._request("GET", path)
            return frozenset({*found.get("data", ()), *found.get("binaryData", ())}) if found else None

        status = bound_status(pod, keys_of, _now())
        if consulted:
            self._waiting[pod["metadata"]["uid"]] = pod, consulted
        self._write_status(pod, status)

    def _finish_deletion(self, pod: Json) -> None:
        metadata = pod["metadata"]
        if dig(metadata, "annotations", HOLD_TERMINATION) == "true" or "nodeName" not in pod["spec"]:
            return
        if pod["status"]["phase"] not in FINAL_PHASES:
            self._write_status(pod, terminated_status(pod, _now()))
        elif metadata.get("deletionGracePeriodSeconds"):  # at zero, only finalizers keep it
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
            self._request("DELETE", _path_of(pod), options)

    def _write_status(self, pod: Json, status: Json) -> None:
        if status != pod["status"]:
            self._request("PUT", f"{_path_of(pod)}/status", {**pod, "status": status})

    def _request(self, method: str, path: str, body: Json | None = None) -> Any:
        """Returns the reply, or None if the object is gone or has changed, which a watch will report."""
        status, reply = self._api.request(method, path, body)
        if status in (404, 409):
            return None
        if status >= 300:
            raise Failure(Problem(f"the simulated node's {method} {path} got HTTP {status}: {reply}"))
        return reply


def _path_of(pod: Json) -> str:
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
