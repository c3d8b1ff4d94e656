"""Whatever the rule and the counts, the evaluator's answers hang together."""

import json

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from fairgauge.base.errors import InputError
from fairgauge.measure.metrics import RATES
from fairgauge.notify.gauges import assessment_samples
from fairgauge.policy.alerts.lifecycle import advance
from fairgauge.policy.evaluate.describing import describe, findings_of
from fairgauge.policy.evaluate.evaluator import all_verdicts
from fairgauge.policy.evaluate.records import from_record
from fairgauge.report.blocks import blocks
from fairgauge.report.pages import gap_charts, overview
from support.project import NOW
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


@settings(max_examples=500)
@given(rules, st.lists(rows, max_size=14))
def test_verdicts_agree_with_their_own_figures_and_their_alerts(rule, counts):
    with np.errstate(divide="raise", invalid="raise"):
        found = judged(rule, counts)
        verdicts = [describe(verdict) for verdict in all_verdicts(found)]
    json.dumps(verdicts, allow_nan=False)
    assert verdicts
    for verdict in verdicts:
        assert (verdict["status"] == "unknown") == bool(verdict["reason"])
        if verdict["status"] in ("breach", "watch"):
            assert from_record(verdict).past_limit > 0
        elif verdict["status"] == "ok" and verdict["limits"] and "direction" not in rule:
            assert from_record(verdict).past_limit < 1e-9
        if verdict["interval"] and (figure := verdict[verdict["compared"]]) is not None:
            low, high = verdict["interval"]
            assert low - 1e-9 <= figure <= (np.inf if high is None else high + 1e-9)

    fired = [a.key for a in advance({}, found, np.array([NOW]), live=True) if a.state == "firing"]
    breached = [v for v in verdicts if v["status"] == "breach"]
    assert {key.segment + key.group for key in fired} == {
        tuple((v["segment"] | v["group"]).items()) for v in breached
    }
    gauges = [sample for each in found for sample in assessment_samples(each)]
    assert sum(name == "verdict" and labels[-1] == "breach" for name, labels, _ in gauges) == len(
        breached
    )


@settings(max_examples=25)
@given(rules, st.lists(rows, min_size=6, max_size=14))
def test_any_verdicts_can_be_drawn(rule, counts):
    findings = findings_of(judged(rule, counts))
    for chart in overview(findings) + [c for block in blocks(findings) for c in gap_charts(block)]:
        assert "</svg>" in chart._repr_svg_()
