"""Explanations and charts read summed stretches, and give what every bucket and cell would."""

import json
from dataclasses import dataclass, replace

import numpy as np
import pytest

from fairgauge.base.times import ALL_TIME
from fairgauge.policy.evaluate.describing import findings_of
from fairgauge.policy.evaluate.evaluator import evaluate
from fairgauge.policy.evaluate.records import from_record, to_record
from fairgauge.policy.explain import onset
from fairgauge.policy.explain.explanation import explain, searched_period
from fairgauge.report import trends
from fairgauge.service.http import alert_page, model_charts
from fairgauge.service.http.access import Caller
from fairgauge.service.listing import listings_of
from fairgauge.service.standing import Standing
from fairgauge.workspace.needed_counts import Needs
from fairgauge.workspace.stored_history import StoredHistory
from fairgauge.workspace.view import WorkspaceView
from history_in_memory import HistoryInMemory
from support.features import START, Feature
from support.project import DAY, HOUR, Project

_UNLABELLED = {"unlabelled": {"after": "50h", "label": 0, "among": "all"}}
CASES = {
    "rate + control": ("rate + control", {}, {}),
    "mean + each": ("mean + each", {}, {}),
    "class + drift": ("class + drift", {}, {}),
    "a rolling baseline": ("rate + drift", {}, {"baseline": "300h"}),
    "rate + probability": ("rate + probability", {}, {}),
    "tpr + estimated + control": ("tpr + estimated + control", {}, {}),
    "rolling learning": (
        "tpr + estimated",
        {},
        {"estimate_labels": {"window": "150h", "delay": "600h"}},
    ),
    "a delay of part of a day": ("tpr + delay", {}, {"delay": "197h"}),
    "unlabelled": ("tpr", _UNLABELLED, {}),
    "auc": ("auc", {}, {}),
    "a ranking": ("exposure", {}, {}),
    "rescoring": ("rate", {"rescored_every": "4d"}, {}),
    "a long span": ("rate", {}, {"window": "20h", "max_difference": 0.2}),
}
"""A feature, with changes to its model and to its rule."""


@dataclass
class Lender:
    """A feature's lender with hourly buckets and its alert, and its counts in full."""

    name: str
    project: Project
    view: WorkspaceView
    alert: object
    rule: object
    model: object

    def in_full(self, times):
        needs = Needs(self.model, is_whole=True)
        needs.add_rule(self.rule, [ALL_TIME], ())
        needs.keep_together()
        return self.view.counts("loans", needs, times, self.project.now)


@pytest.fixture(scope="module", params=CASES)
def lender(request, tmp_path_factory):
    name, model_keys, rule_keys = CASES[request.param]
    feature, project = Feature(name), Project(tmp_path_factory.mktemp("lender"))
    project.now = START + feature.today * DAY - 3 * HOUR
    project.configure(models={"loans": feature.model | {"bucket": "1h"} | model_keys})
    project.policy(feature.rule | rule_keys)
    log = feature.logged(feature.rows)
    log["time"] += (feature.rows["job"] % 10 * 2 - 12) * HOUR
    if request.param == "unlabelled":
        log["label"] = log["label"].where(log.index % 25 > 0)
    events = json.loads(log.reset_index(names="id").to_json(orient="records"))
    assert not project.send(*events).rejections
    project.evaluate()
    (alert,) = (
        alert
        for alert in project.store.alerts.open().values()
        if alert.breach and dict(alert.key.segment) == feature.segment
    )
    assert from_record(alert.breach).has_long_span == (request.param == "a long span")
    workspace = project.workspace
    rule, model = workspace.policies(project.now)[0].rules[0], workspace.config.models["loans"]
    yield Lender(request.param, project, WorkspaceView(workspace, None), alert, rule, model)
    project.restart()


