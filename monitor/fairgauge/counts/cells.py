"""Sorts cells into groups."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import chain, count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairgauge.base.arrays import Ints, combinations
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


class _Columns(NamedTuple):
    """Some cells as an array for each attribute."""

    values: list[str]
    """First `(unknown)`, and then each value of each attribute."""
    by_name: dict[str, NDArray[np.int32]]
    """Each cell's value, as an index in those."""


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
            self._answers[key] = self._group(by, where)
        return self._answers[key]

    def _group(self, by: GroupKey, where: Filter) -> tuple[list[GroupKey], Ints]:
        values, kept = self._columns.values, np.arange(len(self.cells))
        for name, allowed in where.items():
            wanted = set(map(fold, allowed))
            is_wanted = np.array([fold(value) in wanted for value in values])
            kept = kept[is_wanted[self._column(name)[kept]]]
        columns = [self._column(name)[kept] for name in by]
        examples, kind = combinations(columns or [np.zeros_like(kept)], len(kept))
        named = [[values[index] for index in column[examples].tolist()] for column in columns]
        keys = [*zip(*named, strict=True)] if by else [()] * len(examples)
        groups = sorted(dict.fromkeys(keys), key=reading_order)
        index = {group: number for number, group in enumerate(groups)}
        group_of_cell = np.full(len(self.cells), LEFT_OUT)
        group_of_cell[kept] = np.array([index[key] for key in keys], np.int64)[kind]
        return groups, group_of_cell

    def _column(self, name: str) -> Ints:
        """Each cell's value of an attribute, as an index in the columns' `values`."""
        if name not in self._columns.by_name:
            return np.zeros(len(self.cells), np.int64)
        return self._columns.by_name[name].astype(np.int64)

    @cached_property
    def _columns(self) -> _Columns:
        """The cells as arrays. There may be nearly one for each decision, so this is done once."""
        number_of = defaultdict[tuple[str, str], int](count(1).__next__)
        sizes = np.fromiter(map(len, self.cells), np.int64, len(self.cells))
        pairs = chain.from_iterable(self.cells)
        numbers = np.fromiter(map(number_of.__getitem__, pairs), np.int32, sizes.sum())
        row_of: dict[str, int] = {}
        rows = np.array([0, *(row_of.setdefault(name, len(row_of)) for name, _ in number_of)])
        table = np.zeros((len(row_of), len(self.cells)), np.int32)
        table[rows[numbers], np.arange(len(self.cells)).repeat(sizes)] = numbers
        values = [UNKNOWN, *(value for _, value in number_of)]
        return _Columns(values, dict(zip(row_of, table, strict=True)))


@lru_cache(4096)
def reading_order(values: GroupKey) -> tuple[object, ...]:
    """A key that sorts groups as people expect, with the unnamed ones last."""
    # "<25" sorts before "25-40", which puts the usual bins in their natural order.
    return not is_known(values), [(not value.startswith("<"), fold(value)) for value in values]
