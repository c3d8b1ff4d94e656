"""Compares like with like. Every estimate here has the stratum as its last axis.

Source: the weights are from Mantel and Haenszel (1959), "Statistical aspects of the analysis of
data from retrospective studies of disease". The floors on the variances are fairgauge's own.

Two groups are each selected at 0.8 in a good grade and at 0.2 in a poor one. The first has most of
its people in the poor grade, so its plain rate is 0.32 against 0.68. Adjusted, they are equal:

>>> from fairgauge.measure.rates import Rate
>>> first = Rate(total=np.array([16, 16]), size=np.array([20, 80]))
>>> second = Rate(total=np.array([64, 4]), size=np.array([80, 20]))
>>> everyone = Rate(first.total + second.total, first.size + second.size)
>>> [side.value.round(2).item() for side in adjusted(first, second, everyone, sd=0)]
[0.5, 0.5]
"""

from typing import Any

import numpy as np

from fairgauge.base.arrays import Floats, Ints
from fairgauge.measure.correlated import Correlated
from fairgauge.measure.mean import Mean
from fairgauge.measure.weighted import WeightedMean, WeightedRate, adjusted_by_weight

_THIN = 100
"""A stratum of fewer people than this may have missed the tail of a value."""


def shared_size(sizes: Ints, other_sizes: Ints) -> Ints:
    """How many of a group are in strata that another is in too, from the sizes of both."""
    shared: Ints = (sizes * (other_sizes > 0)).sum(axis=-1)
    return shared


def _means(estimate: Any) -> Floats:
    means: Floats = estimate.total / np.maximum(estimate.size, 1)
    return means


def _variances(estimate: Any) -> Floats:
    variances: Floats = estimate.squares / np.maximum(estimate.size - 1, 1)
    return variances


def stratum_weights(first: Any, second: Any) -> Floats:
    """The Mantel-Haenszel weights, which add up to 1, from two groups' sizes in each stratum."""
    weights = first * (second / np.maximum(first + second, 1))
    return np.asarray(weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1e-300))


def common_weights(*sizes: Any) -> Floats:
    """The same weights for any number of groups, in the strata that hold some of each."""
    are_shared = np.all([size > 0 for size in sizes], axis=0)
    weights = are_shared / sum(1 / np.where(are_shared, size, 1) for size in sizes)
    return np.asarray(weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1e-300))


def adjusted(
    first: Any, second: Any, everyone: Any, sd: Any, weights: Floats | None = None
) -> tuple[Mean, Mean]:
    """Two groups' rates or means, averaged over the strata with Mantel-Haenszel weights.

    A thin stratum says little of a group's own variance, so there everyone's stands in. Summed
    over the strata, the larger of the group's own and everyone's is taken. Other `weights` leave
    out the strata in which they are 0.
    """
    if isinstance(first, WeightedRate | WeightedMean):
        return adjusted_by_weight(first, second, everyone, sd)
    is_used: Any = True if weights is None else weights > 0
    if weights is None:
        weights = stratum_weights(first.effective, second.effective)
    if first.is_correlated:
        return _adjusted_together(first, second, weights, is_used, sd)
    pooled, freedom = _variances(everyone), np.maximum(everyone.size - 1, 0)
    if isinstance(everyone, Mean):
        # Everyone in one stratum may have missed the tail too, but hardly in all of them.
        within = (pooled * freedom).sum(axis=-1) / np.maximum(freedom.sum(axis=-1), 1)
        pooled = np.maximum(pooled, within[..., None] * (everyone.size < _THIN))

    def average(group: Any, other: Any) -> Mean:
        share = weights**2 / np.maximum(group.size, 1)
        variances = np.where(group.size > 1, _variances(group), pooled), pooled
        variance = np.maximum(*((share * by_stratum).sum(axis=-1) for by_stratum in variances))
        value = (weights * _means(group)).sum(axis=-1)
        return Mean.with_error(value, shared_size(group.size, other.size * is_used), variance, sd)

    return average(first, second), average(second, first)


def _adjusted_together(
    first: Any, second: Any, weights: Floats, is_used: Any, sd: Any
) -> tuple[Mean, Mean]:
    """The same averages, of estimates that err together inside each stratum."""

    def average(group: Any, other: Any) -> Mean:
        noise = weights[..., None] * group.noise
        return Correlated.of(
            (weights * _means(group)).sum(axis=-1),
            shared_size(group.size, other.size * is_used),
            noise.reshape(*noise.shape[:-2], noise.shape[-2] * noise.shape[-1]),
            group.block.max(axis=-1, initial=0),
            shared_size(group.effective, other.size * is_used),
            sd,
        )

    return average(first, second), average(second, first)


def above_their_strata(group: Any, everyone: Any) -> Mean:
    """How far a group's people lie above everyone in their strata, which puts groups in order."""
    size = group.effective.sum(axis=-1)
    above = (group.effective * (_means(group) - _means(everyone))).sum(axis=-1)
    variance = (group.effective * _variances(everyone)).sum(axis=-1)
    return Mean.with_error(above / np.maximum(size, 1), size, variance / np.maximum(size, 1) ** 2)
