"""Records as each format's release wrote them. Never change a fixture: a new format gets a new folder."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

from gitsync.cluster.client import Cluster
from gitsync.cluster.connection import Connection
from gitsync.cluster.target import Target
from gitsync.config import AppSpec, Settings
from gitsync.model.files import Commit, Snapshot
from gitsync.model.history import last_healthy
from gitsync.sources.worktree import Worktree
from gitsync.status.reader import recorded_status
from gitsync.store.commits import read_seen_commit
from gitsync.store.controls import read_controls
from gitsync.store.history import read_definition, read_history
from gitsync.store.record import load_existing
from gitsync.store.record_format import FORMAT
from gitsync.store.store import Store
from gitsync.sync.release import ReleaseBuilder

FIXTURES = Path(__file__).parent
REVISION = "13505368e23a9cddea6fd1d5ca5b3e7714663e2e"


def test_every_format_has_a_fixture():
    assert sorted(int(file.parent.name) for file in FIXTURES.glob("*/record.json")) == [*range(1, FORMAT + 1)]


def restored(world, version, file="record.json"):
    for body in json.loads((FIXTURES / str(version) / file).read_text()):
        world.create(body, namespace=world.state_namespace)
    return Store(Cluster(Connection.open(world.kubeconfig)), world.state_namespace)


def test_a_record_of_format_1_opens_whole_and_its_commit_needs_no_write(world):
    store = restored(world, 1)
    status = recorded_status(store, store.cluster, "shop")
    assert (status.sync, status.message, status.revision, status.replica) == (
        "Suspended",
        "stocktaking",
        REVISION,
        None,
    )
    assert (status.held.id, status.held.objects) == ("566c29d2", ["PersistentVolumeClaim/shop/data"])
    assert [(row.name, row.line, row.hashed_name) for row in status.objects] == [
        ("settings", 1, "settings-zuv5exi3a4"),
        ("password", 6, "password-2cm4zhqkjx"),
        ("web", 11, None),
        ("data", None, None),
    ]
    assert [copy.object for copy in status.old_copies] == ["ConfigMap/shop/settings-7sf5sxtqiv"]
    assert read_controls(store, "shop").suspended_because == "stocktaking"
    assert last_healthy(read_history(store, "shop").history).subject == "Open the shop"
    migrated = [(entry.id, entry.actor, entry.definition) for entry in read_history(store, "shop").history]
    assert migrated == [(each, None, None) for each in ("dmwfbete", "d5vaaxdn")]

    # Other digests or names would make an upgrade write every object, or restart its Pods.
    record, app = load_existing(store, "shop"), AppSpec(repo="/srv/shop", name="shop", namespace="shop")
    (files := world.folder / "files").mkdir()
    shutil.copy(FIXTURES / "1" / "shop.yaml", files)
    snapshot = Snapshot(Commit(REVISION, "", "", datetime.now(UTC)), Worktree(files))
    target = Target.of(store.cluster, app, Settings())
    release = ReleaseBuilder(app, Settings(), record, target, read_only=True).prepare(snapshot).release
    recorded = {ref: entry.digest for ref, entry in record.inventory.entries.items() if not entry.left_at}
    assert ({ref: item.digest for ref, item in release.desired.items()}, len(recorded)) == (recorded, 5)
    assert release.output == record.inventory.output


def test_a_record_of_format_2_opens_whole(world):
    store = restored(world, 2)
    inventory = load_existing(store, "shop").inventory
    assert inventory.cluster == "b6060331-8682-400c-807e-faa091339bc4"
    assert {
        ref.name: entry.provenance for ref, entry in inventory.entries.items() if not entry.collected
    } == {
        **dict.fromkeys(("settings", "password", "web"), "created"),
        "token": "adopted",
    }
    pin, (_, undone, first) = read_controls(store, "shop").rollback, read_history(store, "shop").history
    assert (pin.to, pin.output, pin.checked) == (first.latest_commit, first.output, True)
    assert pin.outputs == {undone.commit: undone.output}
    assert [kept.object for kept in recorded_status(store, store.cluster, "shop").kept] == [
        "Secret/shop/token"
    ]


def test_the_release_of_a_chart_in_format_2_opens_whole(world):
    store = restored(world, 2, "chart.json")
    (release,) = read_history(store, "shop").history
    assert (release.id, release.actor, release.helm_mode) == ("cxyzhkjq", "api", "install")
    definition = AppSpec.model_validate(read_definition(store, "shop", release.definition))
    assert (definition.repo, definition.helm.values) == ("/srv/shop", {"password": "not-a-real-one"})
    assert read_seen_commit(store, (definition.repo, None), "vm-a8690d") == release.commit
