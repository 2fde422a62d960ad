"""A real daemon, heard through a webhook, commit statuses and /metrics."""

import time
from functools import partial

from gitsync.signals import dispatcher
from tests.controller.in_process import InProcessDaemon
from tests.support.admission import Webhook, wait_until_refused
from tests.support.manifests import config_map
from tests.support.waiting import eventually
from tests.support.world import as_yaml


def test_a_bad_commit_and_its_fix_are_each_told_once_across_a_restart(
    world, new_receiver, tmp_path, monkeypatch
):
    monkeypatch.setattr(dispatcher, "DeliveryPolicy", partial(dispatcher.DeliveryPolicy, spacing=0, call=200))
    hook, github, stuck = new_receiver(), new_receiver(), new_receiver()
    stuck.answers.append("hang")
    (tmp_path / "token").write_text("a-github-token")
    notify = [
        stuck.config("slack"),
        hook.config(events=["failed", "recovered", "deployed"]),
        {"type": "github", "tokenFile": tmp_path / "token", "apiUrl": github.url},
    ]

    def has_status(sha, state):
        return eventually(
            lambda: any(p.path.endswith(sha) and p.body["state"] == state for p in github.posts)
        )

    good = world.commit(config_map(size="1"))
    with InProcessDaemon(world, notify=notify) as running:
        has_status(good, "success")
        hook.bodies(1)
        bad = world.repo.commit({"broken.yaml": "kind: [\n"}, "Break <it>")
        running.follow(bad, "Failed")
        failure = hook.bodies(2)[1]
        assert (failure["commit"]["subject"], failure["errors"][0]["file"]) == ("Break <it>", "broken.yaml")
        has_status(bad, "failure")

        world.delete("ConfigMap", "settings")
        repairs = f'gitsync_drift_repairs_total{{app="{world.name}"}} 1.0'
        eventually(lambda: repairs in running.http.get("/metrics").text)
        metrics = running.http.get("/metrics").text
        assert f'gitsync_app_sync_state{{app="{world.name}",state="Failed"}} 1.0' in metrics
        assert "gitsync_commit_to_applied_seconds_count 1.0" in metrics
        assert "gitsync_api_requests_total{" in metrics
        eventually(
            lambda: (
                "broken.yaml"
                in str(world.get("ConfigMap", f"gitsync.{world.name}.status", world.state_namespace))
            )
        )
        stuck.released.set()

    running = InProcessDaemon(world, notify=notify)
    running.reaches(target=bad, sync="Failed")
    fixed = world.repo.replace({"settings.yaml": as_yaml(config_map(size="2"))})
    running.follow(fixed)
    has_status(fixed, "success")
    assert [(body["event"], body["commit"]["sha"]) for body in hook.bodies(4)] == [
        ("deployed", good),
        ("failed", bad),
        ("recovered", fixed),
        ("deployed", fixed),
    ]
    assert [p.body["state"] for p in github.posts if p.path.endswith(bad)] in (
        ["failure"],
        ["pending", "failure"],
    )


def test_one_sync_tells_of_every_app_and_warns_of_a_lost_message(world, receiver):
    receiver.answers.append((410, {}, ""))
    world.repo.commit({"broken.yaml": "kind: [\n"})
    defaults = {"repo": world.repo.url, "notify": receiver.config(urlFile=str(receiver.url_file))}
    apps = [{"name": name, "namespace": f"{world.name}-{name}"} for name in ("cart", "shop")]
    (config := world.folder / "apps.yaml").write_text(as_yaml({"defaults": defaults, "apps": apps}))
    done = world.cli("sync", "--config", config)
    assert done.returncode == 1
    assert sorted(body["app"] for body in receiver.bodies(2)) == ["cart", "shop"]
    assert "it answered 410" in done.stderr


def test_a_restart_repeats_no_notification_however_slowly_it_reads_the_record(world, receiver):
    world.commit(config_map())
    notify = [receiver.config(events=["failed", "recovered"])]
    daemon = world.daemon(notify=notify)
    daemon.reaches(sync="Synced")
    daemon.follow(world.repo.commit({"broken.yaml": "kind: [\n"}), "Failed")
    receiver.bodies(1)
    eventually(lambda: "broken.yaml" in world.cli("status", world.name).stdout)
    daemon.close()
    world.behind_proxy().interfere = lambda request: time.sleep(0.6) if ".history" in request.path else None
    daemon = world.daemon(notify=notify)
    daemon.reaches(sync="Failed")
    daemon.deploy(config_map(), config_map("more"))
    assert [body["event"] for body in receiver.bodies(2)] == ["failed", "recovered"]


def test_a_sync_that_gets_past_a_dead_webhook_reports_no_failure(world, receiver):
    hook, notify = world.enter_context(Webhook(world.folder)), [receiver.config(events=["failed"])]
    blocking = hook.configuration(world.name, "*", world.state_namespace)
    world.delete_afterwards(blocking)
    world.deploy(config_map(), hook.configuration(world.name, "*", "nowhere"), notify=notify)
    world.patch("ValidatingWebhookConfiguration", world.name, {"webhooks": blocking["webhooks"]})
    wait_until_refused(world, "POST", world.path("ConfigMap", "", world.state_namespace), config_map("x"))
    world.deploy(config_map(), config_map("more"), notify=notify)
    assert receiver.posts == []
