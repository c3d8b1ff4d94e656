"""Explaining an alert, and acting on it."""

import pytest

from fairgauge.base.times import parse_time
from fairgauge.workspace.alerting import Alerting
from support.incidents import ATTRIBUTES, RULE, open_gap
from support.project import DAY, HOUR, decisions

pytestmark = pytest.mark.each_store


@pytest.fixture
def watched(project, hook):
    project.configure(ATTRIBUTES, receivers=[{"name": "hook", "kind": "webhook", "url": hook.url}])
    project.policy(RULE)
    return project


def test_the_notification_says_when_and_where_the_gap_opened(watched, hook):
    began = open_gap(watched)
    watched.deliver()
    (sent,) = hook.alerts
    assert sent["generatorURL"] == "http://fairgauge.example/alerts/1"
    assert sent["annotations"]["alert_id"] == "1"
    assert "the gap grew within region north" in sent["annotations"]["cause"]

    explained = watched.run("alerts", "explain", 1, "--format", "json").json
    assert abs(parse_time(explained["began"]) - began) <= 6 * HOUR
    (cause,) = explained["causes"]
    assert (cause["attribute"], cause["value"], cause["kind"]) == ("region", "north", "rate")
    assert cause["share"] > 0.8
    assert "region north" in watched.run("alerts", "explain", 1).out
    assert "region north" in watched.run("alerts", "show", 1).out


def test_no_cause_is_invented_for_a_change_that_is_the_same_everywhere(watched):
    open_gap(watched, ("north", "south"))
    explained = watched.run("alerts", "explain", 1, "--format", "json").json
    assert (explained["causes"], explained["or_earlier"]) == ([], False)


def test_a_gap_that_was_always_there_is_given_no_start(watched):
    watched.send(*decisions(10, 200, sex="F"), *decisions(150, 200, sex="M"))
    watched.evaluate()
    assert watched.alerts()[0]["began"] is None
    assert watched.run("alerts", "explain", 1, "--format", "json").json["or_earlier"]


def test_what_people_do_is_recorded_with_who_and_why(watched):
    open_gap(watched)
    assert watched.run("alerts", "ack", 1, "--by", "on-call", "--reason", "looking").status == 0
    assert watched.run("alerts", "assign", 1, "--to", "risk", "--by", "on-call").status == 0
    watched.evaluate(after=60)
    (alert,) = watched.alerts()
    assert (alert["state"], alert["acknowledged_by"]) == ("firing", "on-call")
    assert alert["assigned_to"] == "risk"
    deeds = [(e["event"], e["by"], e["text"]) for e in alert["history"] if e["by"]]
    assert deeds == [("acknowledged", "on-call", "looking"), ("assigned", "on-call", "To risk.")]
    assert watched.run("alerts", "ack", 2).status == 2
    assert watched.run("alerts", "silence", 1, "--reason", "no end").status == 2


def test_a_silence_ends_and_the_breach_stays_on_record(watched, hook):
    open_gap(watched)
    watched.deliver()
    alerting = Alerting(watched.workspace.config, watched.store)
    alerting.silence(1, "on-call", watched.now + HOUR, "fix on its way", watched.now)
    for after, sent in ((60, 2), (60, 2), (HOUR, 3)):
        watched.evaluate(after)
        watched.deliver()
        assert (len(hook.alerts), watched.states()) == (sent, ["firing"])
    assert [alert["status"] for alert in hook.alerts] == ["firing", "resolved", "firing"]
    assert "Not recovered" in hook.alerts[1]["annotations"]["summary"]


def test_a_report_shows_an_alert_as_it_stood_at_the_periods_end(watched):
    open_gap(watched)
    assert watched.run("alerts", "close", 1, "--reason", "much later").status == 0
    period = "--from", watched.now - DAY, "--to", watched.now + HOUR
    (alert,) = watched.run("report", *period, "--format", "json").json["alerts"]
    assert (alert["state"], alert["resolved_at"], alert["resolution"]) == ("firing", None, None)
    assert "After the period" in watched.run("report", *period).out
