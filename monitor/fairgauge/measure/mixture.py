"""Estimates each group's figures where only the probability of being in it is known.

Source: `linear` is the regression of Goodman (1953), "Ecological regressions and behavior of
individuals", on rows instead of districts. `weighted` is the estimator whose bias is studied in
Chen and others (2019), "Fairness Under Unawareness: Assessing Disparity When Protected Class Is
Unobserved". The variances are fairgauge's own; see docs/method.md.

Group A is truly selected at 0.2 and group B at 0.6. So of 1,000 people who are three to one likely
to be in A, 300 are selected, and of 1,000 who are three to one likely to be in B, 500:

>>> from fairgauge.config.model import Model
>>> from fairgauge.counts.counts import Counts
>>> from fairgauge.counts.probabilities import CERTAIN, LIKELIEST
>>> from fairgauge.counts.probable_groups import ProbableGrouping
>>> from fairgauge.measure.metrics import METRICS
>>> model = Model(attributes={"race": {"probabilities": {"A": "p_a", "B": "p_b"}}})
>>> counts = Counts.from_columns(
...     [((LIKELIEST, "0"),), ((LIKELIEST, "1"),)],
...     cell=[0, 0, 1, 1],
...     decision=[1, 0, 1, 0],
...     n=[300, 700, 500, 500],
...     probabilities=np.array([[3, 1], [3, 1], [1, 3], [1, 3]]) * CERTAIN // 4,
... )
>>> def on_first_day(*slots):
...     return counts.by_slot(*slots, np.array([0]), np.array([86_400]))[0]
>>> metric = METRICS["positive"]["selection_rate"]
>>> sums = ProbableGrouping(counts, model, ["race"], {}).sums(metric.reads, on_first_day)
>>> Mixture(sums).estimate(metric, "linear").value.round(2).tolist()  # A, B and everyone
[0.2, 0.6, 0.4]
>>> Mixture(sums).estimate(metric, "weighted").value.round(2).tolist()
[0.35, 0.45, 0.4]
"""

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


def _fraction(metric: Metric, sums: Statistics) -> tuple[Any, Any]:
    """The metric's total and size, from statistics that are not whole numbers."""
    if metric.is_mean:
        return sums.values[..., 1 - len(SUMS)], sums.values[..., -len(SUMS)]
    rate = metric.estimate(sums, sums)
    return rate.total, rate.size


@dataclass(frozen=True)
class Mixture:
    """People of several groups, mixed, from whose sums each group's figures are estimated.

    Its answers have the leading axes of the sums, and then the groups' columns and everyone.
    """

    sums: ProbableSums

    @cached_property
    def _products(self) -> Floats:
        """The sums of the products of each two groups' probabilities."""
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

    def _under(self, estimator: Estimator, weighted: Any) -> Any:
        """An estimator's sums, from the sums that are weighted by the probabilities."""
        return self._unmixing @ weighted if estimator == "linear" else weighted

    def statistics(self, estimator: Estimator) -> Statistics:
        """The statistics that each group would have, which need not be whole, or even positive."""
        sums = self.sums
        by_group = self._under(estimator, sums.weighted.values)
        return Statistics(sums.weighted.names, sums.columns(by_group, sums.weighted_everyone, 1))

    @property
    def expected(self) -> Statistics:
        """The weighted statistics, rounded. They say how many people there are, and no more."""
        weighted = self.statistics("weighted")
        return replace(weighted, values=np.rint(weighted.values.clip(0, 2**62)).astype(np.int64))

    def unit_noise(self, estimator: Estimator) -> Floats:
        """A group's noise, in units of what it would be if the groups were known."""
        noise = self._under(estimator, _root(self._products))
        noise = over(noise, np.sqrt(self.sums.sizes)[..., None])
        return np.asarray(self.sums.columns(noise, np.eye(noise.shape[-1])[0], 1))

    def estimate(self, metric: Metric, estimator: Estimator) -> Estimate:
        if metric.of_everyone:
            return self._share_of_everyone(metric, estimator)
        sums = self.sums
        everyone: Any = metric.estimate(sums.everyone, sums.everyone)
        estimated = replace(sums.weighted, values=self._under(estimator, sums.weighted.values))
        total, size = _fraction(metric, estimated)
        _, expected_size = _fraction(metric, sums.weighted)
        estimate = Correlated.of(
            sums.columns(over(total, size), over(everyone.total, everyone.size)),
            sums.columns(expected_size, everyone.size),
            self._noise(metric, estimator, everyone, size),
            sums.blocks,
            sums.columns(np.minimum(size, expected_size) * self._information, everyone.size),
            everyone.sd[..., None] if metric.is_mean else 0.0,
        )
        return replace(estimate, squares=sums.columns(0 * total, everyone.squares))

    def _share_of_everyone(self, metric: Metric, estimator: Estimator) -> Rate:
        statistics = self.statistics(estimator)
        everyone = replace(statistics, values=statistics.values[..., -1:, :])
        share = metric.estimate(statistics, everyone)
        size = np.rint(share.size).astype(np.int64)
        return Rate(np.clip(np.rint(share.total).astype(np.int64), 0, size), size)

    def _noise(self, metric: Metric, estimator: Estimator, everyone: Any, size: Floats) -> Floats:
        """Each column's noise: a sandwich, in which each kind of row has its variance."""
        sums = self.sums
        people = sums.people.sum(axis=(-2, -1))
        least = self._least_variance(metric, everyone, people)
        by_kind = _variance(metric, metric.estimate(sums.plain, sums.plain), sums.people)
        noise = _root(sums.products(np.maximum(by_kind, least[..., None, None])))
        noise = over(self._under(estimator, noise), size[..., None])
        of_everyone = over(np.sqrt(least * people), everyone.size)[..., None]
        return np.asarray(sums.columns(noise, of_everyone * np.eye(noise.shape[-1])[0], 1))

    def _least_variance(self, metric: Metric, everyone: Any, people: Any) -> Floats:
        """Everyone's variance. Under `control_for` it is at least the mean of all the strata's."""
        variance = _variance(metric, everyone, people)
        if not self.sums.is_stratified:
            return variance
        pooled = over((variance * people).sum(axis=-1), (people * (variance > 0)).sum(axis=-1))
        return np.maximum(variance, pooled[..., None])


def _variance(metric: Metric, estimate: Any, people: Any) -> Floats:
    """The variance of one row's residual, which is 0 for a row that the metric does not read."""
    if metric.is_mean:
        of_rows_read = estimate.squares / np.maximum(estimate.size - 1, 1)
    else:  # No hit so far proves no rate of 0.
        of_rows_read = (estimate.squares + 1) / (estimate.size + 3)
    return over(of_rows_read * estimate.size, people)
