"""Estimates each group's figures from probabilities. The method is in docs/method.md."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fairgauge.base.arrays import Floats, over
from fairgauge.counts.probable_groups import ProbableSums
from fairgauge.counts.statistics import Statistics
from fairgauge.counts.value_sums import SUMS
from fairgauge.measure.correlated import Correlated
from fairgauge.measure.estimators import Estimator
from fairgauge.measure.protocol import Estimate, Metric
from fairgauge.measure.rates import Rate

LEAST_INFORMATION = 0.02
"""With less, a slight fault in the probabilities would be multiplied over fifty times."""
# Stands in for 0 where a group cannot be told from the others at all, which keeps sums finite.
_NO_INFORMATION = 1e-5


def _of_matrix(matrix: Floats, function: Callable[[Floats], Floats]) -> Floats:
    """A function of symmetric matrices, by way of their eigenvalues."""
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray((vectors * function(values)[..., None, :]) @ vectors.swapaxes(-1, -2))


def _root(matrix: Floats) -> Floats:
    return _of_matrix(matrix, lambda values: np.sqrt(np.maximum(values, 0)))


def _fraction(metric: Metric, own: Statistics) -> tuple[Any, Any]:
    """The metric's total and size, from statistics that are not whole numbers."""
    if metric.is_mean:
        return own.values[..., 1 - len(SUMS)], own.values[..., -len(SUMS)]
    rate = metric.estimate(own, own)
    return rate.total, rate.size


@dataclass(frozen=True)
class Mixture:
    """Its answers have the leading axes of the sums, and then the groups' columns and everyone."""

    sums: ProbableSums

    @cached_property
    def _products(self) -> Floats:
        return self.sums.products(np.ones(self.sums.people.shape))

    @cached_property
    def _unmixing(self) -> Floats:
        """The matrix that turns weighted sums into those of least squares."""
        root = np.sqrt(np.maximum(self.sums.sizes, 1e-9))
        scale = root[..., :, None] * root[..., None, :]
        inverse = _of_matrix(self._products / scale, lambda v: 1 / np.maximum(v, _NO_INFORMATION))
        return np.asarray(inverse * root[..., :, None] / root[..., None, :])

    @cached_property
    def _information(self) -> Floats:
        return np.minimum(1 / np.diagonal(self._unmixing, axis1=-2, axis2=-1), 1)

    @property
    def information(self) -> Floats:
        """The share of a group's people that would say as much if their group were known."""
        return np.asarray(self.sums.columns(self._information, 1.0))

    def _by(self, estimator: Estimator, weighted: Any) -> Any:
        return self._unmixing @ weighted if estimator == "linear" else weighted

    def statistics(self, estimator: Estimator) -> Statistics:
        """Those that each group would have, which need not be whole, or even positive."""
        sums = self.sums
        own = self._by(estimator, sums.weighted.values)
        return Statistics(sums.weighted.names, sums.columns(own, sums.weighted_everyone, 1))

    @property
    def expected(self) -> Statistics:
        """The weighted statistics, rounded. They say how many people there are, and no more."""
        own = self.statistics("weighted")
        return replace(own, values=np.rint(own.values.clip(0, 2**62)).astype(np.int64))

    def unit_noise(self, estimator: Estimator) -> Floats:
        """A group's noise, in units of what it would be if the groups were known."""
        noise = self._by(estimator, _root(self._products))
        noise = over(noise, np.sqrt(self.sums.sizes)[..., None])
        return np.asarray(self.sums.columns(noise, np.eye(noise.shape[-1])[0], 1))

    def estimate(self, metric: Metric, estimator: Estimator) -> Estimate:
        sums = self.sums
        if metric.of_everyone:
            own = self.statistics(estimator)
            share = metric.estimate(own, replace(own, values=own.values[..., -1:, :]))
            size = np.rint(share.size).astype(np.int64)
            return Rate(np.clip(np.rint(share.total).astype(np.int64), 0, size), size)
        everyone: Any = metric.estimate(sums.everyone, sums.everyone)
        counted = replace(sums.weighted, values=self._by(estimator, sums.weighted.values))
        (total, size), expected = _fraction(metric, counted), _fraction(metric, sums.weighted)[1]

        people = sums.people.sum(axis=(-2, -1))
        least = self._least_variance(metric, everyone, people)
        strata = _variance(metric, metric.estimate(sums.plain, sums.plain), sums.people)
        noise = _root(sums.products(np.maximum(strata, least[..., None, None])))
        noise = over(self._by(estimator, noise), size[..., None])
        own_noise = over(np.sqrt(least * people), everyone.size)[..., None]
        estimate = Correlated.of(
            sums.columns(over(total, size), over(everyone.total, everyone.size)),
            sums.columns(expected, everyone.size),
            sums.columns(noise, own_noise * np.eye(noise.shape[-1])[0], 1),
            sums.blocks,
            sums.columns(np.minimum(size, expected) * self._information, everyone.size),
            everyone.sd[..., None] if metric.is_mean else 0.0,
        )
        return replace(estimate, squares=sums.columns(0 * total, everyone.squares))

    def _least_variance(self, metric: Metric, everyone: Any, people: Any) -> Floats:
        """Everyone's. Under `control_for` it is at least the mean of all the strata's."""
        own = _variance(metric, everyone, people)
        if not self.sums.is_stratified:
            return own
        pooled = over((own * people).sum(axis=-1), (people * (own > 0)).sum(axis=-1))
        return np.maximum(own, pooled[..., None])


def _variance(metric: Metric, estimate: Any, people: Any) -> Floats:
    """Of one row's residual, which is 0 for a row that the metric does not read."""
    if metric.is_mean:
        each = estimate.squares / np.maximum(estimate.size - 1, 1)
    else:
        each = (estimate.squares + 1) / (estimate.size + 3)  # No hit so far proves no rate of 0.
    return over(each * estimate.size, people)
