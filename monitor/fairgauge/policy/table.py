"""A model's counts arranged for one grouping of one rule."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairgauge.measure.distribution import in_order, on_common_bins
from fairgauge.measure.grouping import Values, index_cells, sum_periods
from fairgauge.measure.metrics import EVERYONE, SCORE_DISTRIBUTION, total
from fairgauge.policy.periods import Periods
from fairgauge.policy.spec import Rule
from fairgauge.schema.counts import Bools, Counts, Ints
from fairgauge.schema.groups import is_known

MAX_TABLE_COUNTS = 2_000_000
"""For one time and period. It keeps one rule from taking the memory that all the others need."""


class TableTooLargeError(Exception):
    """The message says so in words that fit a verdict's reason."""


@dataclass(frozen=True)
class Table:
    """Arrays have the axes row, period, column. A row is one segment at one look.

    The columns are the groups and, last, everyone together.
    """

    by: tuple[str, ...]
    segments: list[Values]
    groups: list[Values]
    periods: Periods
    outcomes: Ints
    scores: Ints
    bins: Ints
    people_before: Ints
    """By row and column, in the window before."""

    @cached_property
    def segment_index(self) -> dict[Values, int]:
        return {values: index for index, values in enumerate(self.segments)}

    @cached_property
    def group_index(self) -> dict[Values, int]:
        return {values: index for index, values in enumerate(self.groups)}

    @cached_property
    def known(self) -> Bools:
        """By column: whether it is a group with a name."""
        return np.array([*map(is_known, self.groups), False])

    @cached_property
    def people(self) -> Ints:
        return total(self.outcomes, EVERYONE)

    def row(self, look: int, segment: int) -> int:
        return look * len(self.segments) + segment

    def by_time(self, by_row: NDArray[Any]) -> NDArray[Any]:
        """The same values, with the row's axis split into time and segment."""
        return by_row.reshape(len(self.periods.starts), len(self.segments), *by_row.shape[1:])

    def period(self, row: int, index: int) -> tuple[int, int]:
        look = row // len(self.segments)
        return int(self.periods.starts[look, index]), int(self.periods.ends[look, index])


def _layout(counts: Counts, rule: Rule, by: Values) -> tuple[list[Values], list[Values], Ints]:
    segments, in_segment = index_cells(counts, rule.each, rule.where)
    groups, in_group = index_cells(counts, by, rule.where)
    return segments, groups, np.where(in_group >= 0, in_segment * len(groups) + in_group, -1)


def size_per_look(counts: Counts, rule: Rule, by: Values) -> int:
    """How many counts a table holds for one look and period."""
    segments, groups, _ = _layout(counts, rule, by)
    return len(segments) * (len(groups) + 1) * (6 + len(_bins(counts, rule)))


def _bins(counts: Counts, rule: Rule) -> Ints:
    return in_order(counts.scores[: None if rule.metric == SCORE_DISTRIBUTION else 0, 2])


def table_key(rule: Rule, by: Values, periods: Periods) -> Hashable:
    """All that a table depends on, besides the counts."""
    edges = periods.starts.tobytes(), periods.ends.tobytes(), tuple(periods.spans), periods.whole
    return by, repr((rule.each, rule.where)), rule.metric == SCORE_DISTRIBUTION, edges


def _with_window_before(periods: Periods) -> tuple[Ints, Ints]:
    starts = np.column_stack([periods.starts, periods.before])
    return starts, np.column_stack([periods.ends, periods.starts[:, 0]])


def tabulate(counts: Counts, rule: Rule, by: Values, periods: Periods) -> Table:
    segments, groups, places = _layout(counts, rule, by)
    bins = _bins(counts, rule)
    if (size := len(segments) * (len(groups) + 1) * (6 + len(bins))) > MAX_TABLE_COUNTS:
        raise TableTooLargeError(
            f"the rule is too large: {len(groups):,} groups in {len(segments):,} segments need "
            f"{size:,} counts, and the limit is {MAX_TABLE_COUNTS:,}; split it with `where`"
        )

    def arrange(rows: Ints, slots: Ints, values: Ints, per_group: int, *edges: Ints) -> Ints:
        looks, period_count = edges[0].shape
        slot_count = len(segments) * len(groups) * per_group
        sums = sum_periods(rows[:, 0], slots, values, slot_count, *edges)
        shape = len(groups), per_group * values.shape[1]
        sums = sums.reshape(looks, period_count, len(segments), *shape).swapaxes(1, 2)
        sums = sums.reshape(looks * len(segments), period_count, *shape)
        return np.concatenate([sums, sums.sum(axis=2, keepdims=True)], axis=2)

    rows = counts.outcomes
    outcomes = arrange(rows, places[rows[:, 1]], rows[:, 2:], 1, *_with_window_before(periods))
    outcomes, people_before = outcomes[:, :-1], total(outcomes[:, -1], EVERYONE)
    scores = np.zeros((*outcomes.shape[:-1], 1), np.int64)
    if len(bins):
        rows, by_number = counts.scores, np.argsort(bins)
        columns = by_number[np.searchsorted(bins, rows[:, 2], sorter=by_number)]
        slots = places[rows[:, 1]] * len(bins) + columns
        scores = arrange(rows, slots, rows[:, 3:], len(bins), periods.starts, periods.ends)
        scores = on_common_bins(scores, bins)
    return Table(by, segments, groups, periods, outcomes, scores, bins, people_before)


def people_by(counts: Counts, name: str, periods: Periods) -> tuple[Ints, Ints]:
    """By time and by value of an attribute: all the decisions in the window, and before it."""
    values, index = index_cells(counts, (name,), {})
    rows, (starts, ends) = counts.outcomes, _with_window_before(periods)
    people = total(rows[:, 2:], EVERYONE)[:, None]
    edges = starts[:, [0, -1]], ends[:, [0, -1]]
    sums = sum_periods(rows[:, 0], index[rows[:, 1]], people, len(values), *edges)
    return sums[:, 0, :, 0], sums[:, 1, :, 0]
