"""Finding objects: the search across apps, and names that the graph must tell apart."""

import pytest

from tests.e2e.test_old_copy_users import generated
from tests.support.manifests import config_map, deployment, service
from tests.support.world import NO_GRACE, as_yaml
from tests.web.reading import MARKUP, expect, expect_no_markup, expect_to_fit, open_tab, reading, region, rows

PHONE = {"width": 390, "height": 800}
# The characters of a name that are inside each box that clips them.
VISIBLE_TEXT = """names => names.map(name => [...name.querySelectorAll(".start, .end")].map(part => {
  const text = part.firstChild, range = document.createRange();
  const right = Math.min(...[part, name].map(box => box.getBoundingClientRect().right));
  return [...text.data].filter((_, index) => {
    range.setStart(text, index);
    range.setEnd(text, index + 1);
    return range.getBoundingClientRect().right <= right + 0.5;
  }).join("");
}).join(""))"""


def test_a_search_is_in_the_address_and_leads_to_the_row(page, world):
    files = {
        "shop/a.yaml": as_yaml(deployment(image="shop:1"), service(), config_map()),
        "bad/a.yaml": "kind: [",
    }
    world.repo.commit(files)
    daemon = world.daemon(*(world.app(name=name, path=name, **NO_GRACE) for name in ("shop", "bad")))
    daemon.reaches("shop", sync="Synced", health="Healthy")
    page.goto(daemon.url)
    expect(rows(page, "Apps")).to_have_count(2)
    page.keyboard.type("s")
    expect(region(page, "Results")).to_contain_text("Every word must match")
    page.keyboard.type("image:shop")
    expect(page).to_have_url(reading("#/search?q=image%3Ashop"))
    page.reload()
    results = rows(page, "Results")
    expect(results).to_have_text([reading("web", "Deployment", "shop:1"), reading("Pod of Deployment web")])
    expect(region(page, "Not fully searched")).to_contain_text(reading("bad", "its objects are not known"))
    page.set_viewport_size(PHONE)
    expect_to_fit(page)
    results.last.get_by_role("link", name="web-").click()
    expect(rows(page)).to_have_text([reading("Deployment", "web")])

    page.go_back()
    field = page.get_by_label("Search all apps")
    expect(field).to_have_value("image:shop")
    field.fill(MARKUP)
    expect(region(page, "Results")).to_contain_text(reading("No object or Pod", MARKUP))
    expect_no_markup(page)
    field.fill("a " * 11)
    expect(region(page, "Results").get_by_role("alert")).to_contain_text("at most 10 words")


def test_the_graph_tells_apart_long_names_and_tags_that_differ_only_at_the_end(page, world):
    stem = "payments-reconciliation-worker-europe"
    tag = "registry.example/team/payments-reconciliation-worker:2026.12.31-release-candidate-build-"
    ends = "1", "2", *(f"{zone}-with-a-shared-suffix-{end}" for zone, end in ("a1", "b1", "b2"))
    workloads = [deployment(f"{stem}-{end}", f"{tag}{end}", config=f"{stem}-{end}") for end in ends]
    world.commit(*workloads, *(config_map(f"{stem}-{end}") for end in ends))
    daemon = world.daemon()
    daemon.reaches(sync="Synced", health="Healthy")
    page.goto(daemon.url)
    for size in (page.viewport_size, PHONE):
        page.set_viewport_size(size)
        for column in ("workload", "pods", "config"):
            names = page.locator(f".node.{column} .name")
            expect(names).to_have_count(5)
            visible = names.evaluate_all(VISIBLE_TEXT)
            assert len(set(visible)) == 5, visible
            assert all(text.startswith("pay") for text in visible), visible


@pytest.mark.slow
def test_a_generated_config_map_reads_current_and_its_last_version_old(page, world, render_tools):
    world.repo.replace(generated("info"))
    daemon = world.daemon()
    daemon.reaches(sync="Synced", health="Healthy")
    page.goto(daemon.url)
    expect(page.locator(".node.config")).to_have_text([reading("settings", "Current")])
    broken = {"web.yaml": as_yaml(deployment(image="web:missing", config="settings"))}
    daemon.follow(world.repo.replace(generated("debug") | broken))
    expect(page.locator(".node.config")).to_have_text(
        [reading("settings", "Current"), reading("settings", "Old copy")]
    )
    open_tab(page, "Objects")
    expect(region(page, "Objects")).to_contain_text("Hashed by Kustomize")
