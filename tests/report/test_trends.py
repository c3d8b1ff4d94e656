"""A trend shows the groups that matter, and ends on the figure of the verdict."""

import numpy as np
import pytest

from fairgauge.measure.metrics import METRICS
from fairgauge.policy.evaluate.describing import findings_of
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.report.blocks import blocks
from fairgauge.report.period_page import period_sections
from fairgauge.report.trends import chart_times, metric_trend, rule_trend
from fairgauge.workspace.reporting import gather
from support.project import DAY, HOUR, NOW, decisions

START = NOW // DAY * DAY
END = START + 12 * DAY
ATTRIBUTES = {"sex": {}, "grade": {}, "race": {"probabilities": {"Black": "pb", "White": "pw"}}}
YES_OR_NO = {"attributes": ATTRIBUTES, "values": {"apr": {"favourable": "lower"}}}
CLASSES = {"threshold": None, "favourable": "approve", "classes": ["approve", "refer", "deny"]}
RANKS = {"threshold": None, "rank": {"top": 3}}
RATIO = {"min_ratio": 0.8}
ERRORS = {"metric": "tpr", "max_difference": 0.1}
MEAN = {"metric": "mean", "of": "apr", "max_difference": 0.5}
LEARNT = {"estimate_labels": {"window": "5d", "delay": "4d"}}
KINDS = {
    "plain": (YES_OR_NO, RATIO),
    "control": (YES_OR_NO, RATIO | {"control_for": ["grade"]}),
    "segments": (YES_OR_NO, RATIO | {"each": ["grade"]}),
    "probabilities": (YES_OR_NO, RATIO | {"by": ["race"]}),
    "delay": (YES_OR_NO, ERRORS | {"delay": "2d"}),
    "two metrics": (YES_OR_NO, ERRORS | {"metric": "equalized_odds"}),
    "estimated labels": (YES_OR_NO, ERRORS | LEARNT),
    "estimated labels, control": (YES_OR_NO, ERRORS | LEARNT | {"control_for": ["grade"]}),
    "values": (YES_OR_NO, MEAN),
    "values, control, probabilities": (YES_OR_NO, MEAN | {"by": ["race"], "control_for": "grade"}),
    "drift": (YES_OR_NO, {"baseline": "4d", "max_change": 0.05}),
    "floor": (YES_OR_NO, {"min": 0.2}),
    "favourable class": (CLASSES, RATIO),
    "each class": (CLASSES, RATIO | {"metric": "selection_rate"}),
    "ranks": (RANKS, RATIO),
}


