"""Divides a model's buckets into the stretches that a question lets be summed."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Ints
from fairgauge.base.times import DAY, Period
from fairgauge.counts.cells import Attributes
from fairgauge.counts.families import Family


class Wanted(NamedTuple):
    """One family's sums by some attributes, over a period."""

    attributes: Attributes
    family: Family
    period: Period
    step: int = 0
    """No sum crosses a multiple of this many seconds. With 0, only the period's edges matter."""


class Stretches:
    """The buckets that some periods hold, in runs that no edge divides."""

    def __init__(self, stored: Ints, wanted: Iterable[Wanted], cuts: Iterable[int]) -> None:
        """`stored` has a row for each bucket of every day that is touched: itself, its revision."""
        buckets = stored[:, 0]
        is_wanted, is_first = np.zeros((2, len(buckets) + 1), bool)
        is_first[buckets.searchsorted([*cuts])] = True
        for period, step in {(each.period, each.step) for each in wanted}:
            first, last = buckets.searchsorted(period).tolist()
            is_wanted[first:last] = is_first[first] = is_first[last] = True
            if step:
                is_first[first + 1 : last] |= np.diff(buckets[first:last] // step) != 0
        is_wanted, is_first = is_wanted[:-1], is_first[:-1]
        opens_day = np.diff(buckets // DAY, prepend=buckets[:1] // DAY - 1) != 0
        day = opens_day.cumsum() - 1
        is_divided = np.bincount(day, is_first & ~opens_day) > 0

        self.buckets: Ints = buckets[is_wanted]
        self.in_whole_day: Bools = ~is_divided[day[is_wanted]]
        """Whether each bucket's day lies wholly in one stretch, so that the day's sums will do."""
        self._revisions = stored[is_wanted, 1]
        self._is_first, self._opens_piece = is_first[is_wanted], opens_day[is_wanted]
        self._opens_piece |= ~self.in_whole_day

    @cached_property
    def stretch_of(self) -> Ints:
        """For each bucket, the first of its stretch."""
        return self._first_of_run(self._is_first)

    @cached_property
    def piece_of(self) -> Ints:
        """For each bucket, the first of its day if that is whole, and otherwise itself."""
        return self._first_of_run(self._opens_piece)

    def _first_of_run(self, is_first: Bools) -> Ints:
        firsts: Ints = self.buckets[is_first][is_first.cumsum() - 1]
        return firsts

    @cached_property
    def stamps(self) -> Ints:
        """A row for each piece: itself, and two numbers that change whenever its counts do."""
        starts = np.flatnonzero(self._opens_piece)
        sizes = np.diff(starts, append=len(self.buckets))
        revisions = np.diff(np.append(0, self._revisions.cumsum())[np.append(0, sizes.cumsum())])
        return np.column_stack([self.buckets[starts], revisions, sizes])

    @property
    def stretch_of_piece(self) -> Ints:
        return self.stretch_of.compress(self._opens_piece)
