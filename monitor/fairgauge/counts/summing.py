"""Adds up rows that come in many pieces, in little more memory than their sums take."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairgauge.base.arrays import Ints
from fairgauge.counts.families import COLUMNS, KEYS, Family
from fairgauge.counts.sums import sum_by_key


class _Run(NamedTuple):
    """The sums of some dates, in order."""

    dates: Ints
    rest: NDArray[np.integer]
    """The other columns, in the narrowest type that holds them."""


class Summing:
    """One family's sums by date. It is quickest where few pieces share a date."""

    def __init__(self, family: Family) -> None:
        self._keys, self._width = len(KEYS[family]), len(COLUMNS[family])
        self._runs: list[_Run] = []
        """No two of them overlap in time."""

    def add(self, dates: Ints, rows: Ints) -> None:
        """Add some rows, each under a date that takes the place of its first column."""
        first, last, apart = dates.min(), dates.max(), []
        parts = [_Run(dates, rows[:, 1:])]
        for run in self._runs:
            if first > run.dates[-1] or last < run.dates[0]:
                apart.append(run)
                continue
            start, end = run.dates.searchsorted([first, last + 1]).tolist()
            parts.append(_Run(run.dates[start:end], run.rest[start:end]))
            apart += [_Run(run.dates[:start], run.rest[:start])] if start else []
            apart += [_Run(run.dates[end:], run.rest[end:])] if end < len(run.dates) else []
        if len(parts) > 1:
            dates, rest = (np.concatenate(columns) for columns in zip(*parts, strict=True))
        else:
            rest = rows[:, 1:]
        columns = [dates, *rest.T]
        sums = sum_by_key(columns[: self._keys], columns[self._keys :])
        if len(sums):
            narrow = np.min_scalar_type(min(sums[:, 1:].min(), -1 - sums[:, 1:].max()))
            apart.append(_Run(sums[:, 0].copy(), sums[:, 1:].astype(narrow)))
        self._runs = apart

    def rows(self) -> Ints:
        """The sums that are not all 0, in the order of their dates."""
        size, filled = sum(len(run.dates) for run in self._runs), 0
        # They are mostly read a column at a time, which is quicker where that lies together.
        rows = np.empty((size, self._width), np.int64, order="F")
        for dates, rest in sorted(self._runs, key=lambda run: run.dates[0]):
            end = filled + len(dates)
            rows[filled:end, 0], rows[filled:end, 1:], filled = dates, rest, end
        return rows
