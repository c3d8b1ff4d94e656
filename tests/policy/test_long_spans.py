"""Slow evidence: a small group that stays past a limit breaches over several windows."""

import html
import json
import re
from base64 import b64decode

import pytest

from fairgauge.base.times import format_time, parse_time
from fairgauge.notify.gauges import exposition, fairness_samples
from fairgauge.policy.evaluate.describing import findings_of
from fairgauge.policy.evaluate.ordering import VerdictIndex, worst_first
from fairgauge.service.http.access import Caller
from fairgauge.service.http.alert_page import alert_page
from fairgauge.workspace import repairing
from fairgauge.workspace.alerting import Alerting
from fairgauge.workspace.view import WorkspaceView
from support.features import BASELINE_END, ONSET, WINDOW_END, Feature
from support.project import DAY, HOUR, NOW, decisions, run

RULE = {"window": "8d", "evidence": "significant", "min_ratio": 0.8, "unknown_for": "never"}
TODAY = NOW // DAY * DAY
HARMED, FAIR = 3, 5
"""How many of a day's 10 women are selected, beside 20 of 40 men."""


def a_day(start, women=HARMED, **fields):
    time = format_time(start + HOUR)
    return decisions(women, 10, sex="F", time=time, **fields) + decisions(
        20, 40, sex="M", time=time, **fields
    )


def days(count, women=HARMED, until=0, **fields):
    """The decisions of `count` days, of which the last is `until` days before today."""
    starts = (TODAY - (until + back) * DAY for back in range(count))
    return [event for start in starts for event in a_day(start, women, **fields)]


