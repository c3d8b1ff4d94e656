"""A past time is judged by the limits of that time, and hindsight is named as such."""

import time

import pytest

from fairgauge.workspace import repairing
from support.project import DAY, HIRING, HOUR, NOW, decisions, run

STRICT, LOOSE = {"min_ratio": 0.8}, {"min_ratio": 0.3}


def unfair(**fields):
    return decisions(20, 100, sex="F", **fields) + decisions(50, 100, sex="M", **fields)


def judged_at(project, at):
    answer = project.run("status", "--at", at, "--format", "json").json
    breaches = [(v["model"], v["version"]) for v in answer["verdicts"] if v["status"] == "breach"]
    return breaches, " ".join(answer["hindsight_notes"])


@pytest.mark.each_store
def test_a_past_time_is_judged_by_the_version_of_that_time(project):
    project.policy(STRICT)
    project.send(*unfair())
    project.evaluate()
    project.policy(LOOSE, version="2", effective_from=NOW - 30 * DAY)
    project.policy({"max_difference": 0.01}, name="later", file="later.yaml")
    project.evaluate(DAY)
    assert judged_at(project, NOW + HOUR) == ([("hiring", "1")], "")
    assert "hindsight" not in project.run("status", "--at", NOW + HOUR).out


@pytest.mark.parametrize("keeps_old_file", [True, False])
def test_a_backdated_file_cannot_undo_a_breach_from_before_the_service_ran(project, keeps_old_file):
    project.policy(STRICT)
    project.send(*unfair(time=NOW - 40 * DAY))
    project.evaluate()
    file = "new.yaml" if keeps_old_file else "policy.yaml"
    project.policy(LOOSE, version="2", effective_from=NOW - 90 * DAY, file=file)
    project.evaluate(60)

    breaches, notes = judged_at(project, NOW - 39 * DAY)
    assert breaches == [("hiring", "1")]
    assert "Policy fairness 1 is applied with hindsight" in notes
    assert "decisions that arrived later" in notes
    assert "with hindsight" in project.run("status", "--at", NOW - 39 * DAY).out.splitlines()[0]

    bundle = project.folder / "bundle"
    project.run("report", "--from", NOW - 60 * DAY, "--to", NOW - 30 * DAY, "--bundle", bundle)
    headline = run("verify", bundle).out
    assert "1 of 2 checks found a group outside its limit" in headline
    assert "The limits are applied with hindsight" in headline
    assert "arrived or changed after the period" in headline


def test_versions_that_are_older_than_the_service_apply_to_their_own_times(project):
    project.policy(STRICT, file="old.yaml")
    project.policy(LOOSE, version="2", effective_from=NOW - 10 * DAY)
    project.send(*unfair(time=NOW - 40 * DAY), *unfair(time=NOW - 5 * DAY))
    project.evaluate()
    assert judged_at(project, NOW - 39 * DAY)[0] == [("hiring", "1")]
    assert judged_at(project, NOW - 4 * DAY)[0] == []


def test_a_model_that_was_added_later_is_judged_with_hindsight_alone(project):
    project.configure(models={"hiring": HIRING, "loans": HIRING})
    project.policy(LOOSE)
    project.send(*unfair(model="hiring"), *unfair(model="loans"))
    project.evaluate()
    project.policy(STRICT | {"model": "*"}, name="all", version="7", file="all.yaml")
    project.evaluate(DAY)
    breaches, notes = judged_at(project, NOW + HOUR)
    assert breaches == [("loans", "7")]
    assert notes.startswith("Policy all 7 is applied with hindsight")


def test_a_past_rule_on_a_value_that_is_gone_is_unknown(project):
    project.configure({"values": {"pay": {"favourable": "higher"}}})
    project.policy({"metric": "mean", "of": "pay", "max_difference": 1})
    project.send(*unfair(pay=3))
    project.evaluate()
    project.configure()
    project.policy(STRICT, version="2")
    project.evaluate(DAY)
    answer = project.run("status", "--at", NOW + HOUR, "--format", "json").json
    assert {verdict["version"] for verdict in answer["verdicts"]} == {"1"}
    assert "breach" not in {verdict["status"] for verdict in answer["verdicts"]}


def test_the_page_of_a_past_time_keeps_its_alert_and_names_a_later_repair(project, service, look):
    project.now = then = time.time() - 2 * DAY
    project.policy(STRICT)
    project.send(*unfair())
    project.evaluate()
    project.now += DAY
    how = {}, "ops", "Test traffic", False, project.now
    repairing.retract(project.workspace, "hiring", then - 1, then + 1, *how)
    assert project.run("alerts", "close", 1, "--reason", "Test traffic").status == 0
    project.restart()
    text = look(f"{service.start().url}/?at={then + HOUR}", "past-repaired")
    assert "1 of 1 model with an alert still open, with hindsight" in text
    assert "were added, repaired or erased later (model hiring)" in text
    assert "how things stood" not in text
