"""Whatever the rule and the counts, the evaluator's answers hang together."""

import json
from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from fairgauge.base.errors import InputError
from fairgauge.measure.metrics import RATES
from fairgauge.notify.gauges import assessment_samples
from fairgauge.policy.alerts.lifecycle import advance
from fairgauge.policy.evaluate.describing import describe, findings_of
from fairgauge.policy.evaluate.evaluator import Evaluator, all_verdicts, evaluate
from fairgauge.policy.evaluate.records import from_record
from fairgauge.report.blocks import blocks
from fairgauge.report.pages import gap_charts, overview
from support import by_hand
from support.populations import END, populations
from support.project import DAY, NOW
from support.verdicts import assessments, row

LIMITS = [
    {},
    {"min_ratio": 0.8},
    {"max_difference": 0.1},
    {"min": 0.3, "max": 0.7},
    {"min_ratio": 0.5, "min": 0.2},
    {"baseline": "10d", "max_change": 0.1},
]
rules = st.builds(
    dict.__or__,
    st.sampled_from(LIMITS),
    st.fixed_dictionaries(
        {
            "metric": st.sampled_from([*RATES, "equalized_odds", "score_distribution"]),
            "by": st.sampled_from([["sex"], ["sex"], ["race", ["sex", "race"]], None]),
            "evidence": st.sampled_from(["observed", "significant"]),
            "min_group_size": st.sampled_from([0, 30]),
            "min_label_coverage": st.sampled_from([0, 0.9]),
        },
        optional={
            "reference": st.sampled_from(["lowest", "largest", "overall", {"sex": "a"}]),
            "direction": st.just("adverse"),
            "each": st.just(["model_version"]),
            "min_group_share": st.just(0.2),
        },
    ),
)
count, value = st.sampled_from([0, 0, 1, 40, 3000]), st.sampled_from(["a", "b", "c", "(overflow)"])
rows = st.builds(
    row,
    size=st.sampled_from([0, 0, 50]),
    tp=count, fp=count, tn=count, fn=count, sex=value, race=value,
    model_version=st.sampled_from(["1", "1", "2"]),
    hours_ago=st.sampled_from([1, 100, 300]),
    scores=st.dictionaries(st.sampled_from([0.1, 0.5, 700]), count),
)  # fmt: skip


def judged(rule, counts):
    try:
        return assessments(rule, *counts)
    except InputError:
        return assume(False)


def checked_verdicts(assessed, now):
    """The verdicts, once they are seen to agree with their figures, their alerts and the gauges."""
    assert [assessment.failure for assessment in assessed] == [None] * len(assessed)
    verdicts = [describe(verdict) for verdict in all_verdicts(assessed)]
    json.dumps(verdicts, allow_nan=False)
    assert verdicts
    for verdict in verdicts:
        assert (verdict["status"] == "unknown") == bool(verdict["reason"])
        if verdict["status"] in ("breach", "watch"):
            assert from_record(verdict).past_limit > 0
        elif verdict["status"] == "ok" and verdict["limits"]:
            assert assessed[0].rule.direction == "adverse" or from_record(verdict).past_limit < 1e-9
        if verdict["interval"] and (figure := verdict[verdict["compared"]]) is not None:
            low, high = verdict["interval"]
            assert low - 1e-9 <= figure <= (np.inf if high is None else high + 1e-9)

    alerts = advance({}, assessed, np.array([now]), live=True)
    fired = {alert.key.segment + alert.key.group for alert in alerts if alert.state == "firing"}
    breached = [verdict for verdict in verdicts if verdict["status"] == "breach"]
    assert fired == {tuple((v["segment"] | v["group"]).items()) for v in breached}
    gauges = [sample for assessment in assessed for sample in assessment_samples(assessment)]
    assert sum(name == "verdict" and "breach" in labels for name, labels, _ in gauges) == len(
        breached
    )
    return verdicts


@settings(max_examples=500)
@given(rules, st.lists(rows, max_size=14))
def test_verdicts_agree_with_their_own_figures_and_their_alerts(rule, counts):
    with np.errstate(divide="raise", invalid="raise"):
        checked_verdicts(judged(rule, counts), NOW)


