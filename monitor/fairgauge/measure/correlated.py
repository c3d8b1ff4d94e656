"""Estimates that are not plain counts, and whose errors may go together.

Source: fairgauge's own bookkeeping. It builds on the variance of a weighted sum, which is the sum
of the terms' weighted covariances.

Two estimates each have a standard error of 0.05. One rises when the other falls, so their gap is
less sure than if they were independent, where its standard error would be 0.07:

>>> noise = np.array([[0.03, 0.04], [-0.03, -0.04]])
>>> both = Correlated.of(np.array([0.3, 0.5]), np.array([100, 100]), noise, block=0, effective=50)
>>> np.sqrt(Correlated.variance_of_sum([(1, both[0]), (-1, both[1])])).round(3).item()
0.1
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from fairgauge.base.arrays import Floats
from fairgauge.measure.mean import Mean


@dataclass(frozen=True)
class Correlated(Mean):
    """An estimate whose error is a weighted sum of independent noises, which its block shares."""

    block: Any
    """Estimates in different blocks are independent."""
    noise: Any
    """The weight of each noise, on one more axis."""
    effective_size: Any
    """What `effective` gives."""

    is_correlated = True

    @classmethod
    def of(
        cls, value: Floats, size: Any, noise: Floats, block: Any, effective: Any, sd: Any = 0.0
    ) -> "Correlated":
        """An estimate with a given value. Its size is rounded to whole people."""
        size = np.maximum(np.rint(size), 0).astype(np.int64)
        total = np.where(size > 0, value * size, 0)
        total, size, zero, sd, block = np.broadcast_arrays(total, size, 0.0, sd, block)
        return cls(total, size, zero, zero, sd, block, noise, np.maximum(effective, 0) * (size > 0))

    @property
    def effective(self) -> Any:
        return self.effective_size

    @property
    def error_variance(self) -> Floats:
        return self.covariance(self)

    def covariance(self, other: "Correlated") -> Floats:
        shared: Floats = (self.noise * other.noise).sum(axis=-1) * (self.block == other.block)
        return shared

    def correlation(self, other: "Correlated") -> float:
        scale = float(self.error_variance * other.error_variance) ** 0.5
        return float(self.covariance(other)) / scale if scale else 0.0

    def item(self, *index: int) -> "Correlated":
        # The noise has one more axis, and so is no single number. It is put back afterwards.
        single = replace(self, noise=self.total)
        return replace(Mean.item(single, *index), noise=self.noise[index])

    def standardized(self) -> "Correlated":
        unit = np.where(self.sd > 0, self.sd, 1)
        noise = self.noise / unit[..., None]
        return replace(self, total=self.total / unit, noise=noise, sd=self.sd / unit)

    @staticmethod
    def variance_of_sum(terms: Sequence[tuple[float | Floats, Any]]) -> Floats:
        pairs = product(terms, repeat=2)
        variance = sum(a * b * first.covariance(second) for (a, first), (b, second) in pairs)
        return np.asarray(np.maximum(variance, 0))
