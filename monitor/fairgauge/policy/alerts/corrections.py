"""Whether repairs are why an alert's group is back inside its limit, and which repairs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools
from fairgauge.base.groups import MODEL_VERSION
from fairgauge.counts.cells import GroupKey
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import ALL_OUTCOMES, COLUMNS, DECIDED_SCORES, KEYS, SUMMED, Source
from fairgauge.counts.statistics import Statistics
from fairgauge.policy.alerts.alert import Alert
from fairgauge.policy.alerts.places import Place
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.evaluate.records import from_record
from fairgauge.policy.spec.rules import Rule

_LEAST_SHARE = 0.1
"""The share of the way back that repairs must account for. Where a source revises all the time,
some revision is often the last straw."""
_PROBABILITIES = Source("probabilities", SUMMED["probabilities"])


class RepairChange(NamedTuple):
    """What one or more steps of a repair did to a model's sums."""

    step: int
    """The number of the last of them. Steps are numbered in the order in which they commit."""
    repair: int
    """The id of its record."""
    counts: Counts


def _together(parts: Sequence[Counts]) -> Counts:
    """The rows of counts that share their cells."""
    rows = {family: np.concatenate([part.rows(family) for part in parts]) for family in KEYS}
    return parts[0].with_rows(rows)


def merge_steps(steps: Sequence[RepairChange], alerts: Iterable[Alert]) -> list[RepairChange]:
    """Join the steps of each repair, except across the moment when one of the alerts fired."""
    firings = np.unique([alert.repair_step for alert in alerts])

    def run_of(change: RepairChange) -> tuple[int, int]:
        return int(firings.searchsorted(change.step)), change.repair

    runs = ([*run] for _, run in groupby(sorted(steps, key=run_of), run_of))
    return [run[-1]._replace(counts=_together([step.counts for step in run])) for run in runs]


class MovedFigures:
    """The changes that moved each group's figure in one assessment, which is of a single time."""

    def __init__(self, assessment: Assessment, changes: Sequence[RepairChange]) -> None:
        rule, table = assessment.rule, assessment.table
        self._assessment = assessment
        # Where groups are given by probability, everyone counts a little towards each.
        self._recorded = assessment.comparisons[0].measurement.recorded_attributes(table.by)
        self._by_segment: defaultdict[GroupKey, dict[GroupKey, list[RepairChange]]]
        self._by_segment = defaultdict(dict)
        # Someone who only changes strata moves an adjusted figure too.
        names, width = (*rule.each, *self._recorded, *rule.control_for), len(rule.each)
        for change in changes:
            keys = change.counts.groups(names, rule.where)[0]
            for slot in np.flatnonzero(self._moved_slots(change.counts, names)).tolist():
                segment, group = keys[slot][:width], keys[slot][width:][: len(self._recorded)]
                self._by_segment[segment].setdefault(group, []).append(change)

    def _moved_slots(self, change: Counts, names: GroupKey) -> Bools:
        """Whether a change moves a figure, for each combination of some attributes' values."""
        rule, table = self._assessment.rule, self._assessment.table
        keys, slots = change.groups(names, rule.where)
        # With `estimate_labels`, the scores of the period that it learns from count too.
        periods, read = table.periods, [0, -1] if rule.is_drift else [0]
        if table.learning:
            periods = table.learning.periods
            read = [*range(periods.starts.shape[1])]

        def sums(source: Source) -> Statistics:
            edges = periods.starts[0, read], periods.ends[0, read]
            return change.by_slot(source, slots, len(keys), *edges)

        def any_sum(source: Source) -> Bools:
            return np.asarray(sums(source).values.any(axis=(0, 2)))

        moved = any_sum(DECIDED_SCORES) if table.learning else np.zeros(len(keys), bool)
        if table.has_estimated_groups:
            moved |= any_sum(_PROBABILITIES) & ~any_sum(ALL_OUTCOMES)
        for metric in self._assessment.metrics:
            if not metric.is_linear:
                moved |= any_sum(metric.reads)
                continue
            # A label, say, changes the sums that a selection rate reads, but not that rate.
            statistics = sums(metric.reads)
            with np.errstate(all="ignore"):
                estimate = metric.estimate(statistics, statistics)
            moved |= ((estimate.total != 0) | (estimate.size != 0)).any(axis=0)
        return moved

    def repairs_of(self, alert: Alert, place: Place) -> list[int]:
        """The repairs since the alert fired that moved its group's figure or its reference's."""
        by_group = defaultdict[GroupKey, list[RepairChange]](list)
        for segment in segments_read(alert):
            for group, of_group in self._by_segment.get(segment, {}).items():
                by_group[group] += of_group
        groups = [dict(alert.key.group), *self._references(alert, place)]
        if {} in groups:
            changes = [change for of_group in by_group.values() for change in of_group]
        else:
            keys = {tuple(group[name] for name in self._recorded) for group in groups}
            changes = [change for key in keys for change in by_group.get(key, ())]
        return sorted({change.repair for change in changes if change.step > alert.repair_step})

    def _references(self, alert: Alert, place: Place) -> Iterator[dict[str, str]]:
        """Whom its figure is set against, then and now. Everyone is `{}`."""
        for comparison in self._assessment.comparisons:
            if comparison.metric.of_everyone:
                yield {}
            elif comparison.rule.needs_reference:
                yield from alert.references.values()
                yield comparison.table.group(comparison.reference.item(place.segment))


def segments_read(alert: Alert) -> list[GroupKey]:
    """The segments whose counts an alert rests on: its own, and any previous version's."""
    segment = dict(alert.key.segment)
    segments = [segment]
    if alert.breach and (previous := alert.breach.get("previous_version")):
        segments.append(segment | {MODEL_VERSION: previous})
    return [tuple(each.values()) for each in segments]


def undone(changes: Sequence[RepairChange], rule: Rule, since: Mapping[GroupKey, int]) -> Counts:
    """The sum of the changes to some of a rule's segments, in each after the given step."""
    segments, segment_of_cell = changes[0].counts.groups(rule.each)
    first_step = np.array([since.get(segment, np.inf) for segment in segments])[segment_of_cell]
    parts = []
    for step, _, counts in changes:
        kept = {}
        for family in KEYS:
            rows = counts.rows(family)
            kept[family] = rows[step > first_step[rows[:, COLUMNS[family].index("cell")]]]
        parts.append(counts.with_rows(kept))
    return _together(parts)


def is_their_doing(alert: Alert, now: Sequence[Finding], without: Sequence[Finding]) -> bool:
    """Whether repairs brought a figure that an alert fired on a fair part of the way back.

    `without` are the findings as they would be without them. Each list has one for each metric.
    """
    fired_on = map(from_record, alert.finding.verdicts)
    for fired, present, unrepaired in zip(fired_on, now, without, strict=False):
        if fired.status != "breach":
            continue
        start = fired.figure
        end, otherwise = getattr(present, fired.compared), getattr(unrepaired, fired.compared)
        if start is None or end is None or otherwise is None or unrepaired.status == "unknown":
            if unrepaired.status != "ok":
                return True
        elif (end - otherwise) * (end - start) > _LEAST_SHARE * (end - start) ** 2:
            return True
    return False
