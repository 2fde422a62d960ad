"""Each side of a diff is read from the repository and the ref that the app has on that side."""

import json
import os

import pytest

from tests.diff.helpers import actions, entry, fields
from tests.support import manifests as m
from tests.support.forked import run_forked
from tests.support.replies import parse_reply
from tests.support.repo import GitRepo
from tests.support.world import as_yaml, inherited_environment

BOTH_WAYS = pytest.mark.parametrize("worktree", [False, True], ids=["commits", "worktree"])


def settings(name, value):
    return {f"{name}/all.yaml": as_yaml(m.config_map(name, key=value))}


def listing(**apps):
    return {"apps.yaml": json.dumps({"apps": [{"name": n, "path": n} | keys for n, keys in apps.items()]})}


class Project:
    """A repository whose `main` has a list of apps, and two releases of the folder shop."""

    def __init__(self, folder):
        self.folder, self.repo = folder, GitRepo(folder / "origin")
        for version in ("1.0.0", "1.1.0"):
            self.repo.commit(settings("shop", version))
            self.repo.git("tag", f"v{version}")
        self.repo.commit(settings("shop", "unreleased") | settings("mail", "old"))

    def pull_request(self, before, after, files=None):
        self.repo.commit(listing(**before))
        self.repo.git("checkout", "--quiet", "-b", "pr")
        self.repo.commit(listing(**after) | (files or {}))
        self.repo.git("checkout", "--quiet", "main")

    def diff(self, *, worktree, url=None, **config):
        """Diffs as a CI job does: by the branch's name, or in a shallow checkout that has no tags."""
        source, flags = {"repo": url or self.repo.url, "path": "apps.yaml"}, ["--base", "main"]
        if worktree:
            checkout = self.folder / "ci"
            clone = "clone", "--quiet", "--depth=2", "--no-tags", "--branch=pr"
            self.repo.git(*clone, f"file://{self.repo.path}", str(checkout))
            flags = ["--worktree", checkout, "--base", "HEAD^"]
        file = self.folder / "config.yaml"
        file.write_text(json.dumps({"appsFrom": source | ({} if worktree else {"ref": "pr"}), **config}))
        flags += ["--config", file, "--cache-dir", self.folder / "cache", "-o", "json"]
        done = run_forked(["diff", *flags], inherited_environment() | {"KUBECONFIG": os.devnull})
        return done.returncode, {each.app: each for each in parse_reply(done.stdout).apps}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def change_of(diff):
    return fields(diff, f"ConfigMap/{diff.app}")["data.key"]


@BOTH_WAYS
@pytest.mark.parametrize(
    ("old", "new", "values"),
    [
        ("v1.0.0", "v1.1.0", ("1.0.0", "1.1.0")),
        pytest.param("semver:1.0.x", "semver:1.x", ("1.0.0", "1.1.0"), marks=pytest.mark.slow),
        pytest.param("v1.1.0", "main", ("1.1.0", "edited"), marks=pytest.mark.slow),
        pytest.param("main", "v1.0.0", ("unreleased", "1.0.0"), marks=pytest.mark.slow),
    ],
)
def test_a_new_ref_in_the_list_is_a_change(project, worktree, old, new, values):
    project.pull_request({"shop": {"ref": old}}, {"shop": {"ref": new}}, settings("shop", "edited"))
    code, diffs = project.diff(worktree=worktree)
    assert (code, change_of(diffs["shop"])) == (1, values)
    assert diffs["shop"].notes == [f"The app moves from {old} to {new}."]


@BOTH_WAYS
def test_edits_reach_only_the_apps_that_follow_the_branch(project, worktree):
    project.repo.git("branch", "staging")
    apps = {
        "shop": {"ref": "v1.0.0"},
        "mail": {},
        "named": {"path": "mail", "namespace": "named", "ref": "main"},
        "default": {"path": "mail", "repo": project.repo.url},
        "staging": {"path": "mail", "namespace": "staging", "ref": "staging"},
    }
    project.pull_request(apps, apps, settings("shop", "edited") | settings("mail", "new"))
    _, diffs = project.diff(worktree=worktree)
    assert {name for name, diff in diffs.items() if diff.objects} == {"mail", "named", "default"}
    assert diffs["shop"].notes == ["The app follows v1.0.0, so it does not get the edits in shop."]
    assert (diffs["shop"].matching, diffs["shop"].errors) == (1, [])


@pytest.mark.slow
@BOTH_WAYS
def test_apps_in_other_repositories(project, worktree):
    other = GitRepo(project.folder / "other")
    other.commit(settings("shop", "far") | settings("team", "one"))
    other.git("tag", "one")
    other.commit(settings("team", "two"))
    far = {"repo": other.url}
    before = {
        "shop": {"repo": project.repo.url, "ref": "v1.0.0"},
        "team": {"ref": "one"},
        "calm": {"path": "team"},
    }
    project.pull_request(before, before | {"shop": {}, "team": {"ref": "main"}})
    private = {"name": "private", "repo": str(project.folder / "out-of-reach")}
    code, diffs = project.diff(worktree=worktree, defaults=far, apps=[private])
    assert (code, change_of(diffs["shop"]), change_of(diffs["team"])) == (1, ("1.0.0", "far"), ("one", "two"))
    assert (diffs["calm"].objects, diffs["calm"].matching, diffs["calm"].notes) == ([], 1, [])
    assert diffs["private"].notes[0].startswith("The change does not affect the app, which cannot be")


