"""`gitsync refresh` makes a running daemon poll, so that a `wait` after it cannot see an older commit."""

import json

import pytest

from tests.support import manifests as m
from tests.support.replicas import shared_evenly
from tests.support.replies import parse_reply
from tests.support.waiting import eventually
from tests.support.world import as_yaml


def refresh(world, *arguments):
    done = world.cli("refresh", *arguments, "-o", "json")
    reply = parse_reply(done.stdout)
    assert done.returncode == (1 if reply.errors else 0), done.stderr
    return {app.name: app.commit for app in reply.get("apps", ())}, [each.message for each in reply.errors]


def folders(*names, value="one"):
    return {f"apps/{name}/all.yaml": as_yaml(m.config_map(name, key=value)) for name in names}


def test_push_refresh_and_wait_with_only_the_rights_to_the_records(world):
    world.deploy(m.config_map())
    (error,) = refresh(world, world.name)[1]
    assert error.startswith("no daemon is running")
    world.daemon(ref="main").reaches(sync="Synced")
    namespace, operator = world.state_namespace, ("--kubeconfig", world.plane.kubeconfig_for("limited"))
    world.create(m.role("operator", m.rule("configmaps", "get create update")), namespace=namespace)
    world.create(m.binding("operator", "operator", {"kind": "User", "name": "limited"}), namespace=namespace)
    eventually(lambda: world.cli("wait", world.name, *operator).returncode == 0)

    sha = world.commit(m.config_map(key="new"))
    assert refresh(world, world.name, *operator) == ({world.name: sha}, [])
    assert parse_reply(world.cli("wait", world.name, "-o", "json", *operator).stdout).revision == sha

    world.repo.git("branch", "--move", "renamed")
    commits, (error,) = refresh(world, world.name)
    assert (commits, "has no branch or tag 'main'" in error) == ({}, True)


@pytest.mark.slow
def test_each_replica_answers_for_its_apps_and_new_apps_are_found(world):
    world.repo.commit(folders("a", "b"))
    glob = world.app(name="{dir}", path="apps/*", interval="1h")
    shared_evenly([world.daemon(glob), world.daemon(glob)], 2)
    sha = world.repo.commit(folders("a", "b", "c", value="two"))
    assert refresh(world, "--all") == (dict.fromkeys("abc", sha), [])
    sha = world.repo.commit(folders("new"))
    assert refresh(world, "new") == ({"new": sha}, [])
    (error,) = refresh(world, "nope", "--timeout=1s")[1]
    assert error.endswith("has no app named nope")


@pytest.mark.slow
def test_a_new_ref_in_the_list_is_polled_too(world):
    def listing(ref):
        app = {"name": "shop", "path": "apps/shop", "namespace": world.namespace, "ref": ref}
        return {"apps.yaml": json.dumps({"apps": [app]})}

    old, new = (world.repo.commit(folders("shop", value=value)) for value in ("one", "two"))
    world.repo.commit(listing(old))
    config = world.folder / "config.yaml"
    keys = {"defaults": {"interval": "1h"}, "appsFrom": {"repo": world.repo.url, "path": "apps.yaml"}}
    config.write_text(json.dumps(keys))
    world.daemon(settings={"config": config})
    assert world.cli("wait", "shop").returncode == 0
    world.repo.commit(listing(new))
    assert refresh(world, "shop") == ({"shop": new}, [])
    assert parse_reply(world.cli("wait", "shop", "-o", "json").stdout).revision == new


@pytest.mark.slow
def test_a_daemon_runs_each_app_that_is_named(world):
    world.repo.commit(folders("a", "b", "c"))
    daemon = world.daemon(world.app(name="{dir}", path="apps/*"), settings={"app": ("a", "b", "nope")})
    assert world.cli("wait", "a", "b").returncode == 0
    assert world.names("ConfigMap") == {"a", "b"}
    assert any("there is no app named nope" in message for message in daemon.messages())
