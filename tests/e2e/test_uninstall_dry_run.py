"""`uninstall --dry-run` lists what the real command then does."""

import pytest

from tests.support import manifests as m
from tests.support.replies import parse_reply
from tests.support.waiting import eventually


def dry_run(world, *flags):
    mark = world.mark()
    done = world.cli("uninstall", world.name, "--dry-run", "--yes", "-o", "json", *flags)
    assert done.returncode == 0, done.stderr
    assert [entry for entry in world.plane.audit.since(mark) if entry.is_write] == []
    return parse_reply(done.stdout)


def uninstall(world, *flags):
    """Returns the objects that the real command deletes, and the others that it changes."""
    mark = world.mark()
    done = world.cli("uninstall", world.name, "--yes", "--timeout=90s", *flags)
    assert done.returncode == 0, done.stderr
    writes = [it for it in world.plane.audit.since(mark) if it.is_write and it.resource != "leases"]
    deleted = {(it.resource, it.name) for it in writes if it.verb == "delete"}
    return deleted, {(it.resource, it.name) for it in writes} - deleted


def as_requests(names):
    return {(f"{name.partition('/')[0].lower()}s", name.rpartition("/")[2]) for name in names}


def test_it_lists_every_delete_and_every_object_that_is_kept(world):
    def used_by(name, config, **spec):
        return m.config_map(config), m.deployment(name, config=config, **spec)

    config, keeper = used_by("keeper", "of-keeper")
    world.deploy(
        *used_by("web", "of-web"),
        *(config, m.annotated(keeper, "prune", "false")),
        *(m.secret(), m.config_map("shared"), m.account("gone"), m.service()),
        m.pod("reader", config="shared"),
        wait=True,
    )
    world.delete("ServiceAccount", "gone")
    # It has no Pod, so it is found only once the app's own Pod no longer uses the ConfigMap.
    world.create(m.deployment("theirs", config="shared", replicas=0))
    world.create(m.owned_by(m.config_map("owned"), world.get("Service", "web"), controller=False))

    plan = dry_run(world)
    deleted, changed = uninstall(world)
    assert as_requests([*plan.deleted, *plan.record]) == deleted
    assert as_requests(each.object for each in plan.kept) == changed
    reasons = {each.object.rpartition("/")[2]: each.reason for each in plan.kept}
    assert reasons["shared"] == f"Deployment/{world.namespace}/theirs needs it"
    assert (len(reasons), plan.also_deleted) == (3, [f"ConfigMap/{world.namespace}/owned"])


@pytest.mark.slow
def test_it_lists_what_a_namespace_and_a_crd_take_with_them(world):
    world.deploy(m.namespace(world.namespace), m.crd(world.group), m.widget(world.group), m.deployment())
    owner = world.get("Widget", "one")
    world.create(m.owned_by(m.secret("made"), owner))
    world.create(m.owned_by(m.widget(world.group, "child"), owner))
    plan = dry_run(world)
    assert as_requests(plan.also_deleted) == {("secrets", "made"), ("widgets", "child")}
    assert uninstall(world) == (as_requests([*plan.deleted, *plan.record]), set())
    eventually(lambda: world.get("Namespace", world.namespace) is None)


@pytest.mark.slow
def test_with_keep_objects_only_the_record_goes(world):
    world.deploy(m.config_map(), m.account("gone"))
    world.delete("ServiceAccount", "gone")
    plan = dry_run(world, "--keep-objects")
    kept = as_requests(each.object for each in plan.kept)
    assert (plan.deleted, kept) == ([], {("configmaps", "settings")})
    assert uninstall(world, "--keep-objects") == (as_requests(plan.record), kept)
