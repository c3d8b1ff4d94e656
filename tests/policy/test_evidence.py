"""Significance, spans, the budget, recovery and drift."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from scipy.stats import binom, binomtest

from fairgauge.base.times import HOUR, duration_in_brief, duration_in_words
from fairgauge.measure.contrast import exceeds, z_score
from fairgauge.measure.intervals import ratio_interval, sum_interval
from fairgauge.measure.rates import Rate
from fairgauge.policy.evaluate.judgement import Signal
from support.verdicts import assessments, judge, row, statuses

SURE = {"evidence": "significant"}
RATIO = SURE | {"min_ratio": 0.8}
samples = st.integers(1, 3000).flatmap(
    lambda n: st.tuples(st.one_of(st.sampled_from([0, 1, n]), st.integers(0, n)), st.just(n))
)


def sample(hits, size):
    return Rate(np.array([hits]), np.array([size]))


def searched_z(group, other, weight, bound):
    """The z of `weight * other - group > bound`, by searching the likelihood directly."""
    (x1, n1), (x2, n2) = group, other

    def loss(p2):
        return -binom.logpmf(x1, n1, weight * p2 - bound) - binom.logpmf(x2, n2, p2)

    best = minimize_scalar(
        loss, bounds=(bound / weight, 1), method="bounded", options={"xatol": 1e-13}
    )
    p2, p1 = best.x, weight * best.x - bound
    excess = weight * x2 / n2 - x1 / n1 - bound
    variance = (p1 * (1 - p1) / n1 + weight**2 * p2 * (1 - p2) / n2) * (n1 + n2) / (n1 + n2 - 1)
    deviance = 2 * (best.fun + binom.logpmf(x1, n1, x1 / n1) + binom.logpmf(x2, n2, x2 / n2))
    return min(excess / variance**0.5, np.sign(excess) * max(deviance, 0) ** 0.5)


@given(samples, samples, st.sampled_from([(0.8, 0), (0.5, 0), (1, 0.05), (1, 0.3)]))
def test_z_agrees_with_a_direct_search_of_the_likelihood(group, other, limit):
    weight, bound = limit
    (z,) = z_score([(-1, sample(*group)), (weight, sample(*other))], bound)
    assert z == pytest.approx(searched_z(group, other, weight, bound), abs=0.02)


@given(samples, samples, st.fractions(0, 1, max_denominator=20))
def test_the_plain_comparison_agrees_with_fractions(group, other, ratio):
    terms = [(Fraction(-1), sample(*group)), (ratio, sample(*other))]
    assert exceeds(terms, Fraction(0))[0] == (Fraction(*group) < ratio * Fraction(*other))


def test_intervals_match_scipy_and_newcombes_worked_example():
    expected = binomtest(81, 263).proportion_ci(method="wilson")
    assert np.ravel(sample(81, 263).bounds()) == pytest.approx(expected)
    first, second = Rate(np.int64(56), np.int64(70)), Rate(np.int64(48), np.int64(80))
    assert sum_interval([(1, first), (-1, second)]) == pytest.approx((0.0524, 0.3339), abs=1e-4)
    low, high = ratio_interval(first, second)
    assert sum_interval([(1, first), (-low, second)])[0] == pytest.approx(0)
    assert sum_interval([(1, first), (-high, second)])[1] == pytest.approx(0)


@pytest.mark.parametrize("reference", ["largest", "overall"])
@pytest.mark.parametrize("limit", ["min_ratio", "max_difference"])
def test_intervals_hold_the_truth_95_times_in_100(reference, limit):
    random, runs = np.random.default_rng(3), 1500
    rows = [
        row(int(random.binomial(size, rate)), size, sex=sex, race=str(run))
        for run in range(runs)
        for sex, size, rate in (("F", 200, 0.3), ("M", 300, 0.5))
    ]
    other = 0.42 if reference == "overall" else 0.5
    truth = 0.3 / other if limit == "min_ratio" else 0.3 - other
    found = judge({limit: 0.8, "reference": reference, "each": ["race"]}, *rows)
    intervals = [found[f"{run} F"]["interval"] for run in range(runs)]
    assert 0.93 < np.mean([low <= truth <= high for low, high in intervals]) < 0.97


@pytest.mark.parametrize(("groups", "critical"), [(6, 4.42), (48, 5.27)])
def test_the_budget_sets_the_bar(groups, critical):
    found = judge(RATIO, *(row(40, 100, sex=str(n)) for n in range(groups)))
    assert found["0"]["critical_z"] == pytest.approx(critical, abs=0.005)


@pytest.mark.parametrize(
    "limit",
    [
        {"min_ratio": 0.8},
        {"min_ratio": 0.8, "reference": "largest"},
        {"min_ratio": 0.8, "reference": "overall"},
        {"min_ratio": 0.8, "reference": {"sex": "M"}},
        {"max_difference": 0.05},
        {"max_difference": 0.05, "reference": "overall"},
        {"min": 0.35},
        {"metric": "selection_rate", "min": 0.35, "max": 0.9},
    ],
)
def test_the_same_rates_are_a_watch_among_few_and_a_breach_among_many(limit):
    for scale, status in ((1, "watch"), (100, "breach")):
        rows = row(14 * scale, 50 * scale, sex="F"), row(50 * scale, 100 * scale, sex="M")
        assert statuses(SURE | limit, *rows)["F"] == status


@pytest.mark.parametrize(
    ("hours", "words", "brief"),
    [
        (42, "42 hours", "42h"),
        (97, "4 days and 1 hour", "4d1h"),
        (1095, "45 days and 15 hours", "45d15h"),
        (8760, "365 days", "365d"),
    ],
)
def test_a_span_of_many_hours_is_told_in_days(hours, words, brief):
    assert (duration_in_words(hours * HOUR), duration_in_brief(hours * HOUR)) == (words, brief)


def test_a_sharp_change_is_carried_by_a_short_span():
    rows = [
        row(1400, 3500, sex="Female", hours_ago=21),
        row(2520, 6300, sex="Male", hours_ago=21),
        row(124, 500, sex="Female", hours_ago=20),
        row(460, 900, sex="Male", hours_ago=20),
    ]
    found = judge(RATIO, *rows)["Female"]
    assert (found["status"], found["span"], found["size"]) == ("breach", "21h", 500)
    assert found["summary"] == (
        "The Female group (sex) was selected at 0.49 times the rate of the Male group in the last "
        "21 hours (124 of 500 against 460 of 900); policy hiring-fairness 2026.1 requires 0.80."
    )
    assert statuses(RATIO | {"evidence": "observed"}, *rows)["Female"] == "ok"
    assert statuses(RATIO | {"min_group_size": 501}, *rows)["Female"] == "ok"


def test_a_lucky_small_group_does_not_hide_a_sure_gap():
    rows = row(1000, 4000, sex="F"), row(1600, 4000, sex="M"), row(13, 30, sex="X")
    found = judge(RATIO, *rows)
    assert (found["F"]["status"], found["F"]["reference"]) == ("breach", {"sex": "M"})
    assert found["M"]["reference"] == {"sex": "X"}


@given(st.lists(samples, min_size=2, max_size=5))
def test_skipping_hopeless_pairs_changes_no_verdict(groups):
    rows = [row(*counts, sex=str(n)) for n, counts in enumerate(groups)]
    (assessment,) = assessments(RATIO | {"min_group_size": 1, "false_alerts_per_year": 365}, *rows)
    for verdict, own in zip(assessment.verdicts(), groups, strict=True):
        z = max(z_score([(-1, sample(*own)), (0.8, sample(*other))], 0)[0] for other in groups)
        assert (verdict.status == "breach") == (z > verdict.critical_z)


@pytest.mark.parametrize(
    ("rows", "signal"),
    [
        ([row(325, 1000, sex="F")], Signal.NOT_BREACHED),
        ([row(350, 1000, sex="F")], Signal.RECOVERED),
        ([row(350, 1000, sex="F"), row(14, 30, sex="X")], Signal.RECOVERED),
        (
            [
                row(400, 1000, sex="F"),
                row(20, 100, sex="F", hours_ago=1),
                row(45, 100, sex="M", hours_ago=1),
            ],
            Signal.NOT_BREACHED,
        ),
    ],
)
def test_recovery_needs_a_margin_against_the_surest_reference(rows, signal):
    (assessment,) = assessments(RATIO, *rows, row(400, 1000, sex="M"))
    assert assessment.signals[0, 0, 0] == signal


DRIFT = {"baseline": "30d", "max_change": 0.05}


def periods(before, now):
    return [
        row(selected, 5000, sex=sex, hours_ago=hours)
        for hours, pair in ((400, before), (100, now))
        for sex, selected in zip("FM", pair, strict=True)
    ]


@pytest.mark.parametrize("evidence", ["observed", "significant"])
@pytest.mark.parametrize(
    ("before", "now", "both", "adverse"),
    [
        ((1000, 2000), (1000, 2000), "ok", "ok"),
        ((1000, 2000), (2000, 3000), "ok", "ok"),
        ((2000, 2000), (1750, 2000), "ok", "ok"),
        ((2010, 2000), (1000, 2000), "breach", "breach"),
        ((1000, 2000), (2010, 2000), "breach", "ok"),
    ],
)
def test_drift_is_a_change_in_the_gap(before, now, both, adverse, evidence):
    for direction, status in (("both", both), ("adverse", adverse)):
        rule = DRIFT | {"evidence": evidence, "direction": direction}
        assert statuses(rule, *periods(before, now)) == {"F": status, "M": "ok"}


def test_drift_says_what_moved_from_what_to_what():
    rows = periods((1900, 2000), (1000, 2000))
    assert judge(SURE | DRIFT, *rows)["F"]["summary"] == (
        "The gap in favourable rate from the M group to the F group (sex) moved by 0.18, from "
        "-0.020 in the 30 days before the window (1,900 of 5,000 against 2,000 of 5,000) to -0.200 "
        "in the last 7 days (1,000 of 5,000 against 2,000 of 5,000); policy hiring-fairness 2026.1 "
        "allows a change of 0.05."
    )
    value = judge(SURE | DRIFT | {"by": None}, *rows)[""]
    assert (value["status"], value["baseline"]["value"], value["value"]) == ("breach", 0.39, 0.3)
    overall = judge(SURE | DRIFT | {"reference": "overall"}, *rows)
    assert [(v["status"], v["change"]) for v in overall.values()] == [
        ("breach", -0.09),
        ("breach", 0.09),
    ]


def test_a_window_never_overlaps_its_fixed_baseline():
    rule = {"by": None, "max_change": 0.05, "baseline": {"from": "2026-02-01", "to": "2026-03-01"}}
    found = judge(rule, row(10, 100, hours_ago=100), row(50, 100, hours_ago=1))[""]
    assert (found["from"], found["change"]) == ("2026-03-01T00:00:00Z", 0.4)
    rule["baseline"]["to"] = "2026-04-01"
    assert "baseline" in judge(rule, row(10, 100))[""]["reason"]


def test_a_group_that_vanishes_has_lost_its_share():
    rows = (
        row(0, 300, sex="F", hours_ago=400),
        row(0, 700, sex="M", hours_ago=400),
        row(0, 900, sex="M"),
    )
    found = judge(SURE | DRIFT | {"metric": "group_share", "direction": "adverse"}, *rows)
    assert [(v["status"], v["change"]) for v in found.values()] == [("breach", -0.3), ("ok", 0.3)]


def test_score_distributions_compare_by_total_variation():
    usual, higher = {300: 500, 550: 3000, 700: 1500}, {550: 2000, 700: 2500, 820: 500}
    rows = [row(0, 5000, sex=sex, scores=usual, hours_ago=400) for sex in "FM"]
    rows += [row(0, 5000, sex="F", scores=higher), row(0, 5000, sex="M", scores=usual)]
    found = judge(SURE | DRIFT | {"metric": "score_distribution"}, *rows, row(0, 99, sex="X"))
    assert [(v["status"], v["value"]) for v in found.values()] == [
        ("breach", pytest.approx(0.3, abs=0.001)),
        ("ok", 0),
        ("unknown", None),
    ]
    assert "middle half was 550 to 710" in found["F"]["summary"]
