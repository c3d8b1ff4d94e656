"""Sorts cells into groups."""

from collections.abc import Mapping, Sequence

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.schema.groups import UNKNOWN, Cell, fold, is_known

Values = tuple[str, ...]
"""A group or a segment: one value for each of some attributes."""
Filter = Mapping[str, Sequence[str]]
LEFT_OUT = -1


def group_cells(cells: Sequence[Cell], by: Values, where: Filter) -> tuple[list[Values], Ints]:
    """The groups in reading order, and each cell's index among them, or LEFT_OUT by `where`."""
    wanted = {name: {fold(value) for value in values} for name, values in where.items()}
    keys = [
        tuple([cell.get(name, UNKNOWN) for name in by])
        if not wanted or all(fold(cell.get(n, UNKNOWN)) in values for n, values in wanted.items())
        else None
        for cell in map(dict, cells)
    ]
    groups = sorted({key for key in keys if key is not None}, key=_reading_order)
    index: dict[Values | None, int] = {group: number for number, group in enumerate(groups)}
    return groups, np.array([index.get(key, LEFT_OUT) for key in keys], np.int64)


def _reading_order(values: Values) -> tuple[object, ...]:
    # "<25" sorts before "25-40", which puts the usual bins in their natural order.
    return not is_known(values), [(not value.startswith("<"), fold(value)) for value in values]
