"""What a guard is shown, and what it answers. Under a trip nothing is `ok` or recovers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.base.times import ALL_TIME
from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.policy.alerts.alert import Alert
from fairgauge.policy.evaluate.comparison import NOBODY, Comparison
from fairgauge.policy.evaluate.judgement import Judgement
from fairgauge.policy.measurement.table import CountTable
from fairgauge.policy.spec.rules import Rule


@dataclass(frozen=True)
class Inspection:
    """What the guards are shown of one grouping of one rule, for one model."""

    rule: Rule
    name: str
    model: Model
    counts: Counts
    judgements: Sequence[Judgement]
    """One for each of the rule's metrics, as the counts alone would have it."""
    times: Floats
    caught_up_at: float
    open_alerts: Sequence[Alert]

    @property
    def comparisons(self) -> list[Comparison]:
        return [judgement.comparison for judgement in self.judgements]

    @property
    def table(self) -> CountTable:
        return self.judgements[0].comparison.table

    @property
    def is_audit(self) -> bool:
        """A file is judged over all time, and has neither a store nor a configuration."""
        return tuple(edge.item(0) for edge in self.window) == ALL_TIME

    @property
    def window(self) -> tuple[Ints, Ints]:
        return self.table.periods.starts[:, 0], self.table.periods.ends[:, 0]


class Trip(NamedTuple):
    """A doubt about every group of some segments."""

    where: Bools
    """By time and segment. A single column stands for every segment."""
    reason: Callable[[int, int], str]
    """For a time's and a segment's index."""


class GroupTrip(NamedTuple):
    """A doubt about some groups."""

    where: Bools
    """By the table's row and column."""
    reason: Callable[[int, int], str]
    """For a row and a column."""
    reaches_compared: bool = True
    """Where the group is the reference, the doubt holds for all who are compared with it."""
    metric: int | None = None
    """The index of the only one of the rule's metrics that it concerns."""
    voids_breach: bool = False
    """The figure itself means nothing, so even a breach is `unknown`."""


class Absence(NamedTuple):
    """A group that should have a verdict, but may have nobody in the window to give one to."""

    where: Bools
    """By time."""
    reason: Callable[[int], str]
    segment: dict[str, str]
    group: dict[str, str]


Guard = Callable[[Inspection], Iterator[Trip | GroupTrip | Absence]]


@dataclass(frozen=True)
class Trips:
    """The guards that have tripped at some time."""

    shape: tuple[int, int]
    """The number of times and of segments."""
    of_segments: list[Trip] = field(default_factory=list)
    of_groups: list[GroupTrip] = field(default_factory=list)
    absences: list[Absence] = field(default_factory=list)

    @property
    def segments_tripped(self) -> Bools:
        """By time and segment."""
        tripped = np.zeros(self.shape, bool)
        for trip in self.of_segments:
            tripped |= trip.where
        return tripped

    def apply(self, judgements: Sequence[Judgement]) -> None:
        if not (self.of_segments or self.of_groups):
            return
        for metric, judgement in enumerate(judgements):
            tripped = np.zeros(judgement.status.shape, bool)
            void = tripped.copy()
            tripped |= self.segments_tripped.reshape(-1, 1)
            for trip in self._concerning(metric):
                reached = trip.where | _through_reference(trip, judgement.comparison)[:, None]
                tripped |= reached
                if trip.voids_breach:
                    void |= reached
            judgement.apply_guards(tripped, void)

    def _concerning(self, metric: int) -> list[GroupTrip]:
        return [trip for trip in self.of_groups if trip.metric in (None, metric)]

    def reasons(self, time: int, segment: int) -> list[str]:
        """Those that hold for a whole segment."""
        found = [
            trip.reason(time, segment)
            for trip in self.of_segments
            if trip.where[time, min(segment, trip.where.shape[1] - 1)]
        ]
        return list(dict.fromkeys(found))

    def group_reasons(
        self, comparison: Comparison, metric: int, row: int, column: int
    ) -> list[str]:
        """Those that hold for one group: its segment's, its own, and then its reference's."""
        found, reference = self.reasons(*divmod(row, self.shape[1])), comparison.reference.item(row)
        for trip in self._concerning(metric):
            if trip.where[row, column]:
                found.append(trip.reason(row, column))
            elif _through_reference(trip, comparison, slice(row, row + 1)).item():
                found.append(f"for the reference, {trip.reason(row, reference)}")
        return list(dict.fromkeys(found))


def _through_reference(trip: GroupTrip, comparison: Comparison, rows: slice = slice(None)) -> Bools:
    """By row: whether the trip holds for a reference that the other groups are judged against."""
    reference = comparison.reference[rows]
    if not (trip.reaches_compared and comparison.rule.needs_reference):
        return np.zeros(len(reference), bool)
    held: Bools = trip.where[rows][np.arange(len(reference)), reference] & (reference != NOBODY)
    return held


def inspect(seen: Inspection, guards: Sequence[Guard]) -> Trips:
    found = [trip for guard in guards for trip in guard(seen) if np.count_nonzero(trip.where)]
    return Trips(
        (len(seen.times), len(seen.table.segments)),
        [trip for trip in found if isinstance(trip, Trip)],
        [trip for trip in found if isinstance(trip, GroupTrip)],
        [trip for trip in found if isinstance(trip, Absence)],
    )
