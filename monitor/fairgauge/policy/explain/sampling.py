"""Picks the buckets in which causes are sought, where a period has too many counts to read."""

from collections.abc import Collection

import numpy as np

from fairgauge.base.times import Period, merged_periods
from fairgauge.counts.families import Family
from fairgauge.policy.explain.history import History

MOST_ROWS = 400_000
"""The rows of counts that one search for causes reads. With many attributes, each is a decision."""
_LEAST_BUCKETS = 28
"""With fewer, the sample would depend on which hours and weekdays it happened to hold."""
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def sample_of(
    history: History, families: Collection[Family], period: Period, bucket: int, most_rows: int
) -> list[Period]:
    """The whole period if it has at most so many rows, and otherwise buckets from all over it.

    They are taken in the order of a golden-ratio sequence, any beginning of which is spread evenly
    and keeps step with no daily or weekly rhythm. What was decided plays no part in the choice, so
    the tests keep their level.
    """
    buckets = history.buckets(period)
    buckets = buckets[np.argsort(np.arange(len(buckets)) * _GOLDEN_RATIO % 1)]
    rows = np.zeros(0, np.int64)
    while len(rows) < len(buckets) and rows.sum() <= most_rows:
        more = buckets[len(rows) :][: max(len(rows) // 2, _LEAST_BUCKETS)]
        rows = np.append(rows, history.rows_in(families, more))
    taken = max(int((rows.cumsum() <= most_rows).sum()), _LEAST_BUCKETS)
    if taken >= len(buckets):
        return [period]
    return merged_periods((start, start + bucket) for start in buckets[:taken].tolist())
