"""A model's counts arranged for one grouping of one rule."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.base.groups import is_known
from fairgauge.config.model import Model
from fairgauge.counts.cells import LEFT_OUT, GroupKey
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import ALL_OUTCOMES, DECIDED_SCORES, Source
from fairgauge.counts.probable_groups import ProbableGrouping
from fairgauge.counts.score_bins import on_common_bins
from fairgauge.counts.statistics import OUTCOMES, Statistics
from fairgauge.measure.mixture import Mixture
from fairgauge.measure.rates import Rate
from fairgauge.measure.turnover import lost_groups
from fairgauge.policy.evaluate.periods import Periods, learning_periods
from fairgauge.policy.spec.rules import Rule

MAX_TABLE_COUNTS = 2_000_000
"""For one time and period. It keeps one rule from taking the memory that all the others need."""


_LEARNING_SHARE = 4  # With its checks, `estimate_labels` reads this many times as many periods.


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
    outcomes: Statistics
    statistics: Statistics
    """What the rule's metrics read, which may be the outcomes again."""
    by_stratum: Statistics | None
    """The same under `control_for`, with one more axis for the strata that have a name."""
    people_before: Ints
    """By row and column, in the window before."""
    mixture: Mixture | None = None
    """For groups by probability. The counts above are then those expected, rounded."""
    mixture_by_stratum: Mixture | None = None
    scores: "CountTable | None" = None
    """For `estimate_labels`: the scores of the `learning_periods`."""
    _lost: dict[tuple[int, bool], Bools] = field(default_factory=dict, init=False)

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

    def lost_groups(self, enough: int, risers_are_peers: bool) -> Bools:
        """By row and group. The rules that share the table share the answer."""
        if (asked := (enough, risers_are_peers)) not in self._lost:
            now, before = self.people[:, 0, :-1], self.people_before[:, :-1]
            self._lost[asked] = lost_groups(now, before, self.known[:-1], *asked)
        return self._lost[asked]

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


def table_key(rule: Rule, source: Source, by: GroupKey, periods: Periods) -> Hashable:
    """All that a table depends on, besides the counts."""
    learning = rule.estimate_labels and (rule.estimate_labels, rule.delay)
    return by, rule.each, repr(rule.where), rule.control_for, source, periods.key, learning


def _groups(counts: Counts, rule: Rule, model: Model, by: GroupKey) -> list[GroupKey]:
    if model.probable_attribute in by:
        return ProbableGrouping(counts, model, by, rule.where).groups
    return counts.groups(by, rule.where)[0]


def table_size(counts: Counts, rule: Rule, model: Model, source: Source, by: GroupKey) -> int:
    """How many counts a table holds for one time and period."""
    segments, groups = (
        len(counts.groups(rule.each, rule.where)[0]),
        _groups(counts, rule, model, by),
    )
    strata = len(counts.groups(rule.control_for, rule.where)[0]) if rule.control_for else 0
    own = len(counts.names(source))
    if rule.estimate_labels:
        own += _LEARNING_SHARE * len(counts.names(DECIDED_SCORES))
    if model.probable_attribute in by:
        own = 3 * own + len(model.probability_paths) ** 2
    width = own * (1 + strata) + len(OUTCOMES) * (source != ALL_OUTCOMES)
    return segments * (len(groups) + 1) * width


def cell_slots(counts: Counts, rule: Rule, by: GroupKey) -> Ints:
    """Each cell's place among all the segments' columns, or LEFT_OUT."""
    _, in_segment = counts.groups(rule.each, rule.where)
    groups, in_group = counts.groups(by, rule.where)
    return np.where(in_group == LEFT_OUT, LEFT_OUT, in_segment * (len(groups) + 1) + in_group)


def tabulate(
    counts: Counts, rule: Rule, model: Model, source: Source, by: GroupKey, periods: Periods
) -> CountTable:
    if (size := table_size(counts, rule, model, source, by)) > MAX_TABLE_COUNTS:
        segments, groups = counts.groups(rule.each, rule.where)[0], _groups(counts, rule, model, by)
        raise TableTooLargeError(
            f"the rule is too large: {len(groups):,} groups in {len(segments):,} segments"
            f"{' and their strata' * bool(rule.control_for)} need {size:,} counts, and the limit "
            f"is {MAX_TABLE_COUNTS:,}; split it with `where`"
        )
    arrange = _by_probability if model.probable_attribute in by else _by_record
    table = arrange(_Summer(counts, rule, model), source, by, periods)
    if not rule.estimate_labels:
        return table
    learning = learning_periods(rule, model, periods)
    return replace(
        table, scores=arrange(_Summer(counts, rule, model), DECIDED_SCORES, by, learning)
    )


