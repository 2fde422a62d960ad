"""Which commit a search names, on real Git and with no cluster."""

import subprocess
from contextlib import closing

import pytest

from gitsync.config import AppSpec, Settings
from gitsync.sources.repository import Repository
from gitsync.status.blame import search as search_module
from gitsync.status.blame.faults import Fault, SuspectRelease
from gitsync.status.blame.search import CommitSearch
from gitsync.status.blame.walk import MOST_ANCESTORS, CutShort, last_change
from tests.support.charts import CHART, workload_template
from tests.support.manifests import config_map, deployment, secret, service
from tests.support.repo import GitRepo
from tests.support.world import as_yaml

WEB = "Deployment/shop/web"


class Shop(GitRepo):
    def web(self, port=80, file="web.yaml", comment="", **options):
        objects = deployment(config="settings", secret="password", **options), service(port=port)
        return self.commit({file: comment + as_yaml(*objects)})

    def readme(self):
        return self.commit({"README.md": self.git("rev-parse", "HEAD")})

    def search(self, good, *, url=None, keys=None, **fields):
        head = SuspectRelease("r", self.git("rev-parse", "HEAD"), fields.pop("was_healthy", False))
        broken = {"kind": "health", "object": WEB, "file": "web.yaml", "with_config": True}
        fault = Fault(**broken | {"releases": (head,), "good": good} | fields)
        app = AppSpec.model_validate({"repo": url or self.url, "namespace": "shop", **(keys or {})})
        settings = Settings(cache_dir=self.path.parent / "cache")
        with closing(Repository(app.repo, settings.cache_dir)) as repository:
            return CommitSearch(app, settings, None, repository, fault).run()

    def blames(self, good, **fields):
        result = self.search(good, **fields)
        return result.cause, result.commit and result.commit.sha


@pytest.fixture
def shop(tmp_path):
    shop = Shop(tmp_path / "repo")
    shop.commit({"config.yaml": as_yaml(config_map(), secret(), config_map("unused"))})
    shop.good = shop.web()
    return shop


def test_a_later_change_is_not_to_blame_for_a_failed_pull_and_is_only_a_suspect_for_a_crash(shop):
    bad = shop.web(image="web:missing")
    later = shop.commit({"config.yaml": as_yaml(config_map(key="other"), secret())})
    assert shop.blames(shop.good, is_failed_pull=True) == ("commit", bad)
    assert shop.blames(shop.good) == ("suspect", later)
    assert shop.blames(shop.good, kind="release", object=None) == ("suspect", later)
    assert shop.blames(bad, is_failed_pull=True) == ("commit", later)  # it may be the registry's password


def test_a_neighbour_a_comment_a_rename_and_a_readme_are_not_to_blame(shop):
    bad = shop.web(image="web:missing")
    shop.web(image="web:missing", port=81)
    shop.web(image="web:missing", port=81, comment="# why\n")
    shop.git("mv", "web.yaml", "shop.yaml")
    shop.readme()
    assert shop.blames(shop.good, file="shop.yaml") == ("commit", bad)
    assert shop.blames(None, file="shop.yaml") == ("commit", bad)


@pytest.mark.parametrize(
    ("objects", "changed"),
    [
        ((config_map(key="other"), secret()), "ConfigMap/shop/settings"),
        ((config_map(), secret(key="wrong horse")), "Secret/shop/password"),
        ((secret(),), "ConfigMap/shop/settings"),
    ],
)
def test_the_config_of_a_workload_counts_and_other_config_does_not(shop, objects, changed):
    bad = shop.commit({"config.yaml": as_yaml(*objects)})
    shop.commit({"config.yaml": as_yaml(*objects, config_map("unused", more="1"))})
    result = shop.search(shop.good)
    assert (result.commit.sha, result.message) == (bad, f"it last changed {changed}, which {WEB} uses")


def test_a_change_that_was_reverted_and_made_again_is_blamed_on_the_second(shop):
    shop.web(image="web:missing")
    shop.web()
    again = shop.web(image="web:missing")
    shop.readme()
    assert shop.blames(shop.good) == ("commit", again)


def test_an_unsigned_commit_is_named_in_place_of_the_signed_one_after_it(shop, tmp_path):
    key, signers = tmp_path / "key", tmp_path / "signers"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    signers.write_text(f"tests@example.com {key.with_suffix('.pub').read_text()}")

    def signed():
        options = "-c", "gpg.format=ssh", "-c", f"user.signingkey={key}"
        shop.git(*options, "commit", "-q", "-S", "--allow-empty", "-m", "signed")
        return shop.git("rev-parse", "HEAD")

    good, bad, _ = signed(), shop.web(image="web:missing"), signed()
    assert shop.blames(good, keys={"verify": {"sshSignersFile": str(signers)}}) == ("suspect", bad)


def test_a_commit_that_does_not_render_is_passed_over(shop):
    bad = shop.web(image="web:missing")
    shop.commit({"other.yaml": "kind: ["})
    shop.commit({"other.yaml": None})
    assert shop.blames(shop.good) == ("commit", bad)


