"""How alerts end under a later version of their policy, or with their model version."""

import httpx
import pytest

from support.project import DAY, HIRING, HOUR, NOW, decisions

LIMIT = {"min_ratio": 0.8}
APPROVED = {"version": "2", "approved_by": "Risk committee", "reason": "Agreed with counsel"}


@pytest.fixture
def heard(project, hook):
    project.configure(receivers=[{"name": "ops", "kind": "webhook", "url": hook.url}])

    def last_message():
        project.deliver()
        return hook.alerts[-1]["annotations"]

    return last_message


def unfair(**fields):
    return decisions(20, 100, sex="F", **fields) + decisions(50, 100, sex="M", **fields)


def fair(size=100, **fields):
    return [each for sex in "FM" for each in decisions(size // 2, size, sex=sex, **fields)]


def three_groups(project):
    """Over a week women are at 0.65 of the best group, which is small, and at 0.85 of men."""
    project.send(*decisions(25, 100, sex="F", race="a", time=NOW - 3 * DAY))
    project.send(*decisions(60, 100, sex="F", race="b"), *decisions(26, 40, sex="X", race="a"))
    project.send(*decisions(55, 100, sex="M", race="b"))
    project.send(*decisions(45, 100, sex="M", race="a", time=NOW - 3 * DAY))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"min_ratio": 0.6}),
        ({}, {"window": "1d"}),
        ({}, {"reference": {"sex": "M"}, "direction": "adverse"}),
        ({}, {"where": {"race": ["b"]}}),
        ({}, {"min_group_size": 50}),
        ({}, {"min_group_size": 500}),
        ({}, {"min_ratio": None, "max_difference": 0.3}),
        ({"for": "1h"}, {"min_ratio": 0.6}),
        ({"for": "1h"}, {"evidence": "significant"}),
    ],
)
def test_any_loosening_ends_an_alert_as_limit_changed(project, before, after):
    project.policy(LIMIT | before)
    three_groups(project)
    project.evaluate()
    project.policy(LIMIT | before | after, **APPROVED)
    project.evaluate(60)
    (alert,) = (each for each in project.alerts() if each["group"] == {"sex": "F"})
    assert alert["resolution"] == "limit_changed"
    assert alert["closed_under"] == APPROVED
    for words in ("fairness 2", "Risk committee", "Agreed with counsel", "0.65 times"):
        assert words in alert["closing_summary"]


@pytest.mark.each_store
def test_the_version_that_loosened_is_named_wherever_the_alert_is_shown(project, heard):
    project.policy(LIMIT)
    project.send(*unfair())
    project.evaluate()
    project.policy({"min_ratio": 0.6}, **APPROVED)
    project.evaluate(60)
    project.policy({"min_ratio": 0.6, "severity": "critical"}, version="3", approved_by="Ops")
    project.evaluate(60)
    assert project.states() == ["firing"]
    project.restart()
    project.send(*fair())
    project.evaluate(60)

    message = heard()
    assert message["summary"] == (
        "Not recovered: the rule changed. Policy fairness 2 changed the rule (sex ratio: 0.80 -> "
        "0.60, looser). Approved by Risk committee. Reason: Agreed with counsel. By the rule that "
        "it fired on: The F group (sex) was selected at 0.70 times the rate of the M group in the "
        "last 7 days (70 of 200 against 100 of 200); policy fairness 1 requires 0.80."
    )
    shown = [message[key] for key in ("resolution", "value", "limit", "approved_by")]
    assert shown == ["limit_changed", "0.7000", "0.60", "Risk committee"]
    assert message["summary"] in project.run("alerts", "show", 1).out
    report = project.run("report", "--from", NOW - DAY, "--to", NOW + DAY).out
    assert "Approved by Risk committee. Reason: Agreed with counsel. By the rule" in report
    assert "requires 0.80. Nobody recorded a response." in report


def test_a_group_that_is_back_inside_its_first_limit_has_recovered(project):
    project.policy(LIMIT)
    project.send(*unfair())
    project.evaluate()
    project.policy({"min_ratio": 0.5}, **APPROVED)
    project.send(*fair(1000))
    project.evaluate(60)
    (alert,) = project.alerts()
    assert (alert["resolution"], alert["closed_under"]) == ("recovered", None)
    assert "policy fairness 1 requires 0.80" in alert["closing_summary"]


def test_an_exception_that_comes_and_goes_does_not_move_the_limit_that_it_fired_on(project):
    exception = {"group": {"sex": "F"}, "until": NOW + HOUR, "reason": "Retraining"}
    project.policy(LIMIT)
    project.send(*unfair())
    project.evaluate()
    project.policy({"min_ratio": 0.6, "exceptions": [exception]}, **APPROVED)
    project.evaluate(60)
    project.evaluate(HOUR)
    project.send(*fair())
    project.evaluate(60)
    assert project.states() == ["limit_changed"]


