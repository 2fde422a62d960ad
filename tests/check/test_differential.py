"""Compares `check` with the real API server's strict dry run, which `diff` sends, on mutated manifests.

CHECK_MUTANTS=0 runs every mutation. Add `-s` to see the counts.
"""

import copy
import json
import os
import random
from collections import Counter
from pathlib import Path

import pytest
import yaml

from gitsync.model.objects import values_in
from tests.support.manifests import crd
from tests.support.waiting import eventually
from tests.support.world import as_yaml

HERE = Path(__file__).parent
MUTANTS = int(os.environ.get("CHECK_MUTANTS", "400"))
OTHER_TYPES = ("text", 7, True, {"some": "map"}, ["item"])


def mutations(parent, step):
    """Yields the name of each change to `parent[step]`, and the parent's new content."""

    def with_value(value):
        changed = copy.copy(parent)
        changed[step] = value
        return changed

    value, without = parent[step], copy.copy(parent)
    del without[step]
    yield "removed", without
    yield "null", with_value(None)
    yield from (("wrong type", with_value(other)) for other in OTHER_TYPES if type(other) is not type(value))
    if isinstance(step, str):
        yield "misspelt", {f"{key}x" if key == step else key: child for key, child in parent.items()}
    else:
        yield "repeated", [*parent, copy.deepcopy(value)]
    if isinstance(value, str | list | dict):
        yield "empty", with_value(type(value)())
    if type(value) in (str, int):
        yield "bad value", with_value("Bogus" if isinstance(value, str) else -1)


def mutants_of(body):
    for path, parent in values_in(body):
        if path[:1] != ("metadata",) and isinstance(parent, dict | list):
            for step in parent if isinstance(parent, dict) else range(len(parent)):
                if path or step not in ("apiVersion", "kind", "metadata"):
                    for name, changed in mutations(parent, step):
                        yield name, (*path, step), replaced(body, path, changed)


def replaced(value, path, new):
    if not path:
        return new
    result = copy.copy(value)
    result[path[0]] = replaced(value[path[0]], path[1:], new)
    return result


def line_in(text, path):
    """The line of a field, by PyYAML's own marks."""
    node = mark = yaml.compose(text, yaml.CSafeLoader)
    for step in path:
        if isinstance(step, int):
            node = mark = node.value[step]
        else:
            mark, node = next(pair for pair in node.value if pair[0].value in (step, f"{step}x"))
    return mark.start_mark.line + 1


def errors_by_file(done):
    found = {}
    for error in (error for app in json.loads(done.stdout)["apps"] for error in app["errors"]):
        found.setdefault(Path(error["file"]).name, []).append(error)
    return found


@pytest.mark.slow
def test_check_agrees_with_the_api_server(world):
    definition = crd(world.group)
    schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    schema["properties"]["spec"] = yaml.safe_load((HERE / "widget_spec.yaml").read_text())
    world.create_for_now(definition)
    eventually(lambda: world.plane.api.has(world.path("Widget")))
    (crds := world.folder / "crds.yaml").write_text(as_yaml(definition))
    valid = list(yaml.safe_load_all((HERE / "valid.yaml").read_text().replace("GROUP", world.group)))
    every = [mutant for body in valid for mutant in mutants_of(body)]
    cases = [("valid", (), body) for body in valid] + (random.Random(1).sample(every, MUTANTS) or every)
    texts = [as_yaml(body | {"metadata": {"name": f"m{number}"}}) for number, (*_, body) in enumerate(cases)]
    # In several apps, since `diff` lists at most 100 errors of one.
    world.repo.commit({f"a{number // 100}/{number}.yaml": text for number, text in enumerate(texts)})
    source = "--repo", world.repo.url, "--path=*", "--namespace", world.namespace, "-o", "json"

    ours = errors_by_file(world.cli("check", *source, "--crds", crds))
    theirs = errors_by_file(world.cli("diff", *source))

    counts, wrong = Counter(), []
    for number, (name, path, body) in enumerate(cases):
        found, refused = ours.get(f"{number}.yaml"), theirs.get(f"{number}.yaml")
        counts.update({(name, "all"): 1, (name, "refused"): bool(refused), (name, "found"): bool(found)})
        # The server's other rules, such as that a selector matches its template, are in no schema.
        is_about_the_schema = refused and "kubectl explain" in (refused[0]["fix"] or "")
        if found and not refused:
            wrong.append(("false error", name, path, found))
        elif refused and not found and (is_about_the_schema or name == "valid" or body["kind"] == "Widget"):
            wrong.append(("missed", name, path, refused))
        elif (
            is_about_the_schema and name in ("misspelt", "wrong type") and not adds_a_container(cases[number])
        ):
            line = line_in(texts[number], path)
            if line not in [error["line"] for error in found] or line != refused[0]["line"]:
                wrong.append(("wrong line", name, path, line, found, refused))
    print(*sorted(counts.items()), sep="\n")
    assert wrong == []
    assert counts["valid", "refused"] == 0
    assert all(counts[name, "found"] for name in ("misspelt", "wrong type", "removed", "bad value"))


def adds_a_container(case):
    """Whether the mutation put a map or a list in, whose own content may be what is wrong."""
    _, path, value = case
    return isinstance(dict(values_in(value)).get(path), dict | list)
