import json

import pytest

from gitsync.check.built_in import built_in
from tests.support.manifests import (
    annotated,
    config_map,
    crd,
    deployment,
    obj,
    secret,
    service,
    widget,
    with_metadata,
)
from tests.support.sops import ONLY_DATA
from tests.support.world import as_yaml

GROUP = "example.com"
SIZED = crd(GROUP, {"size": {"type": "integer"}})
CHART = {"Chart.yaml": "apiVersion: v2\nname: shop\nversion: 1.0.0\n"}
WEB = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: "2"
  selectr: {matchLabels: {app: web}}
  template:
    spec:
      containers:
        - name: web
          image: web:1
          imagePullPolicy: always
          limits: {cpu: 1}
          ports:
            - name: http
          resources:
            requests: {memory: 64MB}
"""


def places(problems):
    return [(f"{each['file']}:{each['line']}", each["message"], each["fix"]) for each in problems]


def messages(problems):
    return [each["message"] for each in problems]


def test_each_mistake_has_its_line_its_cause_and_a_fix(checkout):
    app, container = checkout.check({"web.yaml": WEB}), "spec.template.spec.containers[0]"
    assert places(app["errors"]) == [
        (
            "web.yaml:6",
            "spec.replicas must be a whole number, but is text",
            "write a whole number, without quotes",
        ),
        ("web.yaml:7", "spec.selectr is an unknown field", "write selector"),
        (
            "web.yaml:13",
            f"{container}.imagePullPolicy has a value that is not allowed",
            "write one of Always, IfNotPresent, Never",
        ),
        ("web.yaml:14", f"{container}.limits is an unknown field", "move it under resources"),
        ("web.yaml:16", f"{container}.ports[0].containerPort is required", "add it, with a value"),
        (
            "web.yaml:18",
            f"{container}.resources.requests.memory is not a quantity",
            "write a number with an optional unit, such as 500m, 256Mi or 2G",
        ),
    ]
    assert {each["object"] for each in app["errors"]} == {"Deployment/shop/web"}


def test_the_text_names_the_version_and_what_was_not_checked(checkout):
    checkout.repo.commit({"a.yaml": as_yaml(service(), widget(GROUP))})
    flags = "check", "--worktree", checkout.folder / "repo", "--name=shop"
    done = checkout.run(*flags)
    assert (done.returncode, done.stdout.splitlines()) == (
        0,
        [
            "not checked: Widget in example.com/v1 (1 object): no CRD in these apps has its schema",
            "shop: 2 objects, 0 errors, 1 not checked",
            "Valid, apart from what was not checked."
            f" The schemas are those of Kubernetes {built_in().version}.",
        ],
    )
    assert checkout.run(*flags, "--strict").returncode == 1
    assert checkout.run(*flags, "--strict", "--skip=widget").returncode == 0
    (crds := checkout.folder / "crds.yaml").write_text(as_yaml(crd(GROUP, {"size": {"type": "string"}})))
    assert (
        "a.yaml:17: Widget/default/one: spec.size must be text" in checkout.run(*flags, "--crds", crds).stdout
    )
    assert checkout.run(*flags, "--crds", crds, "--skip=Widget/one").returncode == 0
    assert checkout.run(*flags, "--crds", checkout.folder / "none").returncode == 2


def test_unknown_kinds_and_versions(checkout):
    types = [
        ("apps/v1", "Deploymnt"),
        ("v1", "Deployment"),
        ("extensions/v1beta1", "Ingress"),
        ("autoscaling/v2beta2", "HorizontalPodAutoscaler"),
        (f"{GROUP}/v2", "Widget"),
        (f"{GROUP}/v1", "Widgt"),
        ("gateway.networking.k8s.io/v1", "Gateway"),
        ("serving.knative.dev/v1", "Service"),
    ]
    files = {f"{number}.yaml": as_yaml(obj(*each, "one")) for number, each in enumerate(types)}
    app = checkout.check(files | {"crd.yaml": as_yaml(SIZED)})
    assert [(place, fix) for place, _, fix in places(app["errors"] + app["warnings"])] == [
        ("0.yaml:2", "write kind: Deployment"),
        ("1.yaml:1", "write apiVersion: apps/v1"),
        ("2.yaml:1", "write apiVersion: networking.k8s.io/v1"),
        ("3.yaml:1", "write apiVersion: autoscaling/v2"),
        ("4.yaml:1", "write apiVersion: example.com/v1"),
        ("5.yaml:2", "write kind: Widget"),
    ]
    assert [each["kind"] for each in app["unchecked"]] == ["Widgt", "Gateway", "Service"]


def test_what_a_sync_refuses_is_reported_beside_schema_errors(checkout):
    files = {
        "a.yaml": as_yaml(annotated(config_map(), "gitsync.io/prun", "false")),
        "b.yaml": as_yaml(config_map(port=80)),
        "c.yaml": as_yaml(service(typ="NodePort")),
        "d.yaml": as_yaml(annotated(service("ignored", typ="NodePort"), "gitsync.io/mode", "ignore")),
    }
    assert [found[:2] for found in places(checkout.check(files)["errors"])] == [
        ("a.yaml:6", "unknown annotation gitsync.io/prun"),
        ("b.yaml:1", "also declared at a.yaml:1"),
        ("b.yaml:6", "the value of data.port must be text"),
        ("c.yaml:11", "spec.typ is an unknown field"),
    ]


def test_apps_share_their_crds_and_one_broken_app_hides_no_other(checkout, render_tools):
    files = {
        "apps/broken/a.yaml": "kind: Service\n metadata: x\n",
        "apps/operator/Chart.yaml": CHART["Chart.yaml"],
        "apps/operator/crds/widget.yaml": as_yaml(SIZED),
        "apps/operator/templates/a.yaml": as_yaml(config_map()),
        "apps/shop/a.yaml": as_yaml(config_map(), widget(GROUP, siz=1)),
    }
    source = "--repo", checkout.repo.url, "--path=apps/*", "--namespace=shop"
    broken, operator, shop = checkout.check_all(files, *source)["apps"]
    assert [each["file"] for each in broken["errors"]] == ["apps/broken/a.yaml"]
    assert messages(operator["errors"]) == [f"the app {shop['app']} also declares it, at apps/shop/a.yaml:1"]
    assert places(shop["errors"])[1:] == [
        ("apps/shop/a.yaml:13", "spec.siz is an unknown field", "write size")
    ]
    assert checkout.check_all(files | {"x": ""}, *source, "--app", shop["app"])["apps"] == [shop]


def test_an_error_in_the_list_of_apps_does_not_hide_the_other_apps(checkout):
    apps = [{"repo": checkout.repo.url, "name": "own", "path": "own"}]
    config = checkout.folder / "config.yaml"
    config.write_text(
        json.dumps({"apps": apps, "appsFrom": {"repo": checkout.repo.url, "path": "list.yaml"}})
    )
    files = {"own/a.yaml": as_yaml(service(typ=1)), "listed/a.yaml": as_yaml(service("other"))}
    listed = f"apps:\n  - name: listed\n    repo: {checkout.repo.url}\n    path: listed\n"
    result = checkout.check_all(files | {"list.yaml": listed}, "--config", config)
    assert [(app["app"], len(app["errors"])) for app in result["apps"]] == [("own", 1), ("listed", 0)]
    result = checkout.check_all(files | {"list.yaml": listed + "    prun: false\n"}, "--config", config)
    assert [(each["line"], each["fix"]) for each in result["errors"]] == [(5, "write prune")]
    assert [(app["app"], len(app["errors"])) for app in result["apps"]] == [("own", 1)]


def test_variables_from_the_cluster_pass_and_the_rest_is_still_checked(checkout):
    web = annotated(deployment(replicas="${COUNT}", pausd=True), "gitsync.io/wave", "${WAVE}")
    objects = with_metadata(web, namespace="${TEAM}"), obj("v1", "Secret", "key", data={"key": "${KEY}"})
    app = checkout.check({"a.yaml": as_yaml(*objects)}, varsFrom=[{"configMap": "vars"}])
    assert [(each["object"], each["fix"]) for each in app["errors"]] == [
        ("Deployment/${TEAM}/web", "write paused")
    ]


def test_encrypted_values_pass_and_plaintext_beside_them_is_a_warning(checkout, key):
    web = annotated(deployment(replicas=2, strategy={"type": "Recreate"}, pausd=True), "gitsync.io/wave", "1")
    files = {
        "web.yaml": key.encrypt(as_yaml(web), "--encrypted-regex=^(spec|annotations)$"),
        "hidden.yaml": key.encrypt(as_yaml(secret("hidden"))),
        "safe.yaml": key.encrypt(as_yaml(secret("safe")), ONLY_DATA),
        "plain.yaml": as_yaml(secret("plain", password="hunter2-hunter2"), obj("v1", "Secret", "empty")),
    }
    app = checkout.check(files)
    line = (
        files["web.yaml"].splitlines().index(next(t for t in files["web.yaml"].splitlines() if "pausd" in t))
        + 1
    )
    assert places(app["errors"]) == [(f"web.yaml:{line}", "spec.pausd is an unknown field", "write paused")]
    assert [found[:2] for found in places(app["warnings"])] == [
        ("plain.yaml:6", "the repository uses SOPS, but this Secret has plaintext in password")
    ]
    assert [each["objects"] for each in app["unchecked"] if "encrypted" in each["reason"]] == [1]
    assert checkout.check({"plain.yaml": files["plain.yaml"]})["warnings"] == []
    assert (
        len(
            checkout.check({"plain.yaml": files["plain.yaml"], ".sops.yaml": "creation_rules: []"})[
                "warnings"
            ]
        )
        == 1
    )


def test_a_patch_for_a_fully_encrypted_object_is_no_error(checkout, key):
    files = {
        "kustomization.yaml": "resources: [secret.yaml]\npatches: [{path: patch.yaml}]\n",
        "secret.yaml": key.encrypt(as_yaml(secret())),
        "patch.yaml": as_yaml(obj("v1", "Secret", "password", immutable=True)),
    }
    app = checkout.check(files)
    assert (app["errors"], app["unchecked"][0]["reason"]) == ([], "it does not render without its keys")
    assert len(checkout.check(files | {"secret.yaml": as_yaml(secret("other"))})["errors"]) == 1


def test_no_message_has_a_value(checkout):
    value = "hunter2-hunter2"
    objects = [
        obj("v1", "Secret", "a", data={"key": value}, immutable=value, strinData={"key": value}),
        obj("v1", "Secret", "b", stringData=[value], type={"key": value}),
        obj("v1", "Secrt", "c", stringData={"key": value}),
        deployment(env={"KEY": ["other-private-text"]}, strategy={"type": "other-private-text"}),
    ]
    app = checkout.check({"a.yaml": as_yaml(*objects)})
    assert len(app["errors"]) == 8
    assert [word for word in ("hunter2", "private") if word in json.dumps(app)] == []
    typo = checkout.check({"a.yaml": as_yaml(secret(**{f"password:{value}": ""}))})
    assert (len(typo["errors"]), value in json.dumps(typo)) == (1, False)


@pytest.mark.slow
def test_a_chart_sees_the_apis_of_a_cluster_and_of_its_siblings(checkout, render_tools):
    template = """\
{{- if not (.Capabilities.APIVersions.Has "example.com/v1/Widget") }}{{ fail "no operator" }}{{ end }}
apiVersion: policy/{{ if .Capabilities.APIVersions.Has "policy/v1beta1" }}v1beta1{{ else }}v1{{ end }}
kind: PodDisruptionBudget
metadata: {name: web}
"""
    files = {
        "chart/Chart.yaml": CHART["Chart.yaml"],
        "chart/templates/a.yaml": template,
        "crds/a.yaml": as_yaml(SIZED),
    }
    apps = ({"name": name, "path": name} for name in ("chart", "crds"))
    assert checkout.check_all(files, *checkout.source(*apps))["valid"]


@pytest.mark.slow
def test_values_that_only_the_cluster_or_a_key_gives_cause_no_error(checkout, key):
    template = as_yaml(deployment(replicas="COUNT")).replace(
        "COUNT", '{{ required "no count" .Values.count }}'
    )
    files = CHART | {"templates/web.yaml": template}
    single = checkout.check(
        files, helm={"valuesFrom": [{"configMap": "a", "key": "n", "targetPath": "count"}]}
    )
    assert (single["objects"], single["errors"], single["unchecked"]) == (1, [], [])
    whole = checkout.check(files | {"x": ""}, helm={"valuesFrom": [{"secret": "a"}]})
    assert (whole["errors"], "no count" in whole["warnings"][0]["message"]) == ([], True)
    assert [each["reason"] for each in whole["unchecked"]] == [
        "the chart does not render without helm.valuesFrom"
    ]
    files |= {
        "values.schema.json": json.dumps({"properties": {"count": {"maximum": 9}}}),
        "secret.yaml": key.encrypt("count: 2\n"),
    }
    encrypted = checkout.check(files, helm={"valuesFiles": ["secret.yaml"]})
    assert (encrypted["errors"], encrypted["skipped"][0]["reason"].startswith("values are not checked")) == (
        [],
        True,
    )


def test_repeats_that_gitsync_can_write_pass_and_others_do_not(checkout):
    web = with_metadata(deployment(env={"A": "1"}), finalizers=["a.io/b", "a.io/b"])
    pod = web["spec"]["template"]["spec"]
    pod["containers"][0]["env"].append({"name": "A", "value": "$(A)2"})
    pod["volumes"] = [{"name": "a"}, {"name": "a"}]
    assert messages(checkout.check({"a.yaml": as_yaml(web)})["errors"]) == [
        "spec.template.spec.volumes[1] has the same name as an earlier item"
    ]


@pytest.mark.parametrize(
    "size",
    [
        {"type": "int", "minimum": "1", "enum": "a", "required": True},
        {"type": "array", "items": [{"type": "string"}], "oneOf": [1], "properties": []},
        {"type": "string", "pattern": "(?=a"},
        None,
    ],
)
def test_a_malformed_crd_is_no_crash(checkout, size):
    app = checkout.check({"a.yaml": as_yaml(crd(GROUP, {"size": size}), widget(GROUP, size="a"))})
    assert app["objects"] == 2


def test_a_field_that_the_server_drops_is_a_warning(checkout):
    app = checkout.check(
        {"a.yaml": as_yaml(crd(GROUP, {"free": {"type": "object"}}), widget(GROUP, free={"a": 1}))}
    )
    assert (app["errors"], messages(app["warnings"])) == (
        [],
        ["spec.free.a is an unknown field, which the server drops"],
    )


def test_the_schemas_are_those_of_the_sandbox(plane):
    assert plane.api.request("GET", "/version")[1]["gitVersion"] == f"v{built_in().version}", (
        "run `make schemas`"
    )


@pytest.mark.slow
def test_the_corpus_has_no_false_errors(checkout, corpus, render_tools):
    for row in (corpus / "sets.tsv").read_text().splitlines()[1:]:
        name, path, _, namespace, objects = row.split("\t")
        flags = f"--name={name}", f"--path={path}", f"--namespace={namespace}", "--strict"
        done = checkout.run("check", "--worktree", corpus, *flags)
        assert (done.returncode, f"{name}: {objects} objects, 0 errors" in done.stdout) == (0, True), (
            done.stdout
        )
