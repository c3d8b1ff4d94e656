"""The table of counts that one rule reads for one grouping."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.base.groups import is_known
from fairgauge.counts.cells import GroupKey
from fairgauge.counts.statistics import Statistics
from fairgauge.measure.rates import Rate
from fairgauge.measure.turnover import lost_groups
from fairgauge.measure.weighted import parts_of
from fairgauge.policy.measurement.groups import GroupSums, RecordedSums
from fairgauge.policy.measurement.periods import Periods
from fairgauge.policy.measurement.rollouts import Rollouts


class TableSums(NamedTuple):
    """One source's sums in some periods."""

    whole: GroupSums
    """By row, period and column."""
    by_stratum: GroupSums | None
    """Under `control_for`: by row, period, stratum that has a name, and column."""


class Learning(NamedTuple):
    """What `estimate_labels` reads: the outcomes and the scores of its `learning_periods`."""

    periods: Periods
    outcomes: TableSums
    scores: TableSums


@dataclass(frozen=True)
class CountTable:
    """Counts whose axes are row, period and column. A row is one segment at one time.

    The columns are the groups and, last, everyone together.
    """

    by: GroupKey
    segments: list[GroupKey]
    groups: list[GroupKey]
    periods: Periods
    outcomes: Statistics
    people_before: Ints
    """By row and column, in the window before."""
    sums: TableSums
    """What the rule's metrics read, which may be the outcomes again."""
    has_estimated_groups: bool = False
    """The groups have no cells of their own, and their counts are those expected, rounded."""
    learning: Learning | None = None
    rollouts: Rollouts | None = None
    """Under `baseline: previous_version`. `people_before` are then the previous version's."""
    weight: str | None = None
    """The column of the rows' weights, if they have any."""
    weights: Statistics | None = None
    """The sums of those weights, as `outcomes` has the rows."""
    _lost: dict[tuple[int, bool], Bools] = field(default_factory=dict, init=False)

    @property
    def statistics(self) -> Statistics:
        """The sums that the rule's metrics read, as whole numbers."""
        return self.sums.whole.expected

    @cached_property
    def people(self) -> Ints:
        return self.outcomes.total()

    @cached_property
    def population(self) -> Ints:
        """What says how large a group is: its `people`, or its part of everyone's weight."""
        if self.weights is None:
            return self.people
        weights = self.weights.total()
        return parts_of(weights, weights[..., -1:])

    @cached_property
    def segment_index(self) -> dict[GroupKey, int]:
        return {values: index for index, values in enumerate(self.segments)}

    @cached_property
    def group_index(self) -> dict[GroupKey, int]:
        return {values: index for index, values in enumerate(self.groups)}

    @cached_property
    def known(self) -> Bools:
        """Whether it is a group with a name, by column."""
        return np.array([*map(is_known, self.groups), False])

    @cached_property
    def known_rows(self) -> Bools:
        """Whether its segment has a name, by row."""
        return np.array([*map(is_known, self.segments)] * len(self.periods.starts), bool)

    @cached_property
    def unknown_share(self) -> Floats:
        """The share of the window's decisions that is in no named group, by time and segment."""
        people = self.people[:, 0]
        return self.by_time(Rate(people[:, -1] - people @ self.known, people[:, -1]).value)

    def lost_groups(self, enough: int, risers_are_peers: bool) -> Bools:
        """Whether a group fell while another rose, by row and group. Rules share the answer."""
        question = enough, risers_are_peers
        if question not in self._lost:
            now, before = self.people[:, 0, :-1], self.people_before[:, :-1]
            self._lost[question] = lost_groups(
                now, before, self.known[:-1], *question, mix_may_differ=self.rollouts is not None
            )
        return self._lost[question]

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


def stack(tables: Sequence[CountTable]) -> CountTable:
    """One table with the rows of several plain ones, of one time and with the same columns."""
    if len(tables) == 1:
        return tables[0]

    def joined(parts: list[Statistics]) -> Statistics:
        return replace(parts[0], values=np.concatenate([part.values for part in parts]))

    return replace(
        tables[0],
        segments=[segment for table in tables for segment in table.segments],
        outcomes=joined([table.outcomes for table in tables]),
        people_before=np.concatenate([table.people_before for table in tables]),
        sums=TableSums(RecordedSums(joined([table.statistics for table in tables])), None),
    )
