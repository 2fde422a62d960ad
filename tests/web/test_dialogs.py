"""Each dialog shows the plan that then runs, in real Chromium against a real daemon."""

import pytest

from tests.support.daemons import WITH_TOKEN
from tests.support.manifests import config_map, deployment, namespace, pvc, secret, service
from tests.support.previews import control
from tests.support.waiting import eventually
from tests.web.reading import expect, press, reading, region


def opened(page, world, *objects, **keys):
    world.deploy(*objects)
    daemon = world.daemon(env=WITH_TOKEN, **keys)
    daemon.reaches(sync="Synced")
    page.goto(daemon.url)
    page.get_by_label("Token").fill(WITH_TOKEN["GITSYNC_API_TOKEN"])
    page.get_by_label("Token").press("Enter")
    return daemon, page.get_by_role("dialog")


def test_a_dialog_whose_plan_has_changed_refuses_and_shows_the_new_one(page, world):
    daemon, dialog = opened(page, world, deployment(), service())
    world.commit(deployment(image="web:2"), service())
    press(page, "Sync")
    expect(region(dialog, "Effect on the cluster")).to_contain_text(reading("1 changed", "Restarted", "/web"))
    press(dialog, "Cancel")

    control(daemon, "suspend")
    press(region(page, "Situation"), "Resume")
    expect(dialog).to_contain_text("1 changed")
    world.commit(deployment(image="web:2"))
    press(dialog, "Resume")
    expect(dialog.get_by_role("alert")).to_contain_text("nothing was done, because the plan has changed")
    expect(dialog).to_contain_text(reading("Deleted", f"Service/{world.namespace}/web"))
    assert world.names("Service") == {"web"}
    press(dialog, "Resume")
    eventually(lambda: world.names("Service") == set())


@pytest.mark.slow
def test_resume_promises_nothing_that_is_held_or_left_alone(page, world):
    daemon, dialog = opened(page, world, deployment(), service(), config_map(), sync="manual", selfHeal=False)
    control(daemon, "suspend")
    world.patch("ConfigMap", "settings", {"data": {"key": "by hand"}})
    world.commit(deployment(image="web:2"), config_map())
    press(region(page, "Situation"), "Resume")
    expect(region(dialog, "Effect on the cluster")).to_contain_text(
        reading("1 kept", "Nothing is restarted, replaced or deleted", "self-heal is off")
    )
    expect(region(dialog, "What has to wait")).to_contain_text(
        reading("syncs manually", "Deleted", "Restarted")
    )


@pytest.mark.slow
def test_an_approval_counts_what_a_namespace_holds_and_shows_while_it_is_pending(page, world):
    other = f"{world.name}-other"
    daemon, dialog = opened(page, world, config_map(), namespace(other))
    for body in (deployment(), secret(), pvc()):
        world.create(body, namespace=other)
    daemon.deploy(config_map(), sync="Held")
    control(daemon, "suspend")
    held = region(page, "Held for approval")
    press(held, "Approve")
    expect(dialog).to_contain_text(
        reading("PersistentVolumeClaim/", "Secret/", "Deployment/", "is suspended")
    )
    press(dialog, "Delete 4 objects later")
    expect(held).to_contain_text("An approval is pending")
    press(held, "Withdraw approval")
    press(dialog, "Withdraw approval")
    expect(held).to_contain_text("To delete exactly these")
    assert "deletionTimestamp" not in world.get("Namespace", other)["metadata"]
