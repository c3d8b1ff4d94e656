"""How far decisions are from being independent. The method is in docs/method.md.

A model with `rescored_every` judges the same people again and again. And one ranking's rows share
a bucket, so the more a group's figure varies from bucket to bucket, beyond what independent rows
would give, the less each row says.
"""

from math import prod
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.counts.sums import sum_periods, sum_series
from fairgauge.measure.protocol import Estimate, Metric
from fairgauge.policy.measurement.periods import rescoring_step
from fairgauge.policy.measurement.table import CountTable
from fairgauge.policy.measurement.totals import cell_slots
from fairgauge.policy.spec.rules import Rule

# With this many buckets, the allowance for the measurement's own error is a half.
_FEW_BUCKETS = 12
_LEAST_GROUP = 30
_BEFORE_ALL = -(2**62)


class Dependence(NamedTuple):
    """How much less a table's decisions say than independent ones, by row and period."""

    repeats: Floats
    """How often each person was judged."""
    design_effect: Floats | None
    """The factor on the variances. None for a model whose decisions are independent."""


def measure_dependence(
    counts: Counts, rule: Rule, model: Model, table: CountTable, metric: Metric
) -> Dependence:
    repeats, design_effect = np.ones(table.people.shape[:2]), None
    if model.rescored_every is not None:
        repeats = design_effect = _times_judged(counts, model, model.rescored_every, table)
    if model.rank:
        design_effect = _effect_of_rankings(counts, rule, table, metric)[:, None] * repeats
    return Dependence(repeats, design_effect)


def _times_judged(counts: Counts, model: Model, every: int, table: CountTable) -> Floats:
    """How often a model that rescores `every` so often judged each person, by row and period."""
    step, starts, ends = rescoring_step(model), table.periods.starts, table.periods.ends
    buckets = np.unique(counts.buckets[counts.statistics.total() > 0])
    # A round is a step with decisions in it. It counts for a period that holds any of them.
    opens_round = np.diff(buckets // step, prepend=_BEFORE_ALL) != 0
    opened = sum_series(np.column_stack([buckets, opens_round]), starts, ends)
    starts_within_round = ~np.append(opens_round, True)[buckets.searchsorted(starts)]
    rounds = opened + starts_within_round
    times = np.maximum(np.minimum(rounds * step, ends - starts) / every, 1)
    return np.asarray(times.repeat(len(table.segments), axis=0))


def _effect_of_rankings(counts: Counts, rule: Rule, table: CountTable, metric: Metric) -> Floats:
    """How many times larger the window's variances are than with independent rows, by row."""
    if not table.people.any():
        return np.ones(len(table.people))
    whole = metric.estimate(table.statistics[:, 0], table.statistics[:, 0, -1:])
    everyone = whole[:, -1:]
    products, buckets = _products(counts, rule, table, metric)
    share, mean = whole.size / np.maximum(everyone.size, 1), np.nan_to_num(whole.value)
    rest_size = everyone.size - whole.size
    rest_mean = (everyone.total - whole.total) / np.maximum(rest_size, 1)

    # A bucket moves the group's figure and the rest's by these weights on its four sums.
    zero, one = np.zeros_like(mean), np.ones_like(mean)
    on_group = np.stack([one, -mean, zero, zero], axis=-1) / np.maximum(whole.size, 1)[..., None]
    on_rest = np.stack([-one, rest_mean, one, -rest_mean], axis=-1)
    on_rest /= np.maximum(rest_size, 1)[..., None]
    variance = _error_variance(whole)
    rest_variance = _error_variance(everyone) / np.where(share < 1, 1 - share, np.inf)

    def effect(weights: Floats, expected: Floats) -> Floats:
        observed = np.einsum("rgi,rgij,rgj->rg", weights, products, weights)
        ratios = observed / np.where(
            (whole.size >= _LEAST_GROUP) & (expected > 0), expected, np.inf
        )
        largest: Floats = ratios[:, :-1].max(axis=1, initial=0)
        return largest

    of_gaps = effect(on_group - on_rest, variance + rest_variance)
    measured = np.maximum(effect(on_group, variance), of_gaps)
    # The group's own mean was taken out, which leaves one bucket fewer to measure with.
    free = np.maximum(buckets - 1, 0)
    measured = np.where(free > 0, np.maximum(measured * buckets, 1) / np.maximum(free, 1), 1)
    effects: Floats = np.maximum(measured * (1 + _FEW_BUCKETS / (_FEW_BUCKETS + free)), 1)
    return effects


def _error_variance(estimate: Estimate) -> Floats:
    low, high = estimate.bounds(1)
    return np.nan_to_num((high - low) ** 2 / 4)


def _products(
    counts: Counts, rule: Rule, table: CountTable, metric: Metric
) -> tuple[Floats, Floats]:
    """The products of four sums, added up over the window's buckets, by row and column.

    The four are the group's total and size, and then everyone's. Also gives each row's buckets.
    """
    columns, slots = len(table.groups) + 1, cell_slots(counts, rule, table.by)
    edges = table.periods.starts[:, 0], table.periods.ends[:, 0]
    buckets, slot, statistics = counts.by_bucket(metric.reads, slots)
    estimate = metric.estimate(statistics, statistics)
    of_group = np.column_stack([estimate.total, estimate.size]).astype(float)
    # The rows of one bucket and segment lie together.
    is_first = np.diff(buckets, prepend=_BEFORE_ALL) != 0
    is_first |= np.diff(slot // columns, prepend=-1) != 0
    of_everyone = np.zeros((is_first.sum(), 2))
    np.add.at(of_everyone, is_first.cumsum() - 1, of_group)

    def summed(rows: Bools | slice, places: Ints, count: int, values: Floats) -> Floats:
        sums = sum_periods(
            buckets[rows], places, values.reshape(-1, prod(values.shape[1:])), count, *edges
        )
        return sums.reshape(len(table.people), -1, *values.shape[1:])

    four_sums = np.hstack([of_group, of_everyone[is_first.cumsum() - 1]])
    segments, segment = len(table.segments), slot[is_first] // columns
    products = np.zeros((len(table.people), columns, 4, 4))
    products[..., :2, :] = summed(
        slice(None), slot, segments * columns, of_group[:, :, None] * four_sums[:, None]
    )
    products[..., 2:, :2] = products[..., :2, 2:].swapaxes(-1, -2)
    products[..., 2:, 2:] = summed(
        is_first, segment, segments, of_everyone[:, :, None] * of_everyone[:, None]
    )
    return products, summed(is_first, segment, segments, np.ones((len(segment), 1)))[:, 0, 0]
