import os

import yaml

from tests.support.manifests import config_map, deployment, secret
from tests.support.sops import ONLY_DATA
from tests.support.world import as_yaml

PRIVATE = "hunter2-hunter2"


def test_render_without_keys_never_runs_sops_and_the_server_accepts_its_output(
    checkout, key, world, monkeypatch
):
    registry = secret("registry", **{".dockerconfigjson": '{"auths": {}}'}) | {
        "type": "kubernetes.io/dockerconfigjson"
    }
    hidden = secret("hidden", key=PRIVATE)
    hidden["metadata"]["labels"] = {"example.com/team": PRIVATE}
    web = deployment(secret="password", env={"TOKEN": PRIVATE}, replicas=3)
    files = {
        "secret.yaml": key.encrypt(as_yaml(secret(key=PRIVATE)), ONLY_DATA),
        "settings.yaml": key.encrypt(as_yaml(config_map(key=PRIVATE)), ONLY_DATA),
        "web.yaml": key.encrypt(as_yaml(web), "--encrypted-regex=^(value|replicas)$"),
        "hidden.yaml": key.encrypt(as_yaml(hidden)),
        "plain.yaml": as_yaml(secret("plain", key=PRIVATE), registry),
    }
    checkout.repo.commit(files)
    (tools := checkout.folder / "tools").mkdir()
    (tools / "sops").write_text(f"#!/bin/sh\ntouch {tools}/ran\nexit 1\n")
    (tools / "sops").chmod(0o755)
    monkeypatch.setenv("PATH", str(tools), prepend=os.pathsep)
    source = checkout.source(namespace=world.namespace)

    done = checkout.run("render", *source, "--no-decrypt")

    assert (done.returncode, (tools / "ran").exists()) == (0, False)
    assert [text for text in ("hunter2", "aHVudGVy", "ENC[") if text in done.stdout] == []
    assert "hidden.yaml:1: the whole object is encrypted" in done.stderr
    objects = list(yaml.safe_load_all(done.stdout))
    accepted = world.kubectl("apply", "--server-side", "--dry-run=server", "-f-", objects=objects)
    assert len(accepted.splitlines()) == len(objects) == 7
    assert (checkout.run("render", *source).returncode, (tools / "ran").exists()) == (1, True)
