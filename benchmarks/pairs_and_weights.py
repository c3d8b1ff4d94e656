"""Coverage, false alerts and power of `audit --pair` and `audit --weight`.

    python benchmarks/pairs_and_weights.py [--runs N]

Each run draws a sample and gives it to the estimates, tests and intervals that an audit uses. Only
the runs that an audit would judge are counted: those with an effective size of 30 or more. A
breach is a z past the bar for two groups and one limit. It exits with 1 if an interval covers the
truth less than 93% of the time, or if false alerts are past their 5% by more than chance allows.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from fairgauge.base.arrays import Floats
from fairgauge.measure.intervals import ratio_interval, sum_interval
from fairgauge.measure.paired import paired
from fairgauge.measure.protocol import Z_95, Estimate
from fairgauge.measure.rates import Rate
from fairgauge.measure.strata import adjusted
from fairgauge.measure.weighted import Moments, weighted_mean, weighted_rate

LEAST_COVERAGE, MOST_FALSE_ALERTS, LEAST_SIZE = 0.93, 0.05, 30
_POPULATION = 1_000_000

Draw = Callable[[Generator, int, float], tuple[Floats, Floats]]
"""Gives so many pairs' two sides, or rows' numbers and weights, under some harm."""


class Case(NamedTuple):
    """A kind of sample, its size, and the harm at which power is measured."""

    name: str
    draw: Draw
    size: int
    is_rate: bool
    harm: float
    strata: int = 1
    """For weights: the rows are compared within so many, as by `--control-for`."""


def decisions(rate: float, noise: float) -> Draw:
    """A decision that is made anew for the share `noise`. Harm takes away that share of passes."""

    def draw(random: Generator, size: int, harm: float) -> tuple[Floats, Floats]:
        other = random.random(size) < rate
        anew = np.where(random.random(size) < noise, random.random(size) < rate, other)
        return (anew & (random.random(size) >= harm)) * 1.0, other * 1.0

    return draw


def grades(runs: int = 1, whole: bool = False) -> Draw:
    """The mean of some runs of a noisy grader. Harm takes off so many points."""

    def draw(random: Generator, size: int, harm: float) -> tuple[Floats, Floats]:
        if whole:  # One CV in ten loses or gains a point or two.
            other = random.integers(3, 9, size) * 1.0
            steps = random.choice([-2, -1, 0, 1, 2], size, p=[0.01, 0.04, 0.9, 0.04, 0.01])
            return other + steps - (random.random(size) < harm), other
        merit = random.normal(70, 10, (size, 1)) + random.normal(0, 1, (2, size, 1))
        group, other = (merit + random.normal(0, 3, (2, size, runs))).mean(axis=-1)
        return group - harm, other

    return draw


def salaries(noise: float) -> Draw:
    """Log-normal offers. Harm takes off that share, so the differences are skewed too."""

    def draw(random: Generator, size: int, harm: float) -> tuple[Floats, Floats]:
        group, other = random.lognormal(0, 0.8, size) * random.lognormal(0, noise, (2, size))
        return group * (1 - harm), other

    return draw


def survey(rate: float, spread: float, of_hits: float = 1) -> Draw:
    """Log-normal weights. A selected row has `of_hits` times the weight, and is that much rarer."""

    def draw(random: Generator, size: int, harm: float) -> tuple[Floats, Floats]:
        odds = rate * (1 - harm) / (1 - rate * (1 - harm)) / of_hits
        hits = random.random(size) < odds / (1 + odds)
        return hits * 1.0, random.lognormal(0, spread, size) * np.where(hits, of_hits, 1)

    return draw


def incomes(skew: float, spread: float, tilt: float = 0) -> Draw:
    """Log-normal values, whose weight goes with the value to the power of `tilt`."""

    def draw(random: Generator, size: int, harm: float) -> tuple[Floats, Floats]:
        values = random.lognormal(0, skew, size)
        return values * (1 - harm), random.lognormal(0, spread, size) * values**tilt

    return draw


PAIRS = [
    Case("Decisions, 30 pairs", decisions(0.5, 0.2), 30, True, 0.5),
    Case("Decisions, 500 pairs", decisions(0.5, 0.2), 500, True, 0.1),
    Case("A rate of 2%, 500 pairs", decisions(0.02, 0.3), 500, True, 0.5),
    Case("Only the name changes a decision, 200 pairs", decisions(0.4, 0), 200, True, 0.1),
    Case("Grades, 30 pairs", grades(), 30, False, 2.5),
    Case("Grades, 100 CVs with 5 runs a name", grades(5), 100, False, 0.8),
    Case("Whole grades that seldom differ, 100 pairs", grades(whole=True), 100, False, 0.15),
    Case("Skewed offers, 30 pairs", salaries(0.1), 30, False, 0.1),
    Case("Skewed offers, 300 pairs", salaries(0.1), 300, False, 0.03),
    Case("Skewed offers without noise, 50 pairs", salaries(0), 50, False, 0.05),
]
WEIGHTS = [
    Case("Rates, 60 rows a group", survey(0.5, 0.5), 60, True, 0.6),
    Case("Rates, heavy weights, 1,000 rows", survey(0.5, 1.5), 1000, True, 0.5),
    Case("A rate of 2%, 2,000 rows", survey(0.02, 0.8), 2000, True, 0.7),
    Case("The selected weigh 8 times as much, 500 rows", survey(0.3, 0.3, 8), 500, True, 0.6),
    Case("The same at a rate of 5%, 2,000 rows", survey(0.05, 0.3, 8), 2000, True, 0.7),
    Case("The same with 500 rows", survey(0.05, 0.3, 8), 500, True, 0.7),
    Case("The refused weigh 8 times as much, 500 rows", survey(0.6, 0.3, 1 / 8), 500, True, 0.4),
    Case("Skewed values, 60 rows", incomes(0.8, 0.5), 60, False, 0.6),
    Case("Skewed values, heavy weights, 1,000 rows", incomes(0.8, 1.5), 1000, False, 0.45),
    Case("Small values weigh more, 200 rows", incomes(0.8, 0.3, -1), 200, False, 0.45),
    Case("Large values weigh more, 500 rows", incomes(0.8, 0.3, 0.5), 500, False, 0.45),
    Case("The selected weigh more, 500 rows in 10 strata", survey(0.3, 0.3, 4), 500, True, 0.6, 10),
    Case("Skewed values, 500 rows in 10 strata", incomes(0.8, 0.8), 500, False, 0.45, 10),
]


def _paired(case: Case, random: Generator, harm: float) -> tuple[Estimate, Estimate]:
    sides = case.draw(random, case.size, harm)
    return paired(*sides, sd=float(np.std(sides)), is_rate=case.is_rate)


def _weighted(case: Case, random: Generator, harm: float) -> tuple[Estimate, Estimate]:
    numbers, weights = np.stack([case.draw(random, case.size, each) for each in (harm, 0)], axis=1)

    def by_column(terms: Floats) -> Any:
        """The sums by stratum and column, of which the last is everyone."""
        by_group = terms.reshape(2, case.strata, -1).sum(axis=-1)
        return np.column_stack([*by_group, by_group.sum(axis=0)])

    def sums(power: int) -> Moments:
        return Moments(*(by_column(weights**power * numbers**order) for order in range(3)))

    rows, moments = by_column(np.ones(numbers.shape, np.int64)), (sums(1), sums(2))
    estimate: Estimate = weighted_mean(rows, *moments, origin=0)
    if case.is_rate:
        estimate = weighted_rate(rows, *(Rate(each.total, each.weight) for each in moments))
    if case.strata > 1:
        first, second = adjusted(*(estimate[None, :, column] for column in range(3)), sd=0)
        return first.item(0), second.item(0)
    return estimate.item(0, 0), estimate.item(0, 1)


def _truth(case: Case, random: Generator, harm: float, is_paired: bool) -> tuple[float, float]:
    """The two sides' figures in the population. Both draws are alike but for the harm."""
    if is_paired:
        group, other = case.draw(random, _POPULATION, harm)
        return group.mean(), other.mean()
    numbers, weights = case.draw(random, _POPULATION, 0)
    other = float(np.average(numbers, weights=weights))
    return other * (1 - harm), other


