"""Runs the commands of the hotfix guide, and checks what the Pods then read."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.pages import DOCS, code_blocks
from tests.support.waiting import eventually
from tests.support.world import as_yaml

GUIDE = DOCS / "guides/hotfix.md"


def example(name):
    return next(block.text for block in code_blocks(GUIDE) if block.text.startswith(f"# deploy/{name}"))


def commands_under(heading):
    lines = GUIDE.read_text().splitlines()
    start = lines.index(f"### {heading}")
    end = next(number for number in range(start + 1, len(lines)) if lines[number].startswith("##"))
    return [block.text for block in code_blocks(GUIDE) if block.language == "sh" and start < block.line < end]


class Reader:
    """Follows the guide, with the test's own app in place of `shop`."""

    def __init__(self, world, files=None):
        self.world = world
        world.repo.replace(files or {name: example(name) for name in ("settings.yaml", "web.yaml")})
        self.daemon = world.daemon(settings={"gc_grace": 0})
        self.daemon.reaches(sync="Synced", health="Healthy")

    def run(self, commands):
        world = self.world
        program = world.plane.kubectl("version", "--client").args[0]
        kubectl = shlex.join([str(program), f"--kubeconfig={world.plane.kubeconfig}"])
        script = commands.replace("-n shop", f"-n {world.namespace}").replace(" shop", f" {world.name}")
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", f'kubectl() {{ {kubectl} "$@"; }}\n{script}'],
            env=world.environment({"PATH": path}),
            check=True,
            timeout=90,
        )

    def pods_read(self, level, *, immutable):
        def probe():
            pods = self.world.items("Pod")
            assert [pod["status"]["phase"] for pod in pods] == ["Running"]
            (source,) = pods[0]["spec"]["containers"][0]["envFrom"]
            config = self.world.get("ConfigMap", source["configMapRef"]["name"])
            assert (config["data"], config.get("immutable", False)) == ({"LOG_LEVEL": level}, immutable)
            return True

        eventually(probe)

    def settings_row(self, sync, *, is_unread):
        def probe():
            row = self.daemon.object("ConfigMap", "settings")
            assert (row["sync"], "do not read" in (row["message"] or "")) == (sync, is_unread), row
            return row

        return eventually(probe)

    def commit(self, level, **fields):
        self.daemon.follow(
            self.world.repo.commit({"settings.yaml": example("settings.yaml").replace("info", level)}),
            **fields,
        )


def test_a_hotfix_of_a_suspended_app_reaches_the_pods_and_resuming_discards_it(world):
    reader = Reader(world)
    edit, repoint, resume = commands_under("While the app is suspended")
    mark = world.mark()
    reader.run(edit)
    row = reader.settings_row("OutOfSync", is_unread=True)
    assert "the Pods of Deployment/web do not read this edit" in row["message"]
    assert f"{row['hashedName']}; to change that, replace that name with settings" in row["message"]
    reader.pods_read("info", immutable=True)
    reader.run(repoint)
    reader.pods_read("debug", immutable=False)
    reader.settings_row("OutOfSync", is_unread=False)
    assert reader.daemon.object("Deployment", "web")["sync"] == "OutOfSync"
    assert world.writes(mark) == []
    reader.run(resume)
    reader.pods_read("info", immutable=True)
    reader.settings_row("Synced", is_unread=False)
    assert world.get("ConfigMap", "settings")["data"] == {"LOG_LEVEL": "info"}


@pytest.mark.slow
def test_a_commit_takes_over_from_the_hotfix_of_a_suspended_app(world):
    reader = Reader(world)
    edit, repoint, resume = commands_under("While the app is suspended")
    reader.run(edit + repoint)
    reader.commit("debug", sync="Suspended")
    reader.pods_read("debug", immutable=False)
    reader.run(resume)
    reader.pods_read("debug", immutable=True)
    assert len(world.items("ReplicaSet")) == 3  # it did not pass through the old settings


@pytest.mark.slow
def test_pausing_the_original_moves_the_pods_to_it(world):
    reader = Reader(world)
    edit, unpause = commands_under("While the app follows Git")
    reader.run(edit)
    reader.pods_read("debug", immutable=False)
    reader.settings_row("Paused", is_unread=False)
    reader.commit("debug")
    reader.run(unpause)
    reader.pods_read("debug", immutable=True)


@pytest.mark.slow
def test_a_paused_workload_keeps_its_copy_until_it_is_pointed_at_the_original(world):
    reader = Reader(world)
    steps, unpause = commands_under("While the workload is paused")
    *edit, repoint = steps.splitlines()
    reader.run("\n".join(edit))
    reader.settings_row("Paused", is_unread=True)
    eventually(lambda: [copy for copy in reader.daemon.status()["oldCopies"] if copy["keptBy"]])
    reader.pods_read("info", immutable=True)
    reader.run(repoint)
    reader.pods_read("debug", immutable=False)
    reader.settings_row("Paused", is_unread=False)
    reader.run(unpause)
    reader.pods_read("info", immutable=True)


@pytest.mark.slow
def test_a_generated_config_map_is_replaced_by_one_of_the_readers_own(world, render_tools):
    generator = {"name": "settings", "literals": ["LOG_LEVEL=info"]}
    kustomization = as_yaml({"resources": ["web.yaml"], "configMapGenerator": [generator]})
    reader = Reader(world, {"kustomization.yaml": kustomization, "web.yaml": example("web.yaml")})
    hotfix, resume = commands_under("If Kustomize generates it")
    reader.run(hotfix)
    reader.pods_read("debug", immutable=False)
    reader.run(resume)
    reader.pods_read("info", immutable=True)
