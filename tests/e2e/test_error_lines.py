"""An error of the API server points at the field's line."""

import json

from tests.support.manifests import container, crd, deployment, service, widget
from tests.support.world import as_yaml


def line_with(word, text):
    [number] = [number for number, line in enumerate(text.splitlines(), 1) if word in line]
    return number


def test_sync_and_diff_give_the_line_of_the_field(world):
    definition = crd(world.group, {"size": {"type": "integer", "maximum": 9}})
    world.delete_afterwards(definition)
    world.deploy(definition, service("fixed", clusterIP="None"))
    quantity = deployment("quantity")
    container(quantity)["resources"] = {"limits": {"cpu": "1", "memory": "64MB"}}
    mistakes = {
        "unknown.yaml": ("replcas", as_yaml(service("fine"), deployment(replcas=2))),
        "type.json": ("eighty", json.dumps(service("type", port="eighty"), indent=2)),
        "value.yaml": ("99999", as_yaml(service("value", port=99999))),
        "quantity.yaml": ("64MB", as_yaml(quantity)),
        "service-fixed.yaml": ("clusterIP", as_yaml(service("fixed", clusterIP=""))),
        "custom-unknown.yaml": ("siz", as_yaml(widget(world.group, siz=1))),
        "custom-value.yaml": ("size", as_yaml(widget(world.group, "two", size=10))),
    }
    world.repo.commit({name: text for name, (_, text) in mistakes.items()})
    expected = {name: line_with(*mistake) for name, mistake in mistakes.items()}

    assert {error.file: error.line for error in world.sync().errors} == expected
    [diff] = json.loads(world.cli("diff", *world.source_flags(), "-o", "json").stdout)["apps"]
    assert {error["file"]: error["line"] for error in diff["errors"]} == expected


def test_the_daemon_gives_the_line_in_the_newest_commit(world):
    daemon = world.daemon()
    daemon.deploy(service(), service("other"))
    for comments in (0, 3):
        text = "# moved\n" * comments + as_yaml(service(port=99999))
        [error] = daemon.follow(world.repo.commit({"service-web.yaml": text}), "Failed")["errors"]
        assert error["line"] == line_with("99999", text)
