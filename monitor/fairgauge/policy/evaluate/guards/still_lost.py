"""The guard on a lost group, for after the window before this one has come to be damaged too."""

from collections.abc import Iterator

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.groups import MODEL_VERSION, UNKNOWN, fold
from fairgauge.base.times import DAY
from fairgauge.counts.cells import Grouper
from fairgauge.counts.volumes import DAY_START, DECISIONS, STREAM, Volumes
from fairgauge.measure.turnover import lost_groups
from fairgauge.policy.evaluate.guards.trips import Inspection, Trip
from fairgauge.policy.evaluate.wording import format_moment, name_group


def still_lost_group(inspection: Inspection) -> Iterator[Trip]:
    """Trip on a lost group, going by a window from before the rule's open `unknown` alert."""
    rule, table, volumes = inspection.rule, inspection.table, inspection.counts.volumes
    began = [
        alert.started_at
        for alert in inspection.open_alerts
        if alert.key.kind == "unknown" and tuple(dict(alert.key.group)) in ((), table.by)
    ]
    if not (began and volumes and table.by):
        return
    if table.has_estimated_groups or MODEL_VERSION in rule.attributes:
        return  # Volumes hold neither probabilities nor versions.
    end = int(min(began) - rule.delay - rule.window) // DAY * DAY
    before = np.tile(
        _people(inspection, volumes, end - max(rule.window, DAY), end), (len(inspection.times), 1)
    )
    lost = lost_groups(
        table.people[:, 0, :-1], before, table.known[:-1], max(1, rule.min_group_size)
    )

    def reason(time: int, segment: int) -> str:
        row = table.row(time, segment)
        group = table.group(int(np.where(lost[row], before[row], -1).argmax()))
        return (
            f"a group may be lost: since {format_moment(end)}, {name_group(group)} has shrunk "
            f"while {UNKNOWN} or a new value grew (send the attributes again, or close this "
            "rule's unknown alert if that is meant)"
        )

    yield Trip(table.by_time(lost.sum(axis=1) > 0), reason)


def _people(inspection: Inspection, volumes: Volumes, start: int, end: int) -> Ints:
    """The decisions of the days in a period, by the table's segment and group."""
    table, rows = inspection.table, volumes.by_cell
    rows = rows[(start <= rows[:, DAY_START]) & (rows[:, DAY_START] < end)]
    keys, of_cell = Grouper(volumes.cells).groups(
        (*inspection.rule.each, *table.by), inspection.rule.where
    )
    sums = np.zeros(len(keys) + 1, np.int64)  # The last is of those that `where` leaves out.
    np.add.at(sums, of_cell[rows[:, STREAM]], rows[:, DECISIONS])
    segments = {tuple(map(fold, key)): index for index, key in enumerate(table.segments)}
    groups = {tuple(map(fold, key)): index for index, key in enumerate(table.groups)}
    people = np.zeros((len(table.segments), len(table.groups)), np.int64)
    width = len(inspection.rule.each)
    for key, decisions in zip(keys, sums.tolist(), strict=False):
        folded = tuple(map(fold, key))
        if folded[:width] in segments and folded[width:] in groups:
            people[segments[folded[:width]], groups[folded[width:]]] = decisions
    return people
