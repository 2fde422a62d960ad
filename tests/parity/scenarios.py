"""The charts that are compared, and the steps that each goes through."""

from dataclasses import dataclass, field, replace

PASSWORD = r"\b[A-Za-z0-9]{20}\b"


@dataclass(frozen=True)
class Step:
    name: str
    values: dict = field(default_factory=dict)  # all of them, as for `helm upgrade --values`
    is_next_version: bool = False
    given: tuple = ()  # objects that someone else applies before the step
    back_to: str = ""  # makes it a rollback to the step of this name
    is_healthy: bool = True


@dataclass(frozen=True)
class Scenario:
    name: str  # also of its namespace
    steps: tuple
    layers: tuple = ()  # folders in charts/ that together are the chart
    corpus_chart: str = ""
    is_served: bool = False  # from a chart repository, and not from Git
    values_in: str = "file"  # where gitsync reads them: "file", "inline" or "cluster"
    helm_keys: dict = field(default_factory=dict)  # for the app's `helm` section
    releases: tuple = ("shop",)
    random_text: str = PASSWORD  # matches what the chart generates, besides certificates and bcrypt hashes
    steps_by_helm: int = 0  # Helm makes the first steps on both clusters


def four_steps(first, change):
    second = first | change
    return (
        Step("install", first),
        Step("values", second),
        Step("version", second, is_next_version=True),
        Step("rollback", back_to="values"),
    )


def small(name, *layers, first=None, change=None, more=(), **options):
    steps = four_steps({"host": "old"} | (first or {}), {"host": "new"} | (change or {}))
    return Scenario(name, steps + more, layers, **options)


def with_given(scenario, **given):
    steps = tuple(replace(step, given=given.get(step.name, ())) for step in scenario.steps)
    return replace(scenario, steps=steps)


def adoptions(scenario):
    """gitsync takes over after `helm install`, or after `helm upgrade`, and then makes the next step."""
    for count, after in enumerate(("install", "upgrade"), 1):
        before, following = scenario.steps[:count], scenario.steps[count]
        steps = (*before, replace(before[-1], name="adopt"), following)
        yield replace(scenario, name=f"adopt-{after}-{scenario.name}", steps=steps, steps_by_helm=count)


def _object(kind, name, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}} | fields


def _platform(region, service):
    return (
        _object("ConfigMap", "platform", data={"region": region}),
        _object("Secret", "platform", stringData={"token": f"token-of-{region}"}),
        _object("Service", service, spec={"ports": [{"port": 80}]}),
    )


_SCHEMA = {"openAPIV3Schema": {"type": "object"}}
_GADGETS = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "gadgets.other.example.com"},
    "spec": {
        "group": "other.example.com",
        "names": {"kind": "Gadget", "plural": "gadgets"},
        "scope": "Namespaced",
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": _SCHEMA}],
    },
}
_TO_INSTALL = (Step("second-rollback", back_to="install"),)
_DB = {"secrets": ["db"]}
_CLIENT = {"client": True, "secrets": ["db", "client"]}

POSTGRESQL = Scenario(
    "postgresql",
    four_steps(
        {"auth": {"username": "shop", "database": "shop"}, "serviceBindings": {"enabled": True}},
        {"primary": {"extendedConfiguration": "max_connections = 50"}, "metrics": {"enabled": True}},
    ),
    corpus_chart="bitnami/bitnami/postgresql",
    # Ten letters and digits that are a whole value or the password in a URL.
    random_text=r"(?:^|(?<=:))(?!postgresql)[A-Za-z0-9]{10}(?=$|@)",
)
INGRESS_NGINX = Scenario(
    "ingress-nginx",
    four_steps(
        {"controller": {"service": {"type": "NodePort"}}},  # the sandbox has no load balancers
        {"defaultBackend": {"enabled": True}, "tcp": {"5432": "shop/db:5432"}},
    ),
    corpus_chart="ingress-nginx/charts/ingress-nginx",
    is_served=True,
    random_text="",
)
# The chart's hook would create this Secret, but no container runs in the sandbox.
INGRESS_NGINX = with_given(INGRESS_NGINX, install=(_object("Secret", "shop-ingress-nginx-admission"),))
PODINFO = Scenario(
    "podinfo",
    four_steps({"redis": {"enabled": True}}, {"replicaCount": 2, "ui": {"message": "hello"}}),
    corpus_chart="podinfo/charts/podinfo",
    is_served=True,
    values_in="inline",
    random_text="",
)
MODE = small("install-or-upgrade", "base", "mode", "hooks", more=_TO_INSTALL)
COPY = small("second-secret", "base", "random", "copies", first=_DB, change=_CLIENT)
LOOKED_UP_COPY = small("second-secret-lookup", "base", "looked-up", "copies", first=_DB, change=_CLIENT)

SCENARIOS = (
    POSTGRESQL,
    INGRESS_NGINX,
    PODINFO,
    with_given(
        small("lookup", "base", "lookup"),
        install=_platform("north", "a"),
        values=_platform("south", "b"),
        rollback=_platform("west", "c"),
    ),
    MODE,
    small("hooks-only", "hooks"),
    small("hook-ties", "base", "hook-ties"),
    small("hook-kinds", "base", "hook-kinds"),
    Scenario(
        "unused-value",
        (*four_steps({"host": "old"}, {"host": "new"})[:2], Step("unused", {"host": "new", "unused": 1})),
        ("base", "hooks"),
    ),
    small("revision", "base", "revision"),
    small("values-from", "base", values_in="cluster", change={"tag": "pinned"}, more=_TO_INSTALL),
    small("url", "base", "url", first=_DB),
    small("config-file", "base", "config-file", first={"configMaps": ["file"]}),
    small(
        "htpasswd",
        *("base", "htpasswd"),
        first={"password": "first", "secrets": ["auth"]},
        change={"password": "second"},
        more=_TO_INSTALL,
    ),
    COPY,
    LOOKED_UP_COPY,
    small("certificates", "base", "certificates", first={"secrets": ["server"]}),
    small("left-out", "base", "left-out", first=_DB),
    small("left-out-keep", "base", "left-out", first=_DB | {"keep": True}),
    small("crds", "base", "crds", releases=("shop", "second")),
    small("crds-create", "base", "crds", releases=("shop", "second"), helm_keys={"crds": "create"}),
    with_given(small("capabilities", "base", "capabilities"), values=(_GADGETS,)),
    Scenario(
        "bad-tag",
        (
            *four_steps({"host": "old"}, {"host": "new"})[:3],
            Step("bad-tag", {"host": "new", "tag": "missing"}, is_next_version=True, is_healthy=False),
            Step("rollback", back_to="version"),
        ),
        ("base",),
        values_in="inline",
    ),
    *(
        adoption
        for scenario in (POSTGRESQL, INGRESS_NGINX, PODINFO, MODE, COPY, LOOKED_UP_COPY)
        for adoption in adoptions(scenario)
    ),
)
