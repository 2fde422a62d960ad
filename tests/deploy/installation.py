"""deploy/ in a test's repository and cluster, and the kubelet's part in starting its container."""

import base64
import re
import secrets
import shutil
from pathlib import Path

import httpx
import yaml

from tests.support.manifests import binding, secret
from tests.support.waiting import eventually
from tests.support.world import as_yaml

DEPLOY = Path(__file__).parents[2] / "deploy"
WHOLE_CLUSTER, ONE_NAMESPACE = "deploy", "deploy/one-namespace"
ENFORCED_LEVEL = "pod-security.kubernetes.io/enforce"


class Installation:
    def __init__(self, world, path):
        self.world = world
        self.path = path
        self.namespace = world.state_namespace if path == WHOLE_CLUSTER else world.namespace
        self.user = f"system:serviceaccount:{self.namespace}:gitsync"
        self.secrets = {"api-token": secrets.token_hex(16), "webhook-secret": secrets.token_hex(16)}
        shutil.copytree(DEPLOY, world.repo.path / "deploy")
        self.edit("kustomization.yaml", lambda body: body.update(namespace=self.namespace))

    def edit(self, file, change):
        """Calls `change` with each document of the file."""
        path = self.world.repo.path / self.path / file
        documents = list(yaml.safe_load_all(path.read_text()))
        for document in documents:
            change(document)
        path.write_text(as_yaml(*documents))

    def kubectl(self, *arguments, **options):
        return self.world.plane.kubectl("--namespace", self.namespace, *arguments, **options)

    def apply(self, apps):
        """As docs/guides/install.md says. Returns once the Pods exist."""
        world, installer = self.world, []
        self.edit("config.yaml", lambda config: config.update(apps=apps))
        if self.path == WHOLE_CLUSTER:
            world.delete_afterwards({"kind": "ClusterRoleBinding", "metadata": {"name": "gitsync"}})
        else:
            labels = {ENFORCED_LEVEL: "restricted", "pod-security.kubernetes.io/warn": "restricted"}
            world.request(
                "POST", "/api/v1/namespaces", {"metadata": {"name": self.namespace, "labels": labels}}
            )
            installer.append(f"--as={self._namespace_admin()}")
        self.kubectl(*installer, "apply", "--warnings-as-errors", "--kustomize", world.repo.path / self.path)
        world.create(secret("gitsync-secrets", **self.secrets), namespace=self.namespace)
        eventually(lambda: len(self.pods()) == 2)

    def _namespace_admin(self):
        name = "namespace-admin"
        self.world.create(binding(name, "admin", {"kind": "User", "name": name}, role_kind="ClusterRole"))
        # A controller fills the role from others, some time after the cluster starts.
        eventually(lambda: "leases" in str(self.world.get("ClusterRole", "admin")["rules"]))
        eventually(lambda: "controllerrevisions" in str(self.world.get("ClusterRole", "admin")["rules"]))
        return name

    def pods(self):
        path = f"{self.world.path('Pod', '', self.namespace)}?labelSelector=app.kubernetes.io/name%3Dgitsync"
        return self.world.request("GET", path)["items"]

    def token(self):
        account = self.world.path(
            "ServiceAccount", self.pods()[0]["spec"]["serviceAccountName"], self.namespace
        )
        return self.world.request("POST", f"{account}/token", {"spec": {}})["status"]["token"]

    def launch(self, folder):
        return Launch(self, self.pods()[0], folder)


class Launch:
    """A Pod's arguments, environment and volumes, resolved. It listens on loopback instead."""

    def __init__(self, installation, pod, folder):
        self._get = lambda kind, name: installation.world.get(kind, name, installation.namespace)
        self._pod = pod
        (self.container,) = pod["spec"]["containers"]
        self.env = {
            item["name"]: value for item in self.container["env"] if (value := self._value(item)) is not None
        }
        expanded = (
            re.sub(r"\$\((\w+)\)", lambda name: self.env[name[1]], it) for it in self.container["args"]
        )
        self.args = [re.sub("^--listen=.*", "--listen=127.0.0.1:0", argument) for argument in expanded]
        sources = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        self.volumes = {}  # by its path in the container: the folder, and whether it may be written
        for mount in self.container["volumeMounts"]:
            volume = folder / mount["name"]
            volume.mkdir(parents=True)
            for name, content in self._files(sources[mount["name"]]).items():
                (volume / name).write_text(content)
                (volume / name).chmod(sources[mount["name"]].get("secret", {}).get("defaultMode", 0o644))
            self.volumes[mount["mountPath"]] = volume, not mount.get("readOnly")

    def moved(self, text):
        """For a process outside a container, whose volumes are where they really are."""
        paths = "|".join(map(re.escape, self.volumes))
        return re.sub(f"(?:^|(?<==))(?:{paths})(?=/|$)", lambda path: str(self.volumes[path[0]][0]), text)

    def probe(self, name):
        return self.container[name]["httpGet"]["path"]

    def _value(self, variable):
        match variable:
            case {"valueFrom": {"fieldRef": {"fieldPath": path}}}:
                return self._pod["metadata"][path.removeprefix("metadata.")]
            case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
                return self._secret(name).get(key)
        return variable["value"]

    def _files(self, volume):
        match volume:
            case {"configMap": {"name": name}}:
                return self._get("ConfigMap", name)["data"]
            case {"secret": {"secretName": name}}:
                return self._secret(name)
        return {}

    def _secret(self, name):
        return {
            key: base64.b64decode(text).decode() for key, text in self._get("Secret", name)["data"].items()
        }


class Client(httpx.Client):
    """Talks to an installation's daemon with the secrets that it was given."""

    def __init__(self, installation, url):
        headers = {"Authorization": f"Bearer {installation.secrets['api-token']}"}
        super().__init__(base_url=url, headers=headers, trust_env=False, timeout=30)
        self._webhook_secret = installation.secrets["webhook-secret"]

    def announce_push(self):
        headers = {"X-Gitlab-Event": "Push Hook", "X-Gitlab-Token": self._webhook_secret}
        self.post("/webhook", headers=headers, json={}).raise_for_status()

    def reaches(self, app, **fields):
        def probe():
            status = self.get(f"/api/v1/apps/{app}").json()
            assert {key: status.get(key) for key in fields} == fields, status
            return status

        return eventually(probe)
