"""Rates and means of rows that each have a weight.

Source: the effective size is from Kish (1965), "Survey Sampling". It is too generous where the
weight goes with the outcome, so the linearised variance is a floor, as in Korn and Graubard (1998),
"Confidence intervals for proportions with small expected number of positive counts estimated from
survey data".

Of 100 rows, 50 with a weight of 3 were selected and 50 with a weight of 1 were not:

>>> rate = weighted_rate(100, Rate(np.array([150]), 200), Rate(np.array([450]), 500))
>>> rate.value.item(), rate.effective.item()
(0.75, 80.0)
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints, over
from fairgauge.measure import contrast
from fairgauge.measure.mean import Mean
from fairgauge.measure.protocol import Z_95, Estimate
from fairgauge.measure.rates import Rate

_ROUNDING = 1e-12
_FEW_HITS = 10


@dataclass(frozen=True)
class WeightedRate(Estimate):
    """A weighted rate. `size` counts its rows, and `total` is the rate times that."""

    effective_size: Any
    """Kish's."""
    weight: Any
    """The sum of the rows' weights."""
    tested_size: Any
    """The same, or less if the linearised variance says so."""

    # Everyone's figure holds the group's, by a share that is not that of the rows.
    is_correlated = True

    @property
    def effective(self) -> Any:
        return self.effective_size

    @property
    def squares(self) -> Floats:
        """The sum of the squared deviations, for so many rows at this rate."""
        return Rate(self.total, self.size).squares

    def _as_counted(self) -> Rate:
        """The rate of unweighted rows that would say as much."""
        return Rate(over(self.total, self.size) * self.tested_size, self.tested_size)

    def bounds(self, z: float | Floats = Z_95) -> tuple[Floats, Floats]:
        return self._as_counted().bounds(z)

    @staticmethod
    def z_score(terms: Sequence[tuple[float | Floats, Any]], bound: float) -> Floats:
        return contrast.z_score([(weight, rate._as_counted()) for weight, rate in terms], bound)

    @staticmethod
    def exceeds(terms: Sequence[tuple[Fraction, Any]], bound: Fraction) -> Bools:
        return Estimate.exceeds(terms, bound + Fraction(_ROUNDING))


@dataclass(frozen=True)
class WeightedMean(Mean):
    """A weighted mean. `size` counts its rows, and `total` is the mean times that."""

    effective_size: Any
    """Kish's."""
    weight: Any
    """The sum of the rows' weights."""

    is_correlated = True

    @property
    def effective(self) -> Any:
        return self.effective_size

    def standardized(self) -> "WeightedMean":
        return replace(self, **vars(super().standardized()))


def parts_of(weight: Any, whole: Any) -> Ints:
    """Weights in billionths of a whole, so that a tie stays one whatever their scale."""
    return np.asarray(np.rint(over(weight, whole) * 1e9), np.int64)


def kish_size(weight: Floats, squared_weight: Floats) -> Floats:
    """How many rows of equal weight would say as much, from the sums of weights and of squares."""
    return over(weight**2, squared_weight)


def _unbiased(kish: Floats) -> Floats:
    """The factor that a variance about the rows' own mean needs. One row shows none."""
    return over(kish, kish - 1 - _ROUNDING)


def weighted_rate(rows: Any, by_weight: Rate, by_squared_weight: Rate) -> WeightedRate:
    """Each column's rate, from the sums over its hits and all its rows. The last is everyone."""
    rate = over(by_weight.total, by_weight.size).clip(0, 1)
    of_hits, of_all = by_squared_weight.total, by_squared_weight.size
    residuals = of_hits * (1 - rate) ** 2 + np.maximum(of_all - of_hits, 0) * rate**2
    kish = kish_size(by_weight.size, of_all)
    linearised = over(rate * (1 - rate) * by_weight.size**2, residuals)
    tested = np.where(linearised > 0, np.minimum(kish, linearised), kish)
    # A group with few hits, or few misses, may have missed heavy ones that everyone's rows show.
    is_thin = np.minimum(rate, 1 - rate) * tested < _FEW_HITS
    tested = np.where(is_thin, np.minimum(tested, kish * over(tested, kish)[..., -1:]), tested)
    return WeightedRate(*np.broadcast_arrays(rate * rows, rows, kish, by_weight.size, tested))


class Moments(NamedTuple):
    """The sums of a weight, of it times a number, and of it times that number's square."""

    weight: Floats
    total: Floats
    squares: Floats

    def about(self, centre: Floats) -> Floats:
        """The weighted sum of the squared deviations from a centre."""
        return np.maximum(self.squares - 2 * centre * self.total + centre**2 * self.weight, 0)


def weighted_mean(
    rows: Ints, by_weight: Moments, by_squared_weight: Moments, origin: float
) -> WeightedMean:
    """Each column's mean. The last column is everyone, and the numbers are given less `origin`.

    The variance is the larger of Kish's and the linearised one. As for a plain mean, everyone's is
    a floor, since a small group has usually missed the tail: here also that of the weights.
    """
    mean = over(by_weight.total, by_weight.weight)
    kish = kish_size(by_weight.weight, by_squared_weight.weight)
    unbiased = _unbiased(kish)
    variance = over(by_weight.about(mean), by_weight.weight) * unbiased
    linearised = over(by_squared_weight.about(mean), by_squared_weight.weight) * unbiased
    of_one = np.maximum(variance, linearised)
    error_variance = over(np.maximum(of_one, of_one[..., -1:]), kish)
    fields = (
        (mean + origin) * rows,
        rows,
        variance * np.maximum(rows - 1, 0),
        error_variance * rows,
        np.sqrt(variance[..., -1:]),
        kish,
        by_weight.weight,
    )
    return WeightedMean(*np.broadcast_arrays(*fields))


def adjusted_by_weight(first: Any, second: Any, everyone: Any, sd: Any) -> tuple[Mean, Mean]:
    """Two groups' figures, averaged over the strata on the last axis as `strata.adjusted` does.

    The strata count by their weights, so the figures are those of the population.
    """
    shares = over(first.weight * second.weight, first.weight + second.weight)
    shares = over(shares, shares.sum(axis=-1, keepdims=True))

    def variance_of_one(side: Any) -> Floats:
        """A stratum's error variance, times its effective size."""
        if isinstance(side, WeightedMean):
            return np.asarray(side.error_variance * side.effective)
        rate, unbiased = over(side.total, side.size), _unbiased(side.effective)
        return over(rate * (1 - rate) * side.effective, side.tested_size) * unbiased

    def average(side: Any) -> WeightedMean:
        dilution, size = over(shares**2, side.effective), (side.size * (shares > 0)).sum(axis=-1)
        variances = ((dilution * variance_of_one(each)).sum(axis=-1) for each in (side, everyone))
        value = (shares * over(side.total, side.size)).sum(axis=-1)
        return WeightedMean(
            **vars(Mean.with_error(value, size, np.maximum(*variances), sd)),
            effective_size=over(1, dilution.sum(axis=-1)),
            weight=(side.weight * (shares > 0)).sum(axis=-1),
        )

    return average(first), average(second)
