"""The page in real Chromium, served by a real daemon that has no token."""

from tests.support.manifests import annotated, config_map, deployment, pvc, service, with_metadata
from tests.support.world import as_yaml
from tests.web.reading import (
    MARKUP,
    expect,
    expect_no_markup,
    expect_to_fit,
    open_tab,
    press,
    reading,
    region,
    rows,
    set_hidden,
)


def test_a_single_app_opens_at_once_and_follows_a_commit_without_disturbing_the_reader(page, world):
    def manifests(image):
        return {"web.yaml": as_yaml(deployment(image=image, config="settings", replicas=2), service())}

    others = {"settings.yaml": as_yaml(config_map()), "values.yaml": "a: 1"}
    first = world.repo.commit(manifests("web:1") | others, "Open the shop")
    daemon = world.daemon()
    daemon.reaches(sync="Synced", health="Healthy")
    copy = daemon.object("ConfigMap", "settings")["hashedName"]
    page.goto(daemon.url)

    expect(page).to_have_url(f"{daemon.url}/#/apps/{world.name}")
    expect(region(page, "Health")).to_contain_text("Healthy")
    expect(region(page, "Sync")).to_contain_text("Synced")
    expect(region(page, "Last release")).to_contain_text("Synced")
    expect(region(page, "Applied commit")).to_contain_text(reading(first[:7], "Open the shop", "Test Suite"))
    expect(region(page, "Wanted commit")).to_have_count(0)
    page.keyboard.press("3")
    expect(region(page, "Diff")).to_contain_text("No differences")
    page.keyboard.press("2")
    expect(region(page, "Skipped files")).to_contain_text("values.yaml")
    expect(rows(page)).to_have_text(
        [
            reading("ConfigMap settings", copy, "settings.yaml:1"),
            reading("Deployment web", "Healthy", "Synced", "web:1 \N{MULTIPLICATION SIGN}2", "web.yaml:1"),
            reading("Service web"),
        ]
    )

    page.keyboard.type("/.yaml")
    expect(page).to_have_url(reading("/objects?filter=.yaml"))
    daemon.follow(world.repo.commit({"more.yaml": as_yaml(config_map("more"))}))
    expect(rows(page)).to_have_count(4)
    expect(page.get_by_role("searchbox")).to_be_focused()
    expect(page.get_by_role("searchbox")).to_have_value(".yaml")

    page.keyboard.press("Escape")
    rows(page).filter(has_text="Deployment").locator(".name").select_text()
    daemon.follow(world.repo.commit(manifests("web:missing")), health="Degraded")
    expect(rows(page).first).to_contain_text(reading("Deployment web", "Degraded", "web:missing"))
    assert page.evaluate("getSelection().toString()") == "web"


def test_a_grace_period_counts_down(page, world):
    world.repo.commit({"web.yaml": as_yaml(deployment(image="web:missing"))})
    daemon = world.daemon(imagePullGracePeriod="4m")
    page.goto(f"{daemon.url}/#/apps/{world.name}/objects")
    countdown = reading("web:missing", "Counts as Degraded in ", " min ", "unless it recovers")
    expect(region(page, "Situation")).to_contain_text(countdown)
    expect(rows(page).first).to_contain_text(countdown)
    left = rows(page).first.locator("time")
    expect(left).not_to_have_text(left.inner_text())


def test_the_overview_counts_failures_and_puts_them_first(page, world):
    files = {
        "fine/a.yaml": as_yaml(config_map("a"), config_map("b")),
        "typo/c.yaml": "a: b\n c: d\n",
    }
    sha = world.repo.commit(files, "Add two apps")
    daemon = world.daemon(world.app(name="fine", path="fine"), world.app(name="typo", path="typo"))
    daemon.reaches("fine", sync="Synced", health="Healthy")
    daemon.reaches("typo", sync="Failed")
    head = world.repo.commit({"README.md": "Other files"}, "Write a README")
    daemon.follow(head, app="fine", health="Healthy")
    daemon.follow(head, "Failed", app="typo")
    page.goto(daemon.url)

    expect(page.get_by_role("heading", level=1)).to_have_text("1 of 2 apps is failing")
    expect(rows(page, "Apps")).to_have_text(
        [
            reading(
                "typo",
                "typo/c.yaml:2: invalid YAML",
                f"Since {sha[:7]} Add two apps",
                "Failed",
                "Wanted",
                head[:7],
            ),
            reading("fine", "2 objects", "Healthy", "Synced", head[:7], "Write a README", "Test Suite"),
        ]
    )
    page.get_by_role("link", name="1 of 2 apps").click()
    expect(rows(page, "Apps")).to_have_count(1)
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(region(page, "Errors")).to_contain_text(reading("typo/c.yaml:2", "invalid YAML", "Fix check"))
    expect(region(page, "Situation")).to_contain_text(f"Failing since {sha[:7]} Add two apps")

    page.goto(f"{daemon.url}/#/apps/gone")
    expect(page.get_by_role("heading", level=1)).to_have_text("No app is named “gone”")
    page.get_by_role("link", name="See all apps").click()
    expect(rows(page, "Apps")).to_have_count(2)
    page.get_by_label("Filter by sync").select_option("Synced")
    expect(page).to_have_url(reading("#/apps?sync=Synced"))
    page.reload()
    expect(rows(page, "Apps")).to_have_text([reading("fine")])
    expect(page.get_by_label("Filter by sync")).to_have_value("Synced")

    press(page, "Switch between light and dark")
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")


