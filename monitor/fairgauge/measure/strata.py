"""Compares like with like. Every estimate here has the stratum as its last axis."""

from typing import Any

import numpy as np

from fairgauge.base.arrays import Floats, Ints
from fairgauge.measure.mean import Mean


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


def adjusted(first: Any, second: Any, everyone: Any, sd: Any) -> tuple[Mean, Mean]:
    """Two groups' rates or means, averaged over the strata with Mantel-Haenszel weights.

    A thin stratum says little of a group's own variance, so there everyone's stands in. Summed
    over the strata, the larger of the group's own and everyone's is taken.
    """
    weights = first.size * (second.size / np.maximum(first.size + second.size, 1))
    weights = weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1e-300)
    pooled = _variances(everyone)

    def average(own: Any, other: Any) -> Mean:
        share = weights**2 / np.maximum(own.size, 1)
        variances = np.where(own.size > 1, _variances(own), pooled), pooled
        variance = np.maximum(*((share * each).sum(axis=-1) for each in variances))
        value = (weights * _means(own)).sum(axis=-1)
        return Mean.with_error(value, shared_size(own.size, other.size), variance, sd)

    return average(first, second), average(second, first)


def above_their_strata(own: Any, everyone: Any) -> Mean:
    """How far a group's people lie above everyone in their strata, which puts groups in order."""
    size = own.size.sum(axis=-1)
    above = (own.total - own.size * _means(everyone)).sum(axis=-1)
    variance = (own.size * _variances(everyone)).sum(axis=-1)
    return Mean.with_error(above / np.maximum(size, 1), size, variance / np.maximum(size, 1) ** 2)
