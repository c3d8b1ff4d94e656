"""An estimate that is tested as a mean: by its standard error and the normal distribution.

Source: the standard error of a difference is that of Welch (1947), "The generalization of Student's
problem when several different population variances are involved". Taking at least everyone's
variance for each group is fairgauge's own step.

These 100 numbers have a mean of 8 and a variance of 1, but everyone's variance is 4:

>>> mean = Mean(total=800, size=100, squares=99, least_variance=4, sd=2)
>>> np.round(mean.bounds(), 2).tolist()
[7.61, 8.39]
>>> Mean.z_score([(1, mean)], bound=7.5).round(2).item()
2.5
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from fairgauge.base.arrays import Bools, Floats
from fairgauge.measure.protocol import Z_95, Estimate

# Floats this near to each other, for their size, may stand for one decimal number.
_ROUNDING = 1e-14


@dataclass(frozen=True)
class Mean(Estimate):
    """The estimate of a mean: `size` numbers that add up to `total`."""

    squares: Any
    """The sum of the squared deviations from the mean."""
    least_variance: Any
    """A floor on the variance of one number, since a small group has usually missed the tail."""
    sd: Any
    """Everyone's standard deviation."""

    @classmethod
    def with_error(cls, value: Floats, size: Any, error_variance: Floats, sd: Any = 0.0) -> "Mean":
        """An estimate whose error has a known variance."""
        total, variance = (
            np.where(size > 0, figure * size, 0) for figure in (value, error_variance)
        )
        return cls(*np.broadcast_arrays(total, size, 0.0, variance, sd))

    @property
    def error_variance(self) -> Floats:
        """The square of the standard error."""
        sample_variance = self.squares / np.maximum(self.size - 1, 1)
        variance: Floats = np.maximum(sample_variance, self.least_variance) / np.maximum(
            self.size, 1
        )
        return variance

    def without(self, part: "Mean") -> "Mean":
        size = self.size - part.size
        between = part.size * (self.size / np.maximum(size, 1)) * (part.value - self.value) ** 2
        squares = np.maximum(self.squares - part.squares - np.where(part.size > 0, between, 0), 0)
        return Mean(self.total - part.total, size, squares, self.least_variance, self.sd)

    def standardized(self) -> "Mean":
        unit = np.where(self.sd > 0, self.sd, 1)  # Where nobody differs, every gap is 0.
        squares, variance = self.squares / unit**2, self.least_variance / unit**2
        return Mean(self.total / unit, self.size, squares, variance, self.sd / unit)

    def bounds(self, z: float | Floats = Z_95) -> tuple[Floats, Floats]:
        reach = z * np.sqrt(self.error_variance)
        return self.value - reach, self.value + reach

    @staticmethod
    def variance_of_sum(terms: Sequence[tuple[float | Floats, Any]]) -> Floats:
        return np.asarray(sum(weight**2 * mean.error_variance for weight, mean in terms))

    @staticmethod
    def z_score(terms: Sequence[tuple[float | Floats, "Mean"]], bound: float) -> Floats:
        excess, rounding = _excess(terms, bound)
        variance = terms[0][1].variance_of_sum(terms)
        z: Floats = excess / np.maximum(np.sqrt(variance), rounding + _ROUNDING)
        return z

    @staticmethod
    def exceeds(terms: Sequence[tuple[Fraction, "Mean"]], bound: Fraction) -> Bools:
        excess, rounding = _excess([(float(weight), mean) for weight, mean in terms], float(bound))
        return np.asarray(excess > rounding)


def _excess(terms: Sequence[tuple[float | Floats, Mean]], bound: float) -> tuple[Floats, Floats]:
    """How far the sum lies above the bound, and how much of that rounding could explain."""
    parts = np.array([weight * mean.value for weight, mean in terms])
    return parts.sum(axis=0) - bound, _ROUNDING * np.abs(parts).sum(axis=0)
