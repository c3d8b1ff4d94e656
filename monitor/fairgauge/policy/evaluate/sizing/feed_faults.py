"""Finds where a damaged feed would make groups seem smaller than they are, or hide them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fairgauge.counts.cells import GroupKey
from fairgauge.counts.counts import Counts
from fairgauge.policy.evaluate.comparison import Comparison
from fairgauge.policy.evaluate.guards import complete, flowing
from fairgauge.policy.evaluate.guards.trips import Inspection, inspect
from fairgauge.policy.evaluate.judgement import Judgement
from fairgauge.policy.evaluate.sizing.arrived_labels import ArrivedLabels
from fairgauge.policy.evaluate.sizing.traffic import Traffic
from fairgauge.policy.measurement.dependence import Dependence
from fairgauge.policy.measurement.measurement import Measurement

_GUARDS_ON_SIZE = (
    complete.lost_in_model,
    complete.lost_in_groups,
    complete.overflow,
    complete.unknown_share,
    flowing.model_flows,
    flowing.sources_flow,
)
_Subject = frozenset[tuple[str, str]]
"""The values of a segment, and of a group in it. Empty for the whole model."""
_Reason = Callable[[], str]
"""Only one fault is ever worded, and there may be thousands."""


@dataclass(frozen=True)
class FeedFaults:
    """The segments and groups whose size some traffic does not show, each with why."""

    by_subject: Mapping[_Subject, _Reason]
    each: GroupKey
    """The attributes of the rule's segments."""

    @property
    def of_everyone(self) -> str | None:
        """The reason of a fault that concerns every group."""
        reason = self.by_subject.get(frozenset())
        return reason() if reason else None

    def concern(self, subject: Mapping[str, str]) -> bool:
        """Whether one concerns a group, which is given with its segment's values."""
        segment = frozenset((name, subject[name]) for name in self.each)
        return segment in self.by_subject or frozenset(subject.items()) in self.by_subject


def feed_faults(
    measurement: Measurement, name: str, counts: Counts, traffic: Traffic
) -> FeedFaults:
    """Ask the guards about some traffic, as about a report's period. `name` is the model's."""
    measurement, by_subject = measurement.changed(evidence="observed"), dict[_Subject, _Reason]()
    for by in measurement.rule.groupings:
        for subject, reason in _faults(_inspection(measurement, name, counts, traffic, by)):
            by_subject.setdefault(subject, reason)
    if few := ArrivedLabels(measurement, counts, traffic).missing_only_from_earlier():
        by_subject.setdefault(
            frozenset(), lambda: f"only {few.have:,} of {few.among:,} {few.words}"
        )
    return FeedFaults(by_subject, measurement.rule.each)


def _inspection(
    measurement: Measurement, name: str, counts: Counts, traffic: Traffic, by: GroupKey
) -> Inspection:
    """All the traffic as the window, and again as any baseline."""
    rule = measurement.rule
    edges = replace(traffic.latest(traffic.length, rule.delay), whole=True)
    if rule.is_drift:
        edges = replace(edges, starts=edges.starts.repeat(2, 1), ends=edges.ends.repeat(2, 1))
    table = measurement.tabulate(counts, by, edges)
    independent = Dependence(np.ones(table.people.shape[:2]), None)
    judgements = [
        Judgement(Comparison(measurement, table, metric, independent), None)
        for metric in measurement.metrics
    ]
    split, times = measurement.split(counts, by), np.array([traffic.period[1] + rule.delay], float)
    return Inspection(rule, name, measurement.model, split, judgements, times, ())


def _faults(inspection: Inspection) -> Iterator[tuple[_Subject, _Reason]]:
    table, trips = inspection.table, inspect(inspection, _GUARDS_ON_SIZE)
    segments = [frozenset(zip(inspection.rule.each, key, strict=True)) for key in table.segments]
    for trip in trips.of_segments:
        if trip.where.all():
            yield frozenset(), partial(trip.reason, 0, 0)
            continue
        for segment in np.flatnonzero(trip.where[0] & table.known_rows).tolist():
            yield segments[segment], partial(trip.reason, 0, segment)
    is_segment_named = trips.segments_tripped[0]
    for of_groups in trips.of_groups:
        for row, column in np.argwhere(of_groups.where).tolist():
            if not is_segment_named[row]:
                subject = segments[row].union(table.group(column).items())
                yield subject, partial(of_groups.reason, row, column)
    for absence in trips.absences:
        yield frozenset((absence.segment | absence.group).items()), partial(absence.reason, 0)
