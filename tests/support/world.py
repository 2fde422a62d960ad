"""One test's corner of a real cluster: a repository, its own namespaces, and ways to run gitsync."""

import json
import os
import secrets
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import httpx
import yaml

from gitsync.cli.run import serving
from gitsync.cluster.client import Cluster
from gitsync.cluster.connection import Connection
from gitsync.config import AppSpec, Settings
from gitsync.controller.daemon import Daemon
from gitsync.controller.once import sync_once
from gitsync.server.listener import Listener
from gitsync.sync.siblings import AppDirectory
from tests.support.forked import run_forked
from tests.support.proxy import Proxy
from tests.support.repo import GitRepo
from tests.support.waiting import eventually

GITSYNC = (sys.executable, "-m", "gitsync")
_API_OF = {
    kind: api
    for api, kinds in {
        "api/v1": "ConfigMap Secret Service ServiceAccount Pod PersistentVolumeClaim"
        " Event Namespace ResourceQuota",
        "apis/apps/v1": "Deployment StatefulSet DaemonSet ReplicaSet",
        "apis/coordination.k8s.io/v1": "Lease",
        "apis/batch/v1": "Job CronJob",
        "apis/autoscaling/v2": "HorizontalPodAutoscaler",
        "apis/networking.k8s.io/v1": "NetworkPolicy",
        "apis/rbac.authorization.k8s.io/v1": "Role RoleBinding ClusterRole ClusterRoleBinding",
        "apis/apiextensions.k8s.io/v1": "CustomResourceDefinition",
        "apis/apiregistration.k8s.io/v1": "APIService",
        "apis/admissionregistration.k8s.io/v1": "ValidatingWebhookConfiguration ValidatingAdmissionPolicy"
        " ValidatingAdmissionPolicyBinding",
    }.items()
    for kind in kinds.split()
}
_CLUSTER_WIDE = ("Namespace", "Cluster", "CustomResourceDefinition", "APIService", "Validating")


def as_yaml(*objects):
    return yaml.safe_dump_all(objects, sort_keys=False)


class World(ExitStack):
    def __init__(self, plane, folder):
        super().__init__()
        self.plane = plane
        self.folder = folder
        self.name = f"t{secrets.token_hex(4)}"  # of the app, and of cluster-wide objects
        self.namespace = f"{self.name}-ns"
        self.state_namespace = f"{self.name}-state"
        self.group = f"{self.name}.example.com"
        self.repo = GitRepo(folder / "repo")
        self.kubeconfig = plane.kubeconfig_for("gitsync")
        self.settings = Settings(self.state_namespace, folder / "cache")
        self.changes = []

    # Git

    def commit(self, *objects):
        """Git now declares exactly these, each in a file of its own."""
        files = {f"{body['kind']}-{body['metadata']['name']}.yaml".lower(): as_yaml(body) for body in objects}
        return self.repo.replace(files)

    # gitsync

    def app(self, **keys):
        return AppSpec.model_validate(
            {"repo": self.repo.url, "name": self.name, "namespace": self.namespace} | keys
        )

    def sync(self, *, wait=False, timeout=0, grace=None, **keys):
        """One sync as a new process would do it, with no retries unless `timeout` allows them."""
        app, connection = self.app(**keys), Connection.open(self.kubeconfig)
        settings = self.settings if grace is None else replace(self.settings, gc_grace=grace)
        self.changes = []
        options = {"wait": wait, "timeout": timeout, "on_change": self.changes.append, "on_wait": print}
        try:
            return sync_once(app, AppDirectory([app], settings), Cluster(connection), **options)
        finally:
            connection.close()

    def deploy(self, *objects, **options):
        self.commit(*objects)
        status = self.sync(**{"timeout": 30} | options)
        assert (status.sync, status.errors) == ("Synced", [])
        return status

    def daemon(self, *apps, settings=None, **keys):
        """Polls only when asked to, unless `interval` is given."""
        apps = apps or [self.app(**{"interval": "1h"} | keys)]
        chosen = replace(self.settings, **settings or {})
        return self.enter_context(
            Running(Daemon(apps, chosen, partial(Connection.open, self.kubeconfig)), self)
        )

    def environment(self):
        inherited = {
            key: value for key, value in os.environ.items() if not key.startswith(("GITSYNC_", "KUBERNETES_"))
        }
        return inherited | {
            "KUBECONFIG": str(self.kubeconfig),
            "GITSYNC_STATE_NAMESPACE": self.state_namespace,
            "GITSYNC_CACHE_DIR": str(self.settings.cache_dir),
        }

    def source_flags(self):
        return "--repo", self.repo.url, "--name", self.name, "--namespace", self.namespace

    def cli(self, *arguments, env=None):
        done = run_forked([*map(str, arguments)], self.environment() | (env or {}), timeout=120)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def spawn(self, *arguments, env=None, program=GITSYNC):
        """A process whose output goes to the file `process.log`."""
        log = self.folder / f"{secrets.token_hex(4)}.log"
        with log.open("wb") as output:
            command, environment = [*program, *map(str, arguments)], self.environment() | (env or {})
            process = subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        process.log = log
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def behind_proxy(self):
        """From now on gitsync reaches the cluster through a proxy that the test can make misbehave."""
        proxy = self.enter_context(Proxy(self.plane))
        self.kubeconfig = self.plane.kubeconfig_for("gitsync", server=proxy.url)
        return proxy

    # The cluster, as someone else sees and changes it

    def path(self, kind, name="", namespace=None):
        scope = "" if kind.startswith(_CLUSTER_WIDE) else f"/namespaces/{namespace or self.namespace}"
        plural = f"{kind.lower()}s".replace("policys", "policies")
        return f"/{_API_OF.get(kind, f'apis/{self.group}/v1')}{scope}/{plural}/{name}".rstrip("/")

    def request(self, method, path, body=None, content_type="application/json"):
        status, reply = self.plane.api.request(method, path, body, content_type)
        assert status < 300, reply
        return reply

    def get(self, kind, name, namespace=None):
        status, reply = self.plane.api.request("GET", self.path(kind, name, namespace))
        assert status in (200, 404), reply
        return reply if status == 200 else None

    def items(self, kind, namespace=None):
        return self.request("GET", self.path(kind, "", namespace))["items"]

    def names(self, kind, namespace=None):
        return {item["metadata"]["name"] for item in self.items(kind, namespace)} - {"kube-root-ca.crt"}

    def uid(self, kind, name):
        return self.get(kind, name)["metadata"]["uid"]

    def create_namespace(self, name=None):
        body = {"metadata": {"name": name or self.namespace}}
        assert self.plane.api.request("POST", "/api/v1/namespaces", body)[0] in (201, 409)

    def create(self, body, manager="someone", namespace=None):
        self.create_namespace(namespace)
        return self.request("POST", f"{self.path(body['kind'], '', namespace)}?fieldManager={manager}", body)

    def create_for_now(self, body):
        """For a cluster-wide object that would get in the way of later tests."""
        self.delete_afterwards(body)
        return self.create(body)

    def delete_afterwards(self, body):
        self.callback(self.plane.api.request, "DELETE", self.path(body["kind"], body["metadata"]["name"]))

    def patch(self, kind, name, patch, manager="someone", namespace=None):
        path = f"{self.path(kind, name, namespace)}?fieldManager={manager}"
        return self.request("PATCH", path, patch, "application/merge-patch+json")

    def delete(self, kind, name, namespace=None):
        return self.request("DELETE", self.path(kind, name, namespace), {"propagationPolicy": "Background"})

    def kubectl(self, *arguments, objects=()):
        self.create_namespace()
        return self.plane.kubectl("-n", self.namespace, *arguments, stdin=as_yaml(*objects)).stdout

    def mark(self):
        return self.plane.audit.mark()

    def writes(self, mark):
        """gitsync's writes to anything but its own state."""
        own = (entry for entry in self.plane.audit.since(mark) if entry.is_write)
        return [
            (entry.verb, entry.resource, entry.name)
            for entry in own
            if self.state_namespace not in (entry.namespace, entry.name)
            and entry.resource != "selfsubjectreviews"
        ]

    def state(self):
        """Everything that gitsync keeps in the cluster, as text."""
        return json.dumps([self.items(kind, self.state_namespace) for kind in ("ConfigMap", "Event")])

    def events(self, reason):
        return [
            event["message"]
            for event in self.items("Event", self.state_namespace)
            if event["reason"] == reason
        ]


