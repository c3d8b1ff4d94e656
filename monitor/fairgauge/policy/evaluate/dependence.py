"""How far the rows of a ranking are from being independent. The method is in docs/method.md.

One ranking's rows share a bucket. So the more a group's figure varies from bucket to bucket, beyond
what independent rows would give, the less each row says.
"""

from math import prod

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.counts.counts import Counts
from fairgauge.counts.sums import sum_periods
from fairgauge.measure.protocol import Estimate, Metric
from fairgauge.policy.evaluate.table import CountTable, cell_slots
from fairgauge.policy.spec.rules import Rule

# With this many buckets, the allowance for the measurement's own error is a half.
_FEW_BUCKETS = 12
_LEAST_GROUP = 30


def design_effects(counts: Counts, rule: Rule, table: CountTable, metric: Metric) -> Floats:
    """By row: how many times larger the window's variances are than with independent rows."""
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
    own = np.stack([one, -mean, zero, zero], axis=-1) / np.maximum(whole.size, 1)[..., None]
    rest = (
        np.stack([-one, rest_mean, one, -rest_mean], axis=-1) / np.maximum(rest_size, 1)[..., None]
    )
    variance = _error_variance(whole)
    rest_variance = _error_variance(everyone) / np.where(share < 1, 1 - share, np.inf)

    def effect(weights: Floats, expected: Floats) -> Floats:
        seen = np.einsum("rgi,rgij,rgj->rg", weights, products, weights)
        ratios = seen / np.where((whole.size >= _LEAST_GROUP) & (expected > 0), expected, np.inf)
        largest: Floats = ratios[:, :-1].max(axis=1, initial=0)
        return largest

    measured = np.maximum(effect(own, variance), effect(own - rest, variance + rest_variance))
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
    """By row and column, the products of four sums, added up over the window's buckets.

    The four are the group's total and size, and then everyone's. Also gives each row's buckets.
    """
    columns, slots = len(table.groups) + 1, cell_slots(counts, rule, table.by)
    edges = table.periods.starts[:, 0], table.periods.ends[:, 0]
    buckets, slot, statistics = counts.by_bucket(metric.reads, slots)
    estimate = metric.estimate(statistics, statistics)
    own = np.column_stack([estimate.total, estimate.size]).astype(float)
    # The rows of one bucket and segment lie together.
    first = np.diff(buckets, prepend=-(2**62)) != 0
    first |= np.diff(slot // columns, prepend=-1) != 0
    together = np.zeros((first.sum(), 2))
    np.add.at(together, first.cumsum() - 1, own)

    def summed(rows: Bools | slice, places: Ints, count: int, values: Floats) -> Floats:
        sums = sum_periods(
            buckets[rows], places, values.reshape(-1, prod(values.shape[1:])), count, *edges
        )
        return sums.reshape(len(table.people), -1, *values.shape[1:])

    four = np.hstack([own, together[first.cumsum() - 1]])
    segments, segment = len(table.segments), slot[first] // columns
    products = np.zeros((len(table.people), columns, 4, 4))
    products[..., :2, :] = summed(
        slice(None), slot, segments * columns, own[:, :, None] * four[:, None]
    )
    products[..., 2:, :2] = products[..., :2, 2:].swapaxes(-1, -2)
    products[..., 2:, 2:] = summed(
        first, segment, segments, together[:, :, None] * together[:, None]
    )
    return products, summed(first, segment, segments, np.ones((len(segment), 1)))[:, 0, 0]
