"""Every released environment variable has its effect."""

import re

import pytest
import yaml

from tests.compatibility.interface import RELEASED
from tests.compatibility.versions import API_TOKEN
from tests.support.daemons import WEBHOOK_SECRET
from tests.support.git_servers import http_server
from tests.support.manifests import config_map, pvc, service
from tests.support.waiting import eventually

EXAMPLES, OTHERS = RELEASED["environment"]["flags"], RELEASED["environment"]["others"]


def secrets_in_files(world, **secrets):
    for name, value in secrets.items():
        (world.folder / name).write_text(f"{value}\n")
    return {f"{name}_FILE": str(world.folder / name) for name in secrets}


def test_the_list_has_a_variable_for_each_flag_that_takes_one():
    items = [
        item if isinstance(item, list) else [item]
        for flags in RELEASED["commands"].values()
        for item in flags
    ]
    flags = {flag for item in items for flag in item if re.fullmatch("--(?!no-)[-a-z]+", flag)}
    flags -= {"--help", "--output", "--yes", "--all"}
    assert {f"GITSYNC_{flag[2:].upper().replace('-', '_')}" for flag in flags} <= {*EXAMPLES, *OTHERS}


def test_variables_set_their_flags(world, product):
    world.commit(config_map(color="${COLOR}"))
    ignored = {}
    for name, example in EXAMPLES.items():
        arguments = [world.repo.url if word == "REPO" else word for word in example["command"].split()]
        done = product.cli(*arguments, env={name: example["value"]})
        if example.get("shows", example["value"]) not in done.stdout + done.stderr:
            ignored[name] = done.stdout + done.stderr
    assert ignored == {}


def test_reason_and_id_reach_their_commands(world, product):
    world.commit(service(), pvc())
    product.json("sync", *world.source_flags())
    world.commit(service())
    (status,) = product.json("sync", *world.source_flags(), exit_code=1)["apps"]
    assert status["sync"] == "Held"
    assert product.cli("approve", world.name, env={"GITSYNC_ID": "00000000"}).returncode == 1
    assert product.cli("approve", world.name, env={"GITSYNC_ID": status["held"]["id"]}).returncode == 0

    product.json("suspend", world.name, env={"GITSYNC_REASON": "database maintenance"})
    (status,) = product.json("sync", *world.source_flags(), exit_code=1)["apps"]
    assert "database maintenance" in status["message"]


def test_daemon_reads_its_secrets_from_files(world, product):
    """The other tests give their daemons GITSYNC_API_TOKEN and GITSYNC_WEBHOOK_SECRET."""
    world.commit(config_map())
    files = secrets_in_files(world, GITSYNC_API_TOKEN=API_TOKEN, GITSYNC_WEBHOOK_SECRET=WEBHOOK_SECRET)
    daemon = product.daemon(*world.source_flags(), env=files)
    assert daemon.get("/session")["canControl"]
    assert eventually(daemon.poll) == 1


def test_daemon_answers_to_an_allowed_host_name(world, product):
    world.commit(config_map())
    daemon = product.daemon(*world.source_flags(), env={"GITSYNC_ALLOW_HOST": "allowed.test"})
    replies = [
        daemon.http.get("/api/v1/apps", headers={"Host": host}) for host in ("allowed.test", "other.test")
    ]
    assert [reply.status_code for reply in replies] == [200, 403]


@pytest.mark.parametrize("from_file", [False, True])
def test_git_token_is_sent(world, product, from_file):
    world.commit(config_map())
    token = {"GITSYNC_GIT_TOKEN": "a-git-token"}
    server = world.enter_context(http_server(world.folder, tls=True, login="*:a-git-token"))
    app = {"repo": server.url(world.repo.path.name), "auth": {"caFile": str(server.ca_file)}}
    (config := world.folder / "config.yaml").write_text(yaml.safe_dump({"apps": [app]}))
    done = product.cli(
        "render", "--config", config, env=secrets_in_files(world, **token) if from_file else token
    )
    assert done.returncode == 0, done.stderr


def test_built_in_variables_are_filled_in(world, product):
    sha = world.commit(config_map(**{name: f"${{{name}}}" for name in RELEASED["builtInVariables"]}))
    done = product.cli("render", *world.source_flags(), "--var", "UNUSED=1")
    assert yaml.safe_load(done.stdout)["data"] == {"GITSYNC_COMMIT": sha}
