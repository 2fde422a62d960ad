import pytest

from gitsync.config import Settings
from gitsync.model.limits import Limits
from gitsync.model.objects import leaves
from gitsync.model.problems import Failure
from gitsync.render.app import Renderer
from gitsync.render.context import Context
from tests.render.trees import MemoryTree, app, bodies, build, chart_yaml, config_map, manifest, refusal

TRICKY = 'a: b\nkind: "Other" # \'${N}\\1'
VALUES = Context(
    "c0ffee", {"N": "3", "ON": "true", "WORD": "web", "EMPTY": "", "TRICKY": TRICKY, "NULL": "null"}
)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("${N}", 3),
        ("${N}0", 30),
        ("${ON}", True),
        ('"${N}"', "3"),
        ("'${ON}'", "true"),
        ("|\n  ${N}", "3\n"),
        ("${NULL}", "null"),
        ("${EMPTY}", ""),
        ("${TRICKY}", TRICKY),
        ("${WORD}:${GITSYNC_COMMIT}", "web:c0ffee"),
        ("${UNSET:=5}", 5),
        ("${UNSET:=}", ""),
        ("${EMPTY:-x}", "x"),
        ("${WORD:=${UNSET}}", "web"),
        ("${UNSET:=${WORD}-1}", "web-1"),
        ("$${UNSET} $N $(N) $$ ${1} ${a.b}", "${UNSET} $N $(N) $$ ${1} ${a.b}"),
        ("\n  ${WORD}: 1", {"web": 1}),
        ("\n  env:\n  - value: ${N}", {"env": [{"value": "3"}]}),
        ("1 # ${UNSET}", 1),
    ],
)
def test_value_is_filled_in_and_never_changes_the_structure(written, expected):
    (found,) = build({"a.yaml": f"{manifest()}value: {written}"}, VALUES).manifests
    assert found.body.keys() == {"apiVersion", "kind", "metadata", "value"}
    assert (found.body["value"], type(found.body["value"])) == (expected, type(expected))


def test_names_labels_and_config_stay_text():
    text = config_map("${N}\n  labels:\n    a: ${N}", a="${ON}")
    (found,) = build({"a.yaml": text}, VALUES).manifests
    assert (found.body["metadata"], found.body["data"]) == (
        {"name": "3", "labels": {"a": "3"}},
        {"a": "true"},
    )


@pytest.mark.parametrize(
    ("mark", "context"),
    [
        ("", Context("c0ffee")),
        ('  annotations: {gitsync.io/substitute: "false"}\n', VALUES),
        ("  annotations: {kustomize.toolkit.fluxcd.io/substitute: disabled}\n", VALUES),
        ("  labels: {kustomize.toolkit.fluxcd.io/substitute: disabled}\n", VALUES),
    ],
)
def test_text_stays_as_it_is_without_variables_or_when_opted_out(mark, context):
    (found,) = build(
        {"a.yaml": f"{manifest()}{mark}value: ${{N}} $${{N}} ${{GITSYNC_COMMIT}}"}, context
    ).manifests
    assert found.body["value"] == "${N} $${N} ${GITSYNC_COMMIT}"
    assert {type(leaf) for _, leaf in leaves(found.body)} == {str}


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (config_map(a="|\n    x\n    # ${UNSET}\n    ${WORD} ${UNSET}"), 9, "UNSET is not set"),
        (manifest("${EMPTY}"), 1, "empty"),
        (f"{manifest()}web: 1\n${{WORD}}: 2", 1, "two keys"),
    ],
)
def test_mistake_has_its_line_and_quotes_no_value(text, line, words):
    problem = refusal({"a.yaml": text}, VALUES)
    assert (problem.file, problem.line, words in problem.message) == ("a.yaml", line, True)
    assert "web" not in str(problem)


def test_what_values_add_counts_towards_the_app_size():
    limited = Renderer(app(), Settings(limits=Limits(app_bytes=1000)))
    with pytest.raises(Failure, match="--max-app-bytes"):
        limited.render(MemoryTree({"a.yaml": config_map(a="${A}${A}")}), Context(variables={"A": "x" * 600}))


TYPED = f'{manifest()}number: ${{N}}\ntext: "${{N}}"\n'


@pytest.mark.usefixtures("tools")
@pytest.mark.parametrize(
    ("entries", "config"),
    [
        ({"a.yaml": TYPED, "kustomization.yaml": "resources: [a.yaml]"}, {}),
        ({"a.yaml": TYPED}, {"kustomize": {"namespace": "${WORD}"}}),
        ({"templates/a.yaml": TYPED, "Chart.yaml": chart_yaml()}, {}),
    ],
)
def test_quotes_still_count_after_a_tool(entries, config):
    body = bodies(build(entries, VALUES, **config))["web"]
    assert (body["number"], body["text"]) == (3, "3")


@pytest.mark.usefixtures("tools")
def test_unset_variable_in_a_patch_is_found_there():
    entries = {
        "kustomization.yaml": "resources: [a.yaml]\npatches: [{path: patch.yaml}]",
        "a.yaml": config_map(),
        "patch.yaml": config_map(b="${UNSET}"),
    }
    assert str(refusal(entries, VALUES)).startswith("patch.yaml:6: ")
