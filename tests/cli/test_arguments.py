"""Errors as JSON, and flags that are given more than once."""

import pytest

from gitsync.cli.main import COMMANDS, load_command
from tests.support import manifests as m
from tests.support.world import as_yaml

WITH_JSON = [name for name in COMMANDS if any("--output" in each.opts for each in load_command(name).params)]
ERROR_FIELDS = {"file", "line", "object", "message", "fix"}


@pytest.mark.parametrize("command", WITH_JSON)
def test_a_usage_error_is_one_json_document(gitsync, command):
    done = gitsync(command, "--no-such-flag", "-o", "json")
    (error,) = done.json["errors"]
    assert (done.code, error.keys()) == (2, ERROR_FIELDS)
    assert "--no-such-flag" in error["message"]
    assert "No such option" in done.err


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["status", "nope", "--output=json"], 1, "no record of an app named nope"),
        (["history", "-ojson"], 2, "Missing argument"),
        (["rollback", "Not_A_Name", "-o", "json"], 2, "an app's name must be"),
        (["diff", "-o", "json", "--config", "/no/such/file"], 2, "cannot be read"),
        (["sync", "-o", "text", "-o", "json", "--timeout"], 2, "requires an argument"),
    ],
)
def test_json_changes_neither_the_exit_code_nor_stderr(gitsync, arguments, code, cause):
    done, plain = gitsync(*arguments), gitsync(*(each.replace("json", "text") for each in arguments))
    assert (done.code, plain.code, plain.out, done.err) == (code, code, "", plain.err)
    assert cause in done.json["errors"][0]["message"]


def test_a_result_and_its_errors_share_one_document(gitsync, tmp_path):
    (good := tmp_path / "good.yaml").write_text(as_yaml(m.config_map()))
    done = gitsync("health", good, tmp_path / "missing.yaml", "-o", "json")
    assert (done.code, len(done.json["objects"]), len(done.json["errors"])) == (1, 1, 1)
    assert "errors" not in gitsync("health", good, "-o", "json").json


def test_app_can_be_repeated_and_other_choices_cannot(world, gitsync):
    for value in ("old", "new"):
        world.repo.commit({f"apps/{name}/all.yaml": as_yaml(m.config_map(name, key=value)) for name in "abc"})
    source = "--config", world.config(world.app(name="{dir}", path="apps/*"))
    done = gitsync("diff", *source, "--base", "HEAD^", "--app", "a", "--app", "b", "-o", "json")
    assert [each["app"] for each in done.json["apps"]] == ["a", "b"]
    done = gitsync("sync", *source, "--app", "c", "--app", "a", "-o", "json")
    assert (done.code, world.names("ConfigMap")) == (0, {"a", "c"})
    done = gitsync("render", *source, "--app", "nope", "--app", "a")
    assert (done.code, "there is no app named nope" in done.err) == (2, True)

    done = gitsync("render", "--repo", world.repo.url, "--path", "apps/a", "--path=apps/b")
    assert (done.code, "name: b" in done.out, "only the last --path counts" in done.err) == (0, True, True)
    assert gitsync("render", "--repo", world.repo.url, "--path", "apps/a", "--path=apps/a").err == ""
