"""A commit costs what it changes, and ends just where a sync of everything would."""

import random

import pytest

from tests.support.manifests import account, config_map, deployment, secret, service

IDLE = {"replicas": 0, "revisionHistoryLimit": 0}


def services(count, image="web:1"):
    for number in range(count):
        name = f"s{number}"
        yield from (account(name), config_map(name), service(name))
        yield deployment(name, image if number == 0 else "web:1", config=name, **IDLE)


def test_a_one_line_commit_asks_about_nothing_but_what_it_touches(world):
    daemon = world.daemon()
    daemon.deploy(*services(10), health="Healthy")
    mark = world.mark()
    daemon.deploy(*services(10, "web:2"), health="Healthy")
    requests = [entry for entry in world.plane.audit.since(mark) if entry.verb != "watch"]
    own = [
        (entry.verb, entry.resource, entry.name[:2])
        for entry in requests
        if entry.namespace == world.namespace
    ]
    assert set(own) == {
        ("get", "configmaps", "s0"),
        ("get", "deployments", "s0"),
        ("list", "horizontalpodautoscalers", ""),
        ("patch", "deployments", "s0"),
    }
    assert world.writes(mark) == [("patch", "deployments", "s0")]
    assert sum(entry.is_write and "inventory" in entry.name for entry in requests) == 3


@pytest.mark.parametrize("seed", range(2))
def test_after_any_edits_a_sync_of_everything_finds_nothing_to_do(world, seed):
    chance, daemon = random.Random(seed), world.daemon(settings={"gc_grace": 3600})
    config = dict.fromkeys("ab", 0)
    workloads = dict.fromkeys("wx", (0, "a", "b"))

    def objects():
        for name, version in config.items():
            yield from (config_map(name, key=str(version)), secret(name, key=f"password {version}"))
        for name, (version, mounts, reads) in workloads.items():
            yield deployment(name, f"web:{version}", mounts, reads, **IDLE)

    def rows(status):
        keys = "kind", "name", "file", "line", "sync", "hashedName", "notHashed", "uses"
        return sorted([row[key] for key in keys] for row in status["objects"])

    daemon.deploy(*objects())
    for version in range(1, 9):
        for _ in range(chance.randint(1, 2)):
            if chance.random() < 0.4:
                config[chance.choice("abc")] = version
            else:
                workloads[chance.choice("uvwx")] = (
                    version,
                    chance.choice([*"abc", None]),
                    chance.choice("abc"),
                )
        status = daemon.deploy(*objects())
    daemon.close()
    mark = world.mark()
    again = world.sync()
    assert (again["sync"], world.writes(mark), rows(again)) == ("Synced", [], rows(status))
    assert [
        entry for entry in world.plane.audit.since(mark) if entry.is_write and "inventory" in entry.name
    ] == []


def test_an_edit_keeps_what_is_known_about_the_other_objects(world):
    daemon = world.daemon(selfHeal=False)
    daemon.deploy(config_map(), config_map("other"))
    world.patch("ConfigMap", "other", {"data": {"key": "drifted"}})
    daemon.reaches(sync="OutOfSync")
    sha = world.commit(config_map(key="next"), config_map("other"))
    daemon.follow(sha, sync="OutOfSync", revision=sha)
    assert [daemon.object("ConfigMap", name)["sync"] for name in ("settings", "other")] == [
        "Synced",
        "OutOfSync",
    ]


def test_an_added_file_that_repeats_an_object_is_refused(world):
    daemon = world.daemon()
    daemon.deploy(config_map())
    twin = world.repo.commit({"twin.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}"})
    assert "also declared at" in daemon.follow(twin, sync="Failed")["errors"][0]["message"]
