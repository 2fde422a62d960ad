"""States that are costly to reach. Most are a real daemon's answer, altered on its way to the page."""

import re

from tests.e2e.test_many_apps import app, configure, folders, shows, start
from tests.support.charts import commit_chart, config_template, synced
from tests.support.manifests import config_map, crd, widget
from tests.web.reading import (
    MARKUP,
    expect,
    expect_no_markup,
    open_tab,
    press,
    reading,
    region,
    rows,
    set_hidden,
)

A, B, C = (digit * 40 for digit in "abc")


def test_an_orphan_and_a_config_error_are_shown(page, world):
    world.repo.commit(folders("a", "b"))
    configure(world, app("a"), app("b"))
    daemon = start(world)
    shows(daemon, a="Synced", b="Synced")
    configure(world, app("a"))
    shows(daemon, a="Synced", b="Orphaned")
    configure(world, app("a", prun=False))
    page.goto(daemon.url)

    expect(region(page, "Config errors")).to_contain_text(reading("apps.yaml:4", "prun", "write prune"))
    expect(page.get_by_role("heading", level=1)).to_have_text("1 of 2 apps is left alone")
    page.get_by_role("link", name="b", exact=True).click()
    expect(region(page, "Situation")).to_contain_text("gitsync uninstall b")
    expect(region(page, "Config errors")).to_contain_text("write prune")
    expect(rows(page)).to_have_text([reading("of-b", "Kept")])


def test_waits_pauses_links_and_repeated_runs(page, world):
    sha = world.repo.commit(folders("a"))
    daemon = world.daemon()
    status = daemon.reaches(sync="Synced", health="Healthy")
    altered, history = {}, []
    page.route(f"**/apps/{world.name}", lambda route: route.fulfill(json=status | altered))
    page.route("**/history", lambda route: route.fulfill(json={"history": history, "inCluster": B}))
    page.goto(daemon.url)

    def show(**fields):
        altered.clear()
        altered.update(fields)
        set_hidden(page, True)
        set_hidden(page, False)  # the page now asks again, which is quicker than a reload

    situation = region(page, "Situation")
    show(sync="Suspended", health="Unknown", suspended=True, message="the database is being moved")
    expect(situation).to_contain_text("the database is being moved")
    expect(page.locator("main .warn, main .bad")).to_have_count(0)

    show(replica=None, recordedAt="2026-01-01T00:00:00Z")
    expect(situation).to_contain_text(reading("No replica runs this app", "was recorded"))

    show(sync="Syncing", message="waiting for the app db")
    expect(situation).to_contain_text(reading("Waiting", "waiting for the app db"))

    held = {"id": "1", "reason": "sync is manual", "objects": ["update Deployment/shop/web"], "command": "go"}
    show(sync="Held", held=held | {"commit": sha, "alsoDeleted": []})
    expect(region(page, "Held for approval")).to_contain_text(
        reading("The commit is held, since sync is manual", "update Deployment/shop/web", "To apply")
    )

    def release(commit, minute, **fields):
        time = f"2026-01-01T00:{minute:02}:00Z"
        usual = {"output": commit, "author": MARKUP, "subject": "", "changes": [], "changeCount": 0}
        usual |= {"id": commit, "tookEffect": commit != C, "base": A if commit == B else None}
        return usual | {"commit": commit, "startedAt": time, "finishedAt": time, "outcome": "Synced"} | fields

    failures = [release(C, minute, outcome="Failed", message=MARKUP) for minute in (9, 8, 7)]
    history[:] = *failures, release(B, 2, healthyAt="2026-01-01T00:03:00Z"), release(A, 1)
    error = {"file": "a b/#.yaml", "line": 3, "object": None, "message": "wrong", "fix": None}
    commit = {"sha": B, "subject": MARKUP, "author": MARKUP}
    blame = {"about": "health", "cause": "suspect", "commit": commit, "message": "it may lie outside Git"}
    show(repo="git@github.com:acme/shop.git", errors=[error], health="Degraded", blame=blame)
    expect(region(page, "Errors").get_by_role("link")).to_have_attribute(
        "href", f"https://github.com/acme/shop/blob/{sha}/a%20b/%23.yaml#L3"
    )
    expect(situation).to_contain_text(reading("Possibly caused by", B[:7], "may lie outside Git"))
    open_tab(page, "History")
    releases = region(page, "Releases").get_by_role("listitem")
    expect(releases).to_have_text(
        [
            reading(C[:7], "Failed", "3 times"),
            reading(B[:7], "In the cluster"),
            reading(A[:7], "Never seen healthy"),
        ]
    )
    expect(releases.nth(1).get_by_role("link", name="Diff")).to_have_attribute(
        "href", re.compile(f"{A}.*{B}")
    )
    press(page, "Roll back")
    expect(page.get_by_role("dialog")).to_contain_text("No earlier release is known to have been healthy")
    expect_no_markup(page)


