"""What a guard is shown, and what it answers. Under a trip nothing is `ok` or recovers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.base.groups import MODEL_VERSION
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
    """The model's name."""
    model: Model
    counts: Counts
    judgements: Sequence[Judgement]
    """One for each of the rule's metrics, as the counts alone would have it."""
    times: Floats
    open_alerts: Sequence[Alert]

    @property
    def comparisons(self) -> list[Comparison]:
        return [judgement.comparison for judgement in self.judgements]

    @property
    def table(self) -> CountTable:
        return self.judgements[0].comparison.table

    @property
    def is_audit(self) -> bool:
        """Whether a file is judged, over all time and with no store or configuration."""
        return tuple(edge.item(0) for edge in self.window) == ALL_TIME

    @property
    def window(self) -> tuple[Ints, Ints]:
        """The window's start and end at each time."""
        return self.table.periods.starts[:, 0], self.table.periods.ends[:, 0]


class Trip(NamedTuple):
    """A doubt about every group of some segments."""

    where: Bools
    """Where it holds, by time and segment. A single column stands for every segment."""
    reason: Callable[[int, int], str]
    """Gives the words, for the indexes of a time and a segment."""
    voids_breach: bool = False
    """Whether the figures themselves mean nothing, so that even a breach is `unknown`."""


class GroupTrip(NamedTuple):
    """A doubt about some groups."""

    where: Bools
    """Where it holds, by the table's row and column."""
    reason: Callable[[int, int], str]
    """Gives the words, for a row and a column."""
    reaches_compared: bool = True
    """Whether a doubt about the reference holds for all who are compared with it."""
    metric: int | None = None
    """The index of the only one of the rule's metrics that it concerns."""
    voids_breach: bool = False
    """Whether the figure itself means nothing, so that even a breach is `unknown`."""


class Absence(NamedTuple):
    """A group that should have a verdict, but may have nobody in the window to give one to."""

    where: Bools
    """The times at which it is missed."""
    reason: Callable[[int], str]
    segment: dict[str, str]
    group: dict[str, str]
    outlasts_rollout: bool = False
    """Whether it is missed even where its version is no longer compared with another."""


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
        """Whether a doubt holds for a whole segment, by time and segment."""
        tripped = np.zeros(self.shape, bool)
        for trip in self.of_segments:
            tripped |= trip.where
        return tripped

    def apply(self, judgements: Sequence[Judgement]) -> None:
        """Turn each `ok` that is in doubt into `unknown`, and each breach of a void figure."""
        if not (self.of_segments or self.of_groups):
            return
        for metric, judgement in enumerate(judgements):
            tripped = np.zeros(judgement.status.shape, bool)
            void = tripped.copy()
            tripped |= self.segments_tripped.reshape(-1, 1)
            for of_segments in self.of_segments:
                if of_segments.voids_breach:
                    void |= np.broadcast_to(of_segments.where, self.shape).reshape(-1, 1)
            for trip in self._concerning(metric):
                reached = trip.where | _through_reference(trip, judgement.comparison)[:, None]
                tripped |= reached
                if trip.voids_breach:
                    void |= reached
            judgement.apply_guards(tripped, void)

    def _concerning(self, metric: int) -> list[GroupTrip]:
        return [trip for trip in self.of_groups if trip.metric in (None, metric)]

    def reasons(self, time: int, segment: int) -> list[str]:
        """The reasons that hold for a whole segment."""
        reasons = [
            trip.reason(time, segment)
            for trip in self.of_segments
            if trip.where[time, min(segment, trip.where.shape[1] - 1)]
        ]
        return list(dict.fromkeys(reasons))

    def group_reasons(
        self, comparison: Comparison, metric: int, row: int, column: int
    ) -> list[str]:
        """The reasons that hold for one group: its segment's, its own, and its reference's."""
        reasons = self.reasons(*divmod(row, self.shape[1]))
        reference = comparison.reference.item(row)
        for trip in self._concerning(metric):
            if trip.where[row, column]:
                reasons.append(trip.reason(row, column))
            elif _through_reference(trip, comparison, slice(row, row + 1)).item():
                reasons.append(f"for the reference, {trip.reason(row, reference)}")
        return list(dict.fromkeys(reasons))


def _through_reference(trip: GroupTrip, comparison: Comparison, rows: slice = slice(None)) -> Bools:
    """Whether, in each row, the trip holds for a reference that the others are judged against."""
    reference = comparison.reference[rows]
    if not (trip.reaches_compared and comparison.rule.needs_reference):
        return np.zeros(len(reference), bool)
    held: Bools = trip.where[rows][np.arange(len(reference)), reference] & (reference != NOBODY)
    return held


def _if_compared(trip: Trip | GroupTrip | Absence, table: CountTable) -> Trip | GroupTrip | Absence:
    """A rule on new versions misses nobody while it waits, nor under a version it leaves out."""
    if not (table.rollouts and isinstance(trip, Absence)) or trip.outlasts_rollout:
        return trip
    version, successions = trip.segment.get(MODEL_VERSION), table.rollouts.successions
    is_compared = [version in s.rollouts if version else bool(s.rollouts) for s in successions]
    return trip._replace(where=trip.where & np.array(is_compared, bool))


def inspect(inspection: Inspection, guards: Sequence[Guard]) -> Trips:
    """Ask every guard, and keep the doubts that hold at some time."""
    asked = (_if_compared(trip, inspection.table) for guard in guards for trip in guard(inspection))
    trips = [trip for trip in asked if np.count_nonzero(trip.where)]
    return Trips(
        (len(inspection.times), len(inspection.table.segments)),
        [trip for trip in trips if isinstance(trip, Trip)],
        [trip for trip in trips if isinstance(trip, GroupTrip)],
        [trip for trip in trips if isinstance(trip, Absence)],
    )
