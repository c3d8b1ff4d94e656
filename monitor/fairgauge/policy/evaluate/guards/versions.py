"""The guards on a comparison of a new version with the one that it is replacing."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from fairgauge.base.arrays import Bools
from fairgauge.base.groups import MODEL_VERSION
from fairgauge.policy.alerts.alert import Alert
from fairgauge.policy.evaluate.comparison import Comparison
from fairgauge.policy.evaluate.guards.trips import Absence, GroupTrip, Inspection
from fairgauge.policy.evaluate.wording import name_version

_THINNED = 0.5
"""The share of the previous version's decisions, of those an alert fired on, that must be left."""


def limit_too_coarse(inspection: Inspection) -> Iterator[GroupTrip]:
    """Give no `ok` where a rate is so low that a group could lose half of it and pass."""
    limit = inspection.rule.max_change
    if limit is None or not inspection.rule.limits_shortfall:
        return
    for index, comparison in enumerate(inspection.comparisons):
        metric, before = comparison.metric, comparison.before
        if before is None or not metric.is_count or metric.lower_is_better:
            continue
        everyones = np.maximum(comparison.now[:, 0, -1].value, before[:, 0, -1].value)
        where = (everyones <= float(2 * limit))[:, None] & comparison.judgeable
        if where.any():
            yield GroupTrip(
                where, partial(_why_too_coarse, float(limit)), reaches_compared=False, metric=index
            )


def _why_too_coarse(limit: float, *_place: int) -> str:
    return (
        f"everyone's rate is at most {2 * limit:g} under both versions, so a group could lose half "
        f"of it and still pass a max_change of {limit:g} (set that to about a fifth of the rate)"
    )


def unsettled_rollout(inspection: Inspection) -> Iterator[GroupTrip | Absence]:
    """Keep the group of an open alert `unknown`, where its comparison can no longer be made."""
    table, each = inspection.table, inspection.rule.each
    if table.rollouts is None:
        return
    for alert in inspection.open_alerts:
        segment, group = dict(alert.key.segment), dict(alert.key.group)
        previous = alert.breach.get("previous_version") if alert.breach else None
        if previous is None or (tuple(segment), tuple(group)) != (each, table.by):
            continue
        version = segment[MODEL_VERSION]
        is_uncompared = np.array(
            [
                version not in succession.rollouts and version not in succession.stopped
                for succession in table.rollouts.successions
            ]
        )
        yield Absence(
            is_uncompared, partial(_why, version, previous), segment, group, outlasts_rollout=True
        )
        index = table.segment_index.get(tuple(segment.values()))
        column = table.group_index.get(tuple(group.values()))
        if index is not None and column is not None:
            where = np.zeros(table.people[:, 0].shape, bool)
            table.by_time(where)[:, index, column] = cannot_recover(
                inspection.comparisons, index, column, alert
            )
            yield GroupTrip(where, partial(_why, version, previous), reaches_compared=False)


def _why(version: str, previous: str, *_place: int) -> str:
    return (
        f"an open alert found {name_version(version)} worse than {name_version(previous)}, and "
        "that comparison can no longer be made or has not changed, so the finding stands (roll "
        "back, or accept the version and close the alert)"
    )


def cannot_recover(
    comparisons: Sequence[Comparison], segment: int, group: int, alert: Alert
) -> Bools:
    """Whether, at each time, a pass would not show that an alert's new version is put right.

    After a promotion the previous version's decisions drain from the window, and chance would
    sooner or later pass the last few. Nor does it mend a pair that another group is the reference.
    """
    table = comparisons[0].table
    held = np.zeros(len(table.periods.starts), bool)
    if table.rollouts is None or alert.breach is None:
        return held
    previous, fired_on = alert.breach.get("previous_version"), alert.breach["baseline"]
    if previous is None or fired_on is None:
        return held
    rows = np.arange(len(held)) * len(table.segments) + segment
    has_thinned = table.people[rows, -1, group] < _THINNED * fired_on["counts"]["size"]
    for time, succession in enumerate(table.rollouts.successions):
        if rollout := table.rollouts.of_row(rows.item(time)):
            is_going = previous in succession.stopped and has_thinned[time]
            held[time] = is_going or rollout.previous_version != previous
    for comparison in comparisons:
        reference = alert.references.get(comparison.metric.name)
        other = table.group_index.get(tuple(reference.values())) if reference else None
        if other is None:
            continue
        is_judged = comparison.judgeable[rows, group] & comparison.judgeable[rows, other]
        times = np.flatnonzero(is_judged & (comparison.reference[rows] != other))
        index = np.broadcast_arrays(rows[times], 0, group, other)
        for side in comparison.sides:
            held[times] |= side.is_passed(*comparison.pairs(*index))
    return held
