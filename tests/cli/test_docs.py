"""The examples in the manual work as they are written."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

from fairgauge.config.documents import parse_document
from fairgauge.config.service import Config
from fairgauge.service.jobs.monitor import Monitor
from fairgauge.workspace.workspace import Workspace
from support.project import NOW, run


@pytest.fixture
def examples(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda page, kind: re.findall(
        rf"```{kind}\n(.*?)```", (root / page).read_text(), re.DOTALL
    )


def test_the_commands_and_the_python_example_run(examples, tmp_path):
    random, rows = np.random.default_rng(0), 400
    log = {
        "id": range(rows),
        "time": pd.date_range("2026-03-01", periods=rows, freq="h"),
        "score": random.random(rows),
        "label": random.integers(2, size=rows),
        "sex": random.choice(["F", "M"], rows),
        "race": random.choice(["A", "B"], rows),
    }
    pd.DataFrame(log).to_csv("decisions.csv", index=False)

    def follow(page):
        lines = [
            shlex.split(line, comments=True)
            for text in examples(page, "sh")
            for line in text.splitlines()
        ]
        commands = [line[1:] for line in lines if line[:1] == ["fairgauge"] and "serve" not in line]
        assert commands
        for command in commands:
            result = run(*command)
            # The labels are random, so the accuracy floor is breached.
            assert result.status == ("--fail-on-breach" in command), (command, result)

    follow("README.md")
    with Workspace(tmp_path / "fairgauge.yaml") as workspace:
        Monitor(workspace).evaluate(NOW)
    starter = (tmp_path / "rules" / "starter.yaml").read_text()
    proposal = starter.replace('version: "1"', 'version: "2"').replace("0.05", "0.04")
    (tmp_path / "proposal.yaml").write_text(proposal)
    follow("docs/limits.md")
    follow("docs/audit.md")
    follow("docs/reports.md")
    exec(examples("docs/audit.md", "python")[0], {})
    assert (tmp_path / "fpr.png").exists()


def test_the_configuration_policy_and_rule_test_fit_together(examples, tmp_path):
    config = examples("docs/configuration.md", "yaml")[0]
    policy, tests = examples("docs/policies.md", "yaml")
    (tmp_path / "rules").mkdir()
    files = {"fairgauge.yaml": config, "rules/hiring.yaml": policy, "rules/hiring.test.yaml": tests}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert [run("rules", command).status for command in ("check", "test")] == [0, 0]

    secrets = {
        "HOOK_SECRET": "whsec_YWJj",
        "SLACK_URL": "https://example.com",
        "PAGERDUTY_KEY": "k",
    }
    text = "models: {m: {}}\n" + examples("docs/alerts.md", "yaml")[0]
    assert len(parse_document(Config, text, "alerts.md", secrets).receivers) == 4
