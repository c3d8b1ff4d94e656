"""A `History` for the simulations and the tests, which have no store."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from fairgauge.base.arrays import Bools, Ints
from fairgauge.base.times import Period, merged_periods
from fairgauge.counts.cells import Attributes
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import KEYS, Family


@dataclass(frozen=True)
class HistoryInMemory:
    """A history that is at hand by bucket and by all attributes, as in a simulation."""

    counts: Counts

    def first_bucket(self, period: Period) -> int | None:
        return next(iter(self.buckets(period).tolist()), None)

    def buckets(self, period: Period) -> Ints:
        return np.unique(self.counts.between(*period).buckets)

    def rows_in(self, families: Collection[Family], buckets: Ints) -> Ints:
        of_rows = np.sort(np.concatenate([self.counts.rows(family)[:, 0] for family in families]))
        return of_rows.searchsorted(buckets, side="right") - of_rows.searchsorted(buckets)

    def read(
        self,
        splits: Collection[Attributes],
        families: Collection[Family],
        periods: Collection[Period],
    ) -> Counts:
        edges = np.ravel(merged_periods(periods))

        def is_inside(rows: Ints) -> Bools:
            inside: Bools = edges.searchsorted(rows[:, 0], side="right") % 2 == 1
            return inside

        by_family = {family: self.counts.rows(family) for family in KEYS}
        return self.counts.with_rows(
            {family: rows[is_inside(rows)] for family, rows in by_family.items()}
        )
