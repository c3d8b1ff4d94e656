"""How many decisions a model made on each day, by cell and by source.

A rule's counts reach back a window or two. These reach back a year, so they show what is usual.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.groups import Cell
from fairgauge.base.times import DAY, HOUR
from fairgauge.counts.cells import Grouper

MEMORY = 400 * DAY
"""What is usual is learnt from this much history: all of a year's seasons, and a little more."""

VOLUME_COLUMNS = ("day", "stream", "n", "hours", "arrived")
"""A day is known by its first second in UTC, and a stream is a cell or a source. `hours` has a bit
for each hour in which a bucket with decisions starts. `arrived` is when the first was stored."""
DAY_START, STREAM, DECISIONS, HOURS, ARRIVED = range(len(VOLUME_COLUMNS))


def no_volumes() -> Ints:
    return np.zeros((0, len(VOLUME_COLUMNS)), np.int64)


class AcceptedLevel(NamedTuple):
    """The closing of an `unknown` alert, which makes the volume of that moment the usual one."""

    at: float
    attributes: tuple[str, ...]
    """The attributes that the alert's rule reads. Only lapses in their groups are accepted."""


@dataclass(frozen=True)
class Volumes:
    """A model's daily decisions, by cell and by source.

    The arrays have rows of VOLUME_COLUMNS that hold decisions, in the order of their days.
    """

    cells: list[Cell]
    by_cell: Ints
    sources: list[str] = field(default_factory=list)
    """The sources that are expected to go on, such as a Kafka partition."""
    by_source: Ints = field(default_factory=no_volumes)
    newest: float = math.inf
    """No decision is later than this. It is exact, where `hours` is not."""
    known_at: float = math.inf
    """Nothing is missed after this moment, which is when these were read."""
    accepted: list[AcceptedLevel] = field(default_factory=list)
    answers: dict[Hashable, Any] = field(default_factory=dict, init=False, compare=False)
    """What the guards have worked out, since many rules ask the same."""

    @cached_property
    def grouper(self) -> Grouper:
        return Grouper(self.cells)

    def with_cells(self, cells: list[Cell], by_cell: Ints) -> "Volumes":
        """The same decisions by other attributes. Their `answers` go by name, and so are shared."""
        other = replace(self, cells=cells, by_cell=by_cell)
        object.__setattr__(other, "answers", self.answers)
        return other


def by_day(buckets: Ints, streams: Ints, decisions: Ints, arrived: Ints | int) -> Ints:
    """Rows of VOLUME_COLUMNS, from decisions by bucket and stream. A negative number takes back."""
    days, seconds = np.divmod(buckets, DAY)
    hours = np.where(decisions > 0, 1 << seconds // HOUR, 0)
    columns = np.broadcast_arrays(days * DAY, streams, decisions, hours, arrived)
    return merge_days(np.column_stack(columns)[decisions != 0])


def merge_days(rows: Ints) -> Ints:
    """Join the rows of VOLUME_COLUMNS that have the same day and stream."""
    if not len(rows):
        return rows
    rows = rows[np.lexsort((rows[:, STREAM], rows[:, DAY_START]))]
    keys = rows[:, [DAY_START, STREAM]]
    starts = np.flatnonzero(np.append(True, (keys[1:] != keys[:-1]).any(axis=1)))
    merged = rows[starts]
    merged[:, DECISIONS] = np.add.reduceat(rows[:, DECISIONS], starts)
    merged[:, HOURS] = np.bitwise_or.reduceat(rows[:, HOURS], starts)
    merged[:, ARRIVED] = np.minimum.reduceat(rows[:, ARRIVED], starts)
    return merged


def regrouped(rows: Ints, streams: Ints) -> Ints:
    """The rows under other streams, given each old one's new number. Negative ones drop out."""
    rows = rows.copy()
    rows[:, STREAM] = streams[rows[:, STREAM]]
    return merge_days(rows[rows[:, STREAM] >= 0])
