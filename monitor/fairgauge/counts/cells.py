"""Sorts cells into groups."""

from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.groups import UNKNOWN, Cell, fold, is_known

GroupKey = tuple[str, ...]
"""A group or a segment: one value for each of some attributes."""
Filter = Mapping[str, Sequence[str]]
Attributes = frozenset[str]
"""The attributes that some cells tell apart."""
LEFT_OUT = -1


def narrowed(cell: Cell, attributes: Attributes) -> Cell:
    """A cell with only some of its attributes."""
    return tuple([pair for pair in cell if pair[0] in attributes])


class Grouper:
    """Sorts one list of cells into groups, and remembers each answer.

    Many rules ask for the same groups, so they share the answer and must not change it.
    """

    def __init__(self, cells: Sequence[Cell]) -> None:
        self.cells = cells
        self._answers: dict[Hashable, tuple[list[GroupKey], Ints]] = {}

    def groups(self, by: GroupKey, where: Filter) -> tuple[list[GroupKey], Ints]:
        """The groups in reading order, and each cell's index among them, or LEFT_OUT by `where`."""
        if (key := (by, repr(where))) not in self._answers:
            self._answers[key] = _group([*map(dict, self.cells)], by, where)
        return self._answers[key]


def _group(cells: list[dict[str, str]], by: GroupKey, where: Filter) -> tuple[list[GroupKey], Ints]:
    columns = [[cell.get(name, UNKNOWN) for cell in cells] for name in by]
    keys: list[GroupKey | None] = [*zip(*columns, strict=True)] if by else [()] * len(cells)
    for name, values in where.items():
        wanted = set(map(fold, values))
        kept = (fold(cell.get(name, UNKNOWN)) in wanted for cell in cells)
        keys = [key if keep else None for key, keep in zip(keys, kept, strict=True)]
    groups = sorted({key for key in keys if key is not None}, key=reading_order)
    index: dict[GroupKey | None, int] = {group: number for number, group in enumerate(groups)}
    return groups, np.array([index.get(key, LEFT_OUT) for key in keys], np.int64)


@lru_cache(4096)
def reading_order(values: GroupKey) -> tuple[object, ...]:
    """A key that sorts groups as people expect, with the unnamed ones last."""
    # "<25" sorts before "25-40", which puts the usual bins in their natural order.
    return not is_known(values), [(not value.startswith("<"), fold(value)) for value in values]
