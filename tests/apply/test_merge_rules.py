"""The rules that decide which live values stay, with plain values."""

from decimal import Decimal

import pytest

from gitsync.apply.ssa.controller_values import keep_controller_values, with_shared_fields
from gitsync.apply.ssa.dry_run import as_if_applied, entries_in_own_version
from gitsync.apply.ssa.kubectl_compat import without_needless_repeats
from gitsync.apply.ssa.managed_fields import with_entries, with_paths
from gitsync.apply.ssa.preserved import keep_irreversible_values, quantity
from gitsync.model.objects import with_value
from tests.support.manifests import annotated, container, deployment, obj, pvc, service, widget

HASH = {"rollouts-pod-template-hash": "abc"}


def entry(manager, *paths, **more):
    steps = [tuple(step if ":" in step else f"f:{step}" for step in path.split()) for path in paths]
    return with_paths({"manager": manager, "operation": "Apply", **more}, steps)


def weights(key, *shares):
    return [{key: name, "weight": share} for name, share in zip(("stable", "canary"), shares, strict=True)]


def webhook(**fields):
    kind = "MutatingWebhookConfiguration"
    body = obj("admissionregistration.k8s.io/v1", kind, "a", webhooks=[{"name": "a", **fields}])
    return annotated(body, "cert-manager.io/inject-ca-from", "a/b")


def excluding(*keys):
    return webhook(namespaceSelector={"matchExpressions": [{"key": key} for key in keys]})


def custom(api_version, kind):
    return lambda **spec: obj(api_version, kind, "a", spec=spec)


DESTINATIONS = custom("networking.istio.io/v1", "DestinationRule")
HTTP_ROUTE = custom("gateway.networking.k8s.io/v1", "HTTPRoute")
SPLIT = custom("split.smi-spec.io/v1alpha2", "TrafficSplit")
TRAEFIK = custom("traefik.io/v1alpha1", "TraefikService")
APISIX = custom("apisix.apache.org/v2", "ApisixRoute")
ROUTE = custom("route.openshift.io/v1", "Route")
HOOK = 'webhooks k:{"name":"a"}'

# The manager, the field that it owns, the object in Git, and what the manager has made of it.
CHANGES = {
    "subset": (
        "rollouts-controller",
        "spec subsets",
        DESTINATIONS(subsets=[{"name": "stable"}]),
        DESTINATIONS(subsets=[{"name": "stable", "labels": HASH}]),
    ),
    "Gateway API": (
        "gatewayAPI",
        "spec rules",
        HTTP_ROUTE(rules=[{"backendRefs": [{"name": "stable"}, {"name": "canary"}]}]),
        HTTP_ROUTE(rules=[{"backendRefs": weights("name", 80, 20)}, {"name": "by-header"}]),
    ),
    "SMI": (
        "rollouts-controller",
        "spec backends",
        SPLIT(backends=weights("service", 100, 0)),
        SPLIT(backends=weights("service", 80, 20)),
    ),
    "Traefik": (
        "rollouts-controller",
        "spec weighted services",
        TRAEFIK(weighted={"services": weights("name", 100, 0)}),
        TRAEFIK(weighted={"services": weights("name", 80, 20)}),
    ),
    "APISIX": (
        "rollouts-controller",
        "spec http",
        APISIX(http=[{"name": "a", "backends": weights("serviceName", 100, 0)}]),
        APISIX(http=[{"name": "a", "backends": weights("serviceName", 80, 20)}]),
    ),
    "Route": ("openshift", "spec to weight", ROUTE(to={"weight": 100}), ROUTE(to={"weight": 80})),
    "Flagger": ("flagger", "spec selector", service(), service(selector={"app": "web-primary"})),
    "Knative after AKS": (
        "webhook",
        f"{HOOK} namespaceSelector",
        excluding("b", "a"),
        excluding("webhooks.knative.dev/exclude", "control-plane", "b", "a"),
    ),
    "cert-manager": (
        "cert-manager-cainjector",
        f"{HOOK} clientConfig caBundle",
        webhook(clientConfig={"caBundle": "b2xk"}),
        webhook(clientConfig={"caBundle": "bmV3"}),
    ),
}


@pytest.mark.parametrize(("manager", "field", "in_git", "changed"), CHANGES.values(), ids=CHANGES)
def test_a_change_stays_only_if_its_controller_made_it(manager, field, in_git, changed):
    def merged(owner):
        return keep_controller_values(in_git, with_entries(changed, [entry(owner, field)]), is_commit=False)

    body, kept = merged(manager)
    assert (body, bool(kept)) == (changed, True)
    assert merged("gitsync") == merged("helm") == (in_git, [])


