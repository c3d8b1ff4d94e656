"""Adds up a model's cells by segment, period and stratum."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.groups import is_known
from fairgauge.counts.cells import LEFT_OUT, GroupKey
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import Source
from fairgauge.counts.statistics import Statistics
from fairgauge.policy.spec.rules import Rule


@dataclass(frozen=True)
class CellTotals:
    """The sums of the cells that a rule reads, in some periods.

    Their axes are the row (one segment at one time), the period, the stratum if there are
    `strata`, and the slot. The caller says which slot each cell is in.
    """

    counts: Counts
    rule: Rule
    starts: Ints
    """By time and period, as `ends` is."""
    ends: Ints
    strata: Sequence[str] = ()
    """The attributes whose values make the strata. A stratum without a name is left out."""
    arrange: Callable[[Ints], Ints] | None = None
    """Moves sums between rows, for a baseline that is another row's."""

    def __call__(self, source: Source, slot_of_cell: Ints, slots: int) -> Statistics:
        segments, block_of_cell = self.counts.groups(self.rule.each, self.rule.where)
        shape, is_kept = [len(segments), slots], slot_of_cell != LEFT_OUT
        if self.strata:
            strata, stratum_of_cell = self.counts.groups(self.strata, self.rule.where)
            named_strata = sum(map(is_known, strata))  # They come first.
            shape.insert(1, named_strata)
            block_of_cell = block_of_cell * named_strata + stratum_of_cell
            is_kept &= stratum_of_cell < named_strata
        places = np.where(is_kept, block_of_cell * slots + slot_of_cell, LEFT_OUT)
        sums = self.counts.by_slot(source, places, prod(shape), self.starts, self.ends)
        times, periods = self.starts.shape
        inner_axes = *shape[1:], len(sums.names)
        values = sums.values.reshape(times, periods, len(segments), *inner_axes).swapaxes(1, 2)
        by_row = values.reshape(times * len(segments), periods, *inner_axes)
        return Statistics(sums.names, self.arrange(by_row) if self.arrange else by_row)


def cell_slots(counts: Counts, rule: Rule, by: GroupKey) -> Ints:
    """Each cell's place among all the segments' columns, or LEFT_OUT. Groups are as recorded."""
    _, segment_of_cell = counts.groups(rule.each, rule.where)
    groups, group_of_cell = counts.groups(by, rule.where)
    places = segment_of_cell * (len(groups) + 1) + group_of_cell
    return np.where(group_of_cell == LEFT_OUT, LEFT_OUT, places)