class Served:
    """A daemon with an `http` client."""

    def apps(self):
        return self.http.get("/api/v1/apps").json()["apps"]

    def held(self):
        """Only an app that it runs itself has been polled by it."""
        return {app["name"] for app in self.apps() if app["polledAt"]}


class Running(Served, ExitStack):
    """A daemon in this process, seen through its HTTP API."""

    def __init__(self, daemon, world):
        super().__init__()
        self.daemon = daemon
        self.world = world
        self.url = self.enter_context(serving(daemon, Listener("127.0.0.1", 0)))
        self.http = self.enter_context(http_client(self.url))

    def status(self, name=None):
        return self.http.get(f"/api/v1/apps/{name or self.world.name}").raise_for_status().json()

    def object(self, kind, name):
        return next(item for item in self.status()["objects"] if (item["kind"], item["name"]) == (kind, name))

    def poll(self):
        self.daemon.poll(lambda url: True)

    def reaches(self, app=None, **fields):
        def probe():
            status = self.status(app)
            assert {key: status[key] for key in fields} == fields, (status["errors"], status["message"])
            return status

        return eventually(probe)

    def follow(self, sha, sync="Synced", **fields):
        self.poll()
        return self.reaches(target=sha, sync=sync, **fields)

    def deploy(self, *objects, **fields):
        return self.follow(self.world.commit(*objects), **fields)


def row(status, kind, name):
    return next(item for item in status.objects if (item.kind, item.name) == (kind, name))


def listening_url(process):
    def probe():
        assert process.poll() is None, process.log.read_text()
        return next((line for line in process.log.read_text().splitlines() if "listening on" in line), None)

    return json.loads(eventually(probe))["message"].split()[-1]


def edit_kubeconfig(world, edit):
    config = yaml.safe_load(world.kubeconfig.read_text())
    edit(config)
    world.kubeconfig = world.folder / "kubeconfig"
    world.kubeconfig.write_text(json.dumps(config))


def http_client(url):
    """For plain HTTP, so it need not load certificates."""
    return httpx.Client(base_url=url, trust_env=False, timeout=30, verify=False)