@settings(max_examples=25)
@given(rules, st.lists(rows, min_size=6, max_size=14))
def test_any_verdicts_can_be_drawn(rule, counts):
    findings = findings_of(judged(rule, counts))
    for chart in overview(findings) + [c for block in blocks(findings) for c in gap_charts(block)]:
        assert "</svg>" in chart._repr_svg_()


every_measurement = pytest.mark.parametrize(
    "measurement",
    [*product(("rate", "mean", "class", "estimated"), ("", "control"), ("", "probability"))],
    ids=lambda words: " ".join(words).strip(),
)


def assert_figures_follow_by_hand(population, verdict):
    """The group's and the reference's, in the span that is shown and in any baseline."""
    races = verdict["group"]["race"], verdict["reference"]["race"]
    for figures in filter(None, [verdict, verdict["baseline"]]):
        rows = population.between(figures["from"], figures["to"])
        expected = by_hand.pair(rows, population.rule, *races)
        assert (figures["value"], figures["reference_value"]) == pytest.approx(expected, abs=1e-4)


def assert_enough_people(population, verdict):
    """Each side has `min_group_size`, counting only those who can be compared."""
    rule, rows = population.rule, population.between(verdict["from"], verdict["to"])
    races = verdict["group"]["race"], verdict["reference"]["race"]
    parts = [part for _, part in rows.groupby("grade")] if "control_for" in rule else [rows]
    strata = [by_hand.of_groups(part, rule) for part in parts]
    for race in races:
        shared = sum(figures[race].size for figures in strata if {*races} <= {*figures})
        assert shared > rule["min_group_size"] - 0.01


@every_measurement
def test_any_measurement_gives_the_figures_that_follow_by_hand_and_no_ok_to_too_few(measurement):
    statuses = Counter()
    # Least squares on estimated labels has no plain counterpart; only its agreements are checked.
    has_counterpart = not {"estimated", "probability"} <= {*measurement}

    @settings(max_examples=14, phases=[Phase.generate])
    @given(populations(*measurement))
    def check(population):
        models, counts = {"m": population.model}, {"m": population.counts}
        with np.errstate(divide="raise", invalid="raise"):
            verdicts = checked_verdicts(evaluate([population.policy()], models, counts, END), END)
        for verdict in verdicts:
            if verdict["status"] != "unknown" and verdict["reference"] != verdict["group"]:
                statuses[verdict["status"]] += 1
                if has_counterpart:
                    assert_figures_follow_by_hand(population, verdict)
                    assert_enough_people(population, verdict)

    check()
    assert statuses["ok"] and statuses.total() >= 8, "too little was judged to show anything"


def records_at(assessment, time):
    return [describe(verdict) for verdict in assessment.verdicts(time)]


def assert_same_records(first, second):
    """The same but for rounding, since sums of floats depend on the shape of their arrays."""

    def rounded(records):
        return json.loads(json.dumps(records), parse_float=lambda text: round(float(text), 7))

    assert rounded(first) == rounded(second)


@every_measurement
@settings(max_examples=3, phases=[Phase.generate])
@given(st.data())
def test_many_times_and_many_models_at_once_give_what_each_gives_alone(measurement, data):
    population, other = (data.draw(populations(*measurement)) for _ in range(2))
    counts, model = {"m": population.counts, "other": other.counts}, population.model
    times = END + DAY * np.array([-5.0, 0, 3])

    def assessed(policy, names, times):
        evaluator = Evaluator(dict.fromkeys(names, model), counts, times)
        return evaluator.assess(policy, policy.rules[0])

    (together,) = assessed(population.policy(), ["m"], times)
    for index in range(len(times)):
        (alone,) = assessed(population.policy(), ["m"], times[[index]])
        assert_same_records(records_at(together, index), records_at(alone, 0))
        assert together.signals[index].tolist() == alone.signals[0].tolist()

    plain = population.policy(evidence="observed")  # Models share a budget of false alerts.
    for name, stacked in zip(counts, assessed(plain, counts, times[[1]]), strict=True):
        (alone,) = assessed(plain, [name], times[[1]])
        assert_same_records(records_at(stacked, 0), records_at(alone, 0))
