"""What is said of gaps under a control."""

import re

import numpy as np
import pytest

from fairgauge.policy.evaluate.describing import findings_of
from fairgauge.policy.evaluate.sentences import gap_sentence
from support.verdicts import assessments, row

CONTROLLED = {"control_for": ["race"], "reference": {"sex": "M"}}


def finding_for_women(rule, *counts):
    findings = findings_of(assessments(rule, *counts))
    return next(finding for finding in findings if finding.group == {"sex": "F"})


def unevenly_spread(women_selected):
    """Most women are in the stratum where few are selected."""
    return [
        row(women_selected[0], 900, sex="F", race="low"),
        row(women_selected[1], 100, sex="F", race="high"),
        row(20, 100, sex="M", race="low"),
        row(720, 900, sex="M", race="high"),
    ]


def test_a_gap_that_the_control_explains_is_said_in_words():
    finding = finding_for_women(CONTROLLED | {"min_ratio": 0.8}, *unevenly_spread((180, 80)))
    assert (finding.status, finding.explained_by_control) == ("ok", "ratio")
    assert "Without that control, the ratio was 0.35, which is past the limit." in finding.summary
    assert "was 26.0%, against 74.0% for the M group" in gap_sentence(finding)
    assert "among people with the same race, it was 50.0% against 50.0%" in gap_sentence(finding)
    for text in (finding.summary, gap_sentence(finding)):
        assert "The control explains the gap" in text


def test_too_few_people_to_be_sure_are_too_few_to_say_that_the_control_explains_a_gap():
    finding = finding_for_women(CONTROLLED | {"min_ratio": 0.95}, *unevenly_spread((180, 80)))
    assert finding.is_unsure
    for text in (finding.summary, gap_sentence(finding)):
        assert "The control may explain the gap" in text


def test_a_second_limit_that_only_the_control_keeps_is_the_one_that_is_named():
    rule = CONTROLLED | {"min_ratio": 0.3, "max_difference": 0.1}
    finding = finding_for_women(rule, *unevenly_spread((180, 80)))
    assert "Without that control, the gap was -0.48, which is past the limit." in finding.summary


@pytest.mark.parametrize(("limit", "selected"), [(0.8, (90, 40)), (0.3, (180, 80))])
def test_a_gap_that_remains_or_never_was_is_not_explained(limit, selected):
    finding = finding_for_women(CONTROLLED | {"min_ratio": limit}, *unevenly_spread(selected))
    assert finding.explained_by_control is None
    for text in (finding.summary, gap_sentence(finding)):
        assert "explains" not in text


@pytest.mark.parametrize("seed", range(20))
def test_the_two_figures_under_a_control_give_the_gap_and_the_ratio_beside_them(seed):
    generator = np.random.default_rng(seed)
    counts = unevenly_spread((generator.integers(1, 150), generator.integers(1, 70)))
    by_gap = finding_for_women(CONTROLLED | {"max_difference": 0.01}, *counts).summary
    gap, women, men = re.search(r"was (\S+) below .*\((\S+) against (\S+),", by_gap).groups()
    assert f"{float(men) - float(women):.{len(gap) - 2}f}" == gap
    by_ratio = finding_for_women(CONTROLLED | {"min_ratio": 0.99}, *counts).summary
    ratio, women, men = re.search(r"at (\S+) times .*\((\S+) against (\S+),", by_ratio).groups()
    assert f"{float(women) / float(men):.{len(ratio) - 2}f}" == ratio
    assert "These figures are like for like" in by_gap
