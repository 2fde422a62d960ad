"""Rules about the code itself that the import contracts cannot express."""

import ast
import re
from pathlib import Path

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
