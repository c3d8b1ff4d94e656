"""The guards on groups whose people arrive under another name, or cannot be judged any more."""

from collections.abc import Iterator, Sequence

import numpy as np

from fairgauge.base.arrays import Bools, Ints
from fairgauge.base.groups import MODEL_VERSION, fold, is_known, matches
from fairgauge.counts.counts import Counts
from fairgauge.measure.turnover import lost_groups
from fairgauge.policy.alerts.alert import Alert
from fairgauge.policy.evaluate import reasons
from fairgauge.policy.evaluate.comparison import Comparison
from fairgauge.policy.evaluate.guards.trips import Inspection, Trip
from fairgauge.policy.measurement.periods import Periods


def lost_group(inspection: Inspection, risers_are_peers: bool = False) -> Iterator[Trip]:
    """Trip where a group has shrunk while `(unknown)` or a new value has grown."""
    table, enough = inspection.table, max(1, inspection.rule.min_group_size)
    if not (table.by and table.groups):
        return
    now, before = table.people[:, 0, :-1], table.people_before[:, :-1]
    lost = table.lost_groups(enough, risers_are_peers)

    def reason(time: int, segment: int) -> str:
        row = table.row(time, segment)
        column = int(np.where(lost[row], before[row], -1).argmax())
        group = dict(zip(table.by, table.groups[column], strict=True))
        if table.rollouts:
            shares = (people[row, column] / max(people[row].sum(), 1) for people in (before, now))
            return reasons.lost_under_version(group, *shares)
        return reasons.lost_group(group, before[row, column], now[row, column])

    yield Trip(table.by_time(lost.sum(axis=1) > 0), reason)


def lost_segment(inspection: Inspection, risers_are_peers: bool = False) -> Iterator[Trip]:
    """Trip likewise for a value of `each` or `where`, whose people leave the table unseen."""
    for name in dict.fromkeys((*inspection.rule.each, *inspection.rule.where)):
        # In a rollout, people are meant to move from one version to another.
        if not (name == MODEL_VERSION and inspection.rule.compares_versions):
            yield _lost_value(inspection, name, risers_are_peers)


def _lost_value(inspection: Inspection, name: str, risers_are_peers: bool) -> Trip:
    rule, table = inspection.rule, inspection.table
    values = [value for (value,) in inspection.counts.groups([name])[0]]
    now, before = people_by(inspection.counts, name, table.periods)
    is_named = np.array([is_known([value]) for value in values], bool)
    lost = lost_groups(now, before, is_named, max(1, rule.min_group_size), risers_are_peers)
    if name in rule.each:
        column_of = {value: column for column, value in enumerate(values)}
        of_segments = [column_of[segment[rule.each.index(name)]] for segment in table.segments]
        columns = np.broadcast_to(np.array(of_segments, np.int64), (len(lost), len(of_segments)))
    else:
        wanted = {fold(value) for value in rule.where[name]}
        lost &= np.array([fold(value) in wanted for value in values], bool)
        columns = lost.argmax(axis=1)[:, None] if values else np.zeros((len(lost), 0), np.int64)

    def reason(time: int, segment: int) -> str:
        column = columns[time, min(segment, columns.shape[1] - 1)]
        return reasons.lost_group({name: values[column]}, before[time, column], now[time, column])

    return Trip(np.take_along_axis(lost, columns, axis=1), reason)


def lost_reference(inspection: Inspection) -> Iterator[Trip]:
    """Trip where an open alert's reference cannot be judged, so that the alert cannot recover."""
    table, rule = inspection.table, inspection.rule
    where = np.zeros((len(inspection.times), len(table.segments)), bool)
    alerts: dict[int, list[Alert]] = {}
    for alert in inspection.open_alerts:
        key = alert.key
        segment = table.segment_index.get(tuple(value for _, value in key.segment))
        same_grouping = (tuple(dict(key.group)), tuple(dict(key.segment))) == (table.by, rule.each)
        if key.kind == "breach" and same_grouping and segment is not None:
            where[:, segment] |= reference_is_lost(inspection.comparisons, segment, alert)
            alerts.setdefault(segment, []).append(alert)

    def reason(time: int, segment: int) -> str:
        alert = next(
            alert
            for alert in alerts[segment]
            if reference_is_lost(inspection.comparisons, segment, alert)[time]
        )
        return reasons.lost_reference(next(iter(alert.references.values())))

    yield Trip(where, reason)


def reference_is_lost(comparisons: Sequence[Comparison], segment: int, alert: Alert) -> Bools:
    """Whether, at each time, a group that the alert fired against cannot be judged."""
    table = comparisons[0].table
    lost = np.zeros(len(table.periods.starts), bool)
    for comparison in comparisons:
        group = alert.references.get(comparison.metric.name)
        # A new version of the rule may need no reference, or name another.
        still_needed = comparison.rule.needs_reference and not comparison.overall
        if group and still_needed and matches(group, comparison.wanted):
            column = table.group_index.get(tuple(group.values()))
            if column is None:
                return np.ones_like(lost)
            lost |= ~table.by_time(comparison.judgeable[:, column])[:, segment]
    return lost


def people_by(counts: Counts, name: str, periods: Periods) -> tuple[Ints, Ints]:
    """The decisions in the window and in the one before, by time and value of an attribute."""
    starts, ends = (edges[:, [0, -1]] for edges in periods.with_window_before)
    people = counts.by_period([name], starts, ends)[1].total()
    return people[:, 0], people[:, 1]