def test_a_shorter_window_that_is_empty_ends_nothing(project):
    project.policy(LIMIT)
    project.send(*unfair(time=NOW - 2 * DAY))
    project.evaluate()
    project.policy(LIMIT | {"window": "1d", "min_group_size": 50}, **APPROVED)
    project.evaluate(60)
    assert project.states() == ["firing"]


def test_a_loosened_guard_is_no_recovery_either(project):
    rule = LIMIT | {"unknown_for": "0s"}
    project.policy(rule)
    project.send(*fair(), *({"id": n, "decision": "?"} for n in range(15)))
    project.evaluate()
    project.policy(rule | {"max_rejected_share": 0.5}, **APPROVED)
    project.evaluate(60)
    (alert,) = project.alerts()
    assert (alert["kind"], alert["resolution"]) == ("unknown", "limit_changed")
    assert "policy fairness 1 cannot judge model hiring: " in alert["closing_summary"]


def test_a_withdrawn_alert_names_the_version_and_the_unchanged_figure(project, heard):
    project.policy(LIMIT)
    project.send(*unfair())
    project.evaluate()
    project.policy(LIMIT | {"by": ["race"]}, **APPROVED)
    project.evaluate(60)
    message = heard()
    assert (message["resolution"], message["value"]) == ("withdrawn", "0.4000")
    for words in ("fairness 2 changed the rule (by: sex -> race)", "Risk committee", "counsel"):
        assert words in message["summary"]


def test_an_alert_is_withdrawn_with_its_policys_files_or_its_model(project):
    project.configure(models={"hiring": HIRING, "loans": HIRING})
    project.policy(LIMIT, name="gone", file="gone.yaml")
    project.policy(LIMIT | {"model": "*"})
    project.send(*unfair(model="hiring"), *unfair(model="loans"))
    project.evaluate()
    (project.rules / "gone.yaml").unlink()
    project.configure()
    project.evaluate(60)
    ended = {a["policy"]: a["closing_summary"] for a in project.alerts() if a["resolution"]}
    assert "Model loans is no longer configured." in ended["fairness"]
    assert "policy gone were removed" in ended["gone"]
    assert "0.40 times" in ended["gone"]


def test_a_withdrawn_alert_names_no_other_model(project):
    project.configure(models={"hiring": HIRING, "loans": HIRING})
    project.policy(LIMIT | {"model": ["hiring", "loans"]})
    project.send(*unfair(model="hiring"))
    project.evaluate()
    project.policy(LIMIT | {"model": "loans"}, **APPROVED)
    project.evaluate(60)
    text = project.alerts()[0]["closing_summary"]
    assert ("changed the rule (its models)" in text, "loans" in text) == (True, False)


def test_a_backtest_tells_a_looser_limit_from_a_recovery(project):
    project.policy(LIMIT, file="1.yaml")
    project.policy({"min_ratio": 0.3}, file="2.yaml", effective_from=NOW + DAY, **APPROVED)
    project.send(*unfair())
    period = "--from", NOW, "--to", NOW + 2 * DAY
    (alert,) = project.run("rules", "backtest", *period, "--format", "json").json["alerts"]
    assert (alert["resolution"], alert["closed_under"]) == ("limit_changed", APPROVED)


def run_days(project, days, **fields):
    for _ in range(days * 4):
        project.now += DAY / 4
        project.send(*fair(40, **fields))
        project.evaluate()


CANARY_RULES = {
    "each": {"each": ["model_version"]},
    "where": {"where": {"model_version": ["canary"]}},
    "by": {"by": ["model_version"]},
    "among others": {"by": ["model_version", "sex"], "min_ratio": 0.75},
    "intersection": {"by": [["model_version", "sex"]]},
}


@pytest.mark.parametrize("rule", CANARY_RULES.values(), ids=CANARY_RULES)
def test_the_alerts_of_a_rolled_back_canary_end_and_stay_ended(project, rule):
    project.policy(LIMIT | {"window": "2d", "unknown_for": "6h"} | rule)
    project.send(*fair(400, model_version="stable"), *unfair(model_version="canary"))
    project.evaluate()
    run_days(project, 1, model_version="stable")
    assert project.states()[0] == "firing"
    run_days(project, 6, model_version="stable")
    first, *others = project.alerts()
    assert first["resolution"] == "retired"
    assert "version canary has made no decision for 2 days" in first["closing_summary"]
    assert all(alert["state"] == "resolved" for alert in others)

    period = "--from", NOW, "--to", project.now
    tried = project.run("rules", "backtest", *period, "--format", "json").json["alerts"]
    assert tried[0]["resolution"] == "retired"
    assert all(alert["state"] == "resolved" for alert in tried)


