"""Ranking verdicts as arrays agrees with building every one of them."""

import math
from collections import Counter
from itertools import pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fairgauge.notify.gauges import assessment_samples
from fairgauge.policy.evaluate.evaluator import all_verdicts
from fairgauge.policy.evaluate.ranking import Ranking
from fairgauge.policy.evaluate.verdict import WORST_FIRST
from fairgauge.policy.evaluate.wording import describe
from policy.test_any_rule import judged, rows, rules
from support.verdicts import assessments, row


@settings(max_examples=200)
@given(rules, st.lists(rows, max_size=14), st.integers(0, 60))
def test_no_verdict_is_lost_by_ranking_or_by_a_limit_on_series(rule, counts, most):
    found = judged(rule, counts)
    verdicts = all_verdicts(found)
    ranking = Ranking(found)
    with np.errstate(divide="raise", invalid="raise"):
        ranked = [ranking.verdict(index) for index in ranking.worst_first]
    assert sorted(map(str, map(describe, ranked))) == sorted(map(str, map(describe, verdicts)))
    statuses = Counter(verdict.status for verdict in verdicts)
    assert +Counter(ranking.counts(ranking.worst_first)) == statuses
    assert all(a <= b for a, b in pairwise(WORST_FIRST.index(v.status) for v in ranked))

    samples = [*assessment_samples(*found, most=most)]
    assert sum(name not in ("limit", "verdicts_left_out") for name, _, _ in samples) <= most
    served = Counter()
    for name, labels, value in samples:
        if name in ("verdict", "verdicts_left_out"):
            served[labels[-1]] += value
    assert served == statuses if found[0].rule.limits else served.keys() <= {"reported"}


def test_a_ratio_is_ranked_as_a_ratio():
    counts = [
        row(tp=selected, tn=1000 - selected, sex=sex, race=race)
        for race, rates in {"wide": (500, 900), "narrow": (10, 100), "ok": (90, 100)}.items()
        for sex, selected in zip("FM", rates, strict=True)
    ]
    ranking = Ranking(assessments({"min_ratio": 0.8, "each": ["race"]}, *counts))
    worst = [ranking.verdict(index) for index in ranking.worst_first[:3]]
    assert [verdict.segment["race"] for verdict in worst] == ["narrow", "wide", "ok"]
    assert math.isclose(worst[0].figure, 0.1)
