"""Other projects' manifests, with the tools run directly as the oracle."""

import csv
import json
import subprocess
from pathlib import Path

import pytest

from tests.render.trees import build, rendered

CORPUS = Path(__file__).parents[3] / "shared" / "corpus"
if not CORPUS.is_dir():
    pytest.skip("there is no ../shared/corpus beside the checkout", allow_module_level=True)
SETS = list(csv.DictReader((CORPUS / "sets.tsv").read_text().splitlines(), delimiter="\t"))


@pytest.fixture(scope="module")
def entries():
    return {str(path.relative_to(CORPUS)): path.read_bytes() for path in CORPUS.rglob("*") if path.is_file()}


def printed_by(*command):
    output = subprocess.run(command, cwd=CORPUS, check=True, capture_output=True).stdout
    return [found.body for found in rendered({"output.yaml": output}).manifests]


def in_order(bodies):
    return sorted(json.dumps(body, sort_keys=True) for body in bodies)


@pytest.mark.usefixtures("tools")
@pytest.mark.parametrize("row", SETS, ids=lambda row: row["name"])
def test_set_gives_what_the_tool_gives(row, entries):
    result = build(entries, path=row["path"], namespace=row["namespace"])
    ours = [found.body for found in result.manifests]
    if row["renderer"] == "kustomize":
        assert in_order(ours) == in_order(printed_by("kustomize", "build", row["path"]))
    elif row["renderer"] == "helm":
        flags = "--include-crds", "--skip-tests", f"--namespace={row['namespace']}"
        direct = printed_by("helm", "template", "demo", row["path"], *flags)
        assert in_order(ours) == in_order(direct)
    assert len(ours) == int(row["objects"])
    for found in result.manifests:
        assert found.second_body is None
        lines = entries[found.origin.file].decode().split("\n")[found.origin.line - 1 :]
        assert "apiVersion" in lines[0] or "kind" in lines[0] or "kustomization" in found.origin.file
