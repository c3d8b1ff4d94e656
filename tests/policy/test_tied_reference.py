"""Equally large groups give one reference for every metric, and the tie is named."""

import pandas as pd
import pytest

import fairgauge
from fairgauge.config.model import Model
from fairgauge.policy.evaluate.evaluator import assess_once
from fairgauge.report.old_formats import OLD_CIRCUMSTANCES
from support.verdicts import assessments, counts_of, judge, row

TIE = "The groups A and B (sex) are tied as the largest; A is the reference."
# A has more negative labels and B more positive ones, so their denominators differ both ways.
OUTCOMES = {"A": {"tn": 20, "fn": 10, "tp": 10}, "B": {"tn": 10, "fn": 10, "tp": 20}}


@pytest.mark.parametrize("metric", ["selection_rate", "tpr", "fpr", "precision", "npv"])
def test_a_rule_takes_the_first_of_the_largest_groups(metric):
    rule = {"metric": metric, "reference": "largest", "min_ratio": 0.8, "min_group_size": 5}
    rows = [row(sex=sex, **OUTCOMES[sex]) for sex in "BA"]
    for verdict in judge(rule, *rows).values():
        assert verdict["reference"] == {"sex": "A"}
        assert verdict["summary"].endswith(TIE)
    untied = judge(rule, *rows, row(sex="B", tn=1))["A"]
    assert untied["reference"] == {"sex": "B"}
    assert "tied" not in untied["summary"]


def test_the_findings_of_a_format_1_bundle_keep_the_reference_that_they_had():
    rows = [row(sex=sex, **OUTCOMES[sex]) for sex in "AB"]
    (found,) = assessments({"metric": "tpr", "reference": "largest", "min_group_size": 5}, *rows)
    then = OLD_CIRCUMSTANCES[1]
    (old,) = assess_once(
        found.policy, found.rule, "m", Model(), counts_of(rows), circumstances=then
    )
    assert [verdict.shown.reference for verdict in old.verdicts()] == [{"sex": "B"}] * 2


def test_an_audit_keeps_one_reference_and_names_the_tie():
    meaning = {"tn": (0, 0), "fn": (0, 1), "tp": (1, 1)}
    frame = pd.DataFrame(
        [
            (sex, *meaning[name])
            for sex in "BA"
            for name, n in OUTCOMES[sex].items()
            for _ in range(n)
        ],
        columns=["sex", "decision", "label"],
    )
    result = fairgauge.audit(frame, attributes=["sex"], min_group_size=5)
    assert set(result.verdicts["reference"].dropna()) == {"A"}
    assert TIE in result.notes
    assert TIE not in fairgauge.audit(frame, attributes=["sex"], reference="highest").notes
    assert TIE not in fairgauge.audit(frame, attributes=["sex"], min_group_size=41).notes