def send_applicants(project, model):
    random = np.random.default_rng(1)
    events = []
    for n in range(3600):
        is_woman, chance_black = random.random() < 0.5, random.choice([0.1, 0.9])
        is_black, is_prime = random.random() < chance_black, random.random() < 0.7 - 0.3 * is_woman
        score = random.uniform(0.1, 0.7) + 0.2 * is_prime - 0.1 * is_black
        event = {"id": n, "time": START + n * (END - START) // 3600, "sex": "MF"[is_woman]}
        if "classes" in model:
            event["decision"] = model["classes"][int(score < 0.5) + int(score < 0.3)]
        elif "rank" in model:
            event["rank"] = int(10 - 10 * score)
        else:
            event |= {"score": score, "label": int(random.random() < score), "apr": 9 - 4 * score}
            event |= {"grade": "BA"[is_prime], "pb": chance_black, "pw": 1 - chance_black}
        events.append(event)
    project.now = END
    assert project.send(*events).accepted == len(events)


@pytest.mark.parametrize(("model", "rule"), KINDS.values(), ids=KINDS)
def test_a_trend_ends_on_the_figure_of_the_verdict(project, model, rule):
    project.configure(model | {"bucket": "6h"})
    project.policy(rule | {"window": "3d"})
    send_applicants(project, model)
    workspace = project.workspace
    workspace.active_policies.load()
    (policy,) = workspace.policies(END)
    counts = workspace.counts(policy.rules, START, END, END, ["hiring"])["hiring"]
    times = chart_times(START, END, 6 * HOUR)
    for block in blocks(findings_of(workspace.assess([policy], END, END))):
        history = [(0, policy)], policy, workspace.config.models["hiring"], counts, times
        trend = rule_trend(block, *history)
        drawn = [f for f in block.findings if not f.is_own_reference or f.compared == "value"]
        assert drawn
        assert sorted(line[-1] for line in trend.lines.values()) == pytest.approx(
            sorted(finding.figure for finding in drawn)
        )
        assert ("estimated" in trend.title.lower()) == drawn[0].is_estimate
        assert ("controlling for grade" in trend.title) == ("control_for" in rule)
        assert ("that ended 2 days before each time" in trend.title) == ("delay" in rule)


def test_the_trend_of_groups_by_probability_is_their_estimate(project):
    project.configure(YES_OR_NO | {"bucket": "1d"})
    send_applicants(project, YES_OR_NO)
    workspace = project.workspace
    counts = project.full_counts()
    measurement = Measurement.without_rule(workspace.config.models["hiring"])
    trend = metric_trend(measurement, counts, ("race",), METRICS["positive"]["selection_rate"], DAY)
    last_day = workspace.groups("hiring", ["race"], END - DAY, END, END)["groups"]
    assert {name: line[-1] for name, line in trend.lines.items()} == pytest.approx(
        {group["group"]["race"]: group["selection_rate"] for group in last_day}
    )
    assert "estimated" in trend.title


def lines_of_trends(project, days):
    report = gather(project.workspace, START, START + days * DAY, [], START + days * DAY)
    charts = [chart for _, of_block in period_sections(report) for chart in of_block]
    return [
        {line.get_label(): line.get_ydata() for line in chart.figure.axes[0].lines}
        for chart in charts
        if "each time" in chart.title
    ]


@pytest.mark.parametrize("alerted", [["best"], [f"best{n}" for n in range(8)]])
def test_a_group_that_raised_an_alert_is_in_the_trend_however_well_it_did_since(project, alerted):
    project.policy({"by": ["race"], "window": "1h", "min_ratio": 0.8, "unknown_for": "never"})
    for day in range(20):
        project.now = START + day * DAY + 2 * HOUR + 60
        events = [e for n in range(7) for e in decisions(25, 30, race=f"other{n}")]
        events += [e for race in alerted for e in decisions(5 if day == 3 else 30, 30, race=race)]
        project.send(*events)
        project.evaluate()
    assert len(project.alerts()) == len(alerted)
    lines = {name: line for chart in lines_of_trends(project, 20) for name, line in chart.items()}
    for race in alerted:
        assert np.nanmin(lines[f"race {race}"]) == pytest.approx(5 / 25)


def test_a_limit_on_another_figure_than_the_alert_s_has_a_trend_too(project):
    project.now = START
    project.policy(RATIO)
    for day in range(4):
        project.now = START + day * DAY + HOUR
        project.send(*decisions(5, 50, sex="F"), *decisions(40, 50, sex="M"))
        if day == 2:
            project.policy({"max_difference": 0.9}, version="2")
        project.evaluate()
    ends = [lines["sex F"][-1] for lines in lines_of_trends(project, 4)]
    assert ends == pytest.approx([5 / 40, -0.7])


def test_the_trend_keeps_a_group_that_a_later_version_does_not_judge(project):
    project.now = START
    project.policy(RATIO)
    for day in range(4):
        project.now = START + day * DAY + HOUR
        project.send(*decisions(5, 50, sex="F", race="A"), *decisions(40, 50, sex="M", race="B"))
        if day == 2:
            project.policy({"by": ["race"], "min_ratio": 0.1}, version="2")
        project.evaluate()
    (lines,) = lines_of_trends(project, 4)
    assert np.nanmin(lines["sex F"]) == np.nanmin(lines["race A"]) == pytest.approx(5 / 40)
