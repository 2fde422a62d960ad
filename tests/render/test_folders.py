import pytest

from gitsync.model.objects import Rendered, Skipped
from gitsync.model.problems import Problem
from gitsync.render.app import MissingPath
from gitsync.render.context import Context
from tests.render.trees import (
    Link,
    MemoryTree,
    Submodule,
    build,
    manifest,
    origins,
    problems,
    rendered,
    renderer,
)

WEB = manifest()


def test_folders_are_read_recursively_in_the_order_of_their_paths():
    names = ["app/A.YAML", "app/b.Yml", "app/c-d.yaml", "app/c/d.JSON", "app/c0.yaml", "app/é 🚀/\udcff.yaml"]
    entries = dict.fromkeys([*reversed(names), "app/notes.txt", "app2/x.yaml", "app.yaml"], WEB)
    assert origins(entries, "app") == [("web", f"{name}:1") for name in names]


def test_path_may_be_one_file_of_any_name():
    assert origins({"app/install": WEB, "app/other.yaml": "a: ["}, "app/install") == [
        ("web", "app/install:1")
    ]


def test_hidden_folder_is_skipped_and_listed_unless_it_is_the_path():
    entries = {".deploy/a/web.yaml": WEB, ".deploy/b.md": "", ".vendor": Submodule()}
    assert rendered(entries) == Rendered(
        (), tuple(Skipped(name, "hidden folder") for name in (".deploy", ".vendor"))
    )
    assert origins(entries, ".deploy") == [("web", ".deploy/a/web.yaml:1")]


@pytest.mark.parametrize(("entries", "path"), [({}, "."), ({"app/README.md": ""}, "app")])
def test_path_with_no_manifest_is_empty(entries, path):
    assert rendered(entries, path) == Rendered((), ())


@pytest.mark.parametrize(
    ("path", "nearest"),
    [("deploy/prdo", "deploy/prod"), ("DEPLOY", "deploy"), ("prod", "deploy/prod"), ("x/y", ".")],
)
def test_missing_path_suggests_the_nearest(path, nearest):
    with pytest.raises(MissingPath) as raised:
        rendered({"deploy/prod/web.yaml": WEB}, path)
    assert str(raised.value).endswith(f"the nearest that exists is {nearest}")


def test_symlinks_to_files_and_folders_are_followed():
    entries = {
        "app/web.yaml": Link("../files/web.txt"),
        "app/base": Link("../.base/"),
        "files/web.txt": WEB,
        ".base/db.yaml": manifest("db"),
    }
    assert origins(entries, "app") == [("db", ".base/db.yaml:1"), ("web", "files/web.txt:1")]


def test_path_may_go_through_a_symlink():
    entries = {"now": Link("envs/v2"), "envs/v2/app/web.yaml": Link("../../web.yaml"), "envs/web.yaml": WEB}
    assert origins(entries, "now/app") == [("web", "envs/web.yaml:1")]


def test_file_reached_by_several_routes_is_declared_once():
    entries = {"a/web.yaml": WEB, "a/again.yaml": Link("web.yaml"), "b": Link("a"), "a/loop": Link("..")}
    assert origins(entries) == [("web", "a/web.yaml:1")]


@pytest.mark.parametrize(
    ("name", "target", "words"),
    [
        ("web.yaml", "../../web.yaml", "leaves the repository"),
        ("web.yaml", "/srv/web.yaml", "leaves the repository"),
        ("web.yaml", "gone.yaml", "points at nothing"),
        ("web.yaml", "db.yaml/x", "points at nothing"),
        ("web.yaml", "web.yaml", "circular"),
        ("base", "../gone", "points at nothing"),
        ("v1.2", "../..", "leaves the repository"),
    ],
)
def test_broken_symlink_that_could_have_held_manifests_is_refused(name, target, words):
    entries = {f"app/{name}": Link(target), "app/db.yaml": WEB}
    for path in ("app", f"app/{name}"):
        (problem,) = problems(entries, path)
        assert problem.file == f"app/{name}"
        assert words in problem.message or "symlink to nothing" in problem.message


@pytest.mark.parametrize("name", ["README", "README.md", "LICENSE", "run.sh", ".envrc"])
def test_broken_symlink_to_another_kind_of_file_is_ignored(name):
    assert origins({name: Link("../gone"), "web.yaml": WEB}) == [("web", "web.yaml:1")]


def test_chart_inside_a_plain_folder_is_refused_not_read_as_loose_files():
    entries = {"app/Chart.yaml": "", "app/templates/a.yaml": "a: ["}
    (problem,) = problems(entries)
    assert (problem.file, "Helm" in problem.message) == ("app/Chart.yaml", True)
    assert build(entries, exclude=["app"]).manifests == ()


@pytest.mark.parametrize("path", [".", "vendor/lib", "vendor/lib/deploy"])
def test_submodule_that_could_not_be_fetched_gives_its_cause(path):
    cause = Problem("the server is down", transient=True)
    assert problems({"vendor/lib": Submodule(cause)}, path) == (cause,)


@pytest.mark.parametrize(
    ("globs", "names"),
    [
        ({"exclude": ["b.yaml"]}, ["a", "sub/c"]),
        ({"exclude": ["/b.yaml"]}, ["a", "sub/b", "sub/c"]),
        ({"exclude": ["sub"]}, ["a", "b"]),
        ({"exclude": ["sub/*", "!sub/c.yaml"]}, ["a", "b", "sub/c"]),
        ({"include": ["./sub/**"]}, ["sub/b", "sub/c"]),
        ({"include": ["sub/*.yaml", "a.*"], "exclude": ["c.*"]}, ["a", "sub/b"]),
    ],
)
def test_globs_are_relative_to_the_path_and_what_they_leave_out_is_never_read(globs, names):
    tree = MemoryTree({f"app/{name}.yaml": WEB for name in ("a", "b", "sub/b", "sub/c")})
    result = renderer(path="app", **globs).render(tree, Context())
    assert [found.origin.file for found in result.manifests] == tree.was_read
    assert tree.was_read == [f"app/{name}.yaml" for name in names]


def test_excluded_submodule_and_broken_link_do_no_harm():
    entries = {"lib": Submodule(), "base": Link("/gone"), "x.yaml": Link("gone"), "web.yaml": WEB}
    assert len(build(entries, exclude=["lib", "base/", "x.yaml"]).manifests) == 1


def test_labels_go_on_the_object_alone():
    spec = "  labels: {app: web, team: old}\nspec: {template: {metadata: {labels: {app: web}}}}"
    (found,) = build({"a.yaml": WEB + spec}, labels={"team": "shop"}).manifests
    assert found.body["metadata"]["labels"] == {"app": "web", "team": "shop"}
    assert found.body["spec"] == {"template": {"metadata": {"labels": {"app": "web"}}}}


@pytest.mark.parametrize("path", [".", "vendor/lib", "vendor/lib/deploy", "app"])
def test_submodule_at_or_under_the_path_is_refused(path):
    (problem,) = problems({"vendor/lib": Submodule(), "app/base": Link("../vendor/lib/deploy")}, path)
    assert problem.file == "vendor/lib"
    assert "submodule" in problem.message


def test_what_lies_outside_the_path_does_not_matter():
    entries = {"lib": Submodule(), "Chart.yaml": "", "bad.yaml": "a: [", "app/web.yaml": WEB}
    assert origins(entries, "app") == [("web", "app/web.yaml:1")]