def test_an_item_that_git_declared_goes_with_git_though_a_controller_adds_its_like():
    before, after = excluding("control-plane"), excluding("ours")
    live = excluding("control-plane", "kubernetes.azure.com/managedby")
    live = with_entries(live, [entry("admissionsenforcer", f"{HOOK} namespaceSelector")])
    body, kept = keep_controller_values(before, live, is_commit=True)
    written = with_shared_fields(body, before, kept)
    live = with_entries(written, [entry("gitsync", f"{HOOK} namespaceSelector")])
    body, _ = keep_controller_values(after, live, is_commit=True)
    assert body["webhooks"] == excluding("ours", "kubernetes.azure.com/managedby")["webhooks"]


@pytest.mark.parametrize("text", ["", "null", "[]", '{"kept_for":1,"git":2}', '{"other":1}'])
def test_a_damaged_annotation_keeps_nothing(text):
    live = annotated(service(selector={"app": "web"} | HASH), "shared-fields", text)
    live = with_entries(live, [entry("gitsync", "spec selector")])
    assert keep_controller_values(service(), live, is_commit=False)[1] == []


@pytest.mark.parametrize(
    ("declared", "sent"),
    [
        ("A=1 A=2", "A=2"),
        ("A=1 A=2 B=$(A)", "A=2 B=$(A)"),
        ("A=1 B=$$(A) A=2", "B=$$(A) A=2"),
        ("A=1 B=$(AB) A=2", "B=$(AB) A=2"),
        ("A=1 B=$$$(A) A=2", "A=1 B=$$$(A) A=2"),
        ("A=0 A=1 A=$(A)2", "A=1 A=$(A)2"),
    ],
)
def test_a_repeated_variable_is_dropped_only_if_nothing_reads_it(declared, sent):
    body = deployment()
    container(body)["env"] = [{"name": pair[0], "value": pair[2:]} for pair in declared.split()]
    variables = container(without_needless_repeats(body, None))["env"]
    assert " ".join(f"{each['name']}={each['value']}" for each in variables) == sent


def test_a_custom_resource_keeps_its_repeats():
    body = widget("example.com", template={"containers": [{"name": "a", "env": [{"name": "A"}] * 2}]})
    assert without_needless_repeats(body, None) == body


@pytest.mark.parametrize(
    ("text", "number"),
    [("1Gi", 2**30), ("1.5G", 15 * 10**8), ("1e3", 1000), (5, 5), ("1E", 10**18), ("500m", Decimal("0.5"))],
)
def test_sizes_are_compared_as_numbers(text, number):
    assert quantity(text) == number


@pytest.mark.parametrize(
    ("in_git", "capacity", "sent"),
    [("900Mi", "5Gi", "5Gi"), ("5120Mi", "5Gi", "5120Mi"), ("2Gi", "1Gi", "2Gi"), ("big", "5Gi", "big")],
)
def test_a_claim_is_lowered_only_to_retry_an_expansion(in_git, capacity, sent):
    def claim(size):
        return with_value(pvc(), ("spec", "resources", "requests", "storage"), size)

    live = claim("5Gi") | {"status": {"capacity": {"storage": capacity}}}
    assert keep_irreversible_values(claim(in_git), live, is_commit=True, may_replace=False)[0] == claim(sent)
    assert keep_irreversible_values(claim("2Gi"), live, is_commit=False, may_replace=False)[0] == claim("5Gi")


def test_a_change_of_version_is_checked_with_the_items_that_others_added():
    parts = [{"name": "ours", "size": 1, "default": 1}, {"name": "dropped"}, {"name": "theirs"}]
    ours, dropped, theirs = (f'spec parts k:{{"name":"{part["name"]}"}}' for part in parts)
    entries = [entry("gitsync", ours, f"{ours} size", dropped, "spec atomic"), entry("operator", theirs)]
    live = with_entries(widget("example.com", parts=parts, atomic={"a": 1}), entries)
    body = widget("example.com", parts=[{"name": "ours", "size": 2}, {"name": "new"}], atomic={"b": 2})
    assert as_if_applied(body, live)["spec"] == {
        "parts": [{"name": "ours", "size": 2, "default": 1}, {"name": "theirs"}, {"name": "new"}],
        "atomic": {"b": 2},
    }


def test_a_manager_that_wrote_in_two_versions_keeps_the_fields_of_both():
    entries = [entry("a", "spec x", apiVersion="g/v1"), entry("a", "spec y", apiVersion="g/v2")]
    live = with_entries(widget("g", version="v2"), entries)
    assert entries_in_own_version(live) == [entry("a", "spec x", "spec y", apiVersion="g/v2")]


def test_the_first_weights_that_git_declares_replace_those_of_a_controller():
    before = HTTP_ROUTE(rules=[{"backendRefs": [{"name": "stable"}, {"name": "canary"}]}])
    live = with_shared_fields(HTTP_ROUTE(rules=[{"backendRefs": weights("name", 100, 0)}]), before, [])
    live = with_entries(live, [entry("gatewayAPI", "spec rules")])
    after = HTTP_ROUTE(rules=[{"backendRefs": weights("name", 50, 50)}])
    assert keep_controller_values(after, live, is_commit=True)[0]["spec"] == after["spec"]
