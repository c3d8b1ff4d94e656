"""The Prometheus rules that watch the monitor."""

import re
import subprocess
from pathlib import Path

import yaml

from deploy.chart import CHART
from fairgauge.notify.catalogue import CATALOGUE, PREFIX
from support.servers import program

CASES = Path(__file__).with_name("alerts.test.yaml")
RULES = (CHART / "prometheus" / "alerts.yaml").read_text()


def test_the_cases_pass_in_promtool():
    command = [program("promtool"), "test", "rules", CASES]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


def test_each_rule_fires_in_some_case():
    fired = {
        check["alertname"]
        for case in yaml.safe_load(CASES.read_text())["tests"]
        for check in case.get("alert_rule_test", ())
        if check["exp_alerts"]
    }
    assert fired == {rule["alert"] for rule in yaml.safe_load(RULES)["groups"][0]["rules"]}


def test_the_cases_feed_the_rules_only_series_that_the_service_has():
    for case in yaml.safe_load(CASES.read_text())["tests"]:
        for given in case.get("input_series", ()):
            name, labels = given["series"].split("{")
            own = set(re.findall(r"(\w+)=", labels)) - {"job", "instance"}
            assert name == "up" or own <= set(CATALOGUE[name.removeprefix(PREFIX)].labels)
