"""A rule with a `delay` is reported on the decisions whose wait ended in the period."""

import json
import re

import pytest

from fairgauge.base.times import format_time
from fairgauge.report.bundle import verify_bundle
from fairgauge.workspace import reporting
from support.project import DAY, HOUR, NOW, decisions, run
from support.samples import FORMATS

START = NOW // DAY * DAY
DELAY = 20 * DAY
MISSED = {"metric": "tpr", "max_difference": 0.1, "window": "10d", "delay": "20d"}


def decide(project, days, women_selected=8, labelled=True, **fields):
    """Ten able people of each sex on each of some days, which count from START."""
    for day in days:
        project.now = START + day * DAY + HOUR
        known = {"label": 1} if labelled else {}
        project.send(*decisions(women_selected, 10, sex="F", **known, **fields))
        project.send(*decisions(8, 10, sex="M", **known, **fields))


def report(project, *options, days=(0, 10)):
    start, end = (START + day * DAY for day in days)
    return project.run("report", "--from", start, "--to", end, *options)


def verdicts(project, **options):
    return report(project, "--format", "json", **options).json["verdicts"]


@pytest.fixture(autouse=True)
def policy(project):
    project.configure({"bucket": "1d"})
    project.now = START - 30 * DAY
    project.policy(MISSED)
    project.evaluate()


def test_the_matured_cohort_is_judged_named_and_verified(project):
    decide(project, range(-30, -20))
    decide(project, range(-20, -10), women_selected=3)
    decide(project, range(-10, 10), labelled=False)
    dates = format_time(START - DELAY), format_time(START + 10 * DAY - DELAY)
    stated = report(project, "--format", "json").json
    women, men = stated["verdicts"]
    assert (women["status"], women["count"], women["size"]) == ("breach", 30, 100)
    assert (men["status"], men["from"], men["to"]) == ("ok", *dates)
    assert [(cohort["delay"], cohort["from"], cohort["to"]) for cohort in stated["cohorts"]] == [
        ("20d", *dates)
    ]
    live = project.workspace.status(START + 10 * DAY, project.now + DAY)["verdicts"][0]
    assert (live["count"], live["size"], live["from"]) == (30, 100, dates[0])

    folder = project.folder / "bundle"
    report(project, "--bundle", folder)
    assert (
        "Rule four-fifths waits 20 days for outcomes, so it is judged on the "
        "decisions made from 2026-02-10 up to 2026-02-20"
    ) in (folder / "report.html").read_text()
    assert "over 10d with a delay of 20d, gap of" in (folder / "report.html").read_text()
    assert "found a group outside its limit" in run("verify", folder).out
    assert json.loads((folder / "findings.json").read_text())["verdicts"] == stated["verdicts"]


def test_each_decision_matures_under_one_version_in_one_report(project):
    decide(project, range(-30, 4))
    project.policy(MISSED | {"max_difference": 0.2}, version="2")
    project.evaluate(12 * HOUR)
    decide(project, range(4, 20))
    judged = verdicts(project) + verdicts(project, days=(10, 20))
    assert [verdict["size"] for verdict in judged] == [40, 40, 60, 60, 100, 100]
    assert "decisions made from 2026-02-10 up to 2026-02-20" in report(project).out


@pytest.mark.parametrize(("delay", "size"), [("10d", 160), ("0s", 260)])
def test_a_shorter_delay_leaves_no_decision_unjudged(project, delay, size):
    decide(project, range(-30, -16))
    decide(project, range(-16, -6), women_selected=0)
    decide(project, range(-6, 4))
    project.policy(MISSED | {"delay": delay}, version="2")
    project.evaluate(12 * HOUR)
    decide(project, range(4, 10))
    first, _, second, _ = verdicts(project)
    assert first["to"] == second["from"]
    assert (first["status"], second["status"], second["size"]) == ("ok", "breach", size)
    report(project, "--bundle", project.folder / "bundle")
    assert run("verify", project.folder / "bundle").status == 0