def test_a_failed_commit_is_shown_beside_the_applied_one_and_its_markup_stays_text(page, world):
    first = world.repo.commit({f"{MARKUP}.yaml": as_yaml(config_map())}, f"Good {MARKUP}")
    daemon = world.daemon()
    daemon.reaches(sync="Synced")
    second = world.repo.commit({f"{MARKUP}2.yaml": as_yaml(config_map())}, f"Bad {MARKUP}")
    (error,) = daemon.follow(second, "Failed")["errors"]
    assert MARKUP in error["message"]
    page.goto(daemon.url)

    expect(region(page, "Situation")).to_contain_text(
        reading("cannot be applied", second[:7], f"Bad {MARKUP}", "Nothing was applied", first[:7])
    )
    expect(region(page, "Applied commit")).to_contain_text(f"{first[:7]} Good {MARKUP}")
    expect(region(page, "Wanted commit")).to_contain_text(f"{second[:7]} Bad {MARKUP}")
    expect(region(page, "Errors")).to_contain_text(
        reading(f"{MARKUP}2.yaml:1", error["object"], error["message"], error["fix"])
    )
    expect(rows(page)).to_contain_text(f"{MARKUP}.yaml:1")
    expect_no_markup(page)

    open_tab(page, "History")
    expect(region(page, "Releases")).to_contain_text(reading(f"Bad {MARKUP}", "Failed", f"Good {MARKUP}"))
    expect_no_markup(page)

    page.get_by_role("link", name="Apps").click()
    expect(rows(page, "Apps")).to_contain_text(reading(error["message"], f"Good {MARKUP}", f"Bad {MARKUP}"))
    expect_no_markup(page)

    page.goto(f"{daemon.url}/#/apps/{MARKUP}")
    expect(page.get_by_role("heading", level=1)).to_contain_text(MARKUP)


def test_a_read_only_page_names_what_is_held_gives_commands_and_fits_a_phone(page, world):
    stays = deployment(config="plain"), annotated(config_map("plain"), "hash", "false")
    stuck = with_metadata(config_map("stuck"), finalizers=["example.com/backup"])
    world.commit(*stays, stuck, config_map("paused"), pvc())
    daemon = world.daemon()
    daemon.reaches(sync="Synced")
    world.patch("ConfigMap", "paused", {"metadata": {"annotations": {"gitsync.io/paused": "true"}}})
    world.patch("Deployment", "web", {"spec": {"minReadySeconds": 1}}, manager="tuner")
    daemon.deploy(*stays, pvc())
    held = daemon.deploy(*stays, sync="Held")["held"]
    page.set_viewport_size({"width": 360, "height": 700})
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(daemon.url)

    claim = f"PersistentVolumeClaim/{world.namespace}/data"
    expect(region(page, "Held for approval").get_by_role("listitem")).to_have_text([claim])
    press(page, "Copy")
    pasted = page.evaluate("navigator.clipboard.readText()")
    assert (
        pasted == f"gitsync approve {world.name} --id {held['id']} --state-namespace {world.state_namespace}"
    )
    expect(page.locator("svg .config")).to_contain_text(reading("plain", "Not hashed"))
    expect_to_fit(page)

    dialog = page.get_by_role("dialog")
    press(page, "Suspend")
    command = f"gitsync suspend {world.name} --state-namespace {world.state_namespace}"
    expect(dialog).to_contain_text(reading("GITSYNC_API_TOKEN", "read-only", command))
    expect(dialog.get_by_role("button")).to_have_text(["Copy", "Close"])
    page.keyboard.press("Escape")

    open_tab(page, "Objects")
    expect(region(page, "Kept")).to_contain_text(reading("/paused", "gitsync.io/paused"))
    expect(rows(page).first).to_contain_text(reading("data", "Held"))
    expect(rows(page).filter(has_text="stuck")).to_contain_text(reading("Deleting", "Deletion began"))
    expect(rows(page).filter(has_text="Not hashed")).to_contain_text(reading("plain", "it opted out"))
    expect(rows(page).filter(has_text="Deployment")).to_contain_text("Also managed by tuner")
    expect_to_fit(page)


def test_a_hidden_tab_lets_go_of_its_stream_and_old_data_is_marked_with_its_age(page, world):
    world.commit(config_map("a"))
    daemon = world.daemon()
    daemon.reaches(sync="Synced")
    page.clock.install()
    page.add_init_script("""
      window.streams = [];
      window.EventSource = class extends EventSource {
        constructor(url) { super(url); streams.push(this); }
      };
    """)
    page.goto(daemon.url)
    expect(rows(page)).to_have_count(1)
    set_hidden(page, True)
    assert set(page.evaluate("streams.map((stream) => stream.readyState === stream.CLOSED)")) == {True}
    daemon.deploy(config_map("a"), config_map("b"))

    page.route("**/session", lambda route: route.abort())
    page.clock.fast_forward("05:00")
    set_hidden(page, False)
    expect(page.get_by_role("banner")).to_contain_text(reading("not answering", "is from", "min ago"))
    expect(page.locator("main")).to_have_class("stale")
    expect(rows(page)).to_have_count(1)

    page.unroute_all(behavior="ignoreErrors")
    expect(rows(page)).to_have_count(2)
    expect(page.get_by_role("alert")).to_have_count(0)

    daemon.close()
    expect(page.get_by_role("alert")).to_contain_text("the connection failed")
