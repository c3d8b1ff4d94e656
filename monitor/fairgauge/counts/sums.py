"""Adds up rows of whole numbers, by key and by period."""

import numpy as np

from fairgauge.base.arrays import Ints


def merge_rows(rows: Ints, keys: int) -> Ints:
    """Add up the rows that agree in their first `keys` columns, and drop those that come to 0."""
    if not len(rows):
        return rows
    rows = rows.take(np.lexsort(rows[:, :keys].T[::-1]), axis=0)
    starts = np.flatnonzero(np.append(True, (rows[1:, :keys] != rows[:-1, :keys]).any(axis=1)))
    merged = np.add.reduceat(rows, starts)
    merged[:, :keys] = rows[starts, :keys]
    return merged.compress(merged[:, keys:].any(axis=1), axis=0)


def sum_periods(
    times: Ints, slots: Ints, values: Ints, slot_count: int, starts: Ints, ends: Ints
) -> Ints:
    """Sum rows of values into their slots, over each of many periods, which may overlap.

    The result has the axes of `starts`, then the slot, then the columns of `values`. A row with a
    negative slot is left out.
    """
    edges, width = np.unique([starts, ends]), values.shape[1]
    kept = (slots >= 0) & (times >= edges[0]) & (times < edges[-1])
    index = edges.searchsorted(times[kept], side="right") * slot_count + slots[kept]
    between = np.zeros((width, len(edges) * slot_count), np.int64)
    for total, column in zip(between, values[kept].T, strict=True):
        total[:] = np.bincount(index, column, len(total))
    before = between.T.reshape(len(edges), slot_count, width).cumsum(axis=0)
    sums: Ints = before[edges.searchsorted(ends)] - before[edges.searchsorted(starts)]
    return sums


def sum_series(series: Ints, starts: Ints, ends: Ints) -> Ints:
    """Sum rows of time and number over each of many periods. The result has their shape."""
    together = np.zeros(len(series), np.int64)
    return sum_periods(series[:, 0], together, series[:, 1:], 1, starts, ends)[..., 0, 0]
