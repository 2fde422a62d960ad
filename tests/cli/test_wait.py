"""`gitsync wait` exits with 0 only if that is true, and gives up only when it should."""

import pytest

from tests.support import manifests as m
from tests.support.waiting import eventually
from tests.support.world import NO_GRACE, as_yaml

LONG = "--timeout=100s"  # a command that gives up early says so by leaving the timeout out of its message


@pytest.fixture
def wait(world, gitsync):
    return lambda *flags: gitsync("wait", world.name, *flags)


def gave_up_at_once(done, cause):
    assert (done.code, "after 100s" in done.err, cause in done.err) == (1, False, True), done.err
    return True


def test_exact_follows_the_output_and_not_the_ancestry(world, wait):
    def exact(sha):
        return wait("--revision", sha, "--exact", LONG)

    good = world.deploy(m.config_map(key="good"), wait=True).revision
    world.repo.commit({"README.md": "one"})
    idle = world.sync().revision
    unseen = world.repo.commit({"configmap-settings.yaml": as_yaml(m.config_map(key="unseen"))})
    world.repo.git("revert", "--no-edit", unseen)
    world.sync(wait=True, timeout=30)
    assert (exact(good).code, exact(idle[:7]).code, wait("--revision", unseen).code) == (0, 0, 0)
    assert gave_up_at_once(exact(unseen), "it may never have been deployed by itself")

    bad = world.deploy(m.config_map(key="bad"), wait=True).revision
    assert exact(bad).code == 0
    assert gave_up_at_once(exact(good), "has been replaced")
    world.repo.git("revert", "--no-edit", bad)
    world.sync(wait=True, timeout=30)
    assert (wait("--revision", bad).code, exact(good).code) == (0, 0)
    assert gave_up_at_once(exact(bad), "has been replaced")


@pytest.mark.slow
def test_exact_gives_up_on_a_commit_that_failed_and_was_pushed_away(world, wait):
    good = world.deploy(m.config_map(), wait=True).revision
    broken = world.repo.commit({"broken.yaml": "kind: [\n"})
    assert world.sync().sync == "Failed"
    assert "after 0s: " in wait("--revision", broken, "--exact", "--timeout=0s").err
    world.repo.git("reset", "--hard", good)
    world.sync(wait=True, timeout=30)
    assert gave_up_at_once(wait("--revision", broken, "--exact", LONG), "has been replaced")


def test_fail_fast_ignores_how_an_older_commit_ended(world, wait):
    world.deploy(m.config_map(), wait=True)
    broken = world.repo.commit({"broken.yaml": "kind: [\n"})
    world.sync()
    assert gave_up_at_once(wait("--revision", broken, "--fail-fast", LONG), "broken.yaml")
    assert gave_up_at_once(wait("--fail-fast", LONG), "it is Failed")
    still_broken = world.repo.commit({"README.md": ""})
    assert "after 0s: " in wait("--revision", still_broken, "--fail-fast", "--timeout=0s").err
    world.sync()
    assert gave_up_at_once(wait("--revision", broken, "--fail-fast", LONG), "it is Failed")


@pytest.mark.slow
def test_fail_fast_on_held_and_rolled_back_ends_with_approve_and_resume(world, gitsync, wait):
    def keeps_waiting():
        return "after 0s: " in wait("--fail-fast", "--timeout=0s").err

    world.deploy(m.config_map(), wait=True)
    world.commit(m.config_map(key="new"))
    world.sync(sync="manual")
    assert gave_up_at_once(wait("--fail-fast", LONG), "it is Held")
    assert (gitsync("approve", world.name).code, keeps_waiting()) == (0, True)
    world.sync(sync="manual", wait=True)
    gitsync("rollback", world.name)
    world.sync()
    assert gave_up_at_once(wait("--fail-fast", LONG), "it is RolledBack")
    assert (gitsync("resume", world.name).code, keeps_waiting()) == (0, True)


@pytest.mark.slow
def test_fail_fast_on_degraded_lets_the_fix_roll_out(world, wait):
    bad = world.commit(m.deployment(image="web:crash"))
    daemon = world.daemon()
    assert gave_up_at_once(wait("--revision", bad, "--fail-fast", LONG), "it is Degraded")
    fix = world.commit(m.deployment(image="web:2"))
    waiting = world.fork("wait", world.name, "--revision", fix, "--exact", "--fail-fast", LONG)
    eventually(lambda: "does not include" in waiting.log.read_text())
    daemon.poll()
    assert waiting.wait(60) == 0, waiting.log.read_text()


def test_a_hotfix_or_a_lost_branch_is_not_success(world, wait):
    sha = world.commit(m.config_map())
    daemon = world.daemon(ref="main")
    assert wait("--revision", sha).code == 0

    def fails_with(cause, *flags):
        return eventually(lambda: cause in (done := wait("--timeout=0s", *flags)).err and done.code == 1)

    world.patch("ConfigMap", "settings", m.annotated({"metadata": {}}, "paused", "true"))
    assert fails_with(f"ConfigMap/{world.namespace}/settings is paused", "--revision", sha)
    assert wait("--revision", sha, "--allow-paused").code == 0
    world.patch("ConfigMap", "settings", m.annotated({"metadata": {}}, "paused", None))
    assert wait().code == 0

    world.repo.git("branch", "--move", "renamed")
    daemon.poll()
    assert fails_with("has no branch or tag 'main'")
    assert wait("--revision", sha).code == 0


@pytest.mark.slow
def test_several_apps_cost_no_more_requests_than_two(world, gitsync):
    names = ["mail", *(f"shop-{number}" for number in range(5))]
    sha = world.repo.commit({f"apps/{name}/all.yaml": as_yaml(m.config_map(name)) for name in names})
    daemon = world.daemon(world.app(name="{dir}", path="apps/*", interval="1h", **NO_GRACE))
    done = gitsync("wait", *names, "--revision", sha, "-o", "json")
    assert (done.code, [app["name"] for app in done.json["apps"]], done.json["errors"]) == (0, names, [])
    assert gitsync("wait", "mail", "-o", "json").json["name"] == "mail"
    assert len(gitsync("wait", "shop-*").lines) == 5

    world.repo.commit({"apps/mail/all.yaml": None, "apps/shop-3/broken.yaml": "kind: [\n"})
    assert gitsync("refresh", "shop-*").code == 0
    eventually(lambda: "Orphaned" in gitsync("wait", "mail", "--timeout=0s").err)
    done = gitsync("wait", "--all", "--fail-fast", LONG, "-o", "json")
    assert gave_up_at_once(done, "gave up on shop-3: it is Failed")
    assert (len(done.json["apps"]), len(done.json["errors"])) == (5, 1)
    done = gitsync("wait", "shop-0", "nope-*", "--timeout=0s")
    assert (done.code, "has no app that matches nope-*" in done.err) == (1, True)

    def requests(*apps):
        mark = world.mark()
        gitsync("wait", *apps, "--revision", sha, "--exact", "--timeout=0s")
        return len(world.plane.audit.since(mark))

    daemon.close()
    assert requests("--all") <= requests("shop-0", "shop-1") <= 10


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [([], "or pass --all"), (["a", "--all"], "or pass --all"), (["a", "--exact"], "--exact needs a commit")],
)
def test_wrong_usage(gitsync, arguments, cause):
    done = gitsync("wait", *arguments)
    assert (done.code, cause in done.err) == (2, True)
