"""What must neither restart a Pod nor run a Job again, and what must."""

import pytest
import yaml

from tests.support.manifests import annotated, config_map, deployment, encoded, job, mounted, secret, service
from tests.support.proxy import Refusal
from tests.support.waiting import eventually
from tests.support.world import as_yaml


def template(world):
    return world.get("Deployment", "web")["spec"]["template"]


def jobs_created(world, mark):
    return sum(e.is_write and e.resource == "jobs" and e.code == 201 for e in world.plane.audit.since(mark))


def test_a_job_that_is_deleted_by_hand_runs_again_with_todays_config(world):
    daemon = world.daemon()
    for value in ("old", "new"):
        daemon.deploy(job(config="settings"), config_map(key=value))
    world.delete("Job", "migrate")
    again = eventually(lambda: world.get("Job", "migrate"))
    assert world.get("ConfigMap", mounted(again))["data"] == {"key": "new"}


def test_a_job_that_its_ttl_removed_stays_gone_through_a_held_commit_and_a_lost_salt(world):
    objects = job(ttlSecondsAfterFinished=0), service()
    mark = world.mark()
    world.deploy(*objects)
    eventually(lambda: world.get("Job", "migrate") is None)
    world.repo.replace({"README.md": "an accident"})
    assert world.sync().sync == "Held"
    world.deploy(*objects)
    world.delete("Secret", "gitsync.salt", world.state_namespace)
    world.sync()
    assert jobs_created(world, mark) == 1
    world.deploy(job(image="migrate:2", ttlSecondsAfterFinished=0), service())
    assert jobs_created(world, mark) == 2


def test_a_job_with_a_ttl_is_remembered_though_the_record_could_not_be_written(world):
    def refuse_the_record_while_the_job_exists(request):
        is_record = request.method == "PUT" and ".inventory" in request.path
        if is_record and not refused and world.get("Job", "migrate"):
            refused.append(request)
            eventually(lambda: world.get("Job", "migrate") is None)
            return Refusal(500)
        return None

    refused, mark = [], world.mark()
    world.behind_proxy().interfere = refuse_the_record_while_the_job_exists
    world.deploy(job(ttlSecondsAfterFinished=1))
    assert (len(refused), jobs_created(world, mark)) == (1, 1)


def test_a_handover_reruns_no_job_and_restarts_no_pod(world):
    def commit(owner, value):
        moving = as_yaml(
            job(config="settings"), config_map(key=value), deployment(secret="password"), secret()
        )
        world.repo.replace(
            {f"{app}/own.yaml": as_yaml(service(app)) for app in "ab"} | {f"{owner}/moving.yaml": moving}
        )

    for value in ("old", "new"):
        commit("a", value)
        world.sync(name="a", path="a")
    world.patch("Secret", "password", {"data": {"added": encoded("by someone")}})
    before = world.uid("Job", "migrate"), template(world)
    commit("b", "new")
    assert world.sync(name="b", path="b").sync == "Synced"
    assert (world.uid("Job", "migrate"), template(world)) == before


def test_another_installation_takes_over_with_no_restart(world):
    world.deploy(deployment(secret="password"), secret())
    before = template(world)
    world.cli("uninstall", world.name, "--yes", "--keep-objects")
    world.state_namespace = f"{world.name}-next"
    for _ in range(2):
        assert (world.sync().sync, template(world)) == ("Synced", before)


@pytest.mark.parametrize("interlude", ["paused", "dropped from Git"])
def test_an_adopted_workload_keeps_its_names_while_its_config_stays_the_same(world, interlude):
    objects = deployment(config="settings"), config_map()
    world.kubectl("apply", "-f", "-", objects=objects)
    before = template(world)
    world.deploy(*objects)
    if interlude == "paused":
        world.kubectl("annotate", "configmap/settings", "gitsync.io/paused=true")
        world.sync()
        world.kubectl("annotate", "configmap/settings", "gitsync.io/paused-")
    else:
        world.deploy(objects[0])
    world.deploy(*objects)
    assert template(world) == before


