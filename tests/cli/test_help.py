"""Help, the manual and start-up, none of which needs a cluster."""

import os
import re
import shlex
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import pytest

from gitsync.cli import main
from gitsync.cli.main import COMMANDS, load_command
from gitsync.config.schema import config_schema
from tests.support.world import GITSYNC

DOCS = Path(__file__).parents[2] / "docs"
MANUAL = (DOCS / "reference/commands.md").read_text() + (DOCS / "reference/config.md").read_text()


@pytest.mark.parametrize("name", COMMANDS)
def test_the_manual_names_each_command_and_all_its_flags(name):
    flags = {flag for p in load_command(name).params for flag in p.secondary_opts or p.opts if flag[0] == "-"}
    assert f"`gitsync {name}" in MANUAL
    assert flags - set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", MANUAL)) == set()


def test_the_manual_names_every_key_of_the_config():
    schema = config_schema()
    app = next(part for part in schema["$defs"].values() if "selfHeal" in part.get("properties", ()))
    keys = {*schema["properties"], *app["properties"]}
    assert {key for key in keys if f"`{key}`" not in MANUAL} == set()


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_examples_and_they_parse(name):
    examples = re.findall(r"^\s*(?:Example: )?(gitsync \w.*)$", load_command(name).help, re.MULTILINE)
    assert any(example.split()[1] == name for example in examples)
    for example in examples:
        _, command, *arguments = shlex.split(re.split(" [|>]", example)[0], comments=True)
        load_command(command).make_context(command, arguments)  # raises on an unknown flag


@pytest.mark.parametrize(
    ("arguments", "told", "spared"),
    [
        (["--version"], f"gitsync {version('gitsync')}", {"rich", "kubernetes", "git"}),
        (["--help"], "rollback", {"kubernetes", "git"}),
        (["render", "--worktree", DOCS.parent / "examples" / "cart"], "kind: Deployment", {"kubernetes"}),
    ],
)
def test_a_command_imports_only_what_it_needs(arguments, told, spared, tmp_path):
    command = [sys.executable, "-X", "importtime", *GITSYNC[1:], *arguments]
    environment = os.environ | {"GITSYNC_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    imported = {line.split()[-1].partition(".")[0] for line in done.stderr.splitlines()}
    assert (told in done.stdout, "typer" in imported) == (True, True)
    assert imported & {*spared, "fastapi", "celpy", "apscheduler"} == set()


def test_an_internal_error_goes_to_the_log_and_ends_the_process(monkeypatch, caplog):
    codes = []
    monkeypatch.setattr(main, "cli", lambda prog_name: 1 / 0)
    monkeypatch.setattr(main, "atexit", SimpleNamespace(_run_exitfuncs=lambda: None))
    monkeypatch.setattr(main, "os", SimpleNamespace(_exit=codes.append))
    main.main()
    assert (codes, "ZeroDivisionError" in caplog.text) == ([1], True)