def test_an_unknown_alert_for_a_version_is_retired_with_it(project):
    project.policy(LIMIT | {"window": "2d", "unknown_for": "0s"} | CANARY_RULES["where"])
    project.send(*fair(400, model_version="stable"), *fair(10, model_version="canary"))
    project.evaluate()
    run_days(project, 6, model_version="stable")
    assert [(a["kind"], a["resolution"]) for a in project.alerts()] == [("unknown", "retired")]


def test_a_version_that_never_decided_is_not_taken_for_retired(project):
    project.policy(LIMIT | {"window": "2d"} | CANARY_RULES["where"])
    run_days(project, 3, model_version="stable")
    assert [(a["kind"], a["state"]) for a in project.alerts()] == [("unknown", "firing")]


@pytest.mark.parametrize("damage", ["stopped", "unnamed", "rejected"])
def test_no_version_is_retired_by_a_damaged_feed(project, damage):
    project.policy(LIMIT | {"window": "2d"} | CANARY_RULES["each"])
    project.send(*fair(400, model_version="stable"), *unfair(model_version="canary"))
    project.evaluate()
    for _ in range(12):
        project.now += DAY / 4
        if damage != "stopped":
            project.send(*fair(400, model_version="stable"))
        if damage == "unnamed":
            project.send(*unfair())
        if damage == "rejected":
            canary = decisions(0, 4, sex="F", model_version="canary")
            project.send(*(event | {"decision": "?"} for event in canary))
        project.evaluate()
    assert project.states()[0] == "firing"


def test_a_message_gives_the_figure_of_its_own_time(project, heard):
    project.policy(LIMIT)
    project.send(*decisions(32, 100, sex="F"), *decisions(50, 100, sex="M"))
    project.evaluate()
    assert heard()["value"] == "0.6400"
    exception = {"group": {"sex": "F"}, "until": NOW + HOUR, "reason": "Retraining"}
    project.policy(LIMIT | {"exceptions": [exception]}, version="2")
    project.send(*decisions(18, 100, sex="F"), *decisions(50, 100, sex="M"))
    project.evaluate(1)
    assert (heard()["resolution"], heard()["value"]) == ("exception", "0.5000")
    project.evaluate(HOUR - 2)
    project.send(*decisions(0, 300, sex="F"))
    project.evaluate(1)
    assert heard()["value"] == "0.2000"
    assert "0.20 times the rate of the M group in the last 7 days" in heard()["summary"]
    assert "0.64 times" in project.alerts()[0]["summary"]


def test_a_renewed_lease_gives_a_recent_figure_or_else_its_date(project, hook):
    project.configure(receivers=[{"name": "am", "kind": "alertmanager", "url": hook.url}])
    project.policy(LIMIT)
    project.send(*unfair())
    project.evaluate()
    project.deliver()

    def renewed(after):
        project.deliver(after)
        return hook.requests[-1].json[0]["annotations"]["summary"]

    project.send(*fair())
    project.evaluate(60)
    assert renewed(1).startswith("The F group (sex) was selected at 0.70 times")
    assert renewed(HOUR).startswith("As of 2026-03-02 11:31 UTC: The F group")
    project.evaluate(8 * DAY)
    assert "cannot judge sex F: no decisions in the window" in renewed(1)


@pytest.mark.parametrize("way", ["command", "api", "form"])
def test_a_person_can_close_an_unknown_alert_with_a_reason(project, service, way):
    project.policy(LIMIT | {"unknown_for": "0s"})
    project.evaluate()
    project.restart()
    deed = {"by": "risk", "reason": "The product is paused"}
    if way == "command":
        project.run("alerts", "close", 1, "--by", deed["by"], "--reason", deed["reason"])
    elif way == "api":
        httpx.post(f"{service.start().url}/v1/alerts/1/close", json=deed)
    else:
        url = service.start().url
        httpx.post(f"{url}/alerts/1/close", data=deed, headers={"origin": url})
    alert = project.alerts()[0]
    assert (alert["kind"], alert["resolution"], alert["closed_by"]) == ("unknown", "manual", "risk")
    assert alert["closing_summary"].startswith("Closed by risk: The product is paused")


def test_slack_calls_only_a_recovery_resolved(project, hook):
    project.configure(receivers=[{"name": "chat", "kind": "slack", "url": hook.url}])
    project.policy(LIMIT)
    project.send(*unfair())
    project.evaluate()
    project.deliver()
    project.policy({"min_ratio": 0.3}, **APPROVED)
    project.evaluate(60)
    project.deliver()
    message = hook.requests[-1].json
    assert message["text"].startswith("fairgauge: 1 closed by a change of rule. Not recovered")
    assert "four-fifths on hiring (limit changed)" in message["blocks"][1]["text"]["text"]