@pytest.mark.parametrize("on_main", [{}, {"replicas": 2}], ids=["other files", "the same object"])
def test_a_merge_leads_to_the_commit_in_its_branch(shop, on_main):
    shop.git("switch", "-qc", "topic")
    bad = shop.web(image="web:missing")
    shop.readme()
    shop.git("switch", "-q", "main")
    good = shop.web(port=81, **on_main)
    shop.git("merge", "--no-ff", "--no-commit", "--strategy=ours", "topic")
    shop.web(image="web:missing", port=81, **on_main)
    assert shop.blames(good) == ("commit", bad)


def test_no_commit_is_named_for_an_object_that_none_has_changed(shop):
    shop.web(port=81)
    assert shop.blames(shop.good) == ("unchanged", None)
    assert shop.blames(shop.good, has_new_settings=True) == ("settings", None)


@pytest.mark.parametrize("doubt", ["has_new_settings", "was_healthy"])
def test_a_commit_is_only_a_suspect_if_something_else_may_be_the_cause(shop, doubt):
    changed = shop.web(replicas=2)
    assert shop.blames(shop.good, **{doubt: True}) == ("suspect", changed)


def test_a_schema_error_is_blamed_on_the_commit_that_changed_its_field(shop):
    bad = shop.web(replcas=1)
    shop.web(replcas=1, image="web:2", comment="# a\n")
    error = {"kind": "error", "error": ".spec.replcas: field not declared in schema", "with_config": False}
    assert shop.blames(shop.good, **error) == ("commit", bad)


def test_a_render_error_is_blamed_on_the_commit_that_brought_it_in(shop):
    shop.commit({"a.yaml": "a: b\n c: d\n"})
    bad = shop.commit({"b.yaml": "a: b\n c: d\n"})
    shop.commit({"b.yaml": "# a comment\na: b\n c: d\n"})
    shop.git("mv", "b.yaml", "c.yaml")
    shop.readme()
    assert shop.blames(shop.good, kind="error", object=None, file="c.yaml") == ("commit", bad)


def test_an_error_that_the_settings_cause_is_no_commits(shop):
    shop.readme()
    error = {"kind": "error", "object": None, "file": "nowhere", "keys": {"path": "nowhere"}}
    assert shop.blames(shop.good, **error) == shop.blames(None, **error) == ("settings", None)


def test_a_release_that_was_undone_is_blamed_on_its_last_change(shop):
    bad = shop.web(port=81)
    shop.readme()
    assert shop.blames(shop.good, kind="release", object=None, file=None) == ("commit", bad)


@pytest.mark.slow
def test_a_base_and_a_patch_of_kustomize_count(shop, render_tools):
    def overlay(**more):
        return {"prod/kustomization.yaml": as_yaml({"resources": ["../base"], **more})}

    shop.commit(overlay() | {"base/kustomization.yaml": "resources: [web.yaml]"})
    good = shop.web(file="base/web.yaml")
    in_base = shop.web(file="base/web.yaml", image="web:missing")
    shop.web(file="base/web.yaml", image="web:missing", port=81)
    assert shop.blames(good, keys={"path": "prod"}) == ("commit", in_base)
    patched = shop.commit(overlay(images=[{"name": "web", "newTag": "crash"}]))
    shop.web(file="base/web.yaml", image="web:overridden", port=81)
    assert shop.blames(good, keys={"path": "prod"}) == ("suspect", patched)


@pytest.mark.slow
def test_the_values_of_a_chart_count_and_its_random_fields_do_not(shop, render_tools):
    template = workload_template(image="web:{{ .Values.tag }}", env={"SEED": "{{ randAlpha 9 }}"})
    good = shop.replace({"Chart.yaml": CHART, "templates/web.yaml": template, "values.yaml": "tag: one"})
    bad = shop.commit({"values.yaml": "tag: missing"})
    shop.commit({"values.yaml": "tag: missing\nother: 1"})
    assert shop.blames(good) == ("commit", bad)


def test_a_search_says_that_it_was_cut_short(shop, monkeypatch):
    shop.web(image="web:missing")
    for _ in range(3):
        shop.readme()
    shallow = shop.path.parent / "shallow"
    shop.git("clone", "-q", "--depth=2", f"file://{shop.path}", str(shallow))
    assert shop.blames(None, url=str(shallow)) == ("cutShort", None)
    monkeypatch.setattr(search_module, "_MOST_COMMITS", 3)
    assert "only 3 commits" in shop.search(shop.good).message


@pytest.mark.slow
def test_a_long_push_is_searched(shop):
    bad = shop.web(image="web:missing")
    for _ in range(80):
        shop.readme()
    assert shop.blames(shop.good) == ("commit", bad)


class Line:
    """A history in which each commit's parent has the next number."""

    def parents(self, sha):
        return [sha + 1]

    def first_parents(self, sha, limit):
        return list(range(sha, sha + limit))


@pytest.mark.parametrize("changed_at", [0, 1, 15, 16, 17, 40, 999])
def test_the_walk_compares_few_commits(changed_at):
    asked = []
    change = last_change(0, Line(), lambda sha: asked.append(sha) or sha <= changed_at)
    assert change == ([changed_at], changed_at + 1)
    assert len(asked) <= min(changed_at + 8, 32)


def test_the_walk_ends():
    with pytest.raises(CutShort, match=f"{MOST_ANCESTORS:,} commits back"):
        last_change(0, Line(), lambda sha: True)
