import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from gitsync.config.loading import parse_config
from gitsync.config.schema import config_schema
from gitsync.model.problems import Failure


def test_the_command_prints_the_published_schema_which_describes_every_key():
    printed = subprocess.check_output([sys.executable, "-m", "gitsync", "schema"], text=True)
    published = Path(__file__).parents[2] / "docs" / "config.schema.json"
    assert published.read_text() == printed, "run make docs"
    root = json.loads(printed)
    jsonschema.Draft202012Validator.check_schema(root)
    sections = root, *root["$defs"].values()
    assert all(key["description"] for section in sections for key in section["properties"].values())


@pytest.mark.parametrize(
    ("is_good", "text"),
    [
        (True, "apps: [{repo: r, interval: 1m30s, healthTimeout: 300ms, sync: manual}]"),
        (True, "{defaults: {repo: r, auth: {tokenFile: t}, selfHeal: false}, apps: [{name: a}]}"),
        (True, "apps: [{repo: r, path: apps/*, name: '{dir}-prod', dependsOn: ['{dir}-db']}]"),
        (True, "{appsFrom: {repo: r, path: apps.yaml}, defaults: {namespace: 'team-{dir}'}}"),
        (True, "{appsFrom: {repo: r, path: apps.yaml}, apps: null, defaults: null}"),
        (True, "{defaults: {repo: r, notify: {type: slack, urlFile: u}}, apps: [{notify: null}]}"),
        (True, "apps: [{repo: r, notify: [{type: github, tokenFile: t}, {type: webhook, urlFile: u}]}]"),
        (False, "apps: [{repo: r, notify: {type: slack, urlFile: u, events: [sad]}}]"),
        (False, "defaults: {repo: r}"),
        (False, "apps: []"),
        (False, "apps: [{repo: r, interval: 10}]"),
        (False, "apps: [{repo: r, interval: soon}]"),
        (False, "apps: [{repo: r, name: Shop}]"),
        (False, "apps: [{repo: r, sync: never}]"),
        (False, "apps: [{repo: r, helm: {value: {}}}]"),
        (False, "{defaults: {selfheal: false}, apps: [{repo: r}]}"),
        (False, "appsFrom: {repo: r}"),
        (False, "{apps: [{repo: r}], app: []}"),
    ],
)
def test_the_schema_and_gitsync_agree_on_a_file(is_good, text):
    try:
        is_loaded = bool(parse_config(Path("apps.yaml"), text.encode(), {}))
    except Failure:
        is_loaded = False
    is_valid = jsonschema.Draft202012Validator(config_schema()).is_valid(yaml.safe_load(text))
    assert (is_valid, is_loaded) == (is_good, is_good)