@dataclass(frozen=True)
class _Summer:
    counts: Counts
    rule: Rule
    model: Model

    @property
    def segments(self) -> list[GroupKey]:
        return self.counts.groups(self.rule.each, self.rule.where)[0]

    def sums(
        self, edges: tuple[Ints, Ints], by_stratum: bool, source: Source, slots: Ints, count: int
    ) -> Statistics:
        """By row, period, if asked the stratum, and the slot that each cell has in its segment."""
        counts, rule, shape = self.counts, self.rule, [len(self.segments), count]
        outer, kept = counts.groups(rule.each, rule.where)[1], slots != LEFT_OUT
        if by_stratum:
            strata, stratum = counts.groups(rule.control_for, rule.where)
            shape.insert(1, named := sum(map(is_known, strata)))  # They come first.
            outer, kept = outer * named + stratum, kept & (stratum < named)
        places = np.where(kept, outer * count + slots, LEFT_OUT)
        sums = counts.by_slot(source, places, prod(shape), *edges)
        (times, periods), inner = edges[0].shape, (*shape[1:], len(sums.names))
        values = sums.values.reshape(times, periods, shape[0], *inner).swapaxes(1, 2)
        return Statistics(sums.names, values.reshape(times * shape[0], periods, *inner))


def _by_record(summer: _Summer, source: Source, by: GroupKey, periods: Periods) -> CountTable:
    groups, slots = summer.counts.groups(by, summer.rule.where)

    def arrange(source: Source, edges: tuple[Ints, Ints], by_stratum: bool = False) -> Statistics:
        sums = summer.sums(edges, by_stratum, source, slots, len(groups) + 1)
        sums.values[..., -1, :] = sums.values.sum(axis=-2)
        if by_stratum:
            return Statistics(sums.names, sums.values.swapaxes(2, 3))
        return on_common_bins(sums) if source.family == "scores" else sums

    edges = periods.starts, periods.ends
    with_before = arrange(ALL_OUTCOMES, periods.with_window_before)
    outcomes, people_before = with_before[:, :-1], with_before[:, -1].total()
    statistics = outcomes if source == ALL_OUTCOMES else arrange(source, edges)
    by_stratum = arrange(source, edges, True) if summer.rule.control_for else None
    return CountTable(
        by, summer.segments, groups, periods, outcomes, statistics, by_stratum, people_before
    )


def _by_probability(summer: _Summer, source: Source, by: GroupKey, periods: Periods) -> CountTable:
    grouping = ProbableGrouping(summer.counts, summer.model, by, summer.rule.where)

    def mix(source: Source, edges: tuple[Ints, Ints], by_stratum: bool = False) -> Mixture:
        return Mixture(grouping.sums(source, partial(summer.sums, edges, by_stratum), by_stratum))

    edges = periods.starts, periods.ends
    with_before, mixture = (
        mix(ALL_OUTCOMES, periods.with_window_before).expected,
        mix(source, edges),
    )
    return CountTable(
        by, summer.segments, grouping.groups, periods, with_before[:, :-1], mixture.expected, None,
        with_before[:, -1].total(), mixture,
        mix(source, edges, True) if summer.rule.control_for else None,
    )  # fmt: skip


def stack(tables: Sequence[CountTable]) -> CountTable:
    """One table with the rows of several, which are of one time and have the same columns."""
    if len(tables) == 1:
        return tables[0]

    def joined(parts: list[Statistics]) -> Statistics:
        return replace(parts[0], values=np.concatenate([part.values for part in parts]))

    return replace(
        tables[0],
        segments=[segment for table in tables for segment in table.segments],
        outcomes=joined([table.outcomes for table in tables]),
        statistics=joined([table.statistics for table in tables]),
        people_before=np.concatenate([table.people_before for table in tables]),
    )


def people_by(counts: Counts, name: str, periods: Periods) -> tuple[Ints, Ints]:
    """By time and by value of an attribute: all the decisions in the window, and before it."""
    starts, ends = (edges[:, [0, -1]] for edges in periods.with_window_before)
    people = counts.by_period([name], starts, ends)[1].total()
    return people[:, 0], people[:, 1]
