"""A tool's error never quotes what goes into a Secret, even where Git holds that unencrypted."""

import json

import pytest

from tests.render.trees import chart_yaml, config_map, refusal
from tests.support import manifests as m
from tests.support.waiting import eventually
from tests.support.world import as_yaml

pytestmark = pytest.mark.usefixtures("tools")

PASSWORD = "hunter2<'long'>"
SECRET = as_yaml(m.secret("db", password=PASSWORD))
MALFORMED = "secretGenerator:\n- name: db\n  literals:\n  - pw=hunter2-long\n  - hunter3-long\n"


def generator(**fields):
    return {"secretGenerator": [{"name": "db", **fields}]}


def patched(patch, **more):
    return {"resources": ["f"], "patches": [{"patch": patch, **more}]}


def replaced(**source):
    targets = [{"select": {"kind": "Secret"}, "fieldPaths": ["type"]}]
    return {
        "resources": ["f"],
        "replacements": [{"source": {"kind": "Secret", **source}, "targets": targets}],
    }


def in_namespaces(*names):
    return as_yaml(*(m.with_metadata(m.secret("db", password=PASSWORD), namespace=name) for name in names))


CASES = {
    "literal with no key": (generator(literals=[f"={PASSWORD}"]), ""),
    "literal under files": (generator(files=[f"pw={PASSWORD}"]), ""),
    "literal under envs": (generator(envs=[f"pw={PASSWORD}"]), ""),
    "env file that is not UTF-8": (generator(envs=["f"]), PASSWORD.encode() + b"\xff"),
    "env line written twice": (generator(envs=["f"]), f"pw: {PASSWORD}\n" * 2),
    "env line that becomes a key": (generator(envs=["f"]), f"pw: {PASSWORD}\n"),
    "generator plugin": (
        {"generators": ["f"]},
        as_yaml(m.obj("builtin", "SecretGenerator", "db", literals=[f"pw={PASSWORD}", "oops"])),
    ),
    "patch with no name": (patched(json.dumps({"kind": "Secret", "stringData": {"a": "hunter3<>"}})), SECRET),
    "patch of the wrong shape": (
        patched(as_yaml(m.obj("v1", "Secret", "db", stringData=["hunter3"]))),
        SECRET,
    ),
    "JSON patch with no target": (patched("- {op: add, path: /stringData/a, value: hunter3}"), SECRET),
    "replacement past the end": (
        replaced(fieldPath="stringData.password", options={"delimiter": "<", "index": 7}),
        SECRET,
    ),
    "replacement inside a value": (replaced(fieldPath="stringData.password.a"), SECRET),
    "two Secrets in one namespace": ({"resources": ["f"], "namespace": "c"}, in_namespaces("a", "b")),
}


def test_malformed_literal_reaches_no_status_log_event_or_record(world):
    sha = world.repo.commit({"kustomization.yaml": MALFORMED})
    daemon = world.daemon()
    (error,) = (status := daemon.follow(sha, sync="Failed"))["errors"]
    eventually(lambda: world.events("Failed"))
    daemon.close()
    assert "hunter" not in json.dumps(status) + daemon.process.log.read_text() + world.state()
    assert (error["file"], error["line"], "KEY=VALUE" in error["fix"]) == ("kustomization.yaml", 5, True)


@pytest.mark.parametrize("case", CASES)
def test_kustomizes_error_does_not_quote_a_secrets_content(case):
    kustomization, content = CASES[case]
    text = str(refusal({"kustomization.yaml": json.dumps(kustomization), "f": content}))
    assert "hunter" not in text
    assert "104 117 110" not in text


def test_kustomizes_error_keeps_a_name_that_is_also_a_secrets_value():
    entries = {
        "kustomization.yaml": json.dumps(
            {"resources": ["a.yaml", "b.yaml"], **generator(literals=["user=podinfo", "tries=1"])}
        ),
        "a.yaml": config_map("podinfo"),
        "b.yaml": config_map("podinfo"),
    }
    assert "ConfigMap.v1.[noGrp]/podinfo" in refusal(entries).message


def test_key_of_a_secret_that_holds_its_value_is_not_quoted():
    problem = refusal({"a.yaml": as_yaml(m.obj("v1", "Secret", "db")) + "stringData: {password:hunter2}"})
    assert (problem.file, "hunter" in str(problem)) == ("a.yaml", False)


def test_helms_error_does_not_quote_a_credential_among_the_values():
    schema = {"properties": {"db": {"properties": {"password": {"pattern": "^x$"}}}}}
    entries = {"Chart.yaml": chart_yaml(), "values.schema.json": json.dumps(schema)}
    message = refusal(entries, helm={"values": {"db": {"password": PASSWORD}}}).message
    assert ("/db/password" in message, "hunter" in message) == (True, False)

    failing = '{{ fail (printf "%s cannot use %s" .Values.user .Values.apiToken) }}'
    entries = {"Chart.yaml": chart_yaml(), "values.yaml": "{user: app, apiToken: hunter2}"}
    assert refusal(entries | {"templates/a.yaml": failing}).message.endswith("app cannot use ***")
