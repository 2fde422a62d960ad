"""Objects and Pods as the controllers and the kubelet write them."""

from gitsync.health.rules import assess
from gitsync.health.trim import trim, trim_pod

READY = {"ready": True, "state": {"running": {"startedAt": "2026-01-01T00:00:00Z"}}}
UNREADY = {"ready": False, "state": {"running": {}}}


def ended(code=1, reason="Error", finished="2026-01-01T00:00:02Z"):
    ending = {"exitCode": code, "reason": reason, "startedAt": "2026-01-01T00:00:00Z", "finishedAt": finished}
    return {"terminated": ending}


def waiting(reason, message="", **more):
    return {"ready": False, "state": {"waiting": {"reason": reason, "message": message}}, **more}


CRASHING = waiting("CrashLoopBackOff", restartCount=4, lastState=ended())
NO_IMAGE = waiting("ImagePullBackOff", 'Back-off pulling image "web:2"')
CREATING = waiting("ContainerCreating")
EXITED = {"ready": False, "state": ended()}


def cond(name, status="True", reason="", message="", **more):
    return {"type": name, "status": status, "reason": reason, "message": message, **more}


def pod_spec(image="web:2", mode="good", **more):
    return {"containers": [{"name": "app", "image": image, "env": [{"name": "MODE", "value": mode}]}], **more}


def pod(container=READY, *, name="p", spec=None, revision="new", meta=None, labels=None, **status):
    spec = spec or pod_spec()
    hashes = dict.fromkeys(("pod-template-hash", "controller-revision-hash"), revision)
    statuses = [{"name": "app", "image": spec["containers"][0]["image"], **container}] if container else []
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "shop", "labels": hashes | (labels or {}), **(meta or {})},
        "spec": {"nodeName": "node", **spec},
        "status": {"phase": "Running", "containerStatuses": statuses, **status},
    }


def thing(api_version, kind, spec=None, meta=None, **status):
    metadata = {"name": "web", "namespace": "shop", "generation": 2, **(meta or {})}
    body = {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec or {}}
    return {**body, "status": status} if status else body


def workload(kind, spec=None, meta=None, **status):
    spec = {"replicas": 1, "template": {"spec": pod_spec()}, **(spec or {})}
    return thing("apps/v1", kind, spec, meta, **{"observedGeneration": 2, **status})


def judge(body, pods=(), **options):
    """The verdict, which must not depend on whether the objects were trimmed."""
    verdict = assess(body, pods, **options)
    small_pods = [trim_pod(each) for each in pods]
    assert assess(trim(body, keep_spec=True), small_pods, **options) == verdict
    if "checks" not in options:
        assert assess(trim(body), small_pods, **options) == verdict
    return verdict
