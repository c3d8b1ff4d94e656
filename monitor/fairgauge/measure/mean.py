"""An estimate that is tested as a mean. The method is in docs/method.md."""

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
    squares: Any
    """The sum of the squared deviations from the mean."""
    least_variance: Any
    """Of one number. A small group's own is usually too low, since it has missed the tail."""
    sd: Any
    """Everyone's standard deviation."""

    @classmethod
    def with_error(cls, value: Floats, size: Any, error_variance: Floats, sd: Any = 0.0) -> "Mean":
        """For an estimate whose own variance is known."""
        total, variance = (np.where(size > 0, each * size, 0) for each in (value, error_variance))
        return cls(*np.broadcast_arrays(total, size, 0.0, variance, sd))

    @property
    def error_variance(self) -> Floats:
        own = self.squares / np.maximum(self.size - 1, 1)
        variance: Floats = np.maximum(own, self.least_variance) / np.maximum(self.size, 1)
        return variance

    def without(self, part: "Mean") -> "Mean":
        size = self.size - part.size
        between = part.size * (self.size / np.maximum(size, 1)) * (part.value - self.value) ** 2
        squares = np.maximum(self.squares - part.squares - between, 0)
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
