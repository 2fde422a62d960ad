import base64
import json
import re

import pytest

from gitsync.model.redact import REDACTOR
from gitsync.render.context import Context
from tests.render.trees import MemoryTree, bodies, build, chart_yaml, config_map, places, refusal, renderer
from tests.support.sops import ONLY_DATA, Key


def secret(name="db", password="hunter2-long"):
    return f"apiVersion: v1\nkind: Secret\nmetadata:\n  name: {name}\nstringData:\n  password: {password}\n"


def test_manifests_are_decrypted_and_their_values_are_known_to_the_redactor(key):
    two = key.encrypt(f"{secret('a', 'first-value')}---\n{secret('b', 'second-value')}", ONLY_DATA)
    whole = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "c"},
        "stringData": {"k": "third-value"},
    }
    result = build({"two.yaml": two, "whole.json": key.encrypt(json.dumps(whole), kind="json")})
    assert bodies(result)["b"]["stringData"] == {"password": "second-value"}
    assert bodies(result)["c"] == whole
    second_line = two.split("\n").index("---") + 2
    assert places(result) == {"a": "two.yaml:1", "b": f"two.yaml:{second_line}", "c": "whole.json:1"}
    assert result.secrets == {"first-value", "second-value", "third-value"}
    assert REDACTOR.text("it is second-value") == "it is ***"


def test_kustomize_gets_resources_patches_and_generator_inputs_decrypted(key, tmp_path):
    entries = {
        "prod/kustomization.yaml": (
            "resources: [db.yaml]\npatches: [{path: patch.yaml}]\n"
            "secretGenerator: [{name: made, envs: [a.env], files: [a.ini, a.bin]}]"
        ),
        "prod/db.yaml": key.encrypt(secret(), ONLY_DATA),
        "prod/patch.yaml": key.encrypt(secret(password="from-patch"), ONLY_DATA),
        "prod/a.env": key.encrypt("TOKEN=from-dotenv\n", kind="dotenv"),
        "prod/a.ini": key.encrypt("[db]\npassword = from-ini\n", kind="ini"),
        "prod/a.bin": key.encrypt("from\0binary", kind="binary"),
        "prod/unused.yaml": Key(tmp_path / "other").encrypt(secret()),
    }
    result = build(entries, path="prod")
    db, made = bodies(result).values()
    data = {name: base64.b64decode(value) for name, value in made["data"].items()}
    assert db["stringData"] == {"password": "from-patch"}
    assert (data["TOKEN"], data["a.bin"], b"from-ini" in data["a.ini"]) == (
        b"from-dotenv",
        b"from\0binary",
        True,
    )
    assert result.secrets == {"hunter2-long", "from-patch", "from-dotenv", "from-ini", "from\0binary"}


def test_encrypting_again_changes_nothing_and_an_unchanged_file_needs_no_key(key):
    one = renderer()
    first = one.render(MemoryTree({"a.yaml": key.encrypt(secret())}), Context())
    again = {"a.yaml": key.encrypt(secret())}
    assert one.render(MemoryTree(again), Context()) == first
    key.file.unlink()
    assert one.render(MemoryTree({**again, "b.yaml": config_map()}), Context()).secrets == first.secrets


def test_encrypted_file_keeps_its_objects_and_secrets_while_another_changes(key):
    one, encrypted = renderer(), {"db.yaml": key.encrypt(secret(), ONLY_DATA)}
    first = one.render(MemoryTree(encrypted), Context())
    tree = MemoryTree(encrypted | {"web.yaml": config_map()})
    second = one.render(tree, Context())
    assert second.manifests[0] is first.manifests[0]
    assert (tree.was_read, second.secrets) == (["web.yaml"], {"hunter2-long"})
    assert one.render(MemoryTree({"web.yaml": config_map()}), Context()).secrets == set()


def test_values_file_is_decrypted_and_no_error_quotes_it(key):
    values = key.encrypt("password: hunter2-long\npin: xyz")
    entries = {"Chart.yaml": chart_yaml(), "secret.yaml": values}
    helm = {"valuesFiles": ["secret.yaml"]}
    failing = '{{ fail (printf "bad %s %s" .Values.password .Values.pin) }}'
    assert refusal({**entries, "templates/a.yaml": failing}, helm=helm).message.endswith("bad *** ***")
    result = build({**entries, "templates/a.yaml": secret(password="{{ .Values.password }}")}, helm=helm)
    assert bodies(result)["db"]["stringData"] == {"password": "hunter2-long"}


