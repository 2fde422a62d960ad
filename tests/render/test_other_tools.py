"""Flux's `decrypt` annotation and its forms of substitution, and the hooks that a chart's render drops."""

import subprocess

import pytest
import yaml

from gitsync.render.context import Context
from gitsync.sandbox.programs import ensure_cached
from tests.render.trees import bodies, build, chart_yaml, config_map, manifest, refusal
from tests.support.charts import hook_template
from tests.support.sops import ONLY_DATA

DISABLED = "  annotations:\n    kustomize.toolkit.fluxcd.io/decrypt: Disabled\n"
FOR_OPERATOR = f"{manifest()}{DISABLED}data:\n  password: correct-horse\n"
KUSTOMIZATION = "resources: [a.yaml]\n"
BANANA = Context("c0ffee", {"V": "banana"})
EXPRESSIONS = "${V:0:3} ${V:2} ${V/a/b} ${V//a/b} ${V#b} ${V%%a} ${V^^} ${V,,} ${#V} ${U=d} ${V:+x}".split()  # noqa: SIM905


@pytest.mark.parametrize("more", [{}, {"kustomization.yaml": KUSTOMIZATION}], ids=["plain", "kustomize"])
def test_an_object_for_an_operator_stays_encrypted_and_needs_no_key(key, more):
    text = key.encrypt(FOR_OPERATOR, ONLY_DATA)
    key.file.unlink()
    result = build({"a.yaml": text} | more)
    assert bodies(result)["web"] == yaml.safe_load(text)
    assert (result.secrets, result.warnings) == (frozenset(), ())


def test_ciphertext_inside_an_object_is_allowed_only_with_the_annotation(key):
    inner = yaml.safe_load(key.encrypt("a: b"))["a"]
    assert "ciphertext" in refusal({"a.yaml": f"{manifest()}value: {inner}"}).message
    assert bodies(build({"a.yaml": f"{manifest()}{DISABLED}value: {inner}"}))["web"]["value"] == inner


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        (FOR_OPERATOR.replace("example.com/v1\nkind: Thing", "v1\nkind: ConfigMap"), [ONLY_DATA], "refuses"),
        (f"{FOR_OPERATOR}---\n{config_map('other')}", [ONLY_DATA], "file was decrypted"),
        (FOR_OPERATOR, [], "file was decrypted"),
    ],
    ids=["built-in kind", "shared file", "encrypted annotation"],
)
def test_an_object_that_cannot_stay_encrypted_gives_a_warning(key, text, flags, cause):
    result = build({"a.yaml": key.encrypt(text, *flags)})
    (warning,) = result.warnings
    assert bodies(result)["web"]["data"] == {"password": "correct-horse"}
    assert (warning.origin, cause in warning.message) == (("a.yaml", 6), True)


def test_a_generator_decrypts_its_file_whatever_that_holds(key):
    generator = "configMapGenerator: [{name: files, files: [a.yaml]}]"
    result = build({"a.yaml": key.encrypt(FOR_OPERATOR, ONLY_DATA), "kustomization.yaml": generator})
    assert "correct-horse" in result.manifests[0].body["data"]["a.yaml"]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_an_expression_of_flux_stays_as_text_with_a_warning(expression):
    result = build({"a.yaml": config_map(a="b", c=f'"x{expression}"')}, BANANA)
    (warning,) = result.warnings
    assert bodies(result)["web"]["data"]["c"] == f"x{expression}"
    assert (warning.origin, warning.message.split()[0]) == (("a.yaml", 7), expression)


def test_no_warning_for_an_escape_an_opt_out_or_an_app_without_variables():
    plain = config_map(a='"${V:0:3}"')
    opted_out = plain.replace("data:\n  a", '  labels: {gitsync.io/substitute: "false"}\ndata:\n  a')
    assert build({"a.yaml": config_map(a='"$${V:0:3} ${V:=a} ${V:-a} ${a.b}"')}, BANANA).warnings == ()
    assert build({"a.yaml": opted_out}, BANANA).warnings == ()
    assert build({"a.yaml": plain}).warnings == ()


def test_an_expression_in_a_secret_value_is_not_quoted(key):
    text = config_map(a='"x${hunter#2}"')
    for content in (
        key.encrypt(text, ONLY_DATA),
        text.replace("ConfigMap", "Secret").replace("\ndata", "\nstringData"),
    ):
        (warning,) = build({"a.yaml": content}, BANANA).warnings
        assert "hunter" not in str(warning)


def test_a_charts_delete_hook_gives_a_warning_and_its_test_does_not(tools):
    template = f"{hook_template('test', 'test')}\n---\n{hook_template('clean', 'pre-delete')}"
    files = {"Chart.yaml": chart_yaml(), "templates/a.yaml": config_map(), "templates/b.yaml": template}
    (warning,) = build(files).warnings
    assert warning.message.startswith("helm.sh/hook: pre-delete has no effect")
    assert warning.origin.file == "templates/b.yaml"
    assert "pre-delete" in template.split("\n")[warning.origin.line - 1]


@pytest.mark.slow
def test_real_flux_expands_each_expression_that_gives_a_warning():
    flux = ensure_cached({"flux": "flux ==2.8.8"}) / "flux"
    given = "\n".join(EXPRESSIONS)
    done = subprocess.run(
        [flux, "envsubst"], input=given, env={"V": "banana"}, capture_output=True, text=True
    )
    assert (done.returncode, "$" in done.stdout) == (0, False)
    assert done.stdout.split()[:3] == ["ban", "nana", "bbnana"]
