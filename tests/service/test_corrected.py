"""An alert is `corrected` only by the repairs that moved its own figure."""

import random
from dataclasses import replace

import pytest

from fairgauge.counts.events import Repair
from fairgauge.policy.evaluate.evaluator import Evaluator
from fairgauge.workspace import repairing
from fairgauge.workspace.authorship import new_repair
from support.incidents import ATTRIBUTES, RULE, open_gap
from support.project import DAY, HOUR, NOW, decisions
from support.stores import sql

LIMIT = {"min_ratio": 0.8}


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr("fairgauge.workspace.loading.PAUSE_SECONDS", 0)


def put_right(project, events, reason="wrong"):
    repair = new_repair("replace", "ops", reason, "test")
    project.store.intake.commit(project.batch(events), project.now, repair)


def selected(events):
    return [event | {"decision": 1} for event in events]


def fair(size, **fields):
    return [each for sex in "FM" for each in decisions(size // 2, size, sex=sex, **fields)]


@pytest.fixture
def women(project):
    """An alert fires, with 20 of them selected against 50 of 100 men."""
    project.configure({"fields": {"revision": "rev"}})
    project.policy(LIMIT)
    sent = decisions(20, 100, sex="F", time=NOW)
    project.send(*sent, *decisions(50, 100, sex="M"))
    project.evaluate()
    return sent


def test_a_harmless_revision_neither_ends_an_alert_nor_claims_its_recovery(project, women):
    project.send(*fair(100), women[0] | {"rev": 1, "model_version": "2"})
    project.send(women[99] | {"rev": 1, "decision": 1})
    project.evaluate(60)
    assert project.states() == ["firing"]
    project.send(*fair(1000))
    project.evaluate(60)
    (alert,) = project.alerts()
    assert (alert["resolution"], alert["repairs"]) == ("recovered", [])


def test_a_repair_that_is_only_the_last_straw_is_named_in_a_recovery(project, women):
    project.send(*fair(198))
    project.evaluate(60)
    put_right(project, selected(women[20:21]), "One typo")
    project.evaluate(60)
    (alert,) = project.alerts()
    assert (alert["resolution"], alert["repairs"]) == ("recovered", [1])
    assert "One typo" in alert["closing_summary"]


@pytest.mark.each_store
def test_each_repair_that_moved_the_figure_is_named_and_no_other(project, women):
    others = decisions(45, 100, sex="X") + decisions(1, 2, sex="F", time=NOW - 9 * DAY)
    project.send(*others)
    put_right(project, selected(women[20:35]), "First half")
    put_right(project, selected(others[45:47]), "Another group")
    put_right(project, selected(others[-1:]), "Another week")
    project.evaluate(60)
    put_right(project, selected(women[35:50]), "Second half")
    put_right(
        project, [{"id": event["id"], "label": 1, "race": "a"} for event in women], "Other columns"
    )
    project.restart()
    project.evaluate(60)
    (alert,) = project.alerts()
    assert (alert["resolution"], alert["repairs"]) == ("corrected", [1, 4])
    text = alert["closing_summary"]
    assert ("First half" in text, "Second half" in text, "ther " in text) == (True, True, False)
    assert "selected at 0.40 times" in alert["summary"]
    assert text.endswith("Without that, the ratio would be 0.4000.")
    assert sql(project, "SELECT * FROM repair_steps") == []


def test_the_repair_that_caused_an_alert_does_not_correct_it(project):
    project.policy(LIMIT)
    project.send(*(sent := fair(100)))
    project.evaluate()
    put_right(project, [event | {"decision": 0} for event in sent[:30]])
    project.evaluate()
    project.send(*fair(1000))
    project.evaluate()
    assert project.states() == ["recovered"]


def test_nothing_is_corrected_under_a_guard(project, women):
    project.send(*({"id": n, "decision": "?"} for n in range(20)))
    put_right(project, selected(women[:50]))
    project.evaluate(60)
    assert project.states() == ["firing"]
    project.send(*({"id": n, "decision": n % 2, "sex": "M"} for n in range(20)))
    project.evaluate(60)
    assert project.states() == ["corrected"]


def test_a_repair_that_falls_short_of_the_recovery_test_closes_nothing(project):
    project.policy(LIMIT | {"evidence": None})
    project.send(*(women := decisions(100, 1000, sex="F")), *decisions(500, 1000, sex="M"))
    project.evaluate()
    put_right(project, selected(women[:405]))
    project.evaluate(60)
    assert project.states() == ["firing"]


@pytest.mark.each_store
def test_erasing_the_rejected_is_no_recovery(project, women):
    ids = [event["id"] for event in women[40:]]
    project.workspace.erase(None, ids, None, project.now, "privacy", "Requests")
    project.evaluate(60)
    (alert,) = project.alerts()
    assert alert["resolution"] == "corrected"
    assert "60 decisions of model hiring" in alert["closing_summary"]
    assert "were erased, by privacy. Reason: Requests." in alert["closing_summary"]


def test_a_night_that_is_retracted_and_loaded_again_is_corrected(project, women):
    repairing.retract(project.workspace, "hiring", NOW - 1, NOW, {}, "ops", "x", False, NOW)
    project.evaluate(60)
    project.send(*fair(400, time=NOW))
    project.evaluate(60)
    assert project.states() == ["corrected"]


@pytest.mark.each_store
def test_a_long_repair_is_recorded_with_its_whole_count(project, women, monkeypatch):
    monkeypatch.setattr(repairing, "_EVENTS_AT_ONCE", 10)
    batch, repair = project.batch(selected(women[20:60])), new_repair("replace", "ops", "x", "f")
    for _ in repairing.replace(project.workspace, [batch], repair):
        project.evaluate(60)
        assert project.states() == ["firing"]
    project.evaluate(60)
    assert "40 decisions" in project.alerts()[0]["closing_summary"]


def test_a_repair_whose_process_was_killed_holds_no_alert_for_ever(project, women):
    sql(project, f"INSERT INTO repairs_under_way VALUES ('killed', {NOW})")
    project.store.intake.commit(
        project.batch(selected(women[:50])), NOW, Repair("replace", "killed")
    )
    project.evaluate(60)
    assert project.states() == ["corrected"]


def test_a_burst_of_revisions_is_waited_for(project, women):
    project.send(women[0] | {"rev": 1, "decision": 0})
    project.evaluate(20 * 60)
    for first in (20, 45):
        project.send(*(event | {"rev": 1} for event in selected(women[first : first + 25])))
        project.evaluate(1)
        assert project.states()[0] == "firing"
    project.evaluate(10)
    assert "51 decisions" in project.alerts()[0]["closing_summary"]


@pytest.mark.each_store
def test_a_stream_of_revisions_is_kept_as_its_sums(project, women, monkeypatch):
    monkeypatch.setattr("fairgauge.store.repairs._MANY_STEPS", 5)
    for event in selected(women[20:50]):
        project.send(event | {"rev": 1})
    project.evaluate()
    assert len(sql(project, "SELECT * FROM repair_steps")) == 1
    project.evaluate(10)
    assert project.alerts()[0]["closing_summary"].endswith("the ratio would be 0.4000.")


def test_alerts_that_fired_at_different_times_each_have_their_own_repairs(project):
    project.policy(LIMIT)
    first, second = decisions(20, 100, sex="F"), decisions(50, 100, sex="X")
    project.send(*first, *second, *decisions(500, 1000, sex="M"))
    project.evaluate()
    put_right(project, [event | {"decision": 0} for event in second[:30]])
    project.evaluate(60)
    put_right(project, selected(first[:48] + second[:28]))
    project.evaluate(60)
    assert [(a["resolution"], a["repairs"]) for a in project.alerts()] == [("corrected", [2])] * 2
    assert all(a["closing_summary"].endswith("would be 0.4000.") for a in project.alerts())


def _kinds():
    """A model, a rule, and the fields of a decision that is good or bad for its person."""
    yes_no = {"favourable": "positive", "attributes": ["sex", "band"]}
    guessed = {"sex": {"probabilities": {"F": "p_f", "M": "p_m"}}}
    pay = yes_no | {"values": {"pay": {"favourable": "higher"}}}
    classes = yes_no | {"classes": ["yes", "refer", "no"], "favourable": "yes"}

    def decided(good, n):
        return {"decision": int(good)}

    return {
        "strata": (yes_no, LIMIT | {"control_for": ["band"]}, decided),
        "overall": (yes_no, LIMIT | {"reference": "overall", "direction": "adverse"}, decided),
        "floor": (yes_no, {"min": 0.4}, decided),
        "probabilities": (yes_no | {"attributes": guessed}, LIMIT, decided),
        "labels": (
            yes_no,
            {"metric": "accuracy", "min_ratio": 0.8},
            lambda good, n: {"decision": n % 2, "label": n % 2 if good else 1 - n % 2},
        ),
        "values": (
            pay,
            {"metric": "mean", "of": "pay", "max_difference": 10},
            lambda good, n: {"pay": 100 * good + n % 7},
        ),
        "classes": (
            classes,
            {"metric": "selection_rate", "class": "yes", "min_ratio": 0.8},
            lambda good, n: {"decision": "yes" if good else "no"},
        ),
        "scores": (
            yes_no | {"threshold": 0.5},
            {"metric": "auc", "max_difference": 0.15},
            lambda good, n: {"label": n % 2, "score": 0.1 + 0.6 * (good == n % 2) + n % 9 / 50},
        ),
    }


@pytest.mark.parametrize("kind", _kinds())
def test_every_kind_of_model_is_corrected_by_the_right_repair(project, kind):
    model, rule, fields = _kinds()[kind]
    project.configure(models={"hiring": model})
    project.policy(rule)
    chance = random.Random(1)

    def people(sex, share):
        who = {"p_f": 0.9, "p_m": 0.1} if sex == "F" else {"p_f": 0.1, "p_m": 0.9}
        return [
            {"id": f"{sex}{n}", "time": NOW, "band": f"b{n % 3}"}
            | (who if kind == "probabilities" else {"sex": sex})
            | fields(chance.random() < share, n)
            for n in range(1000)
        ]

    project.send(*people("F", 0.2), *(men := people("M", 0.7)))
    project.evaluate()
    put_right(project, [event | {"model_version": "2"} for event in men])
    put_right(project, people("F", 0.7))
    project.evaluate(60)
    assert [(a["resolution"], a["repairs"]) for a in project.alerts()] == [("corrected", [2])]


def test_a_rule_is_judged_as_often_for_many_alerts_as_for_few(project, monkeypatch):
    judged, assess = [], Evaluator.assess
    monkeypatch.setattr(Evaluator, "assess", lambda *given: judged.append(1) or assess(*given))
    project.configure({"attributes": {"sex": {}, "race": {"max_values": 100}}})
    project.policy(LIMIT | {"each": ["race"], "min_group_size": 4})
    counted = []
    for shops in (range(2), range(2, 40)):
        women = []
        for shop in shops:
            women += (sent := decisions(0, 4, sex="F", race=f"s{shop}"))
            project.send(*sent, *decisions(4, 4, sex="M", race=f"s{shop}"))
            put_right(project, [sent[0] | {"label": 1}])
            project.evaluate()
        put_right(project, selected(women))
        judged.clear()
        project.evaluate(60)
        counted.append(len(judged))
    assert (counted, project.states()) == ([2, 2], ["corrected"] * 40)


def test_changes_are_kept_only_while_an_open_alerts_window_holds_them(project, women):
    put_right(project, selected(women[20:22]))
    project.evaluate(6 * DAY)
    assert len(sql(project, "SELECT * FROM repair_steps")) == 1
    project.evaluate(DAY + HOUR)
    assert (project.states()[0], sql(project, "SELECT * FROM repair_steps")) == ("firing", [])


def test_a_repair_from_before_changes_were_kept_is_still_named(project, women):
    put_right(project, selected(women[:50]), "Wrong column")
    alert = project.store.alerts.get(1)
    project.store.alerts.save(replace(alert, finding=replace(alert.finding, at=None)))
    sql(project, "DELETE FROM repair_steps")
    sql(project, "UPDATE repairs SET last_step = 0")
    project.evaluate(60)
    assert "Wrong column" in project.alerts()[0]["closing_summary"]


def explained(project):
    answer = project.run("alerts", "explain", 1, "--format", "json").json
    return answer["began"], answer["causes"], answer["summary"]


def mend_everything(project):
    which = project.now - 3 * DAY, project.now, {"region": ["north"]}
    repairing.retract(project.workspace, "hiring", *which, "ops", "Bad join", False, project.now)
    project.evaluate(60)
    assert project.states() == ["corrected"]


def test_an_alert_keeps_its_explanation_through_a_repair_and_retention(project):
    project.configure(ATTRIBUTES, retention="20d")
    project.policy(RULE)
    open_gap(project)
    before = explained(project)
    assert "region north" in before[2]
    mend_everything(project)
    assert explained(project) == before
    project.expire(19 * DAY)
    assert explained(project) == before


@pytest.mark.parametrize("has_start", [True, False])
def test_an_alert_from_before_explanations_were_kept_is_given_no_false_one(project, has_start):
    project.configure(ATTRIBUTES)
    project.policy(RULE)
    open_gap(project)
    alert = replace(project.store.alerts.get(1), explanation=None)
    project.store.alerts.save(alert if has_start else replace(alert, began=None, cause=None))
    mend_everything(project)
    assert ("region north" if has_start else "have been repaired since") in explained(project)[2]


def test_a_cause_that_stands_out_only_later_is_added(project):
    project.configure(ATTRIBUTES)
    project.policy(LIMIT | {"window": "4d"})
    project.send(*decisions(5, 30, sex="F", region="north"), *decisions(20, 30, sex="M"))
    project.evaluate()
    assert project.alerts()[0]["cause"] is None
    open_gap(project)
    project.evaluate(DAY / 4)
    assert "region north" in project.alerts()[0]["cause"]


def test_a_gap_is_not_dated_before_its_group_had_any_decision(project):
    project.policy(LIMIT)
    for day in range(10):
        project.send(*decisions(50, 100, sex="M", time=NOW - day * DAY))
    project.send(*decisions(20, 100, sex="F", time=NOW - DAY))
    project.evaluate()
    assert explained(project)[0] == "2026-03-01T11:00:00Z"


def test_what_retention_has_left_explains_no_older_alert(project):
    project.configure(retention="8d")
    project.policy(LIMIT)
    project.send(*decisions(20, 100, sex="F"), *decisions(50, 100, sex="M"))
    project.evaluate()
    project.now += 5 * DAY
    project.send(*fair(1000))
    project.evaluate()
    project.store.alerts.save(replace(project.store.alerts.get(1), explanation=None))
    project.expire(4 * DAY)
    assert explained(project) == (None, [], "The counts that it fired on are no longer stored.")