def _is_breach(estimates: list[tuple[Any, Any]], ratio: float) -> Floats:
    """Whether either side is beyond chance under `ratio` times the other, by run."""
    group, other = (
        type(side[0])(*map(np.array, zip(*(vars(each).values() for each in side), strict=True)))
        for side in zip(*estimates, strict=True)
    )
    z = [a.z_score([(ratio, b), (-1.0, a)], 0) for a, b in ((group, other), (other, group))]
    return np.asarray(np.maximum(*z) > Z_95)


def measure(case: Case, runs: int, is_paired: bool) -> tuple[float, float, float, float]:
    """The coverage of the gap and of the ratio under harm, false alerts on the limit, and power.

    Pairs are held to no difference, and weighted rows to a ratio of 0.8.
    """
    random = np.random.default_rng(7)
    estimate, limit = (_paired, 1.0) if is_paired else (_weighted, 0.8)

    def samples(harm: float) -> list[tuple[Estimate, Estimate]]:
        drawn = (estimate(case, random, harm) for _ in range(runs))
        return [sides for sides in drawn if min(side.effective for side in sides) >= LEAST_SIZE]

    def covered(intervals: Iterator[tuple[float, float]], truth: float) -> float:
        return float(np.mean([low - 1e-9 <= truth <= high + 1e-9 for low, high in intervals]))

    harmed, (group, other) = samples(case.harm), _truth(case, random, case.harm, is_paired)
    return (
        covered((sum_interval([(1, a), (-1, b)]) for a, b in harmed), group - other),
        covered((ratio_interval(a, b) for a, b in harmed), group / other),
        float(_is_breach(samples(1 - limit), limit).mean()),
        float(_is_breach(harmed, limit).mean()),
    )


