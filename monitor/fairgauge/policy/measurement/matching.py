"""The rows of a paired audit, and how one metric's numbers are matched inside their sets.

A *set* is the rows that share an id, such as one CV under each name. It is the unit of the tests,
however many rows it has. Two groups are matched among those of a set's rows that agree in every
other attribute, which make a *block*.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Floats, Ints, sorted_combinations
from fairgauge.base.groups import Cell
from fairgauge.counts.cells import LEFT_OUT, Grouper, GroupKey
from fairgauge.counts.decisions import DecisionColumns
from fairgauge.measure.protocol import Metric
from fairgauge.policy.measurement.by_rows import row_numbers, row_slots
from fairgauge.policy.measurement.table import CountTable
from fairgauge.policy.spec.rules import Rule

_USUAL_SHARE = 0.1
"""If this share of the blocks have so many groups, a block with fewer is incomplete."""


class PairedRows(NamedTuple):
    """An audit's counted rows, each with its set."""

    column: str
    """The column of the sets' ids."""
    ids: Sequence[str]
    """In order, so that nothing depends on the order of the rows."""
    set_of_row: Ints
    cells: Sequence[Cell]
    rows: DecisionColumns

    def blocks(self, by: GroupKey) -> Ints:
        """Each row's block, where the groups of `by` are compared. They are in the sets' order."""
        others = sorted({name for cell in self.cells for name, _ in cell} - {*by})
        rest_of_cell = Grouper(self.cells).groups((*others,), {})[1]
        keys = [self.set_of_row, rest_of_cell[self.rows.cell]]
        return sorted_combinations(keys, len(self.set_of_row))[1]


class Matched(NamedTuple):
    """The sets in which two groups are matched, and the mean that each group has in them."""

    sets: Ints
    group: Floats
    other: Floats


class Matching:
    """Each group's mean in each block, for one metric and one table of one time."""

    def __init__(self, paired: PairedRows, rule: Rule, table: CountTable, metric: Metric) -> None:
        self._shape = len(table.segments), len(table.groups) + 1
        numbers = row_numbers(paired.rows, metric)
        slot = row_slots(paired.cells, rule, table)[paired.rows.cell]
        kept = np.flatnonzero((slot != LEFT_OUT) & np.isfinite(numbers))
        slot, block, n = slot[kept], paired.blocks(table.by)[kept], paired.rows.n[kept]
        examples, index = sorted_combinations([slot, block], len(kept))
        # These four are by entry, which is one group in one block. They are in the slots' order.
        self._slot, self._block = slot[examples], block[examples]
        self._set = paired.set_of_row[kept][examples]
        self._mean = np.bincount(index, numbers[kept] * n) / np.bincount(index, n)

    def _entries(self, segment: int, column: int) -> slice:
        slot = segment * self._shape[1] + column
        return slice(*self._slot.searchsorted([slot, slot + 1]).tolist())

    def matched(self, segment: int, group: int, other: int) -> Matched:
        of_group, of_other = self._entries(segment, group), self._entries(segment, other)
        blocks, others_blocks = self._block[of_group], self._block[of_other]
        place = others_blocks.searchsorted(blocks)
        is_shared = place < len(others_blocks)
        is_shared[is_shared] = others_blocks[place[is_shared]] == blocks[is_shared]
        sets, index = np.unique(self._set[of_group][is_shared], return_inverse=True)
        sides = self._mean[of_group][is_shared], self._mean[of_other][place[is_shared]]
        return Matched(sets, *(np.bincount(index, side) / np.bincount(index) for side in sides))

    @property
    def blocks(self) -> Ints:
        """How many blocks each group is in, by segment and column."""
        return self._by_slot(self._slot)

    @property
    def lacking(self) -> Ints:
        """How many incomplete blocks lack each group, by segment and column."""
        _, first, index, groups = np.unique(
            self._block, return_index=True, return_inverse=True, return_counts=True
        )
        if not len(groups):
            return self.blocks
        usual = max(2, np.quantile(groups, 1 - _USUAL_SHARE, method="higher"))
        is_short = groups < usual
        segments = self._slot[first[is_short]] // self._shape[1]
        short = np.bincount(segments, minlength=self._shape[0])
        return short[:, None] - self._by_slot(self._slot[is_short[index]])

    def _by_slot(self, slots: Ints) -> Ints:
        return np.bincount(slots, minlength=self._shape[0] * self._shape[1]).reshape(self._shape)