@pytest.mark.parametrize("before", ["positive", None])
def test_reading_the_decision_the_other_way_is_no_recovery(project, before):
    project.configure({"favourable": before})
    project.policy(LIMIT)
    project.send(*unfair())
    project.evaluate()
    project.now += HOUR
    project.configure({"favourable": "negative"})
    project.evaluate()
    women = next(alert for alert in project.alerts() if alert["group"] == {"sex": "F"})
    assert women["resolution"] == "withdrawn"
    assert women["closing_summary"].startswith(
        "Withdrawn: the `favourable` of model hiring is now negative, and this alert took it "
        "to be positive."
    )


def test_stating_the_side_that_was_judged_still_lets_an_alert_recover(project):
    project.configure({"favourable": None})
    project.policy(LIMIT)
    project.send(*unfair())
    project.evaluate()
    project.now += HOUR
    project.configure()
    project.send(*fair(1000))
    project.evaluate()
    assert project.states() == ["recovered"]


def test_an_alert_that_fires_beside_lost_rows_is_explained_with_them(project):
    project.policy(LIMIT)
    project.send(*unfair(), *(each | {"decision": "REJECTED"} for each in fair()))
    project.evaluate()
    project.evaluate(HOUR)
    alert = next(each for each in project.store.alerts.listed() if each.key.kind == "breach")
    assert "200 decisions were rejected" in [c["text"] for c in alert.explanation.feed_changes]


@pytest.mark.parametrize(("selected", "resolution"), [(650, "withdrawn"), (1200, "recovered")])
def test_a_pending_alert_recovers_only_inside_its_limit(project, selected, resolution):
    project.policy(LIMIT | {"evidence": "significant", "for": "1h"})
    project.send(*decisions(100, 1000, sex="F"), *decisions(250, 1000, sex="M"))
    project.evaluate()
    assert project.states() == ["pending"]
    project.send(*decisions(selected, 2000, sex="F"), *decisions(710, 2000, sex="M"))
    project.evaluate(60)
    (alert,) = project.alerts()
    assert alert["resolution"] == resolution
    assert ("still past the limit" in alert["closing_summary"]) == (resolution == "withdrawn")


@pytest.mark.parametrize("by", ["model_version", ["model_version", "sex"]], ids=str)
def test_an_alert_is_retired_with_the_version_that_it_was_compared_with(project, by):
    project.policy(LIMIT | {"window": "2d", "unknown_for": "6h", "by": [by]})
    generous = decisions(90, 100, sex="F", model_version="canary")
    project.send(*fair(400, model_version="stable"), *generous)
    project.evaluate()
    run_days(project, 1, model_version="stable")
    first = project.alerts()[0]
    assert (first["group"]["model_version"], first["state"]) == ("stable", "firing")
    run_days(project, 6, model_version="stable")
    first, *others = project.alerts()
    assert first["resolution"] == "retired"
    assert "version canary has made no decision for 2 days" in first["closing_summary"]
    assert all(alert["state"] == "resolved" for alert in others)


def test_a_breach_that_outlives_the_version_it_was_compared_with_stays_open(project):
    project.policy(LIMIT | {"window": "2d", "by": [["model_version", "sex"]]})
    project.send(*decisions(90, 100, sex="F", model_version="canary"))
    for _ in range(16):
        project.send(*unfair(model_version="stable"))
        project.evaluate(DAY / 4)
    women = [a for a in project.alerts() if a["group"] == {"model_version": "stable", "sex": "F"}]
    assert [alert["state"] for alert in women] == ["firing"]


@pytest.mark.parametrize(("kept", "state"), [("b", "limit_changed"), ("misspelt", "firing")])
@pytest.mark.parametrize("each", [None, ["team"]])
def test_a_filter_that_leaves_a_group_in_no_count_ends_its_alert(project, each, kept, state):
    project.configure({"attributes": {"sex": {}, "race": {}, "team": {}}})
    project.policy(LIMIT | {"each": each})
    project.send(*unfair(race="a", team="north"))
    for sex in "MX":
        project.send(*decisions(50, 100, sex=sex, race="b", team="south"))
    project.evaluate()
    project.policy(LIMIT | {"each": each, "where": {"race": [kept]}}, **APPROVED)
    project.evaluate(60)
    (alert,) = project.alerts()
    assert (alert["resolution"] or alert["state"]) == state
    if state == "limit_changed":
        assert alert["closed_under"] == APPROVED
        assert "0.40 times" in alert["closing_summary"]
