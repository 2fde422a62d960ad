"""Which objects move into an earlier wave, because its Pods need them."""

import pytest

from gitsync.apply.declare import Scopes, declare
from gitsync.apply.prerequisites import by_wave
from gitsync.apply.steps import Step
from gitsync.config import AppSpec, Settings
from gitsync.model.live import Live
from gitsync.model.objects import Manifest, Origin
from gitsync.model.report import SYNCED
from tests.support.manifests import account, annotated, binding, config_map, obj, pod, pvc, role, secret

BINDING = binding("binding", "role", {"kind": "ServiceAccount", "name": "account"})
USER = pod(
    "user",
    config="settings",
    serviceAccountName="account",
    priorityClassName="high",
    imagePullSecrets=[{"name": "pull"}],
)
USER["spec"]["volumes"].append({"name": "data", "persistentVolumeClaim": {"claimName": "data"}})
REQUIRED = [
    config_map(),
    secret("pull"),
    account("account"),
    pvc(),
    obj("scheduling.k8s.io/v1", "PriorityClass", "high", value=1),
]
REQUIRED_NAMES = {"settings", "pull", "account", "data", "high"}


def moved(*, wave, exist, verdict):
    others = (annotated(body, "wave", wave) for body in (*REQUIRED, BINDING, role("role"), secret("unused")))
    manifests = [Manifest(body, Origin("a.yaml", 1)) for body in (annotated(USER, "wave", "-1"), *others)]
    user, *rest = declare(
        manifests, Scopes(manifests, None), AppSpec(repo="/r"), Settings(), b""
    ).objects.values()
    steps = [
        Step(user, None, None, verdict=verdict),
        *(Step(it, Live("uid") if exist else None, None) for it in rest),
    ]
    return {step.ref.name for step in by_wave(steps, ())[-1]} - {"user"}


CASES = {
    "absent": ("0", False, "write", REQUIRED_NAMES | {"binding", "role"}),
    "absent, for a workload that is already written": (
        "0",
        False,
        SYNCED,
        REQUIRED_NAMES | {"binding", "role"},
    ),
    "absent, in a chosen wave": ("2", False, "write", REQUIRED_NAMES),
    "existing": ("0", True, "write", {"settings", "pull"}),
    "existing, and no Pod starts": ("0", True, SYNCED, set()),
    "existing, in a chosen wave": ("2", True, "write", set()),
}


@pytest.mark.parametrize(("wave", "exist", "verdict", "expected"), CASES.values(), ids=CASES)
def test_an_earlier_wave_takes_only_what_its_pods_need(wave, exist, verdict, expected):
    assert moved(wave=wave, exist=exist, verdict=verdict) == expected