@pytest.mark.slow
@BOTH_WAYS
def test_a_wrong_ref_is_an_error_and_its_correction_is_not(project, worktree):
    before = {"shop": {"ref": "v9"}, "mail": {}}
    project.pull_request(before, {"shop": {"ref": "v1.0.0"}, "mail": {"ref": "mian"}})
    code, diffs = project.diff(worktree=worktree)
    assert (code, actions(diffs["shop"]), diffs["shop"].errors) == (2, {"ConfigMap/shop": "create"}, [])
    assert "has no branch or tag 'mian'" in diffs["mail"].errors[0].message


@pytest.mark.slow
def test_with_no_way_to_the_repository_a_new_ref_is_an_error(project):
    before = {"shop": {"ref": "v1.0.0"}, "mail": {"ref": "main"}, "team": {"path": "mail", "ref": "staging"}}
    after = before | {"shop": {"ref": "v1.1.0"}, "team": {"path": "mail", "ref": "production"}}
    project.pull_request(before, after, settings("mail", "new"))
    code, diffs = project.diff(worktree=True, url=str(project.folder / "out-of-reach"))
    assert (code, change_of(diffs["mail"])) == (2, ("old", "new"))
    assert {name for name, diff in diffs.items() if diff.errors} == {"shop", "team"}


@pytest.mark.parametrize("source", ["glob", pytest.param("list", marks=pytest.mark.slow)])
def test_a_worktree_that_moves_objects_and_removes_an_app(world, gitsync, source):
    def files(**apps):
        keys = [{"name": name, "path": f"apps/{name}", "namespace": world.namespace} for name in apps]
        manifests = {f"apps/{app}/all.yaml": as_yaml(*map(m.account, names)) for app, names in apps.items()}
        return manifests | {"apps.yaml": json.dumps({"apps": keys})}

    world.repo.commit(files(shop=["shop", "mover", "leaver"], mail=["mail"], old=["old", "saved"]))
    checkout = world.folder / "checkout"
    world.repo.git("clone", "--quiet", world.repo.url, str(checkout))
    if source == "glob":
        flags = ["--path", "apps/*", "--name", "{dir}", "--namespace", world.namespace]
        gitsync("sync", "--repo", world.repo.url, *flags)
    else:
        config = world.folder / "config.yaml"
        config.write_text(json.dumps({"appsFrom": {"repo": world.repo.url, "path": "apps.yaml"}}))
        gitsync("sync", *(flags := ["--config", config]))
    (elsewhere := GitRepo(world.folder / "elsewhere")).commit({"all.yaml": as_yaml(m.account("theirs"))})
    assert world.sync(name="of-another-daemon", repo=elsewhere.url).sync == "Synced"

    (checkout / "apps/old/all.yaml").unlink()
    for name, text in files(shop=["shop"], mail=["mail", "mover", "saved"]).items():
        (checkout / name).write_text(text)
    done = gitsync("diff", "--worktree", checkout, *flags, "-o", "json")
    diffs = {each.app: each for each in parse_reply(done.out).apps}
    assert (done.code, sorted(diffs), done.err) == (1, ["mail", "old", "shop"], "")
    assert actions(diffs["shop"]) == {"ServiceAccount/mover": "keep", "ServiceAccount/leaver": "prune"}
    assert entry(diffs["shop"], "ServiceAccount/mover").reason == "it is handed over to the app mail"
    assert diffs["old"].gone
    assert {item.name: item.reason for item in diffs["old"].objects} == {
        "old": "its app is gone",
        "saved": "it is handed over to the app mail",
    }
    assert (
        gitsync("diff", "--worktree", checkout, *flags, "--app", "old").lines[-1].startswith("old: 0 match")
    )


def test_check_and_render_read_a_pinned_app_at_its_tag(project):
    project.repo.commit(listing(shop={"ref": "v1.1.0"}, mail={}) | {"shop/all.yaml": "kind: ["})
    file = project.folder / "config.yaml"
    file.write_text(json.dumps({"appsFrom": {"repo": project.repo.url, "path": "apps.yaml"}}))
    flags = "--config", file, "--worktree", project.repo.path, "--cache-dir", project.folder / "cache"

    def run(command):
        return run_forked([command, *flags], inherited_environment() | {"KUBECONFIG": os.devnull})

    assert (run("check").returncode, "key: 1.1.0" in run("render").stdout) == (0, True)
    (project.repo.path / "apps.yaml").write_text(listing(shop={"ref": "v9.9.9"})["apps.yaml"])
    done = run("check")
    assert (done.returncode, "v9.9.9" in done.stdout) == (1, True)
