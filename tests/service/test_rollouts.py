"""A rollout on a real store: the alert, its explanation, the pages, and how the alert ends."""

import json
import re
import time

import pytest

from fairgauge.base.times import format_time
from fairgauge.notify.gauges import exposition
from support.project import DAY, HOUR, Project, decisions, run
from support.servers import samples

CANARY = {"baseline": "previous_version", "max_change": 0.05, "evidence": "significant"}


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.configure({"expect_decisions_every": "never"})
    project.policy(CANARY | {"name": "new-version"})
    yield project
    project.restart()


def serve(project, version, women=100, size=200, **fields):
    """An hour's decisions of a version, which selects half of the men."""
    fields |= {"model_version": version, "time": project.now}
    sent = decisions(women, size, sex="F", **fields) + decisions(size // 2, size, sex="M", **fields)
    assert not project.send(*sent).rejections


def status(project, *options):
    return project.run("status", "--at", format_time(project.now), *options)


def start_a_harmful_canary(project, **fields):
    serve(project, "v9", race="White")
    project.evaluate()
    project.now += DAY
    serve(project, "v9", race="White")
    serve(project, "v10", women=24, **{"race": "White"} | fields)
    snapshot = project.evaluate()
    assert project.states() == ["firing"]
    return snapshot


def test_one_version_is_no_check_and_no_failure(project):
    serve(project, "v9")
    for _ in range(3):
        project.evaluate(after=DAY)
    assert project.alerts() == []
    shown = status(project, "--fail-on", "breach,unknown")
    assert (shown.status, shown.err) == (0, "")
    assert "It waits for a second version, since only version v9" in " ".join(shown.out.split())
    as_json = status(project, "--format", "json").json
    assert (as_json["verdicts"], as_json["waiting"][0]["rule"]) == ([], "new-version")
    assert "waits for a second version" in " ".join(project.run("rules", "check").out.split())


def test_a_harmful_canary_alerts_and_is_retired_after_a_rollback(project, tmp_path):
    began = project.now
    gauges = exposition(start_a_harmful_canary(project, race="Asian").fairness).decode()
    assert samples(gauges, "drift_change", group="F", segment="model_version=v10") == [0.38]
    explained = project.run("alerts", "explain", 1, "--format", "json").json["summary"]
    assert "Version v10 began to decide around 2026-03-03 11:00 UTC" in explained
    assert "`control_for: [race]`" in explained

    period = "--from", format_time(began), "--to", format_time(project.now + HOUR)
    assert project.run("report", *period, "--bundle", tmp_path / "bundle").status == 0
    verdicts = json.loads((tmp_path / "bundle" / "findings.json").read_text())["verdicts"]
    assert [(v["status"], v["previous_version"]) for v in verdicts] == [
        ("breach", "v9"),
        ("ok", "v9"),
    ]
    assert "verifies" in run("verify", tmp_path / "bundle").out

    for expected in ("firing", "retired", "retired"):
        project.now += 12 * HOUR
        project.restart()
        serve(project, "v9")
        project.evaluate()
        assert project.states() == [expected]
    assert "Model version v10 stopped deciding by" in project.alerts()[0]["closing_summary"]
    period = "--from", format_time(began), "--to", format_time(project.now)
    replayed = project.run("rules", "backtest", *period, "--format", "json").json["alerts"]
    assert [alert["resolution"] for alert in replayed] == ["retired"]


def test_a_harmful_version_that_is_promoted_keeps_its_alert(project):
    start_a_harmful_canary(project)
    for _ in range(6):
        project.now += 3 * DAY
        serve(project, "v10", women=24)
        project.evaluate()
    assert project.states() == ["firing"]
    (verdict,) = status(project, "--format", "json").json["verdicts"]
    assert (verdict["status"], verdict["group"]) == ("unknown", {"sex": "F"})
    assert "found version v10 worse than version v9" in verdict["reason"]


@pytest.mark.parametrize("goes_on", ["v9", "v10"])
def test_a_report_judges_a_rollout_that_ended_long_before_and_raised_no_alert(
    project, tmp_path, goes_on
):
    began = project.now
    for day in range(20):
        for version in {0: ["v9"], 1: ["v9", "v10"]}.get(day // 2, [goes_on]):
            serve(project, version, women=24 if version == "v10" else 100)
        project.now += DAY
    project.restart()
    period = "--from", format_time(began), "--to", format_time(project.now)
    assert project.run("report", *period, "--bundle", tmp_path / "bundle").status == 0
    report = json.loads((tmp_path / "bundle" / "findings.json").read_text())
    assert [(v["segment"], v["group"], v["status"]) for v in report["verdicts"]] == [
        ({"model_version": "v10"}, {"sex": "F"}, "breach"),
        ({"model_version": "v10"}, {"sex": "M"}, "ok"),
    ]
    assert report["alerts"] == []
    assert "verifies" in run("verify", tmp_path / "bundle").out


def test_a_reports_table_of_two_rollouts_is_headed_by_the_time_of_both(project):
    began = project.now
    for day in range(16):
        serve(project, "v1")
        if day in (2, 14):
            serve(project, f"v{day}")
        project.now += DAY
    page = project.run("report", "--from", format_time(began), "--to", format_time(project.now)).out
    heading = re.search(r"previous version, change of at most 0.05; (\S+) .*to (\S+) ", page)
    assert heading.groups() == ("2026-02-26", "2026-03-16")


def test_rules_check_speaks_briefly_of_many_new_versions_and_of_a_search(project):
    search = {"name": "subgroups", "search": {"depth": 2}, "by": ["sex", "race"], "min_ratio": 0.8}
    project.policy(CANARY | {"name": "new-version"}, search | {"evidence": "significant"})
    project.now = time.time() - 2 * DAY
    serve(project, "v1")
    project.now += DAY
    for version in range(1, 7):
        serve(project, f"v{version}")
    checked = " ".join(project.run("rules", "check").out.split())
    assert "version v4 against version v1, and 2 more against theirs." in checked
    assert "Rule subgroups, model hiring: Small subgroups are expected" in checked


def test_an_exception_can_name_the_version(project):
    until = format_time(project.now + 9 * DAY)
    exception = {"group": {"model_version": "v10"}, "until": until, "reason": "Agreed trial"}
    project.policy(CANARY | {"exceptions": [exception]})
    start_a_harmful_canary(project)
    assert project.alerts()[0]["exception"] == "Agreed trial"


def test_an_audit_passes_over_the_rule_and_points_to_the_gate(project, tmp_path):
    project.policy(CANARY | {"name": "new-version"}, {"min_ratio": 0.8})
    (tmp_path / "log.csv").write_text("sex,decision\n" + "F,1\nF,0\nM,1\nM,0\n" * 20)
    audited = project.run("audit", tmp_path / "log.csv", "--rules", project.rules)
    assert "--champion" in audited.out + audited.err
