"""`--base` needs no cluster and no keys."""

import json
import os
import subprocess

from tests.diff.helpers import actions, bare, diff_between, entry, everything_shown, fields
from tests.render.trees import chart_yaml
from tests.support import manifests as m
from tests.support.world import GITSYNC, as_yaml

CHANGED = ("*** (before)", "*** (after)")


def commit(repo, *objects):
    return repo.commit({"all.yaml": as_yaml(*objects)})


def test_what_restarts_is_replaced_pruned_and_kept(repo):
    users = [
        m.deployment(config="settings"),
        m.deployment("idle", config="settings", replicas=0),
        m.annotated(m.deployment("plain", config="settings"), "hash", "false"),
        m.job(config="settings"),
        m.annotated(m.job("before"), "hook", "pre"),
    ]
    leavers = m.account("leaver"), m.annotated(m.account("keeper"), "prune", "false")
    base = commit(
        repo, *users, *leavers, m.config_map(), m.job("seed"), m.deployment("db", kind="StatefulSet")
    )
    renamed = m.deployment("db", kind="StatefulSet", serviceName="db")
    sha = commit(repo, *users, m.config_map(key="${ZONE}"), m.job("seed", "seed:2"), renamed, m.service())
    diff = diff_between(repo, base, sha, varsFrom=[{"secret": "vars"}])
    assert actions(diff) == {
        **dict.fromkeys(
            ["ConfigMap/settings", "Deployment/web", "Deployment/idle", "StatefulSet/db"], "change"
        ),
        "Job/seed": "replace",
        "Job/before": "hook",
        "Service/web": "create",
        "ServiceAccount/leaver": "prune",
        "ServiceAccount/keeper": "keep",
    }
    assert (diff.matching, bare(diff.restarts)) == (2, ["Deployment/web"])
    assert fields(diff, "ConfigMap/settings") == {"data.key": ("value", "${ZONE}")}
    assert "may refuse to change spec.serviceName" in entry(diff, "StatefulSet/db").reason

    moved = repo.commit({"all.yaml": None, "moved.yaml": (repo.path / "all.yaml").read_text()})
    assert diff_between(repo, sha, moved).exit_code == 0
    emptied = diff_between(repo, moved, repo.commit({"moved.yaml": None, "README.md": ""}))
    assert {item.reason for item in emptied.objects} == {"it would delete everything in the app"}
    assert (len(emptied.held), emptied.pruned) == (9, [])


def test_a_broken_base_is_no_error_but_a_broken_target_is(repo):
    broken = repo.commit({"all.yaml": "kind: [\n"})
    good = commit(repo, m.config_map())
    diff = diff_between(repo, broken, good)
    assert actions(diff) == {"ConfigMap/settings": "create"}
    assert diff.notes[0].startswith("The base does not render")
    diff = diff_between(repo, good, broken)
    assert (diff.exit_code, diff.errors[0].file) == (2, "all.yaml")


def test_encrypted_keys_that_changed_are_named_without_a_key(repo, key):
    def edit(file, path, value):
        command = ["sops", f"--config={os.devnull}", "set", repo.path / file, path, json.dumps(value)]
        subprocess.run(command, check=True, env=os.environ | {"SOPS_AGE_KEY_FILE": str(key.file)})

    generator = "{name: made, envs: [a.env], files: [a.ini, a.bin]}"
    secret = as_yaml(m.secret(same="one", edited="two"))
    template = "apiVersion: v1\nkind: Secret\nmetadata: {name: chart}\ndata:\n"
    template += "".join(
        f"  {name}: {{{{ .Values.{name} | toString | b64enc }}}}\n" for name in ("port", "user")
    )
    base = repo.commit(
        {
            "plain/secret.yaml": key.encrypt(secret, "--encrypted-regex=^stringData$"),
            "plain/whole.yaml": key.encrypt(secret),
            "plain/web.yaml": as_yaml(m.deployment(secret="password")),
            "base/kustomization.yaml": f"resources: [web.yaml]\nsecretGenerator: [{generator}]\n",
            "base/web.yaml": as_yaml(m.deployment(secret="made")),
            "base/a.env": key.encrypt("# a comment\nSAME=one\nEDITED=two\n", kind="dotenv"),
            "base/a.ini": key.encrypt("[db]\npassword = one\n", kind="ini"),
            "base/a.bin": key.encrypt("one\0", kind="binary"),
            "chart/Chart.yaml": chart_yaml(),
            "chart/values.yaml": key.encrypt("port: 5432\nuser: one\n"),
            "chart/templates/secret.yaml": template,
        }
    )
    edit("plain/secret.yaml", '["stringData"]["edited"]', "three")
    edit("plain/whole.yaml", '["stringData"]["added"]', "three")
    edit("base/a.env", '["EDITED"]', "three")
    edit("chart/values.yaml", '["port"]', 5433)
    sha = repo.commit({})

    diff = diff_between(repo, base, sha, path="plain")
    assert fields(diff, "Secret/password") == {"data.edited": CHANGED}
    assert fields(diff, "Secret/encrypted-plain-whole-yaml") == {'data["stringData.added"]': (None, "***")}
    assert bare(diff.restarts) == ["Deployment/web"]
    diff = diff_between(repo, base, sha, path="base")
    assert actions(diff) == {"Secret/made": "change", "Deployment/web": "change"}
    assert fields(diff, "Secret/made") == {"data.EDITED": CHANGED}
    assert "sops_" not in everything_shown(diff)
    assert fields(diff_between(repo, base, sha, path="chart"), "Secret/chart") == {"data.port": CHANGED}


def test_a_pull_request_with_apps_that_come_and_go(repo, tmp_path):
    files = {f"apps/{name}/all.yaml": as_yaml(m.config_map(name)) for name in ("calm", "old", "shop")}
    repo.commit({"README.md": ""})
    repo.commit(files | {"apps/shop/mover.yaml": as_yaml(m.account("mover"))})
    moved = {"apps/shop/mover.yaml": None, "apps/new/mover.yaml": as_yaml(m.account("mover"))}
    repo.commit(
        moved | {"apps/old/all.yaml": None, "apps/shop/all.yaml": as_yaml(m.config_map("shop", key="new"))}
    )
    # As a CI job has it: a shallow checkout, and no way to the repository that the config names.
    checkout, config = tmp_path / "ci", tmp_path / "apps.yaml"
    repo.git("clone", "--quiet", "--depth=2", f"file://{repo.path}", str(checkout))
    config.write_text(
        json.dumps({"apps": [{"repo": str(tmp_path / "far"), "path": "apps/*", "name": "{dir}"}]})
    )

    environment = os.environ | {"KUBECONFIG": os.devnull, "GITSYNC_CACHE_DIR": str(tmp_path / "cache")}
    command = [*GITSYNC, "diff", "--config", config, "--worktree", checkout, "--base", "origin/main^"]
    done = subprocess.run(
        [*command, "-o", "markdown"], env=environment, capture_output=True, encoding="utf-8", timeout=120
    )
    assert (done.returncode, done.stderr) == (1, "")
    for text in (
        "### `shop`: 0 match, 1 to change, 1 kept, 0 to restart",
        "  data.key:\n-   value\n+   new\n",
        "ServiceAccount/default/mover: it is handed over to the app new",
        "The app is new.",
        "Its objects stay until `gitsync uninstall old`.",
        "No changes in 1 other app.",
    ):
        assert text in done.stdout
