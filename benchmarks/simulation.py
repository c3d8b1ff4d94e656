"""Seeded traffic, and three ways of alerting on it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import yaml

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.counts.decisions import MISSING
from fairgauge.counts.families import COLUMNS
from fairgauge.measure.intervals import Z_95
from fairgauge.policy.alerts.backtest import assess_in_runs, backtest, evaluation_times
from fairgauge.policy.evaluate.comparison import Comparison
from fairgauge.policy.evaluate.judgement import Signal
from fairgauge.policy.spec.versions import PolicyFile

HOUR = 3600
HOURS_A_YEAR = 8760
START = 946_684_800  # 2000-01-01
WARM_UP_HOURS = 40 * 24
DECISIONS_AN_HOUR = 100
BASE_RATE = 0.4
SHARES = np.array([0.45, 0.25, 0.15, 0.08, 0.05, 0.02])
Settings = dict[str, Any]
"""Keys of a rule or a model, as a user would write them."""
People = Callable[[np.random.Generator, Ints, Ints, Floats], Counts]
"""Counts some people, given each one's bucket and group, and that group's level at the time."""
_SCORE_SHAPE = np.exp(-(((np.arange(20) - 8) / 5) ** 2))


@dataclass(frozen=True)
class Scenario:
    """A rule, a model, and the traffic on which they are tried."""

    rule: Settings
    rates: Floats
    """The selection rates, by group or by hour and group."""
    shares: Floats = field(default_factory=lambda: SHARES)
    daily_swing: float = 0
    """How far the traffic rises by day and falls by night, as a share of its mean."""
    model: Settings = field(default_factory=dict)
    people: People | None = None
    """Draws the traffic person by person, and takes the `rates` as its levels."""
    decisions_an_hour: float = DECISIONS_AN_HOUR

    @property
    def models(self) -> dict[str, Model]:
        usual = {"attributes": ["group", "stratum"], "favourable": "positive"}
        return {"m": Model.model_validate(usual | self.model)}

    def policy(self, **changes: Any) -> PolicyFile:
        rule = {"name": "r", "model": "m", "metric": "favourable_rate", "by": ["group"]}
        rule |= {"window": "7d", "unknown_for": "never", **self.rule, **changes}
        policy = {"schema": 1, "policy": "p", "version": 1, "rules": [rule]}
        return PolicyFile.parse(yaml.safe_dump(policy), "simulation")

    def traffic(self, hours: int, seed: int) -> Counts:
        """Poisson arrivals from START, for the warm-up and then so many hours."""
        random, hour = np.random.default_rng(seed), np.arange(WARM_UP_HOURS + hours)
        busy = self.decisions_an_hour * (1 + self.daily_swing * np.sin(2 * np.pi * hour / 24))
        size = random.poisson(busy[:, None] * self.shares)
        if self.people:
            return _drawn(self.people, random, size, np.broadcast_to(self.rates, size.shape))
        selected = random.binomial(size, self.rates)
        at, group = np.nonzero(size)
        rows = np.zeros((len(at), len(COLUMNS["outcomes"])), np.int64)
        rows[:, 0], rows[:, 1] = START + at * HOUR, group
        rows[:, 4], rows[:, 7] = (size - selected)[at, group], selected[at, group]
        cells = [(("group", f"{n:02}"),) for n in range(len(self.shares))]
        if self.rule.get("metric") != "score_distribution":
            return Counts(cells, rows)
        histogram = random.multinomial(size[at, group], _SCORE_SHAPE / _SCORE_SHAPE.sum())
        row, bin_ = np.nonzero(histogram)
        keys = {"bucket": rows[row, 0], "cell": rows[row, 1], "score_bin": bin_}
        scores = Counts.from_columns(cells, **keys, decision=MISSING, n=histogram[row, bin_]).scores
        return Counts(cells, rows, scores)


def _drawn(people: People, random: np.random.Generator, size: Ints, levels: Floats) -> Counts:
    """Draw the people a year at a time, to save memory. Every year must have the same cells."""
    years = []
    for first in range(0, len(size), HOURS_A_YEAR):
        year_sizes = size[first : first + HOURS_A_YEAR]
        at, group = (
            index.ravel().repeat(year_sizes.ravel()) for index in np.indices(year_sizes.shape)
        )
        years.append(people(random, START + (first + at) * HOUR, group, levels[first + at, group]))
    return years[0].with_rows({f: np.concatenate([y.rows(f) for y in years]) for f in COLUMNS})


class Episode(NamedTuple):
    """An alert, in hours after the warm-up."""

    group: int
    start: float
    end: float


Method = Callable[[Scenario, Counts, int], list[Episode]]
_FIRST = START + WARM_UP_HOURS * HOUR


def fairgauge(scenario: Scenario, counts: Counts, hours: int) -> list[Episode]:
    """The alerts of the production evaluator."""
    end = _FIRST + hours * HOUR
    return [
        Episode(
            int(dict(alert.key.group).get("group", 0)),
            (alert.started_at - _FIRST) / HOUR,
            ((alert.resolved_at or end) - _FIRST) / HOUR,
        )
        for alert in backtest([scenario.policy()], scenario.models, {"m": counts}, _FIRST, end)
    ]


def plain_threshold(scenario: Scenario, counts: Counts, hours: int) -> list[Episode]:
    """Fires while the window's estimate is past the limit."""
    return _episodes(scenario, counts, hours, 0)


def interval_95(scenario: Scenario, counts: Counts, hours: int) -> list[Episode]:
    """Fires while the window's 95% interval lies wholly past the limit."""
    return _episodes(scenario, counts, hours, Z_95)


def _episodes(scenario: Scenario, counts: Counts, hours: int, z: float) -> list[Episode]:
    policy = scenario.policy(evidence="observed").policy
    (rule,) = policy.rules
    times = evaluation_times(rule, scenario.models, _FIRST, _FIRST + hours * HOUR)
    states = []
    for _, (assessment,) in assess_in_runs(policy, rule, scenario.models, {"m": counts}, times):
        (judgement,) = assessment.judgements
        firing = assessment.signals[:, 0] == Signal.BREACHED
        if z:
            firing &= _surely_past(judgement.comparison, firing, z)
        states.append(np.where(assessment.signals[:, 0] == Signal.UNKNOWN, -1, firing))
    return [*_runs(np.concatenate(states), (times - _FIRST) / HOUR)]


def _surely_past(comparison: Comparison, past: Bools, z: float) -> Bools:
    row, group = np.nonzero(past)
    pairs = comparison.pairs(row, np.zeros_like(row), group, comparison.reference[row])
    sure = np.zeros_like(past)
    for side in comparison.sides:
        terms = side.independent_terms(*pairs, comparison.contains_group)
        sure[row, group] |= pairs[0].group.z_score(terms, float(side.bound)) > z
    return sure


def _runs(states: Ints, hours: Floats) -> Iterator[Episode]:
    """The alerts in each group's states at these hours after the warm-up.

    A state is 1 for firing, 0 for not, and -1 for unknown, which changes nothing.
    """
    for group, state in enumerate(states.T):
        judged = np.flatnonzero(state >= 0)
        turns = np.flatnonzero(np.diff(state[judged], prepend=0, append=0))
        edges = np.append(hours[judged], hours[-1])[turns]
        yield from (Episode(group, start, end) for start, end in edges.reshape(-1, 2).tolist())


METHODS: dict[str, Method] = {
    "plain threshold": plain_threshold,
    "95% interval": interval_95,
    "fairgauge": fairgauge,
}
