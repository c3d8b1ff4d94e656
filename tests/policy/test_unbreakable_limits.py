"""A limit that no figure can break is refused, but stays readable where it is on record."""

import pytest

from fairgauge.policy.spec.limits import unbreakable_gap
from support.project import decisions, run

APR = {"metric": "mean", "of": "apr"}
MODEL = {"rank": {"top": 1}, "threshold": None, "values": {"apr": {"range": [0, 1]}, "fee": {}}}


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"max_difference": 2}, "write 2% as 0.02"),
        ({"max_difference": 1}, "for 1 point, write 0.01"),
        ({"baseline": "7d", "max_change": 2}, "write 2% as 0.02"),
        ({"baseline": "7d", "max_change": 1}, "for 1 point, write 0.01"),
        ({"min_ratio": 0}, "such as 0.8"),
        ({"min": 0}, "write 80% as 0.8"),
        ({"max": 1}, "for 1%, write 0.01"),
        ({"min": 0, "max": 1}, "lets everything pass"),
        ({"metric": "exposure", "max_difference": 5}, "for 5 points, write 0.05"),
        ({"metric": "mean_error", "of": "score", "max_difference": 5}, "write 0.05"),
        (APR | {"max": 7}, "for 7%, write 0.07"),
        (APR | {"max_difference": 1}, "every mean apr is from 0 to 1"),
    ],
)
def test_it_is_refused_with_what_was_probably_meant(project, rule, words):
    project.configure(MODEL)
    project.policy(rule)
    for command in (["rules", "check"], ["status"]):
        result = project.run(*command)
        assert (result.status, words in result.err) == (2, True), result


@pytest.mark.parametrize(
    "rule",
    [
        {"max_difference": 0.99},
        {"min": 0.8, "max": 1},
        {"min": 0, "max": 0.3},
        {"metric": "mean", "of": "fee", "max_difference": 500, "min": 0},
        APR | {"max_standardized_difference": 2},
    ],
)
def test_a_limit_that_can_be_broken_is_taken(project, rule):
    project.configure(MODEL)
    project.policy(rule)
    assert project.run("rules", "check").status == 0


def test_it_is_refused_without_a_configuration_too(project):
    project.policy({"max_difference": 1})
    (project.folder / "log.csv").write_text("sex,decision\nF,1\nM,0\n")
    result = run("audit", project.folder / "log.csv", "--rules", project.rules)
    assert "rules[0].max_difference (rule four-fifths): 1 lets everything pass" in result.err
    assert (unbreakable_gap(0.99), "write 0.02" in unbreakable_gap(2)) == (None, True)


def test_a_version_on_record_still_judges_and_reports(project, monkeypatch):
    project.policy({"max_difference": 1})
    project.send(*decisions(20, 40, sex="F"), *decisions(20, 40, sex="M"))
    with monkeypatch.context() as released:
        released.setattr("fairgauge.policy.spec.limits.unbreakable_limits", lambda *_: ())
        project.evaluate()
    project.restart()
    project.evaluate(60)
    status = project.workspace.status(None, project.now)
    assert "lets everything pass" in status["rules_error"]
    assert [verdict["limits"] for verdict in status["verdicts"]] == [{"max_difference": 1}] * 2
    assert "gap of at most 1.00" in project.run("rules", "history").out

    bundle = project.folder / "bundle"
    project.run("report", "--from", "2026-03-01", "--to", "2026-03-03", "--bundle", bundle)
    assert "max_difference: 1" in (bundle / "policy-1.yaml").read_text()
    assert run("verify", bundle).status == 0
