"""Where a field of a rendered object is written. `# here` marks the expected line."""

import json
from contextlib import closing

import pytest

from gitsync.config import AppSpec, Settings
from gitsync.model.objects import Origin
from gitsync.render.app import Renderer
from gitsync.render.context import Context
from gitsync.sources.worktree import Worktree

HEAD = "apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: web\n"
POD = "spec:\n  template:\n    spec:\n      containers:\n"
WEB = f"{HEAD}{POD}      - name: web\n        image: web:1\n"
CONTAINERS = ("spec", "template", "spec", "containers")
CHART = {"Chart.yaml": "apiVersion: v2\nname: shop\nversion: 1.0.0\n"}
TEMPLATE = f"{{{{- if true }}}}\n{WEB}".replace("name: web", "name: {{ .Release.Name }}")
KUSTOMIZATION = "namePrefix: a-\nresources: [web.yaml]\n"
PATCHED = {"web.yaml": WEB, "kustomization.yaml": f"{KUSTOMIZATION}patches: [{{path: patch.yaml}}]\n"}

CASES = {
    "a later document": (
        {"a.yaml": f"{WEB.replace('web', 'db')}---\n{HEAD}spec:\n  x: 1 # here\n"},
        ("spec", "x"),
    ),
    "an item of a List": (
        {
            "a.yaml": "kind: PodList\napiVersion: v1\nitems:\n"
            "- metadata: {name: a}\n  x: 1\n- metadata: {name: b}\n  x: 1 # here\n"
        },
        ("x",),
    ),
    "JSON": (
        {
            "a.json": json.dumps(
                {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "x": [1, {"y": "# here"}]},
                indent=1,
            )
        },
        ("x", 1, "y"),
    ),
    "an alias": ({"a.yaml": f"{HEAD}a: &a {{x: 1}}\nspec: *a # here\n"}, ("spec", "x")),
    "a key that is written twice": ({"a.yaml": f"{HEAD}spec:\n  x: 1\n  x: 2 # here\n"}, ("spec", "x")),
    "stringData, which is sent as data": (
        {"a.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData:\n  a: b\n  c: d # here\n"},
        ("data", "c"),
    ),
    "a base whose list a patch extends": (
        PATCHED
        | {"web.yaml": f"{WEB}        x: 1 # here\n", "patch.yaml": f"{HEAD}{POD}      - name: first\n"},
        (*CONTAINERS, 1, "x"),
    ),
    "a patch that overrides the base": (
        PATCHED | {"patch.yaml": f"{HEAD}{POD}      - name: web\n        image: 5 # here\n"},
        (*CONTAINERS, 0, "image"),
    ),
    "an inline JSON patch": (
        PATCHED
        | {
            "kustomization.yaml": f"{KUSTOMIZATION}patches:\n- target: {{kind: Deployment}}\n  patch: |\n"
            "    - op: add\n      path: /spec/template/spec/containers/0/x\n      value: 1 # here\n"
        },
        (*CONTAINERS, 0, "x"),
    ),
    "a transformer, which gives the object's line": (
        {
            "web.yaml": WEB.replace("v1\n", "v1 # here\n"),
            "kustomization.yaml": f"{KUSTOMIZATION}images: [{{name: web, newTag: '2'}}]\n",
        },
        (*CONTAINERS, 0, "image"),
    ),
    "a template": (
        CHART | {"templates/a.yaml": f"{TEMPLATE}        x: {{{{ 1 }}}} # here\n{{{{- end }}}}\n"},
        (*CONTAINERS, 0, "x"),
    ),
    "a chart's values": (
        CHART
        | {
            "templates/a.yaml": f"{TEMPLATE}        resources: "
            "{{ toJson .Values.resources }}\n{{- end }}\n",
            "values.yaml": "other:\n  limit: {cpu: 1}\nresources:\n  limit: {cpu: 1} # here\n",
        },
        (*CONTAINERS, 0, "resources", "limit"),
    ),
}


@pytest.mark.parametrize(("files", "path"), CASES.values(), ids=CASES)
def test_a_field_is_found(render_tools, tmp_path, files, path):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    [expected] = [
        Origin(name, number)
        for name, text in files.items()
        for number, line in enumerate(text.splitlines(), 1)
        if "# here" in line
    ]
    tree = Worktree(tmp_path)
    with closing(Renderer(AppSpec.model_validate({"repo": ".", "name": "shop"}), Settings())) as renderer:
        rendered = renderer.render(tree, Context())
    last = rendered.manifests[-1]
    assert rendered.find_field(last.origin, last.body, path) == expected