def test_large_lists_are_paged_behind_a_proxy_that_adds_a_prefix_and_holds_events_back(page, world):
    world.commit(config_map())
    daemon = world.daemon()
    status = daemon.reaches(sync="Synced", health="Healthy")
    # Syncing so many is slow, so a real row is multiplied.
    objects = [status["objects"][0] | {"name": f"c{n}"} for n in range(1000)]
    objects[700] |= {"health": "Degraded", "randomFields": ["data.token"]}
    apps = [status | {"name": f"app-{n}"} for n in range(500)]
    answers = {
        "/api/v1/apps": {"apps": apps, "errors": []},
        "/api/v1/apps/app-400": status | {"name": "app-400", "objects": objects},
    }

    def behind_prefix(route):
        path = route.request.url.removeprefix(f"{daemon.url}/tools/gitsync")
        if not path.startswith("/"):
            route.abort()
        elif path in answers:
            route.fulfill(json=answers[path])
        elif path != "/api/v1/events":
            reply = daemon.http.get(path, headers={"Accept-Encoding": "identity"})
            route.fulfill(status=reply.status_code, headers=dict(reply.headers), body=reply.content)

    page.route("**", behind_prefix)
    page.goto(f"{daemon.url}/tools/gitsync/")
    expect(page.get_by_role("heading", level=1)).to_have_text("All 500 apps are synced and healthy")
    expect(rows(page, "Apps")).to_have_count(50)
    apps[400] |= {"health": "Degraded"}
    expect(page.get_by_role("heading", level=1)).to_have_text("1 of 500 apps is failing")
    rows(page, "Apps").first.get_by_role("link", name="app-400").click()

    expect(rows(page)).to_have_count(50)
    expect(rows(page).first).to_contain_text(reading("c700", "Degraded", "Random fields data.token"))
    press(page, "Next")
    expect(page.get_by_role("navigation", name="Pages")).to_contain_text("51\N{EN DASH}100 of 1,000")
    page.get_by_role("searchbox").fill("configmap C999")
    expect(rows(page)).to_have_text([reading("c999")])
    page.get_by_role("searchbox").fill("nothing-like-it")
    expect(region(page, "Objects")).to_contain_text("No objects match")


def test_links_to_forges_and_the_comparison_of_lines(page, world):
    page.goto(world.daemon().url)

    links = {
        "https://token@github.com/a/b.git": f"https://github.com/a/b/blob/{A}/d/f.yaml#L7",
        "ssh://git@ssh.github.com:443/a/b.git": f"https://github.com/a/b/blob/{A}/d/f.yaml#L7",
        "git@gitlab.com:a/group/b.git": f"https://gitlab.com/a/group/b/-/blob/{A}/d/f.yaml#L7",
        "https://git.example.com/a/group/b/": f"https://git.example.com/a/group/b/-/blob/{A}/d/f.yaml#L7",
        "http://gitea.example.com:3000/a/b": f"http://gitea.example.com:3000/a/b/src/commit/{A}/d/f.yaml#L7",
        "git@bitbucket.org:a/b.git": f"https://bitbucket.org/a/b/src/{A}/d/f.yaml#lines-7",
        "https://example.com/scm/a/b.git": f"https://example.com/projects/a/repos/b/browse/d/f.yaml?at={A}#7",
        "ssh://git@example.com:7999/a/b": f"https://example.com/projects/a/repos/b/browse/d/f.yaml?at={A}#7",
        "https://dev.azure.com/a/b/_git/c": None,
        "/srv/github.com/a/b": None,
        "file:///srv/a/b": None,
        "javascript://github.com/a/%0Aalert(1)": None,
    }
    link = """async ([repos, sha]) => {
      const { forgeOf } = await import("./js/forge.js");
      return repos.map((repo) => forgeOf(repo).file(sha, { file: "d/f.yaml", line: 7 }));
    }"""
    assert dict(zip(links, page.evaluate(link, [list(links), A]), strict=True)) == links

    comparisons = {
        ("abcd", "axcde"): "a=a b/x c=c d=d /e",
        ("abcab", "cb"): "a/ b/ c=c a/ b=b",
        ("", "ab"): "/a /b",
        ("aa", "a"): "a=a a/",
    }
    compare = """async (pairs) => {
      const { compareLines } = await import("./js/lines.js");
      const spell = ({ left, right, isSame }) => [left?.text, right?.text].join(isSame ? "=" : "/");
      const asLines = (letters) => [...letters].map((letter) => `${letter}\\n`).join("");
      return pairs.map((pair) => compareLines(...pair.map(asLines)).map(spell).join(" "));
    }"""
    assert page.evaluate(compare, [list(pair) for pair in comparisons]) == list(comparisons.values())


def test_a_warning_names_its_field_until_the_value_is_renewed(page, world, render_tools):
    commit_chart(world, config_template("app", conf='"token={{ randAlphaNum 16 }}"'))
    synced(world)
    world.patch("ConfigMap", "app", {"data": {"conf": "something else entirely"}})
    daemon = world.daemon()
    daemon.reaches(sync="Synced", health="Healthy")
    page.goto(daemon.url)
    warnings = region(page, "Warnings")
    expect(warnings).to_contain_text(
        reading("templates/0.yaml:1", f"ConfigMap/{world.namespace}/app", "data.conf", "Fix")
    )
    command = f"gitsync regenerate {world.name} ConfigMap/app"
    expect(warnings).to_contain_text(command)

    world.cli(*command.split()[1:], "--yes").check_returncode()
    expect(warnings).to_have_count(0)


def test_assumed_health_is_counted_and_leads_to_its_objects(page, world):
    daemon = world.daemon()
    daemon.deploy(crd(world.group), widget(world.group), config_map(), health="Healthy")
    page.goto(daemon.url)
    expect(region(page, "Health")).to_contain_text("Assumed for 1 object")
    region(page, "Health").get_by_role("link", name="1 object").click()
    expect(rows(page)).to_have_text([reading("one", "assumed healthy, since it has no status")])
