"""The status and the figures of every group of a comparison, as arrays."""

from enum import IntEnum
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.policy.evaluate.assurance import intervals_inside
from fairgauge.policy.evaluate.comparison import Comparison, some_rows
from fairgauge.policy.evaluate.evidence import clearly_inside, weigh
from fairgauge.policy.evaluate.verdict import STATUSES, Compared
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.pairs import Pair
from fairgauge.policy.measurement.shortfall import shortfall_growth
from fairgauge.policy.measurement.table import CountTable

OK, WATCH, UNKNOWN, BREACH = range(len(STATUSES))
WITHIN = -1


class Signal(IntEnum):
    """What an evaluation means for a group's alert. Of several metrics', the largest counts."""

    RECOVERED = 0
    NOT_BREACHED = 1
    UNKNOWN = 2
    BREACHED = 3


class LongBreach(NamedTuple):
    """A significant test over more than the window. Its indexes are of its own comparison."""

    comparison: Comparison
    row: int
    span: int
    group: int
    reference: int | None
    """None for a bound on the group's own figure."""
    side: int
    z: float


class Judgement:
    """Every group's status and figures in one comparison, by row and column.

    `critical` is the z that a breach must pass, by row. It is None if chance is not allowed for.
    """

    def __init__(self, comparison: Comparison, critical: Floats | None) -> None:
        self.comparison, self.critical = comparison, critical
        self.passed = self._sides_passed()
        self.evidence = None if critical is None else weigh(comparison, critical)
        past, is_named = self.passed != WITHIN, comparison.table.known_rows[:, None]
        breached = self.evidence.carried if self.evidence else past
        self.judged: Bools = comparison.judgeable & is_named
        """Whether the counts allow a verdict, whatever the guards say."""
        if comparison.rule.needs_reference:
            self.judged &= comparison.comparable[:, None]
        unbreached = np.where(self.judged, np.where(past, WATCH, OK), UNKNOWN)
        self.status: Ints = np.where(breached & is_named, BREACH, unbreached)
        self.tripped: Bools = np.zeros_like(is_named)
        self.long_breaches: dict[tuple[int, int], LongBreach] = {}
        """The breaches that only a long span shows, by row and column."""
        self.value = comparison.now[:, 0].value
        self.ratio, self.difference, self.standardized_difference, self.change = self._figures()

    def part(self, measurement: Measurement, table: CountTable, rows: slice) -> Self:
        """The judgement of one of the tables that were stacked."""
        part = some_rows(self, rows)
        part.comparison = self.comparison.part(measurement, table, rows)
        part.evidence = self.evidence and some_rows(self.evidence, rows)
        part.long_breaches = {}
        return part

    def apply_guards(self, tripped: Bools, void: Bools) -> None:
        """Make `unknown` each `ok` under a tripped guard, and whatever rests on a void figure."""
        self.tripped = tripped
        self.status = np.where(void | tripped & (self.status == OK), UNKNOWN, self.status)

    def add_long_breach(self, row: int, column: int, breach: LongBreach) -> None:
        """Make a `watch` a breach."""
        self.long_breaches[row, column] = breach
        self.status[row, column] = BREACH

    @cached_property
    def signal(self) -> Ints:
        """The `Signal` for each group's alert. Recovery takes tests, so it is worked out late."""
        # Under a tripped guard even a `watch` is no good news: it would end a pending alert.
        signal = np.maximum(self.status, np.where(self.tripped, UNKNOWN, WATCH))
        recovered = signal == WATCH
        if self.evidence:
            recovered = clearly_inside(self.comparison, recovered & ~self.evidence.suspect)
        return np.where(recovered, Signal.RECOVERED, signal)

    @cached_property
    def assured(self) -> Bools:
        """Whether a group is `ok`, with 95% intervals that reach past no limit."""
        return intervals_inside(self.comparison, self.status == OK)

    def _sides_passed(self) -> Ints:
        """The first side that the whole window's estimate is past, or WITHIN."""
        comparison = self.comparison
        passed = np.full(comparison.judgeable.shape, WITHIN)
        for index, side in enumerate(comparison.sides):
            asked = comparison.judgeable & (passed == WITHIN)
            row, group = np.nonzero(
                asked & (comparison.comparable[:, None] | (not side.on_reference))
            )
            past = side.is_passed(*comparison.window_pairs(row, group))
            passed[row[past], group[past]] = index
        return passed

    def figure(self, compared: Compared) -> Floats:
        figures: Floats = getattr(self, compared)
        return figures

    def _window(self) -> tuple[Ints, Ints, Ints, Ints]:
        """The indexes of every group's whole window, and of its reference."""
        row, group = np.meshgrid(*map(np.arange, self.judged.shape), indexing="ij")
        return row, np.zeros_like(row), group, self.comparison.reference[row]

    def _gaps(self, pair: Pair) -> tuple[Floats, Floats]:
        """The ratio and the difference that a `Reading` would give, with NaN for None."""
        comparison, (group, reference) = self.comparison, pair
        compares = comparison.judgeable & comparison.comparable[:, None]
        top, bottom = 1.0 * group.total * reference.size, 1.0 * reference.total * group.size
        ratio = np.where((top == 0) & (bottom == 0), 1, top / np.where(bottom, bottom, np.nan))
        has_ratio = compares & (top >= 0) & (bottom >= 0) & comparison.metric.has_ratio
        sizes = np.where(compares, 1.0 * group.size * reference.size, np.nan)
        return np.where(has_ratio, ratio, np.nan), (top - bottom) / sizes

    def _figures(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The ratio, the difference, the standardized difference and the change."""
        now, before = self.comparison.pairs(*self._window())
        ratio, difference = self._gaps(now)
        standardized = change = np.full(ratio.shape, np.nan)
        if self.comparison.metric.is_mean:
            standardized = self._gaps(Pair(*(each.standardized() for each in now)))[1]
        if before:
            gap_before = self._gaps(before)[1]
            gap_moved = difference - gap_before
            if self.comparison.rule.limits_shortfall:
                gap_moved = shortfall_growth(gap_before, difference)
            moved = np.where(np.isnan(gap_moved), now.group.value - before.group.value, gap_moved)
            change = np.where(self.judged, moved, np.nan)
        return ratio, difference, standardized, change

    def unadjusted(self) -> tuple[Floats, Floats]:
        """The ratio and the difference without `control_for`."""
        return self._gaps(self.comparison.unadjusted_pairs(*self._window())[0])