def test_kustomize_error_does_not_quote_a_decrypted_value(key):
    patch = key.encrypt("kind: Secret\nstringData: {password: hunter2-long}", ONLY_DATA)
    not_utf8 = key.encrypt(b"A=hunter2\xff\xfe", kind="binary")
    for field, content in (
        ("patches: [{path: p}]", patch),
        ("secretGenerator: [{name: a, envs: [p]}]", not_utf8),
    ):
        problem = refusal({"kustomization.yaml": field, "p": content})
        assert (problem.file, "hunter2" in str(problem)) == ("p", False)


def test_unset_variable_in_a_decrypted_value_is_not_named(key):
    problem = refusal({"a.yaml": key.encrypt(secret(password="a${hunter2}"))}, Context(variables={}))
    assert (problem.file, "hunter2" in str(problem)) == ("a.yaml", False)


def test_file_with_another_key_is_an_error_unless_it_is_excluded(key, tmp_path):
    entries = {"other.yaml": Key(tmp_path / "other").encrypt(secret()), "a.yaml": config_map()}
    problem = refusal(entries)
    assert (problem.file, problem.transient, "no key" in problem.message) == ("other.yaml", False, True)
    assert "SOPS_AGE_KEY_FILE" in problem.fix
    assert list(bodies(build(entries, exclude=["other.yaml"]))) == ["web"]


def test_changed_file_is_refused(key):
    changed = key.encrypt(secret(), ONLY_DATA).replace("name: db", "name: other")
    assert "MAC" in refusal({"a.yaml": changed}).message


def test_ciphertext_is_never_applied(key):
    encrypted = key.encrypt(secret(), ONLY_DATA)
    assert "ciphertext" in refusal({"a.yaml": encrypted.partition("sops:")[0]}).message
    template = 'apiVersion: v1\nkind: Secret\nmetadata: {name: a}\ndata: {a: {{ .Files.Get "a" | b64enc }} }'
    problem = refusal({"Chart.yaml": chart_yaml(), "a": encrypted, "templates/a.yaml": template})
    assert (problem.file, "ciphertext" in problem.message) == ("templates/a.yaml", True)


def test_file_cannot_send_sops_to_a_key_server_of_its_choice(key, server):
    body = json.loads(key.encrypt('{"a": "b"}', kind="json"))
    body["sops"]["hc_vault"] = [{"vault_address": server.url, "engine_path": "a", "key_name": "b"}]
    dotenv = key.encrypt("A=b\n", kind="dotenv") + f"sops_hc_vault__list_0__map_vault_address={server.url}\n"
    generator = "secretGenerator: [{name: a, envs: [a.env]}]"
    ini = key.encrypt("[a]\nb = c\n", kind="ini") + f"hc_vault__list_0__map_vault_address: {server.url}\n"
    vault = json.dumps(body["sops"]["hc_vault"])
    plain = key.encrypt("a: b\n").replace("    hc_vault: []\n", "")
    for entries in (
        {"a.json": json.dumps(body)},
        {"twice.json": json.dumps(body)[:-1] + ', "sops": {"mac": "m"}}'},
        {"merged.yaml": f"{plain}    hc_vault: {vault}\n    <<: {{hc_vault: []}}\n"},
        {"kustomization.yaml": generator, "a.env": dotenv},
        {"kustomization.yaml": "secretGenerator: [{name: a, files: [a.ini]}]", "a.ini": ini},
    ):
        assert "key server that is not allowed" in refusal(entries).message
    assert server.requests == []


@pytest.mark.parametrize(
    ("value", "template", "schema"),
    [
        ('"*Zx81-word"', "{{ .Values.pw }}", {}),
        ('"Zx81 it\'s"', "b", {"pattern": "^x$"}),
        ("48151623", "{{ fail (toString .Values.pw) }}", {}),
        ("48151623", "b", {"maximum": 3}),
    ],
)
def test_value_that_helm_spells_in_its_own_way_is_masked(key, value, template, schema):
    entries = {
        "Chart.yaml": chart_yaml(),
        "values.yaml": key.encrypt(f"pw: {value}"),
        "values.schema.json": json.dumps({"properties": {"pw": schema}}),
        "templates/a.yaml": config_map(a=template),
    }
    message = refusal(entries).message
    assert "***" in message
    assert not re.search("Zx81|8151623", message)


def test_values_of_a_subchart_in_charts_are_decrypted(key):
    entries = {
        "Chart.yaml": chart_yaml(),
        "charts/db/Chart.yaml": chart_yaml("db"),
        "charts/db/values.yaml": key.encrypt("pw: hunter2-long"),
        "charts/db/templates/a.yaml": config_map(a="{{ .Values.pw }}"),
    }
    assert bodies(build(entries))["web"]["data"] == {"a": "hunter2-long"}
