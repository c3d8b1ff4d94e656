"""Sums over many buckets, kept up to date by reading only the buckets that change."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from fairgauge.base.arrays import Ints
from fairgauge.counts.sums import merge_rows

ByBucket = dict[int, NDArray[np.integer]]
"""Each bucket's rows, without the bucket itself."""


@dataclass(frozen=True)
class RunningSums:
    """The sums of one family's rows, with each bucket's rows so that it can be taken out again.

    Rows start with their bucket. Their first `keys` columns name them, and the rest add up. The
    buckets between two neighbouring edges are a stretch, and are summed together.
    """

    keys: int
    totals: Ints
    """The summed rows, with the stretch's number in place of the bucket."""
    stamps: Ints = field(default_factory=lambda: np.zeros((0, 1), np.int64))
    """In order, a row for each bucket: itself, and then whatever changes when its rows do."""
    stretches: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """The stretch of each bucket in `stamps`."""
    buckets: ByBucket = field(default_factory=dict)

    def updated(
        self, stamps: Ints, edges: Sequence[int], read: Callable[[list[int]], ByBucket]
    ) -> "RunningSums":
        """The sums of exactly the buckets in `stamps`. Only new and changed ones are `read`."""
        stamps = stamps[np.argsort(stamps[:, 0])]
        stretches = np.searchsorted(edges, stamps[:, 0], side="right")
        _, old, new = np.intersect1d(self.stamps[:, 0], stamps[:, 0], True, return_indices=True)
        same = (self.stamps[old] == stamps[new]).all(axis=1)
        buckets = dict(self.buckets)
        for bucket in np.delete(self.stamps[:, 0], old[same]).tolist():
            del buckets[bucket]
        if changed := np.delete(stamps[:, 0], new[same]).tolist():
            buckets |= dict.fromkeys(changed, self.totals[:0, 1:].copy()) | read(changed)

        # A bucket that has changed or is in another stretch leaves the totals, and enters afresh.
        stays = same & (self.stretches[old] == stretches[new])
        after = RunningSums(self.keys, self.totals, stamps, stretches, buckets)
        went, came = self._rows_except(old[stays]), after._rows_except(new[stays])
        went[:, self.keys :] *= -1
        totals = merge_rows(np.concatenate([self.totals, went, came]), self.keys)
        return RunningSums(self.keys, totals, stamps, stretches, buckets)

    def rows(self) -> Ints:
        """The sums of each stretch, dated by its first bucket."""
        rows = self.totals.copy()
        rows[:, 0] = self.stamps[self.stretches.searchsorted(rows[:, 0]), 0]
        return rows

    def _rows_except(self, indexes: Ints) -> Ints:
        """The rows of all the other buckets, each with its stretch's number."""
        parts = [self.buckets[bucket] for bucket in np.delete(self.stamps[:, 0], indexes).tolist()]
        stretches = np.delete(self.stretches, indexes).repeat([*map(len, parts)])
        return np.column_stack([stretches, np.concatenate([self.totals[:0, 1:], *parts])])
