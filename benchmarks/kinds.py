"""Scenarios for values, scores, classes, rankings and strata."""

from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.random import Generator

from fairgauge.base.arrays import Floats, Ints
from fairgauge.config.model import EXPOSURE, value_number
from fairgauge.counts.counts import Counts
from fairgauge.counts.decisions import FIRST_CLASS, UNDECIDED, ValueColumns
from simulation import BASE_RATE, SHARES, People, Scenario, Settings

GROUPS = [(("group", f"{n:02}"),) for n in range(len(SHARES))]
STRATA = 50
_RANKED, _TOP = 20, 8
_EXPOSURES = 1 / np.log2(2 + np.arange(_RANKED))
Noise = Callable[[Generator, int], Floats]
"""Draws numbers with a mean of 1."""


def levels(groups: list[int], level: float, others: float) -> Floats:
    """Every group's level: one for the groups named, and another for the rest."""
    return np.where(np.isin(np.arange(len(SHARES)), groups), level, others)


def log_normal(random: Generator, size: int) -> Floats:
    return random.lognormal(-0.5, 1, size)


def heavy_tailed(random: Generator, size: int) -> Floats:
    """Pareto with the index 2.5, which has a variance but no skewness."""
    return random.pareto(2.5, size) * 1.5


def _value(name: str, numbers: Floats, actual: float = np.nan) -> dict[int, ValueColumns]:
    return {value_number(name): ValueColumns(numbers, np.full(len(numbers), actual))}


def priced(noise: Noise, scaled: bool = True) -> People:
    """People with a price, which the level multiplies or else is added to. Every actual is 1."""

    def people(random: Generator, bucket: Ints, group: Ints, level: Floats) -> Counts:
        price = noise(random, len(level))
        values = _value("price", price * level if scaled else price + level, 1)
        return Counts.from_columns(
            GROUPS, cell=group, bucket=bucket, decision=UNDECIDED, values=values
        )

    return people


def in_strata(is_price: bool) -> People:
    """People in strata. Later groups are in later strata, where everyone does worse."""
    cells = [(*group, ("stratum", str(n))) for group in GROUPS for n in range(STRATA)]

    def people(random: Generator, bucket: Ints, group: Ints, level: Floats) -> Counts:
        stratum = (STRATA * random.beta(1 + 0.2 * group, 1.5)).astype(np.int64)
        level = level * (1.7 - 1.5 * stratum / STRATA)
        keys: dict[str, Any] = {"cell": group * STRATA + stratum, "bucket": bucket}
        if is_price:
            values = _value("price", level * log_normal(random, len(level)))
            return Counts.from_columns(cells, **keys, decision=UNDECIDED, values=values)
        return Counts.from_columns(cells, **keys, decision=random.random(len(level)) < level)

    return people


def scored(random: Generator, bucket: Ints, group: Ints, level: Floats) -> Counts:
    """Count people whose level is the AUC. Scores are twentieths, whose ties cost all alike."""
    distinct, index = np.unique(level, return_inverse=True)
    apart = np.array([2**0.5 * NormalDist().inv_cdf(auc) for auc in distinct])[index]
    label = random.random(len(level)) < 0.3
    score = np.floor(20 / (1 + np.exp(1 - random.normal(apart * label)))) / 20
    return Counts.from_columns(
        GROUPS, cell=group, bucket=bucket, decision=score >= 0.5, label=label, score=score
    )


def classed(random: Generator, bucket: Ints, group: Ints, level: Floats) -> Counts:
    """Count people whose level is the rate of the first class. Two others share the rest."""
    other = (random.random(len(level)) >= level) * random.integers(1, 3, len(level))
    return Counts.from_columns(GROUPS, cell=group, bucket=bucket, decision=FIRST_CLASS + other)


def ranked(random: Generator, bucket: Ints, group: Ints, level: Floats) -> Counts:
    """Rankings of 20 with a top of 8. Each has a mix of groups of its own, and so has its top.

    The levels are in proportion to the groups' chances of the top.
    """
    hours, hour = np.unique(bucket, return_inverse=True)
    chances = np.full((len(hours), len(SHARES)), np.nan)
    chances[hour, group] = level
    for column in chances.T:  # An hour without anyone of a group takes the level next to it.
        filled = np.flatnonzero(np.isfinite(column))
        column[:] = column[filled[filled.searchsorted(np.arange(len(column))) % len(filled)]]
    chances = chances.repeat(5, axis=0)
    chances *= _TOP / _RANKED / (chances @ SHARES)[:, None]
    places = []
    for weights, size in ((chances, _TOP), (1 - chances, _RANKED - _TOP)):
        mix = SHARES * weights
        edges = random.gamma(3 * mix / mix.sum(axis=1, keepdims=True)).cumsum(axis=1)
        drawn = random.random((len(mix), size, 1)) * edges[:, None, -1:]
        places.append((drawn > edges[:, None]).sum(axis=2))
    place = np.tile(np.arange(_RANKED), len(chances))
    return Counts.from_columns(
        GROUPS,
        cell=np.hstack(places).ravel(),
        bucket=hours.repeat(5 * _RANKED),
        decision=place < _TOP,
        values=_value(EXPOSURE, _EXPOSURES[place]),
    )


