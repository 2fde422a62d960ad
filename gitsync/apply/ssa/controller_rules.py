"""What common controllers add to, or change in, the fields that Git declares.

A field that Git lacks needs no rule, since server-side apply leaves it alone. Nor does what an admission
webhook changes, since the dry run shows the same change.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

from gitsync.model import kinds
from gitsync.model.objects import GroupKind


class Controller(NamedTuple):
    name: str
    managers: str  # a pattern that is found in the names of its field managers


class Rule(NamedTuple):
    """One change that a controller makes. `field` has one owner on the server, and `part` is a path in it.

    replaces: the controller changes a value that Git declares.
    sets: it sets a value, whether or not Git declares one.
    marks: it sets a key that is its own by name, so any manager but a person counts as that controller.
    adds: it adds items to a list. If `items` gives a key and a pattern to know them by, any manager but a
    person counts as that controller. Otherwise they are the named items that Git has not declared.
    """

    controller: Controller
    kinds: tuple[GroupKind, ...]
    action: Literal["replaces", "sets", "marks", "adds"]
    field: str
    part: str = ""
    items: tuple[str, str] | None = None
    annotation: str = ""  # a pattern for the annotation in Git that asks the controller to act


class Scaler(NamedTuple):
    """A controller that scales a workload to zero and runs its Pods, while an object of `kind` names it."""

    controller: Controller
    kind: GroupKind
    reference: str  # the field of its spec that names the workload


def _kinds(group: str, names: str) -> tuple[GroupKind, ...]:
    return tuple(GroupKind(group, name) for name in names.split())


# A traffic plugin is a program of its own, and writes under the name of its file.
_ROLLOUTS = Controller("Argo Rollouts", r"rollouts|^gatewayAPI$|^openshift$")
_FLAGGER = Controller("Flagger", r"^flagger")
_OPENSHIFT = Controller("OpenShift", r"^openshift(-controller-manager|\.io/)")
_AKS = Controller("AKS", r"^admissionsenforcer")
_KNATIVE = Controller("Knative", r"^webhook$")
_ISTIO = Controller("Istio", r"^pilot-discovery")
_CA_INJECTOR = Controller("a CA injector", r"cainjector|^service-ca")
_KUEUE = Controller("Kueue", r"^kueue")
_RESIZER = Controller("the volume resizer", r"resizer|^kube-controller-manager")

_WEBHOOKS = tuple(kind for kind in kinds.ADMISSION if kind.kind.endswith("WebhookConfiguration"))
_WORKLOADS = (kinds.DEPLOYMENT, kinds.STATEFUL_SET, kinds.DAEMON_SET)
_VIRTUAL_SERVICE = _kinds("networking.istio.io", "VirtualService")
_DESTINATION_RULE = _kinds("networking.istio.io", "DestinationRule")
_GATEWAY_ROUTES = _kinds("gateway.networking.k8s.io", "HTTPRoute GRPCRoute TCPRoute TLSRoute")
_TRAFFIC_SPLIT = _kinds("split.smi-spec.io", "TrafficSplit")
_TRAEFIK_SERVICE = (*_kinds("traefik.io", "TraefikService"), *_kinds("traefik.containo.us", "TraefikService"))
_APISIX_ROUTE = _kinds("apisix.apache.org", "ApisixRoute")
_OPENSHIFT_ROUTE = _kinds("route.openshift.io", "Route")

_POD = "spec.template.spec"
_CONVERSION_CA = "spec.conversion.webhook.clientConfig.caBundle"
_DOCKERCFG_SECRETS = "name", r"-dockercfg-\w+$"
_HASH = "rollouts-pod-template-hash"
_NAMESPACES = "webhooks[*].namespaceSelector", "matchExpressions"
_INJECT_CA = r"^cert-manager\.io/inject-|^service\.(alpha|beta)\.openshift\.io/inject-cabundle$"
_IMAGE_TRIGGER = r"^image\.openshift\.io/triggers$"

RULES = (
    Rule(_ROLLOUTS, (kinds.SERVICE,), "marks", "spec.selector", _HASH),
    Rule(_ROLLOUTS, _DESTINATION_RULE, "marks", "spec.subsets", f"[*].labels.{_HASH}"),
    Rule(_ROLLOUTS, _VIRTUAL_SERVICE, "adds", "spec.http"),
    Rule(_ROLLOUTS, _VIRTUAL_SERVICE, "sets", "spec.http", "[*].route[*].weight"),
    Rule(_ROLLOUTS, _VIRTUAL_SERVICE, "sets", "spec.tls", "[*].route[*].weight"),
    Rule(_ROLLOUTS, _VIRTUAL_SERVICE, "sets", "spec.tcp", "[*].route[*].weight"),
    Rule(_ROLLOUTS, _GATEWAY_ROUTES, "adds", "spec.rules"),
    Rule(_ROLLOUTS, _GATEWAY_ROUTES, "sets", "spec.rules", "[*].backendRefs[*].weight"),
    Rule(_ROLLOUTS, _TRAFFIC_SPLIT, "sets", "spec.backends", "[*].weight"),
    Rule(_ROLLOUTS, _TRAEFIK_SERVICE, "sets", "spec.weighted.services", "[*].weight"),
    Rule(_ROLLOUTS, _APISIX_ROUTE, "sets", "spec.http", "[*].backends[*].weight"),
    Rule(_ROLLOUTS, _OPENSHIFT_ROUTE, "replaces", "spec.to.weight"),
    Rule(_ROLLOUTS, _OPENSHIFT_ROUTE, "replaces", "spec.alternateBackends"),
    Rule(_FLAGGER, (kinds.SERVICE,), "replaces", "spec.selector"),
    Rule(_OPENSHIFT, (kinds.SERVICE_ACCOUNT,), "adds", "imagePullSecrets", items=_DOCKERCFG_SECRETS),
    Rule(_OPENSHIFT, _WORKLOADS, "replaces", f"{_POD}.containers[*].image", annotation=_IMAGE_TRIGGER),
    Rule(_OPENSHIFT, _WORKLOADS, "replaces", f"{_POD}.initContainers[*].image", annotation=_IMAGE_TRIGGER),
    Rule(_AKS, _WEBHOOKS, "adds", *_NAMESPACES, items=("key", r"^control-plane$|^kubernetes\.azure\.com/")),
    Rule(_KNATIVE, _WEBHOOKS, "adds", *_NAMESPACES, items=("key", r"\.knative\.dev/")),
    Rule(_ISTIO, _WEBHOOKS, "replaces", "webhooks[*].failurePolicy"),
    Rule(_CA_INJECTOR, _WEBHOOKS, "replaces", "webhooks[*].clientConfig.caBundle", annotation=_INJECT_CA),
    Rule(_CA_INJECTOR, (kinds.API_SERVICE,), "replaces", "spec.caBundle", annotation=_INJECT_CA),
    Rule(_CA_INJECTOR, (kinds.CRD,), "replaces", _CONVERSION_CA, annotation=_INJECT_CA),
    Rule(_KUEUE, (kinds.JOB,), "replaces", "spec.suspend"),
    Rule(_KUEUE, (kinds.JOB,), "replaces", f"{_POD}.nodeSelector"),
    Rule(_KUEUE, (kinds.JOB,), "replaces", f"{_POD}.tolerations"),
    Rule(_RESIZER, (kinds.PV,), "replaces", "spec.capacity.storage"),
)

SCALERS = (
    Scaler(_FLAGGER, GroupKind("flagger.app", "Canary"), "targetRef"),
    Scaler(_ROLLOUTS, GroupKind("argoproj.io", "Rollout"), "workloadRef"),
)
# When an object of such a kind is deleted, `replicas` in Git applies again.
SCALING_KINDS = kinds.AUTOSCALERS | {scaler.kind for scaler in SCALERS}
