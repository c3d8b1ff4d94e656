"""Findings have one order, whether they are built or still in their arrays."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairgauge.notify.gauges import assessment_samples
from fairgauge.policy.evaluate.describing import finding_of, findings_of
from fairgauge.policy.evaluate.finding import count_checks, share_past_limit
from fairgauge.policy.evaluate.ordering import VerdictIndex, urgency, worst_first
from policy.test_any_rule import judged, rows, rules
from support.verdicts import assessments, row

EXCEPTION = {"group": {"sex": "a"}, "until": "2100-01-01", "reason": "known"}
handling = st.fixed_dictionaries(
    {}, optional={"severity": st.just("info"), "exceptions": st.just([EXCEPTION])}
)


def in_array_order(found):
    index = VerdictIndex(found)
    with np.errstate(divide="raise", invalid="raise"):
        return [finding_of(index.verdict(position)) for position in index.worst_first]


@settings(max_examples=200)
@given(rules, handling, st.lists(rows, max_size=14), st.integers(0, 60))
def test_arrays_give_the_order_of_findings_and_no_limit_on_series_loses_one(
    rule, handling, counts, most
):
    found = judged(rule | handling, counts)
    findings, index, ordered = findings_of(found), VerdictIndex(found), in_array_order(found)
    assert sorted(map(repr, ordered)) == sorted(map(repr, findings))
    assert [*map(urgency, ordered)] == sorted(map(urgency, findings))
    assert index.count_checks(index.worst_first) == count_checks(findings)
    assert index.is_unsure.sum() == sum(finding.is_unsure for finding in findings)
    statuses = Counter(finding.status for finding in findings)

    samples = [*assessment_samples(*found, most=most)]
    assert sum(name not in ("limit", "checks", "verdicts_left_out") for name, *_ in samples) <= most
    served = Counter()
    for name, labels, value in samples:
        if name in ("verdict", "verdicts_left_out"):
            served[labels[-1]] += value
    assert served == statuses if found[0].rule.limits else served.keys() <= {"reported"}


def rates(**selected_by_sex):
    return [row(selected, 1000, sex=sex) for sex, selected in selected_by_sex.items()]


def test_the_order_is_status_then_severity_then_exceptions_then_the_share_past_the_limit():
    def rule(name, severity, selected, **keys):
        limit = keys if "max_difference" in keys else {"min_ratio": 0.8, **keys}
        return assessments({"name": name, "severity": severity, **limit}, *rates(a=selected, b=500))

    expected = {
        "critical": rule("critical", "critical", 390),
        "excepted": rule("excepted", "critical", 10, exceptions=[EXCEPTION]),
        "twice its gap": rule("twice its gap", "warning", 480, max_difference=0.01),
        "ratio of 0.2": rule("ratio of 0.2", "warning", 100),
        "wide gap": rule("wide gap", "warning", 100, max_difference=0.39),
        "info": rule("info", "info", 10),
        "watch": rule("watch", "critical", 395, evidence="significant"),
        "ok": rule("ok", "critical", 490),
    }
    found = [assessment for name in sorted(expected) for assessment in expected[name]]
    for ordered in (worst_first(findings_of(found)), in_array_order(found)):
        checks = ordered[: len(expected)]
        assert [finding.rule for finding in checks] == [*expected]
        assert all(finding.is_own_reference for finding in ordered[len(expected) :])


def test_an_exception_that_has_run_out_covers_nobody():
    rule = {"min_ratio": 0.8, "exceptions": [EXCEPTION | {"until": "2020-01-01"}]}
    assert not any(f.excepted for f in findings_of(assessments(rule, *rates(a=10, b=500))))


@pytest.mark.parametrize(
    ("figure", "compared", "allowed", "share"),
    [
        (0.2, "ratio", (0.8, 1.25), 0.75),
        (5, "ratio", (0.8, 1.25), 0.75),
        (None, "ratio", (0.8, 1.25), 1),
        (-170, "difference", (-100, 100), 0.7),
        (0.45, "value", (0.5, None), 0.1),
        (50, "difference", (None, 100), -0.5),
    ],
)
def test_a_figure_is_past_its_limit_by_a_share_of_it(figure, compared, allowed, share):
    assert share_past_limit(figure, compared, allowed) == pytest.approx(share)


def test_a_reference_is_a_check_only_under_a_limit_that_it_could_fail():
    def checks(rule):
        return count_checks(findings_of(assessments(rule, *rates(a=490, b=500))))["ok"]

    assert checks({"min_ratio": 0.8}) == 1
    assert checks({"min_ratio": 0.8, "min": 0.1}) == 2
    assert checks({}) == 0
