"""Rules about the code itself that the import contracts cannot express."""

import ast
import re
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# These run gitsync only as its users do, so they stay valid through any change of its internals.
BLACK_BOX_TESTS = ("e2e/*.py", "web/*.py", "diff/test_against_cluster.py", "diff/test_secrets.py")


def test_only_the_deleter_and_the_store_send_a_delete():
    source = ROOT / "gitsync"
    calls = re.compile(r"(cluster|store)\.delete\(|\"DELETE\"")
    files = {str(file.relative_to(source)) for file in source.rglob("*.py") if calls.search(file.read_text())}
    of_the_store = {f"store/{name}.py" for name in ("record", "status_part", "lease", "peers")}
    assert {file for file in files if not file.startswith("sandbox")} == {
        "cluster/client.py",
        "cluster/deletion.py",
        *of_the_store,
    }


def imports_of(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_end_to_end_tests_and_their_helpers_import_only_the_sandbox():
    unread = {file for pattern in BLACK_BOX_TESTS for file in (ROOT / "tests").glob(pattern)}
    unread |= {ROOT / "tests/conftest.py", ROOT / "tests/diff/conftest.py"}
    read, forbidden = set(), []
    while unread:
        read.add(file := unread.pop())
        for name in imports_of(file):
            parts = name.split(".")
            if parts[0] == "gitsync" and parts[1:2] != ["sandbox"]:
                forbidden.append(f"{file.relative_to(ROOT)} imports {name}")
            elif parts[0] == "tests":
                candidates = {ROOT.joinpath(*path).with_suffix(".py") for path in (parts, parts[:-1])}
                unread |= {helper for helper in candidates if helper.exists()} - read
    assert ROOT / "tests/support/world.py" in read
    assert forbidden == []


def source_files():
    return sorted((ROOT / "gitsync").rglob("*.py"))


def test_no_two_classes_share_a_name():
    nodes = (node for file in source_files() for node in ast.walk(ast.parse(file.read_text())))
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize(
    ("pattern", "allowed"),
    [
        pytest.param(r"inbox\.(publish|take)\(", {"sync/reconciler.py"}, id="one writer of an app's state"),
        pytest.param(r"= plan_steps\(", {"sync/plan.py"}, id="one planner"),
        pytest.param(r"\bwhy_hold\(", {"gc/rules.py", "gc/plan.py"}, id="one decision to hold a prune"),
        pytest.param(
            r"subprocess\.(Popen|run|check_\w+)\(", {"runtime/process.py"}, id="one subprocess runner"
        ),
    ],
)
def test_there_is_one_place_for_it(pattern, allowed):
    files = (file for file in source_files() if "sandbox" not in file.parts)
    assert {
        str(file.relative_to(ROOT / "gitsync")) for file in files if re.search(pattern, file.read_text())
    } == allowed


def test_sync_starts_no_threads_and_sets_no_timers():
    files = (ROOT / "gitsync/sync").glob("*.py")
    assert [
        file.name for file in files if re.search(r"Thread\(|Timer\(|runtime\.queue", file.read_text())
    ] == []


def test_the_architecture_page_names_real_files():
    paths = re.findall(r"`(\w+/[\w/.]*)`", (ROOT / "docs/architecture.md").read_text())
    assert len(paths) > 30
    assert [
        path for path in paths if not ((ROOT / "gitsync" / path).exists() or (ROOT / path).exists())
    ] == []
