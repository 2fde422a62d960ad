"""tests/signals runs the rules' basic tests. These cover the rest."""

import re

import yaml

from tests.deploy.installation import DEPLOY
from tests.signals.test_metrics import promtool

MONITORING = DEPLOY / "monitoring"


def test_alerts_fire_for_faults_that_come_and_go_and_for_each_installation():
    promtool("test", "rules", "alerts.gaps.test.yaml")


def test_every_alert_fires_in_a_test_and_is_in_the_manual():
    (group,) = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"]
    fired = {
        case["alertname"]
        for file in MONITORING.glob("*.test.yaml")
        for test in yaml.safe_load(file.read_text())["tests"]
        for case in test["alert_rule_test"]
        if case.get("exp_alerts")
    }
    severities = {rule["alert"]: rule["labels"]["severity"] for rule in group["rules"]}
    manual = (DEPLOY.parent / "docs/reference/signals.md").read_text()
    assert fired == severities.keys()
    assert dict(re.findall(r"^\| `(Gitsync\w+)` \| (\w+)", manual, re.MULTILINE)) == severities
