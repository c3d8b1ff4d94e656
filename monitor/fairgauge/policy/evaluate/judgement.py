"""The status and the figures of every group of a comparison, as arrays."""

from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.measure.protocol import Estimate
from fairgauge.policy.evaluate.comparison import Comparison, some_rows
from fairgauge.policy.evaluate.evidence import clearly_inside, weigh
from fairgauge.policy.evaluate.table import CountTable
from fairgauge.policy.evaluate.verdict import STATUSES, Compared

OK, WATCH, UNKNOWN, BREACH = range(len(STATUSES))
WITHIN = -1


class Signal(IntEnum):
    """What an evaluation means for a group's alert. Of several metrics', the largest counts."""

    RECOVERED = 0
    NOT_BREACHED = 1
    UNKNOWN = 2
    BREACHED = 3


class Judgement:
    """Arrays are by row and column. `critical` is by row, and None for the plain comparison."""

    def __init__(self, comparison: Comparison, critical: Floats | None) -> None:
        self.comparison, self.critical = comparison, critical
        self.passed = self._sides_passed()
        self.evidence = None if critical is None else weigh(comparison, critical)
        past, known = self.passed != WITHIN, comparison.table.known_rows[:, None]
        breached = self.evidence.carried if self.evidence else past
        self.judged: Bools = comparison.judgeable & known
        """Whether the counts allow a verdict, whatever the guards say."""
        if comparison.rule.needs_reference:
            self.judged &= comparison.comparable[:, None]
        unbreached = np.where(self.judged, np.where(past, WATCH, OK), UNKNOWN)
        self.status: Ints = np.where(breached & known, BREACH, unbreached)
        self.tripped: Bools = np.zeros_like(known)
        self.value, self.ratio, self.difference, self.change = self._figures()

    def part(self, table: CountTable, rows: slice) -> Self:
        """The judgement of one of the tables that were stacked."""
        part = some_rows(self, rows)
        part.comparison = self.comparison.part(table, rows)
        part.evidence = self.evidence and some_rows(self.evidence, rows)
        return part

    def apply_guards(self, tripped: Bools) -> None:
        """In the rows where a guard has tripped, nothing is `ok`."""
        self.tripped = tripped[:, None]
        self.status = np.where(self.tripped & (self.status == OK), UNKNOWN, self.status)

    @cached_property
    def signal(self) -> Ints:
        """As `status`, except that it tells who has recovered, which is seldom asked."""
        # Under a tripped guard even a `watch` is no good news: it would end a pending alert.
        signal = np.maximum(self.status, np.where(self.tripped, UNKNOWN, WATCH))
        recovered = signal == WATCH
        if self.evidence:
            recovered = clearly_inside(self.comparison, recovered & ~self.evidence.suspect)
        return np.where(recovered, Signal.RECOVERED, signal)

    def _sides_passed(self) -> Ints:
        """The first side that the whole window's estimate is past, or WITHIN."""
        comparison = self.comparison
        passed = np.full(comparison.judgeable.shape, WITHIN)
        for index, side in enumerate(comparison.sides):
            asked = comparison.judgeable & (passed == WITHIN)
            row, group = np.nonzero(asked & (comparison.comparable[:, None] | (not side.other)))
            terms = side.terms(*comparison.window_pairs(row, group))
            past = comparison.now.exceeds(terms, side.bound)
            passed[row[past], group[past]] = index
        return passed

    def figure(self, compared: Compared) -> Floats:
        figures: Floats = getattr(self, compared)
        return figures

    def _figures(self) -> tuple[Floats, Floats, Floats, Floats]:
        """What a `Reading` of each whole window would give, with NaN for None."""
        comparison = self.comparison
        compares = comparison.judgeable & comparison.comparable[:, None]
        reference = np.arange(len(compares))[:, None], 0, comparison.reference[:, None]

        def against_reference(estimate: Estimate) -> tuple[Floats, Floats]:
            own, other = estimate[:, 0], estimate[reference]
            top, bottom = 1.0 * own.total * other.size, 1.0 * other.total * own.size
            ratio = np.where((top == 0) & (bottom == 0), 1, top / np.where(bottom, bottom, np.nan))
            sizes = np.where(compares, 1.0 * own.size * other.size, np.nan)
            return np.where(compares, ratio, np.nan), (top - bottom) / sizes

        value, (ratio, difference) = comparison.now[:, 0].value, against_reference(comparison.now)
        change = np.full(value.shape, np.nan)
        if before := comparison.before:
            gap_moved = difference - against_reference(before)[1]
            moved = np.where(compares, gap_moved, value - before[:, 0].value)
            change = np.where(self.judged, moved, np.nan)
        return value, ratio, difference, change
