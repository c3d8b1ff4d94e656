"""Scenarios for `control_for` with estimated labels, and for the explanations of its alerts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

import kinds
from fairgauge.base.arrays import Floats, Ints
from fairgauge.counts.counts import Counts
from fairgauge.policy.alerts.backtest import backtest
from fairgauge.policy.evaluate.records import from_record
from fairgauge.policy.explain.explanation import Explanation, explain, searched_period
from history_in_memory import HistoryInMemory
from simulation import DECISIONS_AN_HOUR, HOUR, SHARES, START, Scenario

DAY, WEEK = 24 * HOUR, 168 * HOUR
_SCORES = np.arange(1, 20) / 20
_HURT = [1, 2, 3]
_TILTS = kinds.levels(_HURT, 1, 0)


class ScoredStrata:
    """Scored people in strata that differ in their scores, and in what a score means.

    Three groups lean towards the later strata, so their plain gap is far from the adjusted one.
    """

    def __init__(self, strata: int) -> None:
        place = np.linspace(0, 1, strata)
        self._tilts, self._meanings = 3 * place - 1.5, 0.6 + 1.2 * place
        shares = np.exp(np.outer(kinds.levels(_HURT, 1, -1), place))
        self._shares = shares / shares.sum(axis=1, keepdims=True)
        self._cells = [(*g, ("stratum", str(n))) for g in kinds.GROUPS for n in range(strata)]

    def _score_shares(self, tilt: Floats) -> Floats:
        shares = np.exp(tilt[..., None] * _SCORES - (_SCORES - 0.45) ** 2 / 0.1)
        return shares / shares.sum(axis=-1, keepdims=True)

    def people(self, random: Generator, bucket: Ints, group: Ints, level: Floats) -> Counts:
        """Draw and count some people. A higher level gives higher scores."""

        def drawn(shares: Floats) -> Ints:
            return (random.random((len(group), 1)) > shares.cumsum(axis=1)[:, :-1]).sum(axis=1)

        stratum = drawn(self._shares[group])
        score = _SCORES[drawn(self._score_shares(level + self._tilts[stratum]))]
        return Counts.from_columns(
            self._cells,
            cell=group * len(self._tilts) + stratum,
            bucket=bucket,
            score=score,
            decision=score >= 0.5,
            label=random.random(len(score)) < score ** self._meanings[stratum],
        )

    def true_gap(self) -> float:
        """The adjusted gap in false positive rates, of the 25% group against the largest."""
        scores = self._score_shares(_TILTS[:2, None] + self._tilts)
        negatives = scores * (1 - _SCORES ** self._meanings[:, None])
        sizes = SHARES[:2, None] * self._shares[:2] * negatives.sum(axis=-1)
        rates = negatives @ (_SCORES >= 0.5) / negatives.sum(axis=-1)
        return float(np.average(rates[1] - rates[0], weights=sizes.prod(0) / sizes.sum(0)))

    def scenario(self) -> Scenario:
        """A scenario in which the three groups that lean are on the limit."""
        rule = {
            "metric": "fpr",
            "control_for": ["stratum"],
            "estimate_labels": {"window": "30d", "delay": "7d"},
            "max_difference": round(self.true_gap(), 6),
        }
        return Scenario(rule, _TILTS, model={"bucket": "6h"}, people=self.people)


ESTIMATED = {f"estimated labels in {n} strata": ScoredStrata(n) for n in (3, 20)}

MIX_CHANGES, GAP_OPENS = START + 15 * DAY, START + 4 * WEEK
_ATTRIBUTES = {"channel": 2, "group": 2, "region": 3, "stratum": 3}
_CELLS = [
    tuple(zip(_ATTRIBUTES, map(str, values), strict=True))
    for values in np.ndindex(*_ATTRIBUTES.values())
]
_RATES = np.array([0.75, 0.5, 0.2])
_CONTROLLED = Scenario(
    {"min_ratio": 0.8, "reference": {"group": "0"}, "control_for": ["stratum"]},
    _RATES,
    model={"attributes": [*_ATTRIBUTES]},
)


def confounded_history(random: Generator, in_one_region: bool) -> Counts:
    """A group moves into worse strata, which the control explains. 13 days later it is harmed.

    The channel follows the stratum and does nothing by itself.
    """
    hours = np.arange(START, GAP_OPENS + 2 * WEEK, HOUR)
    bucket = hours.repeat(random.poisson(DECISIONS_AN_HOUR, len(hours)))
    group, size = (random.random(len(bucket)) < 0.35).astype(int), len(bucket)
    region, stratum = random.integers(3, size=(2, size))
    has_moved = (group == 1) & (bucket >= MIX_CHANGES) & (random.random(size) < 0.6)
    stratum[has_moved] = 2
    channel = (random.random(size) < 0.1 + 0.4 * stratum).astype(int)
    is_harmed = (group == 1) & (bucket >= GAP_OPENS)
    factor = np.where(region == 0, 0.05, 1) if in_one_region else 0.6
    chance = _RATES[stratum] * np.where(is_harmed, factor, 1)
    cell = np.ravel_multi_index([channel, group, region, stratum], [*_ATTRIBUTES.values()])
    decision = random.random(size) < chance
    return Counts.from_columns(_CELLS, cell=cell, bucket=bucket, decision=decision)


class Explained(NamedTuple):
    """An alert's explanation a day after it fired, and how far its start is from the true one."""

    explanation: Explanation
    hours_off: float


def explanations(in_one_region: bool, count: int, seed: int) -> Iterator[Explained]:
    random, file, models = np.random.default_rng(seed), _CONTROLLED.policy(), _CONTROLLED.models
    (rule,), model = file.policy.rules, models["m"]
    for _ in range(count):
        counts = confounded_history(random, in_one_region)
        alerts = backtest([file], models, {"m": counts}, GAP_OPENS, GAP_OPENS + 2 * WEEK)
        if alerts and (verdict := alerts[0].breach):
            period = searched_period(rule, model, from_record(verdict), alerts[0].started_at + DAY)
            explanation = explain(
                rule, model, HistoryInMemory(counts), from_record(verdict), period
            )
            yield Explained(explanation, abs((explanation.began or 0) - GAP_OPENS) / HOUR)