def _exposure_gap(rates: Floats) -> float:
    chances = rates * _TOP / _RANKED / (rates @ SHARES)
    return float(np.ptp(chances) * (_EXPOSURES[:_TOP].mean() - _EXPOSURES[_TOP:].mean()))


def _standardized_gap(shifts: Floats, variance: float) -> float:
    return float(np.ptp(shifts) / (variance + SHARES @ (shifts - SHARES @ shifts) ** 2) ** 0.5)


def _price(rule: Settings, level: Floats, people: People) -> Scenario:
    rule = {"metric": "mean", "of": "price", **rule}
    return Scenario(
        rule,
        level,
        model={"values": {"price": {"favourable": "higher", "actual": "paid"}}},
        people=people,
    )


def _ranking(rule: Settings, level: Floats) -> Scenario:
    return Scenario(rule, level, model={"rank": {"top": _TOP}}, people=ranked)


_RATIO, _THREE = {"min_ratio": 0.8}, [1, 2, 3]
_CONTROLLED = _RATIO | {"control_for": ["stratum"]}
_LOW, _SHIFTED = levels(_THREE, 0.8, 1), levels(_THREE, -0.3, 0)
MEANS = _price(_RATIO, _LOW, priced(log_normal))
HEAVY = _price(_RATIO, _LOW, priced(heavy_tailed))
STANDARDIZED = _price(
    {"max_standardized_difference": round(_standardized_gap(_SHIFTED, np.e - 1), 6)},
    _SHIFTED,
    priced(log_normal, scaled=False),
)
STRATIFIED = Scenario(_CONTROLLED, BASE_RATE * _LOW, people=in_strata(False))
AUC = Scenario({"metric": "auc", "max_difference": 0.05}, levels(_THREE, 0.75, 0.8), people=scored)
CLASSES = Scenario(
    _RATIO | {"metric": "selection_rate", "class": "a"},
    BASE_RATE * _LOW,
    model={"classes": [*"abc"], "favourable": "a"},
    people=classed,
)
RANKINGS = _ranking(_RATIO, _LOW)
NO_HARM = {
    "log-normal prices, three groups on the limit": MEANS,
    "log-normal prices, the 2% group on the limit": _price(
        _RATIO, levels([5], 0.8, 1), priced(log_normal)
    ),
    "heavy-tailed prices, three groups on the limit": HEAVY,
    "heavy-tailed prices, the 2% group on the limit": _price(
        _RATIO, levels([5], 0.8, 1), priced(heavy_tailed)
    ),
    "heavy-tailed prices, the 2% group on the upper limit": _price(
        _RATIO, levels([5], 1.25, 1), priced(heavy_tailed)
    ),
    "log-normal prices, a standardized gap": STANDARDIZED,
    "log-normal errors": _price(
        {"metric": "mean_error", "max_difference": 0.3}, _SHIFTED, priced(log_normal, scaled=False)
    ),
    "no drift in heavy-tailed prices": _price(
        {"baseline": "30d", "max_change": 0.001}, _LOW, priced(heavy_tailed)
    ),
    f"rates in {STRATA} strata": STRATIFIED,
    f"log-normal prices in {STRATA} strata": _price(_CONTROLLED, _LOW, in_strata(True)),
    "AUC": AUC,
    "one class of three": CLASSES,
    "the top of dependent rankings": RANKINGS,
    "exposure in dependent rankings": _ranking(
        {"metric": "exposure", "max_difference": round(_exposure_gap(_LOW), 6)}, _LOW
    ),
}
FALLS = {
    "log-normal prices fall to half": (MEANS, 1, 0.5),
    "heavy-tailed prices fall to half": (HEAVY, 1, 0.5),
    "prices fall by twice the standardized limit": (STANDARDIZED, 0, -0.6),
    f"rates in {STRATA} strata fall to half": (STRATIFIED, BASE_RATE, BASE_RATE / 2),
    "AUC falls from 0.8 to 0.6": (AUC, 0.8, 0.6),
    "one class falls to half": (CLASSES, BASE_RATE, BASE_RATE / 2),
    "the chance of a ranking's top falls to half": (RANKINGS, 1, 0.5),
}
"""For the 25% group: a scenario, everyone's usual level, and the level that it falls to."""
