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
from tests.sources.test_verify import keyring, ssh_signed  # noqa: F401
from tests.support.daemons import listening_url
from tests.support.git_servers import http_server, ssh_key, ssh_server
from tests.support.manifests import config_map, secret
from tests.support.repo import GitRepo
from tests.support.sops import ONLY_DATA, Key
from tests.support.waiting import eventually
from tests.support.world import as_yaml

SECRETS = "/etc/gitsync/secrets"
ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
FOLDERS = {"/var/cache/gitsync", "/home/gitsync", "/tmp"}
AS_ON_OPENSHIFT = "1000710000:0"
LIST_WRITABLE = """python3 -c '
import os
for top in set(os.listdir("/")) - {"dev", "proc", "sys"}:
    for folder, _, files in os.walk("/" + top):
        for path in (folder, *(os.path.join(folder, file) for file in files)):
            if os.access(path, os.W_OK) and not os.path.islink(path):
                print(path)
'"""


@pytest.fixture(scope="module", params=[None, AS_ON_OPENSHIFT], ids=["own user", "any user"])
def container(request):
    with buildah.container(request.param) as container:
        yield container


def shell(container, script, env=None, volumes=None):
    command = container.command("sh", "-ec", script, env=env or {}, volumes=volumes or {})
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=120).stdout


def test_it_has_the_tools_and_nothing_of_its_build(container):
    assert container.config["User"] == "65532:65532"
    assert "GITSYNC_LISTEN=:8080" in container.config["Env"]
    assert shell(container, "id -un").strip() in ("gitsync", "uid-1000710000")
    assert set(shell(container, LIST_WRITABLE).split()) == FOLDERS
    versions = shell(container, "kustomize version; helm version; sops --version --disable-version-check")
    for tool in ("kustomize", "helm", "sops"):
        assert RENDER_TOOLS[tool].partition("==")[2] in versions
    assert "BEGIN CERTIFICATE" in (container.root / "etc/ssl/certs/ca-certificates.crt").read_text()
    packages = {path.name for path in container.root.glob("opt/*/lib/*/site-packages/*")}
    assert "gitsync" in packages
    assert not packages & {"rattler", "pip", "aiohttp"}
    assert not {path.name for path in container.root.glob("usr/bin/*")} & {"apt", "perl", "strip", "bash"}
    assert "Package: openssh-client" in (container.root / "var/lib/dpkg/status").read_text()
    assert (container.root / "usr/share/doc/git/copyright").is_file()
    assert not [variable for variable in container.config["Env"] if variable.startswith(("PIP_", "SSL_"))]


def test_it_checks_and_renders_a_checkout_with_no_cluster(container, tmp_path):
    checkout = GitRepo(tmp_path / "checkout")
    noon_in_tokyo = config_map(time='{{ dateInZone "15:04" 10800 "Asia/Tokyo" }}')
    checkout.commit(
        {
            "chart/Chart.yaml": "apiVersion: v2\nname: sample\nversion: 1.0.0\n",
            "chart/templates/settings.yaml": as_yaml(noon_in_tokyo),
            "invalid/settings.yaml": as_yaml(config_map() | {"unknownField": 1}),
        }
    )
    # Git refuses another user's checkout.
    subprocess.run(["chown", "-R", shell(container, "id -u").strip(), checkout.path], check=True)

    def gitsync(command, path):
        script = f"gitsync {command} --worktree /checkout --name shop --namespace shop --path {path} 2>&1"
        return shell(container, f"{script} || echo exit $?", volumes={"/checkout": (checkout.path, False)})

    assert "12:00" in gitsync("render", "chart")
    assert "exit" not in gitsync("check", "chart")
    refusal = gitsync("check", "invalid")
    assert "unknownField" in refusal
    assert refusal.endswith("exit 1\n")


def test_sops_can_use_a_pgp_key(container):
    script = """
        export GNUPGHOME=/tmp/keys
        trap 'gpgconf --kill gpg-agent; rm -r /tmp/*' EXIT
        mkdir -m 700 $GNUPGHOME
        gpg --batch --passphrase= --quick-generate-key someone default default
        key=$(gpg --list-keys someone | grep -oE '[0-9A-F]{40}')
        echo 'password: horse' > /tmp/secret.yaml
        sops encrypt --in-place --pgp $key /tmp/secret.yaml
        sops decrypt /tmp/secret.yaml
    """
    assert shell(container, script) == "password: horse\n"


def test_it_syncs_serves_and_stops_writing_only_to_its_volumes(container, world, render_tools, keyring):  # noqa: F811
    installation = install_with_three_apps(world, keyring)
    env, volumes, arguments = as_a_pod(installation)
    writable = shell(container, LIST_WRITABLE, env, volumes)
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
    """One comes over HTTPS with a token and the others over SSH, from commits signed with GPG and SSH."""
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
    ssh_signer = ssh_key(world.folder / "key")
    world.repo.git("tag", "ssh-signed", ssh_signed(world.repo))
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
        "ssh-signers": f"* {ssh_signer}",
    }
    signatures = {"gpgKeysFile": f"{SECRETS}/signers", "sshSignersFile": f"{SECRETS}/ssh-signers"}
    over_ssh = ssh.url("repo"), {"sshKeyFile": "ssh-key", "knownHostsFile": "known-hosts"}
    over_https = https.url("repo"), {"tokenFile": "git-token", "caFile": "ca"}
    installation.apply(
        [
            {"name": name, "repo": url, "path": name, "namespace": world.namespace}
            | {"auth": {setting: f"{SECRETS}/{file}" for setting, file in auth.items()}}
            | {"verify": signatures}
            | ({"ref": "ssh-signed"} if name == "helm" else {})
            for name, (url, auth) in {"kustomize": over_https, "helm": over_ssh, "sops": over_ssh}.items()
        ]
    )
    return installation


def as_a_pod(installation):
    """Its environment, volumes and arguments, with the account that a Pod finds by itself."""
    world = installation.world
    launch, server = installation.launch(world.folder / "volumes"), urlsplit(world.plane.url)
    account, _ = launch.volumes.pop(ACCOUNT)
    (account / "token").write_text(installation.token())
    (account / "ca.crt").write_text(world.plane.ca_file.read_text())
    # /var/run links to /run, and buildah would follow that link out of the container.
    volumes = launch.volumes | {ACCOUNT.removeprefix("/var"): (account, False)}
    for folder, may_write in volumes.values():
        folder.chmod(0o777 if may_write else 0o755)  # root owns them, as the kubelet makes them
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
