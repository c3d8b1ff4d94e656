"""A model's counts arranged for one grouping of one rule."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.base.groups import is_known
from fairgauge.counts.cells import LEFT_OUT, GroupKey
from fairgauge.counts.counts import Counts, Family
from fairgauge.counts.score_bins import on_common_bins
from fairgauge.counts.statistics import Statistics
from fairgauge.measure.rates import Rate
from fairgauge.measure.turnover import lost_groups
from fairgauge.policy.evaluate.periods import Periods
from fairgauge.policy.spec.rules import Rule

MAX_TABLE_COUNTS = 2_000_000
"""For one time and period. It keeps one rule from taking the memory that all the others need."""


class TableTooLargeError(Exception):
    """The message says so in words that fit a verdict's reason."""


@dataclass(frozen=True)
class CountTable:
    """Arrays have the axes row, period and column. A row is one segment at one time.

    The columns are the groups and, last, everyone together.
    """

    by: GroupKey
    segments: list[GroupKey]
    groups: list[GroupKey]
    periods: Periods
    statistics: dict[Family, Statistics]
    """The outcomes, and whatever else the rule's metric reads."""
    people_before: Ints
    """By row and column, in the window before."""
    _lost: dict[int, Bools] = field(default_factory=dict, init=False)

    @property
    def outcomes(self) -> Statistics:
        return self.statistics["outcomes"]

    @cached_property
    def people(self) -> Ints:
        return self.outcomes.total()

    @cached_property
    def segment_index(self) -> dict[GroupKey, int]:
        return {values: index for index, values in enumerate(self.segments)}

    @cached_property
    def group_index(self) -> dict[GroupKey, int]:
        return {values: index for index, values in enumerate(self.groups)}

    @cached_property
    def known(self) -> Bools:
        """By column: whether it is a group with a name."""
        return np.array([*map(is_known, self.groups), False])

    @cached_property
    def known_rows(self) -> Bools:
        """By row: whether its segment has a name."""
        return np.array([*map(is_known, self.segments)] * len(self.periods.starts), bool)

    @cached_property
    def unknown_share(self) -> Floats:
        """By time and segment: the share of the window's decisions that is in no named group."""
        people = self.people[:, 0]
        return self.by_time(Rate(people[:, -1] - people @ self.known, people[:, -1]).value)

    def lost_groups(self, enough: int) -> Bools:
        """By row and group. The rules that share the table share the answer."""
        if enough not in self._lost:
            now, before = self.people[:, 0, :-1], self.people_before[:, :-1]
            self._lost[enough] = lost_groups(now, before, self.known[:-1], enough)
        return self._lost[enough]

    def group(self, column: int) -> dict[str, str]:
        """A column's attributes and values, of which everyone has none."""
        everyone = column == len(self.groups)
        return {} if everyone else dict(zip(self.by, self.groups[column], strict=True))

    def row(self, time: int, segment: int) -> int:
        return time * len(self.segments) + segment

    def by_time(self, by_row: NDArray[Any]) -> NDArray[Any]:
        """The same values, with the row's axis split into time and segment."""
        return by_row.reshape(len(self.periods.starts), len(self.segments), *by_row.shape[1:])

    def period(self, row: int, index: int) -> tuple[int, int]:
        time = row // len(self.segments)
        return self.periods.starts.item(time, index), self.periods.ends.item(time, index)


def table_key(rule: Rule, by: GroupKey, periods: Periods) -> Hashable:
    """All that a table depends on, besides the counts."""
    return by, rule.each, repr(rule.where), rule.reads, periods.key


def table_size(counts: Counts, rule: Rule, by: GroupKey) -> int:
    """How many counts a table holds for one time and period."""
    segments, groups = (len(counts.groups(names, rule.where)[0]) for names in (rule.each, by))
    return segments * (groups + 1) * sum(len(counts.names(family)) for family in rule.reads)


def tabulate(counts: Counts, rule: Rule, by: GroupKey, periods: Periods) -> CountTable:
    segments, in_segment = counts.groups(rule.each, rule.where)
    groups, in_group = counts.groups(by, rule.where)
    if (size := table_size(counts, rule, by)) > MAX_TABLE_COUNTS:
        raise TableTooLargeError(
            f"the rule is too large: {len(groups):,} groups in {len(segments):,} segments need "
            f"{size:,} counts, and the limit is {MAX_TABLE_COUNTS:,}; split it with `where`"
        )
    columns = len(groups) + 1
    slots = np.where(in_group == LEFT_OUT, LEFT_OUT, in_segment * columns + in_group)

    def arrange(family: Family, starts: Ints, ends: Ints) -> Statistics:
        sums = counts.by_slot(family, slots, len(segments) * columns, starts, ends)
        (times, period_count), shape = starts.shape, (columns, len(sums.names))
        values = sums.values.reshape(times, period_count, len(segments), *shape).swapaxes(1, 2)
        values = values.reshape(times * len(segments), period_count, *shape)
        values[:, :, -1] = values.sum(axis=2)
        return Statistics(sums.names, values)

    outcomes = arrange("outcomes", *periods.with_window_before)
    statistics: dict[Family, Statistics] = {"outcomes": outcomes[:, :-1]}
    if "scores" in rule.reads:
        statistics["scores"] = on_common_bins(arrange("scores", periods.starts, periods.ends))
    return CountTable(by, segments, groups, periods, statistics, outcomes[:, -1].total())


def stack(tables: Sequence[CountTable]) -> CountTable:
    """One table with the rows of several, which are of one time and have the same columns."""
    if len(tables) == 1:
        return tables[0]
    statistics = {
        family: replace(first, values=np.concatenate([t.statistics[family].values for t in tables]))
        for family, first in tables[0].statistics.items()
    }
    segments = [segment for table in tables for segment in table.segments]
    before = np.concatenate([table.people_before for table in tables])
    return replace(tables[0], segments=segments, statistics=statistics, people_before=before)


def people_by(counts: Counts, name: str, periods: Periods) -> tuple[Ints, Ints]:
    """By time and by value of an attribute: all the decisions in the window, and before it."""
    starts, ends = (edges[:, [0, -1]] for edges in periods.with_window_before)
    people = counts.by_period([name], starts, ends)[1].total()
    return people[:, 0], people[:, 1]