def live(project, count, women=HARMED):
    for _ in range(count):
        project.now += DAY
        project.send(*a_day(project.now // DAY * DAY, women))
        project.evaluate()


def women(project, at=None):
    project.workspace.active_policies.reload()
    verdicts = project.workspace.status(at, project.now)["verdicts"]
    return next(verdict for verdict in verdicts if verdict["group"] == {"sex": "F"})


def backtest(project, start, end=None):
    workspace = project.workspace
    workspace.active_policies.reload()
    files = workspace.active_policies.files
    return workspace.backtest(files, start, end or project.now, project.now)["alerts"]


def chart_of(page):
    (encoded,) = re.findall(r'<img [^>]*;base64,([^"]*)', page)
    return b64decode(html.unescape(encoded)).decode()


@pytest.fixture
def lender(project):
    project.configure({"label_wait": "400d"})
    project.policy(RULE)
    return project


def test_a_watch_becomes_a_breach_over_the_shortest_span_that_shows_it(lender):
    lender.send(*days(20))
    assert women(lender)["status"] == "watch"
    lender.send(*days(50, until=20))
    verdict = women(lender)
    assert (verdict["status"], verdict["window"]) == ("breach", "8d")
    assert (verdict["from"], verdict["to"]) == ("2025-12-28T00:00:00Z", "2026-03-02T00:00:00Z")
    assert (verdict["count"], verdict["size"], verdict["ratio"]) == (192, 640, 0.6)
    assert verdict["z"] > verdict["critical_z"]
    assert (
        "between 2025-12-28 and 2026-03-02 (192 of 640 against 1,280 of 2,560)"
        in verdict["summary"]
    )
    assert "window of 8 days is past the limit too" in verdict["summary"]
    assert "64d" in lender.run("status", "--all", "--at", format_time(NOW)).out
    lender.now += DAY
    assert women(lender, at=NOW)["summary"] == verdict["summary"]


def test_the_service_status_and_a_backtest_fire_on_the_same_day_and_figures(lender):
    lender.send(*days(40))
    start = lender.now
    lender.evaluate()
    while not lender.alerts():
        live(lender, 1)
    (alert,) = lender.alerts()
    (verdict,) = alert["verdicts"]
    assert verdict["from"] == format_time(TODAY - 38 * DAY), "its first whole day"
    assert verdict == women(lender)
    assert women(lender, at=lender.now - DAY)["status"] == "watch"
    (tried,) = backtest(lender, start)
    assert tried["fired_at"][:10] == alert["fired_at"][:10]
    assert tried["verdicts"][0]["z"] == pytest.approx(verdict["z"])


def test_a_window_inside_the_limit_is_ok_and_recovers_whatever_came_before(lender):
    lender.send(*days(70))
    start = lender.now - DAY
    lender.evaluate()
    live(lender, 8, FAIR)
    assert (lender.states(), women(lender)["status"]) == (["recovered"], "ok")
    live(lender, 12)
    assert (lender.states(), women(lender)["status"]) == (["recovered"], "watch")
    assert [alert["resolution"] for alert in backtest(lender, start)] == ["recovered"]
    assert backtest(lender, lender.now - 6 * DAY) == [], "it knows the closing before its start"
    assert women(lender, at=NOW)["status"] == "breach", "a later closing does not reach back"


def test_old_harm_does_not_count_once_the_last_two_windows_are_inside_the_limit(lender):
    lender.send(*days(8), *days(8, 6, until=8), *days(70, 2, until=16))
    assert women(lender)["status"] == "watch"


def test_old_harm_on_the_other_side_of_the_limit_does_not_count(lender):
    lender.send(*days(8), *days(70, 9, until=8))
    assert women(lender)["status"] == "watch"


@pytest.mark.each_store
def test_closing_by_hand_starts_the_evidence_afresh(lender):
    lender.send(*days(70))
    lender.evaluate()
    Alerting(lender.workspace.config, lender.store).close(1, "Ann", "Accepted", lender.now)
    lender.evaluate(60)
    assert (lender.states(), women(lender)["status"]) == (["manual"], "watch")
    lender.now += 55 * DAY
    lender.send(*days(55, until=-55))
    assert women(lender)["from"] == format_time(TODAY + DAY)


def test_a_pending_alert_that_lapses_keeps_its_evidence(lender):
    lender.policy(RULE | {"for": "30d"})
    lender.send(*days(70))
    lender.evaluate()
    live(lender, 1, 10)
    live(lender, 1, 6)
    assert lender.states() == ["recovered"]
    live(lender, 8)
    assert lender.states() == ["recovered", "pending"]


@pytest.mark.parametrize(
    ("change", "status"), [({"min_ratio": 0.81}, "watch"), ({"severity": "critical"}, "breach")]
)
def test_only_a_change_of_how_a_rule_judges_starts_the_evidence_afresh(lender, change, status):
    lender.send(*days(70))
    dated = {"version": "2", "file": "2.yaml", "effective_from": format_time(NOW - 12 * DAY)}
    lender.policy(RULE | change, **dated)
    assert women(lender)["status"] == status
    assert women(lender, at=NOW - 13 * DAY)["status"] == "breach"
    assert len(backtest(lender, NOW - 2 * DAY)) == (status == "breach")
    lender.evaluate()
    assert len(lender.alerts()) == (status == "breach")


def test_a_renamed_policy_does_not_bring_back_the_evidence(lender):
    lender.send(*days(70))
    lender.evaluate()
    assert women(lender)["status"] == "breach"
    lender.now += 60
    lender.policy(RULE, name="lending")
    assert women(lender)["status"] == "watch"
    live(lender, 2)
    assert lender.states() == ["withdrawn"]


def test_a_change_without_a_date_counts_from_when_the_service_took_it(lender):
    lender.policy(RULE | {"min_ratio": 0.5})
    lender.send(*days(70))
    lender.evaluate()
    lender.policy(RULE, version="2")
    assert women(lender)["status"] == "watch"
    live(lender, 2)
    assert lender.alerts() == []


@pytest.mark.parametrize(
    ("setting", "status"),
    [
        ({"threshold": 0.6}, "watch"),
        ({"attributes": {"sex": {"aliases": {"W": "F"}}, "race": {}}}, "watch"),
        ({"attributes": {"sex": {}, "race": {"aliases": {"W": "White"}}}}, "breach"),
    ],
)
def test_no_span_crosses_a_change_in_how_its_decisions_are_counted(lender, setting, status):
    lender.send(*days(70))
    lender.configure({"label_wait": "400d"} | setting)
    assert women(lender)["status"] == status


def test_no_span_reaches_past_what_retention_keeps(lender):
    lender.send(*days(70))
    lender.configure({"label_wait": "30d"}, retention="56d")
    before = women(lender)
    assert (before["status"], before["from"]) == ("breach", format_time(TODAY - 55 * DAY))
    lender.expire(2 * DAY)
    assert women(lender)["from"] == format_time(TODAY - 52 * DAY)


def test_a_span_that_lost_too_many_of_the_groups_decisions_shows_no_breach(lender):
    lender.send(*days(70))
    lost = decisions(0, 40, sex="F", time=format_time(NOW - 30 * DAY))
    lender.send(*(event | {"decision": "approved?"} for event in lost))
    assert women(lender)["status"] == "watch"
    assert backtest(lender, NOW - 2 * DAY) == []
    lender.send(*lost)
    assert women(lender)["status"] == "breach"


def test_nor_does_one_in_which_the_groups_approvals_stopped_coming(lender):
    thin = [e for e in days(40, 8, until=30) if e["sex"] == "M" or not e["decision"]]
    lender.send(*days(30), *thin, *days(70, until=70))
    assert women(lender)["status"] == "watch"


def _refused_women(events):
    return [event for event in events if event["sex"] == "F" and not event["decision"]]


@pytest.mark.parametrize("kind", ["erased", "changed by later revisions"])
def test_a_repair_that_takes_away_the_spans_evidence_closes_its_alert(lender, kind):
    lender.configure({"label_wait": "400d", "fields": {"revision": "rev"}})
    older = days(50, until=20)
    lender.send(*days(20), *older)
    lender.evaluate()
    lender.now += 1
    wrong = _refused_women(older)[::2]
    if kind == "erased":
        lender.workspace.erase("hiring", [event["id"] for event in wrong], None, lender.now)
    else:
        lender.send(*(event | {"decision": 1, "rev": 1} for event in wrong))
        lender.evaluate(1)
        assert lender.states() == ["firing"], "more revisions may follow"
    lender.evaluate(60)
    assert (lender.states(), women(lender)["status"]) == (["corrected"], "watch")
    said = lender.alerts()[0]["closing_summary"]
    assert "175 decisions of model hiring" in said and f"were {kind}" in said
    assert "between 2025-12-28 and 2026-03-02" in said and "in the last 8 days (24 of 80" in said
    assert "erased later" in lender.workspace.hindsight_notes(["hiring"], NOW, lender.now)[0]


def test_a_repair_that_leaves_the_spans_evidence_leaves_its_alert_open(lender):
    older = days(50, until=20)
    lender.send(*days(20), *older)
    lender.evaluate()
    erased = [event["id"] for event in _refused_women(older)[::7]]
    lender.workspace.erase("hiring", erased, None, lender.now + 1)
    lender.evaluate(60)
    assert (lender.states(), women(lender)["status"]) == (["firing"], "watch")


@pytest.mark.each_store
def test_a_span_that_is_retracted_and_sent_again_alerts_again(lender):
    lender.send(*days(70))
    lender.evaluate()
    period = TODAY - 70 * DAY, TODAY - 9 * DAY
    repairing.retract(lender.workspace, "hiring", *period, {}, "Ann", "A test", False, NOW + 1)
    lender.evaluate(60)
    assert lender.states() == ["corrected"]
    view = WorkspaceView(lender.workspace, None)
    page = alert_page(view, lender.store.alerts.get(1), Caller(), lender.now)
    assert "alert fired" in chart_of(page) and "evidence from" not in chart_of(page)
    lender.send(*days(60, until=10))
    lender.evaluate(60)
    assert lender.states() == ["corrected", "firing"]


def test_a_report_says_that_the_figures_of_a_corrected_alert_no_longer_stand(lender, tmp_path):
    lender.send(*days(70))
    lender.evaluate()
    period = TODAY - 70 * DAY, TODAY - 9 * DAY
    repairing.retract(lender.workspace, "hiring", *period, {}, "Ann", "A test", False, NOW + 1)
    lender.evaluate(60)
    lender.now += DAY
    period = "--from", format_time(NOW - 8 * DAY), "--to", format_time(NOW + HOUR)
    assert lender.run("report", *period, "--bundle", tmp_path / "bundle").status == 0
    assert run("verify", tmp_path / "bundle").status == 0
    said = "This is what the decisions showed before they were corrected."
    (gap,) = json.loads((tmp_path / "bundle/findings.json").read_text())["disadvantages"]
    assert gap["summary"].endswith(said) and said in (tmp_path / "bundle/report.html").read_text()


def test_each_segment_has_its_own_start(lender):
    lender.policy(RULE | {"each": ["race"]})
    lender.send(*days(70, race="A"), *days(70, FAIR, race="B"), *days(70, race="C"))
    lender.evaluate()
    Alerting(lender.workspace.config, lender.store).close(1, "Ann", "Accepted", lender.now)
    assessments = lender.workspace.assess(lender.workspace.policies(NOW), NOW, NOW)
    findings = worst_first(findings_of(assessments))
    statuses = [(found.segment["race"], found.status) for found in findings[:3]]
    assert statuses == [("C", "breach"), ("A", "watch"), ("B", "ok")]


def test_the_order_of_verdicts_goes_by_the_span_that_they_show(lender):
    lender.policy(RULE | {"each": ["race"]})
    lender.workspace.active_policies.reload()
    lender.send(*days(8, race="A"), *days(70, 1, until=8, race="A"))
    lender.send(*days(8, 2, race="B"), *days(70, until=8, race="B"))
    assessments = lender.workspace.assess(lender.workspace.policies(NOW), NOW, NOW)
    index = VerdictIndex(assessments)
    in_order = [index.verdict(n).segment["race"] for n in index.worst_first[:2].tolist()]
    findings = worst_first(findings_of(assessments))[:2]
    assert in_order == [found.segment["race"] for found in findings] == ["A", "B"]
    assert all(found.has_long_span for found in findings)


def test_a_window_under_a_day_has_spans_that_start_on_a_bucket(lender):
    lender.policy(RULE | {"window": "8h"})
    hours = (NOW // HOUR * HOUR - (back + 1) * HOUR for back in range(70))
    lender.send(*(event for start in hours for event in a_day(start)))
    assert (women(lender)["status"], women(lender)["span"]) == ("breach", "64h")


def test_the_alert_is_explained_drawn_and_reported_with_its_span(lender, tmp_path):
    lender.send(*days(66), *days(40, 7, until=66))
    lender.evaluate()
    view, alert = WorkspaceView(lender.workspace, None), lender.store.alerts.get(1)
    assert view.explanation(alert, NOW)["began"][:10] == "2025-12-27"
    page = alert_page(view, alert, Caller(), NOW)
    assert "over the 8 days to each time" in page and "evidence from" in chart_of(page)
    lender.now += DAY
    period = "--from", format_time(NOW - 10 * DAY), "--to", format_time(NOW + HOUR)
    assert lender.run("report", *period, "--bundle", tmp_path / "bundle").status == 0
    assert run("verify", tmp_path / "bundle").status == 0
    report = json.loads((tmp_path / "bundle/findings.json").read_text())
    assert report["alerts"][0]["verdicts"][0]["from"] == "2025-12-28T00:00:00Z"
    (said,) = (gap["summary"] for gap in report["disadvantages"])
    assert said.startswith("From 2025-12-28 to 2026-03-02") and "of its 640 people" in said
    assert said.endswith("these figures, which include decisions from before the report's period.")


def test_receivers_get_the_spans_figures_and_gauges_the_windows(lender, hook):
    receivers = [{"kind": kind} for kind in ("webhook", "alertmanager", "slack")]
    receivers.append({"kind": "pagerduty", "routing_key": "a" * 32})
    receivers = [each | {"name": each["kind"], "url": hook.url} for each in receivers]
    lender.configure({"label_wait": "400d"}, receivers=receivers)
    lender.send(*days(8), *days(62, 2, until=8))
    lender.evaluate()
    lender.deliver()
    figures = b"between 2026-01-29 and 2026-03-02 (71 of 320 against 640 of 1,280)"
    assert len({request.body for request in hook.requests if figures in request.body}) == 4
    assert hook.requests[0].json["alerts"][0]["annotations"]["value"] == "0.4437"
    assessments = lender.workspace.assess(lender.workspace.policies(NOW), NOW, NOW)
    text = exposition(fairness_samples(assessments, [], 100)).decode()
    for name, labels, value in (
        ("verdict", 'status="breach",window="8d"', 1.0),
        ("disparity_ratio", 'window="8d"', 0.6),
        ("group_decisions", 'window="8d"', 80.0),
    ):
        assert re.search(rf'_{name}{{.*group="F".*{labels}}} {value}\n', text)


def test_drift_is_judged_on_its_window_alone(lender):
    baseline = {"from": format_time(TODAY - 139 * DAY), "to": format_time(TODAY - 69 * DAY)}
    lender.policy(RULE | {"min_ratio": None, "baseline": baseline, "max_change": 0.02})
    lender.send(*days(70), *days(70, FAIR, until=70))
    assert (women(lender)["status"], women(lender)["span"]) == ("watch", "8d")


def _spread_thin(project, feature, **rule):
    """The verdict, if the feature's days of harm are dealt out over 16 windows."""
    rows = feature.rows[feature.rows["day"].between(ONSET, WINDOW_END - 1)]
    log = feature.logged(rows.assign(day=0))
    log["time"] = TODAY - (rows["job"] % 120 + (8 if feature.has("delay") else 0)) * DAY
    log["id"] = rows.index
    model = feature.model | {"label_wait": "400d"} | rule.pop("model", {})
    project.configure(models={"loans": model})
    strict = {"false_alerts_per_year": 1e-5, "min_group_size": 10}
    project.policy(feature.rule | strict | rule)
    assert not project.send(*json.loads(log.to_json(orient="records"))).rejections
    project.workspace.active_policies.reload()
    verdicts = project.workspace.status(None, NOW)["verdicts"]
    of_group = (v for v in verdicts if v["group"] == {"race": "Black"})
    verdict = next(v for v in of_group if v["segment"] == feature.segment)
    end = parse_time(verdict["to"])
    shown = rows[log["time"].between(parse_time(verdict["from"]), end - 1)]
    return verdict, feature.judged(shown, ONSET)


@pytest.mark.parametrize(
    "name",
    [
        *("rate", "auc", "mean", "class", "top", "exposure", "rate + control"),
        *("mean + probability", "rate + each + probability", "tpr + delay"),
    ],
)
def test_every_kind_of_figure_is_that_of_the_spans_own_decisions(project, name):
    feature = Feature(name)
    verdict, rows = _spread_thin(project, feature)
    assert verdict["status"] == "breach"
    assert parse_time(verdict["to"]) - parse_time(verdict["from"]) > 8 * DAY
    figures = verdict["value"], verdict["reference_value"]
    assert figures == pytest.approx(feature.pair(rows), abs=0.005)


@pytest.mark.parametrize("name", ["top", "tpr + delay"])
def test_an_alert_outlasts_one_erasure_but_not_a_fair_past(project, name):
    feature = Feature(name)
    verdict, rows = _spread_thin(project, feature)

    def resolution():
        project.evaluate(60)
        subject = verdict["segment"], verdict["group"]
        (alert,) = (a for a in project.alerts() if (a["segment"], a["group"]) == subject)
        return alert["resolution"]

    assert resolution() is None
    assert project.workspace.erase("loans", [str(rows.index[0])], None, project.now + 1)
    assert resolution() is None
    end = parse_time(verdict["to"]) - 7 * DAY
    repairing.retract(project.workspace, "loans", 0, end, {}, "Ann", "A test", False, project.now)
    project.now += 60
    fair = feature.rows[feature.rows["day"] < BASELINE_END]
    log = feature.logged(fair.assign(day=0))
    log["time"], log["id"] = end - (1 + fair["job"] % 8) * DAY, -1 - fair.index
    project.send(*json.loads(log.to_json(orient="records")))
    assert resolution() == "corrected"


def test_people_who_are_scored_again_are_no_new_evidence(project):
    verdict, _ = _spread_thin(project, Feature("rate"), model={"rescored_every": "8d"})
    assert (verdict["status"], verdict["span"]) == ("watch", "8d")


def test_a_backtest_has_the_same_span_where_buckets_straddle_midnight(lender):
    lender.configure({"label_wait": "400d", "bucket": "5h"})
    lender.policy(RULE | {"window": "200h"})
    lender.send(*days(70))
    (tried,) = backtest(lender, NOW - 2 * DAY)
    (verdict,) = tried["verdicts"]
    assert verdict["z"] == pytest.approx(women(lender, at=parse_time(tried["fired_at"]))["z"])
