import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from gitsync.config.sections import HealthCheck
from gitsync.health.checks import Checks
from gitsync.model.objects import GroupKind
from gitsync.model.problems import Failure
from tests.health.builders import CRASHING, cond, judge, pod, thing

H, P, D, U = "Healthy", "Progressing", "Degraded", "Unknown"
WIDGET = thing(
    "example.com/v1",
    "Widget",
    {"size": 2},
    phase="Ready",
    token="hunter2",
    size=2,
    nothing=None,
    items=[{}] * 64,
    conditions=[cond("Stalled")],
)


def check(healthy, degraded=None):
    return HealthCheck(group="example.com", kind="Widget", healthy=healthy, degraded=degraded)


@pytest.mark.parametrize(
    ("healthy", "degraded", "health", "reason"),
    [
        ("status.phase == 'Ready'", None, H, "`healthy` check is true"),
        ("self.status.size == spec.size && metadata.generation == 2", None, H, "true"),
        ("true", "status.conditions.exists(c, c.type == 'Stalled')", D, "c.type == 'Stalled'"),
        ("status.phase ==\n  'Done'", "false", P, "waiting for status.phase == 'Done'"),
        ("status.url != ''", None, P, "`url`, which is not set"),
        ("data.url != ''", None, P, "`data`, which is not set"),
        ("status.a == 1 && status.b == 2", None, P, "`a`"),
        ("status.a == 1 ? true : false", None, P, "`a`"),
        ("status.a == 1 || status.b == 1 || true", None, H, "true"),
        ("status.items.exists(i, i.done)", None, P, "`done`"),
        ("status.items.all(i, i.done)", None, P, "`done`"),
        ("status.conditions[5].type == ''", None, P, "not set"),
        ("status.nothing.a == 1", None, P, "not set"),
        ("status[status.token] == 1", None, P, "not set"),
        ("true", "status.failures > 0", H, "true"),
        ("false", "status.failures > 0", P, "`failures`"),
        ("status.token > 1", None, U, "wrong type"),
        ("int(status.token) == 1", None, U, "converted"),
        ("true", "1 / 0 == 1", U, "`degraded` check cannot be evaluated: division by zero"),
        ("nope(status.token)", None, U, "no function nope"),
        ("status.token", None, U, "not true or false"),
    ],
)
def test_check(healthy, degraded, health, reason, caplog):
    caplog.set_level(logging.DEBUG)
    verdict = judge(WIDGET, checks=Checks([check(healthy, degraded)]))
    assert verdict.health == health
    assert reason in verdict.reason
    assert "hunter2" not in verdict.reason + caplog.text


def test_pods_explain_a_check_but_do_not_overrule_it():
    assert judge(WIDGET, [pod(CRASHING)], checks=Checks([check("true")])).health == H
    verdict = judge(WIDGET, [pod(CRASHING)], checks=Checks([check("false")]))
    assert verdict.health == P
    assert "CrashLoopBackOff" in verdict.reason


def test_a_check_covers_its_own_kind_alone():
    checks = Checks([check("false")])
    assert checks.covers(GroupKind("example.com", "Widget"))
    assert not checks.covers(GroupKind("other.com", "Widget"))
    assert judge(thing("other.com/v1", "Widget"), checks=checks).health == H


@pytest.mark.parametrize(
    ("checks", "message"),
    [
        ([check("true", "a ==")], "Widget.example.com: degraded: syntax error at line 1, column 3"),
        ([check("")], "healthy: syntax error"),
        ([check("true"), check("false")], "more than one check"),
        ([HealthCheck(kind="Secret", healthy="true")], "Secret: cannot have a check"),
        ([HealthCheck(kind="ConfigMap", healthy="true")], "ConfigMap: cannot have a check"),
    ],
)
def test_a_bad_check_is_refused(checks, message):
    with pytest.raises(Failure, match=message):
        Checks(checks)


def test_threads_get_their_own_answers():
    checks = Checks([check("status.n % 2 == 0")])
    bodies = [thing("example.com/v1", "Widget", n=n) for n in range(100)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda body: judge(body, checks=checks).health, bodies)) == [H, P] * 50


def test_cel_is_not_loaded_without_a_check():
    program = "import sys, gitsync.health.rules as v; v.Checks([]); print('celpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
