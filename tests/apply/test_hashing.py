"""Which config gets a copy, and where templates are pointed at it."""

import pytest

from gitsync.apply.declare import Scopes, declare
from gitsync.apply.hashing.copies import choose_names, hash_config
from gitsync.config import AppSpec, Settings
from gitsync.model.kinds import CONFIG_MAP, DEPLOYMENT, SECRET
from gitsync.model.objects import Manifest, Origin
from tests.support.manifests import (
    annotated,
    binding,
    config_map,
    deployment,
    obj,
    pod,
    role,
    rule,
    secret,
    with_metadata,
)

WEB = DEPLOYMENT.ref("default", "web")
SETTINGS, PASSWORD = CONFIG_MAP.ref("default", "settings"), SECRET.ref("default", "password")
DEFAULT_ACCOUNT = {"kind": "ServiceAccount", "name": "default"}


def desired(*bodies):
    manifests = [Manifest(body, Origin("a.yaml", 1)) for body in bodies]
    declared = declare(manifests, Scopes(manifests, None), AppSpec(repo="/r"), Settings(), b"salt").objects
    return hash_config(declared, choose_names(declared, b"salt"), {}, b"salt")


def spec_naming(config, password, pull_secret):
    def key_of(name):
        return {"name": name, "key": "key"}

    container = {
        "name": "app",
        "env": [
            {"name": "A", "valueFrom": {"configMapKeyRef": key_of(config)}},
            {"name": "B", "valueFrom": {"secretKeyRef": key_of(password)}},
            {"name": "C", "value": "settings"},
        ],
        "envFrom": [
            {"configMapRef": {"name": config}},
            {"secretRef": pull_secret if password == "password" else {"name": password}},
        ],
    }
    volumes = [
        {"name": "settings", "configMap": {"name": config}},
        {"name": "b", "secret": {"secretName": password}},
        {
            "name": "c",
            "projected": {"sources": [{"configMap": {"name": config}}, {"secret": {"name": password}}]},
        },
        {"name": "d", "configMap": {"name": "not-in-git"}},
    ]
    lists = {name: [container] for name in ("containers", "initContainers", "ephemeralContainers")}
    return {**lists, "volumes": volumes, "imagePullSecrets": [pull_secret]}


def test_every_mount_is_renamed_but_a_pull_secret_is_not_even_through_an_alias():
    shared = {"name": "password"}
    web = deployment(template={"spec": spec_naming("settings", "password", shared)})
    result = desired(web, config_map(), secret())
    names = result[SETTINGS].hashed_name, result[PASSWORD].hashed_name
    assert result[WEB].body["spec"]["template"]["spec"] == spec_naming(*names, {"name": "password"})
    assert shared == {"name": "password"}


USES = deployment(config="settings", secret="password")
WRITER = role("writer", rule("configmaps", "get patch"))
NOT_HASHED = {
    "no data": [USES, obj("v1", "ConfigMap", "settings", data=None)],
    "create-only": [USES, annotated(config_map(), "mode", "create-only")],
    "is ignored": [USES, annotated(config_map(), "kustomize.toolkit.fluxcd.io/ssa", "Ignore")],
    "fields are ignored": [USES, annotated(config_map(), "ignore-fields", "data.key")],
    "already immutable": [USES, config_map() | {"immutable": True}],
    "a Role lets": [USES, config_map(), WRITER, binding("b", "writer", DEFAULT_ACCOUNT)],
    "keep plain names": [
        deployment(config="settings", kind="DaemonSet", updateStrategy={"type": "OnDelete"}),
        config_map(),
    ],
    "service-account token": [USES, secret() | {"type": "kubernetes.io/service-account-token"}],
    "a controller may fill it in": [USES, secret(**{"tls.crt": "", "tls.key": ""})],
}


@pytest.mark.parametrize(("reason", "bodies"), NOT_HASHED.items(), ids=NOT_HASHED)
def test_config_that_is_not_hashed_says_why(reason, bodies):
    result = desired(*bodies)
    assert reason in (result.get(SETTINGS) or result[PASSWORD]).not_hashed
    assert len(result) == len(bodies)


@pytest.mark.parametrize(
    "access",
    [
        [role("writer", rule("configmaps", "get list watch")), binding("b", "writer", DEFAULT_ACCOUNT)],
        [
            role("writer", rule("configmaps", "update") | {"resourceNames": ["lock"]}),
            binding("b", "writer", DEFAULT_ACCOUNT),
        ],
        [WRITER, binding("b", "writer", {"kind": "ServiceAccount", "name": "other"})],
    ],
    ids=["reading", "another name", "another account"],
)
def test_a_role_that_cannot_update_this_config_from_this_workload_changes_nothing(access):
    assert desired(USES, config_map(), *access)[SETTINGS].hashed_name


@pytest.mark.parametrize(
    "user",
    [pod("bare", config="settings"), with_metadata(USES, namespace="elsewhere"), deployment()],
    ids=["Pod", "namespace", "unused"],
)
def test_config_that_no_template_of_its_namespace_mounts_gets_no_copy(user):
    assert len(desired(user, config_map())) == 2


def test_a_workload_that_opted_out_keeps_the_plain_name_beside_one_that_did_not():
    result = desired(annotated(USES, "hash", "false"), deployment("other", config="settings"), config_map())
    assert SETTINGS in result[WEB].needs
    assert {ref.name for ref in result[WEB._replace(name="other")].needs} == {result[SETTINGS].hashed_name}


def test_a_change_of_metadata_alone_restarts_nothing():
    first, second = (desired(USES, with_metadata(config_map(), labels={"v": value})) for value in "12")
    assert first[WEB].digest == second[WEB].digest
