"""The built image, run as deploy/ runs it. `make image` runs these, and `make test` does not."""

import base64
import os
import signal
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from gitsync.sandbox.programs import RENDER_TOOLS
from tests.deploy.installation import WHOLE_CLUSTER, Client, Installation
from tests.image import buildah
from tests.sources.test_verify import keyring  # noqa: F401
from tests.support.daemons import listening_url
from tests.support.git_servers import http_server, ssh_server
from tests.support.manifests import config_map, secret
from tests.support.sops import ONLY_DATA, Key
from tests.support.waiting import eventually
from tests.support.world import as_yaml

SECRETS = "/etc/gitsync/secrets"
ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
# `buildah run` cannot make the root read-only, so these, which every user may write, are covered instead.
OPEN_TO_ALL = "/var/tmp", "/run/lock"
NOT_KERNEL = r"\( -path /dev -o -path /proc -o -path /sys \) -prune -o"


@pytest.fixture(scope="module")
def container():
    with buildah.container() as container:
        yield container


def shell(container, script, env=None, volumes=None):
    command = container.command("sh", "-ec", script, env=env or {}, volumes=volumes or {})
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=120).stdout


def test_it_has_the_tools_and_nothing_of_its_build(container):
    assert container.config["User"] == "65532:65532"
    assert "GITSYNC_LISTEN=0.0.0.0:8080" in container.config["Env"]
    assert shell(container, "id -un").strip() == "gitsync"
    versions = shell(container, "kustomize version; helm version; sops --version --disable-version-check")
    for tool in ("kustomize", "helm", "sops"):
        assert RENDER_TOOLS[tool].partition("==")[2] in versions
    assert "BEGIN CERTIFICATE" in (container.root / "etc/ssl/certs/ca-certificates.crt").read_text()
    packages = {path.name for path in container.root.glob("opt/*/lib/*/site-packages/*")}
    assert "gitsync" in packages
    assert not packages & {"rattler", "pip"}
    assert not [variable for variable in container.config["Env"] if variable.startswith(("PIP_", "SSL_"))]


def test_it_syncs_serves_and_stops_writing_only_to_its_volumes(container, world, render_tools, keyring):  # noqa: F811
    installation = install_with_three_apps(world, keyring)
    env, volumes, arguments = as_a_pod(installation, container)
    writable = shell(container, f"find / -xdev {NOT_KERNEL} ! -type l -writable -print || true", env, volumes)
    assert set(writable.split()) == {path for path, (_, may_write) in volumes.items() if may_write}
    gitsync = container.command(*container.config["Entrypoint"], env=env, volumes=volumes)

    subprocess.run([*gitsync, "sync", "--config=/etc/gitsync/config/config.yaml"], check=True, timeout=300)
    assert world.get("ConfigMap", "overlaid-settings")["data"] == {"key": "value"}
    assert world.get("ConfigMap", "helm")["data"] == {"colour": "green"}
    assert base64.b64decode(world.get("Secret", "password")["data"]["key"]) == b"correct horse"

    process = world.spawn(*arguments, program=gitsync)
    client = world.enter_context(Client(installation, listening_url(process)))
    assert client.get("/healthz").status_code == 200
    eventually(lambda: client.get("/readyz").status_code == 200)
    assert "<html" in client.get("/").text
    for app in ("kustomize", "helm", "sops"):
        client.reaches(app, sync="Synced", health="Healthy", errors=[])
    os.kill(descendant_named("tini", process.pid), signal.SIGTERM)
    assert process.wait(60) == 0
    assert "stopping" in process.log.read_text()


def install_with_three_apps(world, keyring):  # noqa: F811
    """One comes over HTTPS with a token and the others over SSH, all from a commit signed with GPG."""
    installation, key = Installation(world, WHOLE_CLUSTER), Key(world.folder / "age-key")
    templated = config_map("{{ .Release.Name }}", colour="{{ .Values.colour }}")
    world.repo.commit(
        {
            "kustomize/kustomization.yaml": "namePrefix: overlaid-\nresources: [settings.yaml]\n",
            "kustomize/settings.yaml": as_yaml(config_map()),
            "helm/Chart.yaml": "apiVersion: v2\nname: sample\nversion: 1.0.0\n",
            "helm/values.yaml": "colour: green\n",
            "helm/templates/settings.yaml": as_yaml(templated),
            "sops/password.yaml": key.encrypt(as_yaml(secret()), ONLY_DATA),
        }
    )
    keyring.commit(world.repo, "trusted")
    ssh = world.enter_context(ssh_server(world.folder))
    https = world.enter_context(http_server(world.folder, tls=True, login="*:the-git-token"))
    installation.secrets |= {
        "age-key": key.file.read_text(),
        "ssh-key": ssh.key_file.read_text(),
        "known-hosts": ssh.known_hosts_file.read_text(),
        "git-token": "the-git-token",
        "ca": https.ca_file.read_text(),
        "signers": keyring.gpg("--armor", "--export", "trusted").decode(),
    }
    over_ssh = ssh.url("repo"), {"sshKeyFile": "ssh-key", "knownHostsFile": "known-hosts"}
    over_https = https.url("repo"), {"tokenFile": "git-token", "caFile": "ca"}
    installation.apply(
        [
            {"name": name, "repo": url, "path": name, "namespace": world.namespace}
            | {"auth": {setting: f"{SECRETS}/{file}" for setting, file in auth.items()}}
            | {"verify": {"gpgKeysFile": f"{SECRETS}/signers"}}
            for name, (url, auth) in {"kustomize": over_https, "helm": over_ssh, "sops": over_ssh}.items()
        ]
    )
    return installation


def as_a_pod(installation, container):
    """Its environment, volumes and arguments, with the account that a Pod finds by itself."""
    world = installation.world
    launch, server = installation.launch(world.folder / "volumes"), urlsplit(world.plane.url)
    account, _ = launch.volumes.pop(ACCOUNT)
    (account / "token").write_text(installation.token())
    (account / "ca.crt").write_text(world.plane.ca_file.read_text())
    # /var/run links to /run, and buildah would follow that link out of the container.
    volumes = launch.volumes | dict.fromkeys((ACCOUNT.removeprefix("/var"), *OPEN_TO_ALL), (account, False))
    subprocess.run(["chown", "-R", container.config["User"], world.folder / "volumes"], check=True)
    env = launch.env | {"KUBERNETES_SERVICE_HOST": server.hostname, "KUBERNETES_SERVICE_PORT": server.port}
    return env, volumes, launch.args


def descendant_named(name, pid):
    if Path(f"/proc/{pid}/comm").read_text().strip() == name:
        return pid
    children = (
        int(child)
        for file in Path(f"/proc/{pid}/task").glob("*/children")
        for child in file.read_text().split()
    )
    return next(filter(None, (descendant_named(name, child) for child in children)), None)
