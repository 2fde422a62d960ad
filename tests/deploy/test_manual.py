"""Runs the procedures in the operator's guides, and checks the messages that they quote."""

import re
import shlex

from tests.deploy.installation import DEPLOY
from tests.support.manifests import config_map, deployment, mounted, secret, service

ROOT = DEPLOY.parent


def kubectl_as_in(page, containing, world):
    """Runs the page's one kubectl command that holds those words, on this test's namespaces and files."""
    lines = (ROOT / "docs" / page).read_text().replace("\\\n", "").splitlines()
    (line,) = (line for line in lines if line.startswith("kubectl") and containing in line)
    ours = {"gitsync-system": world.state_namespace, "shop": world.namespace}
    ours |= {name: world.folder / name for name in ("records.yaml", "salt.yaml")}
    words = [ours.get(word, word) for word in shlex.split(line, comments=True)[1:]]
    if ">" not in words:
        return world.plane.kubectl(*words).stdout
    return words[-1].write_text(world.plane.kubectl(*words[:-2]).stdout)


def test_a_restored_backup_rewrites_nothing_and_still_prunes(world):
    kept = deployment(secret="password", replicas=0), secret()
    world.deploy(*kept, service())
    for file in ("> records.yaml", "> salt.yaml"):
        kubectl_as_in("guides/backup.md", file, world)
    world.delete("Secret", "gitsync.salt", world.state_namespace)
    world.delete("ConfigMap", f"gitsync.{world.name}.inventory", world.state_namespace)
    kubectl_as_in("guides/backup.md", "replace", world)
    mark = world.mark()
    world.deploy(*kept)
    assert world.writes(mark) == [("delete", "services", "web")]


def test_the_way_back_leads_to_plain_names_and_finds_the_copies(world):
    objects = deployment(config="settings", replicas=0), config_map()
    world.deploy(*objects)
    copy, uid = mounted(world.get("Deployment", "web")), world.uid("Deployment", "web")
    assert world.cli("uninstall", world.name, "--keep-objects", "--yes").returncode == 0
    world.kubectl("apply", "-f", "-", objects=objects)
    assert (mounted(world.get("Deployment", "web")), world.uid("Deployment", "web")) == ("settings", uid)
    assert kubectl_as_in("guides/migrating.md", "copy-of", world).split() == [f"ConfigMap/{copy}"]


def test_troubleshooting_quotes_real_messages():
    source = "".join(file.read_text() for file in (ROOT / "gitsync").rglob("*.py"))
    rows = re.findall(r"^\| ([^|]*)", (ROOT / "docs/guides/troubleshooting.md").read_text(), re.MULTILINE)
    quoted = [text for symptom in rows for text in re.findall("`(.*?)`", symptom) if " " in text]
    assert len(quoted) > 10
    assert [text for text in quoted if text not in source] == []
