"""Confidence intervals for sums and ratios of estimates, combined from each estimate's interval.

Source: the method is MOVER, from Donner and Zou (2012), "Closed-form confidence intervals for
functions of the normal mean and standard deviation". For a difference of two rates it is that of
Newcombe (1998), "Interval estimation for the difference between independent proportions". Two rates
on the same rows follow Agresti and Min (2005), "Simple improved confidence intervals for comparing
matched proportions".

The difference and the ratio of 56 of 70 and 48 of 80:

>>> from fairgauge.measure.rates import Rate
>>> first, second = Rate(56, 70), Rate(48, 80)
>>> np.round(sum_interval([(1, first), (-1, second)]), 4).tolist()
[0.0524, 0.3339]
>>> np.round(ratio_interval(first, second), 2).tolist()
[1.08, 1.66]
"""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from fairgauge.base.arrays import Floats
from fairgauge.measure.mean import Mean
from fairgauge.measure.protocol import Z_95 as Z_95
from fairgauge.measure.protocol import Estimate

Interval = tuple[float, float]


def _with_bounds(estimate: Estimate, z: float) -> tuple[float, float, float]:
    low, high = estimate.bounds(z)
    return float(estimate.total / estimate.size), float(low), float(high)


def sum_interval(terms: Sequence[tuple[float, Estimate]], z: float = Z_95) -> Interval:
    """The interval of a weighted sum of estimates. For two rates this is Newcombe's method."""
    centre, below, above = 0.0, [], []
    for weight, estimate in terms:
        value, low, high = _with_bounds(estimate, z)
        centre += weight * value
        down, up = weight * (value - low), weight * (high - value)
        below.append(down if weight > 0 else up)
        above.append(up if weight > 0 else down)

    def joined(reaches: list[float]) -> float:
        """The sum's reach to one side. The terms' reaches add as standard errors do."""
        pairs = product(enumerate(estimate for _, estimate in terms), repeat=2)
        squares = (
            reaches[i] * reaches[j] * (1 if i == j else first.correlation(second))
            for (i, first), (j, second) in pairs
        )
        return math.sqrt(max(sum(squares), 0))

    return centre - joined(below), centre + joined(above)


def upper_ends(terms: Sequence[tuple[float | Floats, Estimate]], z: float | Floats) -> Floats:
    """The upper end of `sum_interval`, for many sums at once."""
    centre = np.sum([weight * estimate.value for weight, estimate in terms], axis=0)
    if isinstance(first := terms[0][1], Mean):
        return np.asarray(centre + z * np.sqrt(first.variance_of_sum(terms)))
    squares = np.zeros_like(centre)
    for weight, estimate in terms:
        low, high = estimate.bounds(z)
        squares += (weight * (np.where(weight > 0, high, low) - estimate.value)) ** 2
    return np.asarray(centre + np.sqrt(squares))


def ratio_interval(top: Estimate, bottom: Estimate, z: float = Z_95) -> Interval:
    """The interval of a ratio of positive estimates. It has no end if the bottom may be 0."""
    inverse = _least_ratio(bottom, top, z)
    return _least_ratio(top, bottom, z), 1 / inverse if inverse else math.inf


def _least_ratio(top: Estimate, bottom: Estimate, z: float) -> float:
    """The ratio r at which the interval of `top - r * bottom` starts at 0."""
    (rate, low, _), (other, _, high) = _with_bounds(top, z), _with_bounds(bottom, z)
    if low <= 0:
        return 0.0
    constant, square = low * (2 * rate - low), high * (2 * other - high)
    cross = rate * other - top.correlation(bottom) * (rate - low) * (high - other)
    scale = cross + math.sqrt(max(cross**2 - constant * square, 0))
    return constant / scale if scale else math.inf


def paired_interval(only_first: int, only_second: int, size: int) -> Interval:
    """The 95% interval of two rates' difference on the same rows, from the rows where they differ.

    Agresti and Min's method: half a row is added to each of the four cells.
    """
    first, second, rows = only_first + 0.5, only_second + 0.5, size + 2
    spread = Z_95 * math.sqrt(first + second - (first - second) ** 2 / rows)
    return max((first - second - spread) / rows, -1), min((first - second + spread) / rows, 1)
