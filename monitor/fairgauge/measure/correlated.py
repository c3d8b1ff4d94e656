"""Estimates that are not plain counts, and whose errors may go together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from fairgauge.base.arrays import Floats
from fairgauge.measure.mean import Mean


@dataclass(frozen=True)
class Correlated(Mean):
    """Its error is a weighted sum of independent standard errors, which a block shares."""

    block: Any
    """Estimates in different blocks are independent."""
    noise: Any
    """The weights, on one more axis."""
    informative: Any
    """What `effective` gives."""

    is_correlated = True

    @classmethod
    def of(
        cls, value: Floats, size: Any, noise: Floats, block: Any, effective: Any, sd: Any = 0.0
    ) -> "Correlated":
        size = np.maximum(np.rint(size), 0).astype(np.int64)
        total = np.where(size > 0, value * size, 0)
        total, size, zero, sd, block = np.broadcast_arrays(total, size, 0.0, sd, block)
        return cls(total, size, zero, zero, sd, block, noise, np.maximum(effective, 0) * (size > 0))

    @property
    def effective(self) -> Any:
        return self.informative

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