def test_groupings_that_share_the_finest_split_are_judged_as_with_their_own(lender):
    workspace, now = lender.project.workspace, lender.project.now
    (policy,) = workspace.policies(now)
    rule = lender.rule.model_copy(update={"by": (("race",), ("race", "sex"))})
    policy = policy.model_copy(update={"rules": (rule,)})
    shared = workspace.counts([rule], now, now, now)
    apart = workspace.counts([rule], now, now + 1, now)
    assert not shared["loans"].splits and len(apart["loans"].splits) == 2
    found, right = (
        [*map(to_record, findings_of(evaluate([policy], workspace.config.models, counts, now)))]
        for counts in (shared, apart)
    )
    assert found == right and any(verdict["status"] != "unknown" for verdict in right)


class EveryBucket(HistoryInMemory):
    """A history that answers with everything, whatever is asked."""

    def read(self, splits, families, periods):
        return self.counts


@pytest.mark.parametrize("most_splits", [20, 90])
def test_an_explanation_is_that_of_the_full_counts(lender, most_splits, monkeypatch):
    monkeypatch.setattr(onset, "_MOST_SPLITS", most_splits)
    rule, model, now = lender.rule, lender.model, lender.project.now
    breach, counts = from_record(lender.alert.breach), lender.in_full((now, now))
    asked = breach, searched_period(rule, model, breach, now)
    stored = StoredHistory(lender.project.store, "loans", model, now)
    explanation = explain(rule, model, stored, *asked)
    assert explanation.is_older or explanation.began or lender.name == "auc"
    assert_same(explanation, explain(rule, model, EveryBucket(counts), *asked))
    in_memory = explain(rule, model, HistoryInMemory(counts), *asked, most_rows=0)
    assert_same(explain(rule, model, stored, *asked, most_rows=0), in_memory)


def assert_same(explanation, expected):
    causes = [cause | {"share": pytest.approx(cause["share"])} for cause in expected.causes]
    assert explanation == expected._replace(causes=causes)


@pytest.fixture
def checked_trends(lender, monkeypatch):
    """The trends that pages draw, each checked against that of the full counts."""
    drawn = []

    def checked(block, versions, policy, model, counts, times):
        trend, expected = (
            trends.rule_trend(block, versions, policy, model, read, times)
            for read in (counts, lender.in_full((times[0], times[-1])))
        )
        for lines, expected_lines in (
            (trend.lines, expected.lines),
            (trend.outcomes, expected.outcomes),
        ):
            assert lines.keys() == expected_lines.keys()
            np.testing.assert_allclose([*lines.values()], [*expected_lines.values()])
        drawn.append(trend)
        return trend

    for page in (alert_page, model_charts):
        monkeypatch.setattr(page, "rule_trend", checked)
    return drawn


@pytest.mark.parametrize("most_times", [12, 96])
def test_an_alerts_chart_is_that_of_the_full_counts(
    lender, checked_trends, most_times, monkeypatch
):
    monkeypatch.setattr(trends, "_MOST_TIMES", most_times)
    monkeypatch.setattr(alert_page, "trend_chart", lambda trend: None)
    alert_page.alert_page(lender.view, lender.alert, Caller(), lender.project.now)
    (trend,) = checked_trends
    (line,) = trend.lines.values()
    assert trend.times[-1] == lender.project.now
    assert np.isfinite(line).sum() > 1


@pytest.mark.parametrize("lender", ["auc"], indirect=True)
def test_a_models_charts_are_those_of_the_full_counts(lender, checked_trends, monkeypatch):
    monkeypatch.setattr(trends, "_MOST_TIMES", 12)
    workspace, view, now = lender.project.workspace, lender.view, lender.project.now
    listings = listings_of(workspace.assess(workspace.policies(now), now, now))
    standing = Standing("loans", listings, [], view.feeds()["loans"])

    def drawing():
        return model_charts.ModelCharts(lambda _: view, 60).get(standing, now, wait=60)

    drawn, in_full = drawing(), lender.in_full((START, now))
    monkeypatch.setattr(view, "counts", lambda *_: in_full)
    assert not drawn.failed
    assert len(drawn.rules[listings[0].key]) == 3
    assert replace(drawing(), due=drawn.due) == drawn
