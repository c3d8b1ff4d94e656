"""The period report across a change of policy, and over what was not watched."""

import numpy as np
import pytest

from fairgauge.base.times import format_time
from fairgauge.report.period_page import period_sections
from fairgauge.workspace.reporting import gather
from support.project import DAY, HIRING, HOUR, decisions, run


@pytest.fixture
def period(project):
    """Four days. In the middle of an hour, the limit and the reference change."""
    project.configure(models={"hiring": HIRING, "loans": HIRING})
    project.now = start = project.now // DAY * DAY
    rule = {"min_ratio": 0.4, "window": "1d", "reference": {"sex": "F"}}
    project.policy(rule)
    for hour in range(96):
        project.now = start + hour * HOUR + 1800 * (hour > 0)
        project.send(*decisions(1, 4, sex="F", model="hiring"))
        project.send(*decisions(2, 4, sex="M", model="hiring"))
        if hour == 48:
            project.policy(rule | {"min_ratio": 0.8, "reference": "overall"}, version="2")
        if hour in (0, 48):
            project.evaluate()
    return start, start + 4 * DAY


def test_each_decision_counts_once_and_the_change_is_shown(project, period):
    options = "report", "--from", period[0], "--to", period[1]
    found = project.run(*options, "--format", "json").json
    assert sum(verdict["size"] for verdict in found["verdicts"]) == 96 * 8
    first, second = found["policies"]
    assert first["changes"] is None
    assert any("0.4" in line and "0.8" in line for line in second["changes"])
    assert project.run(*options, "--bundle", project.folder / "bundle").status == 0
    assert run("verify", project.folder / "bundle").status == 0


def test_the_trend_follows_the_version_of_each_time(project, period):
    record = gather(project.workspace, *period, ["hiring"], period[1])
    trend = period_sections(record)[-1][1][-1]
    (line,) = (each for each in trend.figure.axes[0].lines if each.get_label() == "sex M")
    values = np.asarray(line.get_ydata())
    assert (values[40], values[-1]) == pytest.approx((2, 4 / 3))


def test_models_and_days_that_were_not_watched_are_named(project, period):
    start, end, later = map(format_time, (*period, period[1] + 7 * DAY))
    options = "report", "--from", start, "--to", later
    found = project.run(*options, "--format", "json").json["unwatched"]
    assert [(*each.values(),) for each in found] == [
        ("hiring", "no decisions", end, later),
        ("loans", "no rule", start, later),
        ("loans", "no decisions", start, later),
    ]
    assert "2 models were not watched throughout" in project.run(*options).out