def test_nor_does_it_where_the_new_version_reads_other_attributes(project, monkeypatch):
    monkeypatch.setattr(reporting, "FEW_CELLS", 0)
    decide(project, range(-30, 4), race="A")
    project.policy(MISSED | {"delay": "0s", "window": "2d", "by": ["race"]}, version="2")
    project.evaluate(12 * HOUR)
    decide(project, range(4, 10), race="A")
    assert verdicts(project)[-1]["size"] == 2 * 260


def test_the_cohorts_of_a_rolled_back_delay_are_told_in_the_order_of_time(project):
    decide(project, range(-30, 3))
    project.policy(MISSED | {"delay": "18d"}, version="2")
    project.evaluate()
    project.policy(MISSED)
    project.evaluate(4 * DAY)
    starts = re.findall(r"decisions made from (\S+) up to", report(project).out)
    assert [*dict.fromkeys(starts)] == ["2026-02-10", "2026-02-13", "2026-02-17"]


def test_a_delay_that_is_shortened_as_the_period_starts_leaves_none_unjudged(project):
    decide(project, range(-30, -20))
    decide(project, range(-20, -10), women_selected=0)
    decide(project, range(-10, 0))
    project.now = START
    project.policy(MISSED | {"delay": "10d"}, version="2")
    project.evaluate()
    decide(project, range(10))
    earlier, later = verdicts(project, days=(-10, 0))[0], verdicts(project)[0]
    assert earlier["to"] == later["from"]
    assert (later["version"], later["status"], later["size"]) == ("2", "breach", 200)
    report(project, "--bundle", project.folder / "bundle")
    assert run("verify", project.folder / "bundle").status == 0


def test_dropping_a_value_from_the_model_keeps_its_breach_in_the_report(project):
    project.configure({"bucket": "1d", "values": {"pay": {"favourable": "higher"}}})
    project.policy({"metric": "mean", "of": "pay", "max_difference": 10}, version="2")
    project.evaluate(DAY)
    project.now = START + HOUR
    project.send(*decisions(0, 40, sex="F", pay=100), *decisions(0, 40, sex="M", pay=117))
    before = verdicts(project, days=(0, 1))
    assert (before[0]["status"], before[0]["difference"]) == ("breach", -17)
    project.policy(MISSED, version="3")
    project.configure({"bucket": "1d"})
    project.evaluate(2 * DAY)
    assert verdicts(project, days=(0, 1)) == before
    report(project, "--bundle", project.folder / "bundle", days=(0, 1))
    assert run("verify", project.folder / "bundle").status == 0


def test_an_outage_in_the_cohort_counts_and_one_after_it_does_not(project):
    project.configure({"bucket": "1d", "expect_decisions_every": "1d"})
    decide(project, [*range(-60, -18), *range(-14, 0)])
    assert {verdict["status"] for verdict in verdicts(project)} == {"unknown"}
    assert {verdict["status"] for verdict in verdicts(project, days=(10, 20))} == {"ok"}


def test_labels_that_stop_during_the_wait_are_not_filled_in_for_an_ok(project):
    project.configure({"bucket": "1d", "unlabelled": {"after": "20d", "label": 1}})
    for day in range(-35, 10):
        decide(project, [day], labelled=False)
        if day < -9:
            decide(project, [day])
    assert all("real labels have all but stopped" in v["reason"] for v in verdicts(project))


def test_a_cohort_that_retention_has_thinned_is_not_ok(project):
    project.configure({"bucket": "1d", "label_wait": "25d"}, retention="35d")
    decide(project, range(-30, 20))
    project.expire(after=2 * DAY)
    for verdict in verdicts(project):
        assert verdict["status"] == "unknown"
        assert "part of the period is no longer stored" in verdict["reason"]
    assert {verdict["status"] for verdict in verdicts(project, days=(10, 20))} == {"ok"}


def test_a_bundle_from_before_cohorts_verifies_on_its_period_s_own_decisions():
    _, old, faults = verify_bundle(FORMATS[2].with_name("delayed_bundle"))
    assert (faults, old.cohorts) == ([], [])
    assert min(finding.period[0] for finding in old.findings) == old.period[0]