def covered_by_kish_alone(case: Case, runs: int) -> float:
    """How often the gap in rates would be covered if the linearised variance were no floor."""
    random = np.random.default_rng(7)
    group, other = _truth(case, random, case.harm, is_paired=False)
    hits = 0
    for _ in range(runs):
        first, second = (
            Rate(side.value * side.effective, side.effective)
            for side in _weighted(case, random, case.harm)
        )
        low, high = sum_interval([(1, first), (-1, second)])
        hits += low <= group - other <= high
    return hits / runs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=4000)
    runs, has_failed = parser.parse_args().runs, False
    most_false_alerts = MOST_FALSE_ALERTS + 3 * (MOST_FALSE_ALERTS / runs) ** 0.5
    for heading, cases in (("Pairs", PAIRS), ("Weights", WEIGHTS)):
        print(f"\n| {heading} | Gap covered | Ratio covered | False alerts | Harm | Found |")
        print("|---" * 6 + "|")
        for case in cases:
            gap, ratio, false_alerts, power = measure(case, runs, cases is PAIRS)
            figures = f"{gap:.1%} | {ratio:.1%} | {false_alerts:.1%} | {case.harm:g} | {power:.0%}"
            print(f"| {case.name} | {figures} |", flush=True)
            has_failed |= min(gap, ratio) < LEAST_COVERAGE or false_alerts > most_false_alerts
    case = next(case for case in WEIGHTS if case.name.startswith("The same at"))
    print(f"\n{case.name}: on Kish's size alone, {covered_by_kish_alone(case, runs):.1%} covered")
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
