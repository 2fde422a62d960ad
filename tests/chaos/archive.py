"""A control plane that forgets nothing, so that its whole history can be read afterwards."""

import json
from collections import defaultdict
from functools import partial

import urllib3
import yaml

from gitsync.sandbox.control_plane import API_SERVER, ControlPlane
from tests.chaos.judge import CONFIG, KINDS, key_of, version_of
from tests.chaos.pace import PATIENCE
from tests.support.manifests import config_map, crd, deployment, job, pod, secret, service, widget
from tests.support.waiting import eventually

_END = "end-of-history"


class ArchivingPlane(ControlPlane):
    has_watch_cache = True

    def _launch(self, name, arguments, is_ready):
        if name == API_SERVER:
            cache = f"--watch-cache={str(self.has_watch_cache).lower()}"
            arguments = [*arguments, "--etcd-compaction-interval=0", cache]
        return super()._launch(name, arguments, is_ready)


def snapshot(world):
    lists = _patiently(lambda: {kind: world.items(kind) for kind in KINDS})
    bodies = ({**item, "kind": kind} for kind, items in lists.items() for item in items)
    return {key_of(body): body for body in bodies}


def read_histories(world, scenario_worlds):
    """Every change, in the order in which etcd made them, by namespace. A CRD goes with its scenario.

    The watch cache loses its past with each restart, so the API server comes back once more without it.
    """
    plane = world.plane
    plane.stop_api_server()
    plane.has_watch_cache = False
    plane.start_api_server()
    workloads = [deployment(_END, kind=kind, replicas=0) for kind in ("Deployment", "ReplicaSet")]
    bodies = config_map(_END), secret(_END), service(_END), pod(_END), job(_END), *workloads, crd(world.group)
    markers = [(world, body) for body in bodies]
    homes = {f"widgets.{each.group}": each for each in scenario_worlds}
    markers += [(each, widget(each.group, _END)) for each in scenario_worlds if _serves_widgets(each)]
    ends = [(home, _patiently(partial(home.create, body))) for home, body in markers]
    events = [event for home, end in ends for event in _watch_until(home, end)]
    histories = defaultdict(list)
    for event, body in sorted(events, key=lambda each: version_of(each[1])):
        if version_of(body) < version_of(ends[0][1]):
            home = homes.get(body["metadata"]["name"])
            histories[home.namespace if home else body["metadata"].get("namespace")].append((event, body))
    return histories


def _serves_widgets(world):
    """A scenario that broke off may have left its API down."""
    api = world.get("APIService", f"v1.{world.group}")
    return api is not None and not api["spec"].get("service")


def _watch_until(world, end):
    """The changes to all objects of that kind but gitsync's records, up to the creation of `end`."""
    plane, kind = world.plane, end["kind"]
    token = yaml.safe_load(plane.kubeconfig.read_text())["users"][0]["user"]["token"]
    everywhere = world.path(kind).replace(f"/namespaces/{world.namespace}", "")
    path = f"{everywhere}?watch=true&resourceVersion=1&timeoutSeconds={PATIENCE}"
    if kind in CONFIG:
        path += f"&fieldSelector=metadata.namespace!={world.state_namespace}"
    with (
        urllib3.connection_from_url(plane.url, ca_certs=str(plane.ca_file), timeout=PATIENCE) as pool,
        pool.request(
            "GET", path, headers={"Authorization": f"Bearer {token}"}, preload_content=False
        ) as reply,
    ):
        for event in map(json.loads, reply):
            assert event.get("type") in ("ADDED", "MODIFIED", "DELETED"), event
            if event["object"]["metadata"]["uid"] == end["metadata"]["uid"]:
                return
            yield event["type"], event["object"]
    raise AssertionError(f"the history of {kind} breaks off")


def _patiently(request):
    """An API server that has just started refuses some requests."""
    return eventually(request, timeout=PATIENCE, pause=0.5)