@pytest.mark.usefixtures("render_tools")
def test_turning_hashing_off_does_not_replace_config_that_kustomize_named(world):
    kustomization = "resources: [web.yaml]\nconfigMapGenerator: [{name: settings, literals: [a=1]}]\n"
    world.repo.commit(
        {"kustomization.yaml": kustomization, "web.yaml": as_yaml(deployment(config="settings"))}
    )
    world.sync()
    assert (world.sync(hash=False).sync, world.changes) == ("Synced", [])


def test_a_config_map_that_holds_a_secret_value_gets_a_name_that_cannot_be_guessed(world):
    world.commit(deployment(config="settings"), config_map(url="db://hunter22"))
    rendered = yaml.safe_load_all(world.cli("render", *world.source_flags()).stdout)
    (guess,) = (mounted(body) for body in rendered if body["kind"] == "Deployment")
    assert guess.startswith("settings-")
    world.create(secret("variables", PASSWORD="hunter22"))
    world.deploy(
        deployment(config="settings"), config_map(url="db://${PASSWORD}"), varsFrom=[{"secret": "variables"}]
    )
    name = mounted(world.get("Deployment", "web"))
    assert (world.get("ConfigMap", name)["data"], name == guess) == ({"url": "db://hunter22"}, False)


def test_unchanged_config_that_follows_its_workload_into_git_restarts_nothing(world):
    web = deployment(config="settings", secret="password")
    world.kubectl("apply", "-f", "-", objects=[web, config_map(), secret()])
    before = template(world)
    for objects in ([web], [web, config_map()], [web, config_map(), secret()]):
        world.commit(*objects)
        assert (world.cli("sync", *world.source_flags()).returncode, template(world)) == (0, before)
    world.deploy(web, config_map(key="new"), secret())
    assert world.get("ConfigMap", mounted(world.get("Deployment", "web")))["data"] == {"key": "new"}


def test_a_workload_that_mounts_a_copy_keeps_the_plain_name_of_a_secret_that_comes_into_git(world):
    web = deployment(config="settings", secret="password")
    world.create(secret())
    daemon = world.daemon()
    daemon.deploy(web, config_map())
    before = template(world)
    daemon.deploy(web, config_map(), secret())
    daemon.close()
    assert template(world) == before
    for kind, name in (("Secret", "gitsync.salt"), ("ConfigMap", f"gitsync.{world.name}.inventory")):
        world.delete(kind, name, world.state_namespace)
        assert (world.sync().sync, template(world)) == ("Synced", before)
    world.sync(hash=False)
    assert mounted(world.get("Deployment", "web")) == "settings"


def test_config_that_comes_into_git_with_other_content_rolls_its_workload(world):
    world.create(config_map(key="old"))
    world.deploy(deployment(config="settings"))
    world.deploy(deployment(config="settings"), config_map(key="new"))
    assert mounted(world.get("Deployment", "web")) != "settings"


def test_config_that_comes_into_git_while_a_wave_waits_restarts_nothing(world):
    web = annotated(deployment(config="settings"), "wave", "1")
    world.create(config_map())
    world.deploy(web)
    before = template(world)
    world.commit(annotated(web, "replace", "false"), config_map(), deployment("db", "db:unready"))
    assert world.sync().sync == "Syncing"
    world.deploy(annotated(web, "replace", "false"), config_map(), annotated(service(), "wave", "-1"))
    assert template(world) == before


def test_a_config_change_that_is_reverted_before_its_workloads_wave_restarts_nothing(world):
    web = annotated(deployment(config="settings"), "wave", "1")
    world.kubectl("apply", "-f", "-", objects=[web, config_map(key="old")])
    world.deploy(web, config_map(key="old"))
    before = template(world)
    world.commit(web, config_map(key="new"), deployment("db", "db:unready"))
    assert world.sync().sync == "Syncing"
    world.deploy(web, config_map(key="old"))
    world.sync()
    world.delete("Secret", "gitsync.salt", world.state_namespace)
    assert (world.sync().sync, template(world)) == ("Synced", before)
