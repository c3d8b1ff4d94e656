"""Compares like with like. Every estimate here has the stratum as its last axis."""

from typing import Any

import numpy as np

from fairgauge.base.arrays import Floats, Ints
from fairgauge.measure.correlated import Correlated
from fairgauge.measure.mean import Mean

_THIN = 100


def shared_size(own: Ints, other: Ints) -> Ints:
    """From two groups' sizes: how many of the first are in strata that the second is in too."""
    shared: Ints = (own * (other > 0)).sum(axis=-1)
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


def adjusted(first: Any, second: Any, everyone: Any, sd: Any) -> tuple[Mean, Mean]:
    """Two groups' rates or means, averaged over the strata with Mantel-Haenszel weights.

    A thin stratum says little of a group's own variance, so there everyone's stands in. Summed
    over the strata, the larger of the group's own and everyone's is taken.
    """
    weights = stratum_weights(first.effective, second.effective)
    if first.is_correlated:
        return _adjusted_together(first, second, weights, sd)
    pooled, freedom = _variances(everyone), np.maximum(everyone.size - 1, 0)
    if isinstance(everyone, Mean):
        # Everyone in one stratum may have missed the tail too, but hardly in all of them.
        within = (pooled * freedom).sum(axis=-1) / np.maximum(freedom.sum(axis=-1), 1)
        pooled = np.maximum(pooled, within[..., None] * (everyone.size < _THIN))

    def average(own: Any, other: Any) -> Mean:
        share = weights**2 / np.maximum(own.size, 1)
        variances = np.where(own.size > 1, _variances(own), pooled), pooled
        variance = np.maximum(*((share * each).sum(axis=-1) for each in variances))
        value = (weights * _means(own)).sum(axis=-1)
        return Mean.with_error(value, shared_size(own.size, other.size), variance, sd)

    return average(first, second), average(second, first)


def _adjusted_together(first: Any, second: Any, weights: Floats, sd: Any) -> tuple[Mean, Mean]:
    """For groups by probability, whose estimates err together inside each stratum."""

    def average(own: Any, other: Any) -> Mean:
        noise = weights[..., None] * own.noise
        return Correlated.of(
            (weights * _means(own)).sum(axis=-1),
            shared_size(own.size, other.size),
            noise.reshape(*noise.shape[:-2], noise.shape[-2] * noise.shape[-1]),
            own.block.max(axis=-1, initial=0),
            shared_size(own.effective, other.size),
            sd,
        )

    return average(first, second), average(second, first)


def above_their_strata(own: Any, everyone: Any) -> Mean:
    """How far a group's people lie above everyone in their strata, which puts groups in order."""
    size = own.effective.sum(axis=-1)
    above = (own.effective * (_means(own) - _means(everyone))).sum(axis=-1)
    variance = (own.effective * _variances(everyone)).sum(axis=-1)
    return Mean.with_error(above / np.maximum(size, 1), size, variance / np.maximum(size, 1) ** 2)
