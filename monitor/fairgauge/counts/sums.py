"""Adds up rows of whole numbers, by key and by period."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from fairgauge.base.arrays import Ints, distinct, places_in, sorted_combinations

_N = TypeVar("_N", np.int64, np.float64)
_WIDE_ROW = 256


def merge_rows(rows: Ints, keys: int) -> Ints:
    """Add up the rows that agree in their first `keys` columns, and drop those that come to 0."""
    if not len(rows):
        return rows
    rows = rows.take(np.lexsort(rows[:, :keys].T[::-1]), axis=0)
    starts = np.flatnonzero(np.append(True, (rows[1:, :keys] != rows[:-1, :keys]).any(axis=1)))
    merged = np.add.reduceat(rows, starts)
    merged[:, :keys] = rows[starts, :keys]
    return merged.compress(merged[:, keys:].any(axis=1), axis=0)


def sum_by_key(keys: Sequence[Ints], columns: Sequence[Ints | None]) -> Ints:
    """Add up columns by their keys, as `merge_rows` does rows. A column of None is all zeros.

    It moves no whole rows about, and so is quicker where there are many.
    """
    if not len(keys[0]):
        return np.zeros((0, len(keys) + len(columns)), np.int64)
    examples, index = sorted_combinations(keys, len(keys[0]))
    by_column = np.zeros((len(keys) + len(columns), len(examples)), np.int64)
    by_column[: len(keys)] = [key[examples] for key in keys]
    sums = by_column[len(keys) :]
    for total, column in zip(sums, columns, strict=True):
        if column is not None:
            np.add.at(total, index, column)
    return np.ascontiguousarray(by_column.T[sums.any(axis=0)])


def sum_periods(
    times: Ints, slots: Ints, values: NDArray[_N], slot_count: int, starts: Ints, ends: Ints
) -> NDArray[_N]:
    """Sum rows of values into their slots, over each of many periods, which may overlap.

    The result has the axes of `starts`, then the slot, then the columns of `values`. A row with a
    negative slot is left out.
    """
    edges, width = distinct(np.array([starts, ends])), values.shape[1]
    # Each row goes between two edges. What is left out goes to one more place, at the end.
    unused = len(edges) * slot_count
    index = places_in(edges, times, "right") * slot_count + slots
    index[(slots < 0) | (times < edges[0]) | (times >= edges[-1])] = unused
    totals = np.zeros((unused + 1, width), values.dtype)
    for total, column in zip(totals.T, values.T, strict=True):
        np.add.at(total, index, column)
    before = _running_totals(totals[:-1].reshape(len(edges), slot_count, width))
    sums: NDArray[_N] = before[edges.searchsorted(ends)]
    sums -= before[edges.searchsorted(starts)]
    return sums


def _running_totals(table: NDArray[_N]) -> NDArray[_N]:
    """The cumulative sums along the first axis, in place."""
    if table[0].size < _WIDE_ROW:
        return table.cumsum(axis=0, out=table)
    for earlier, row in pairwise(table):  # NumPy would walk down each column, and miss the cache.
        row += earlier
    return table


def sum_series(series: Ints, starts: Ints, ends: Ints) -> Ints:
    """Sum rows of time and number over each of many periods. The result has their shape."""
    together = np.zeros(len(series), np.int64)
    return sum_periods(series[:, 0], together, series[:, 1:], 1, starts, ends)[..., 0, 0]
