"""Daily volumes as tables by stream and day, and the volume that is usual for each stream.

Source: fairgauge's own method; see docs/method.md. It builds on the median of the working days.

Two days of a campaign do not raise the usual volume:

>>> decisions = np.array([[100, 100, 100, 900, 900, 100, 100]])
>>> streams = Streams(DAY, 0, decisions, hours=np.sign(decisions), arrived=0 * decisions)
>>> streams.usual_levels(decisions).tolist()
[100.0]
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.base.times import DAY, HOUR
from fairgauge.counts.volumes import ARRIVED, DAY_START, DECISIONS, HOURS, MEMORY, STREAM

# A volume is usual once it has been reached on this many days, so a short campaign does not set it.
_DAYS_AT_LEVEL = 28
# A young stream's first days count by themselves too, or a long trickle would come to outvote them.
_FIRST_DAYS = (5, 14, 28, 56)
# The busiest days of a year lie about this many standard deviations above its mean by chance alone.
_CHANCE_Z = 1.5


@dataclass(frozen=True)
class Streams:
    """Tables by stream and day. For a model whose buckets are longer, a day is one bucket."""

    bucket: int
    first_day: int
    """The day of the tables' first column, counted from the epoch."""
    decisions: Ints
    hours: Ints
    """A bit for each hour of the day in which a bucket with decisions starts."""
    arrived: Ints
    """When the day's first decision was stored."""
    families: Ints | None = None
    """Each stream's family, whose other streams are its peers. None for a whole model."""

    @classmethod
    def from_rows(
        cls, rows: Ints, stream_of: Ints, bucket: int, families: Ints | None = None
    ) -> Self:
        """The tables of some rows of VOLUME_COLUMNS, with one empty day added at the end.

        `stream_of` says which stream each cell or source is part of, or is LEFT_OUT.
        """
        days = (rows[:, DAY_START] + DAY - 1) // max(bucket, DAY)
        first, last = (days.item(0), days.item(-1)) if len(days) else (0, 0)
        count, width = 1 if families is None else len(families), last - first + 2
        # What is left out goes to one more row, at the tables' end.
        places = np.where(stream_of < 0, count, stream_of)[rows[:, STREAM]] * width + days - first
        decisions, hours = np.zeros((2, (count + 1) * width), np.int64)
        arrived = np.full_like(decisions, np.iinfo(np.int64).max)
        np.add.at(decisions, places, rows[:, DECISIONS])
        np.bitwise_or.at(hours, places, rows[:, HOURS])
        np.minimum.at(arrived, places, rows[:, ARRIVED])
        decisions, hours, arrived = (
            table.reshape(-1, width)[:-1] for table in (decisions, hours, arrived)
        )
        if bucket >= DAY:
            hours = np.minimum(decisions, 1)
        return cls(bucket, first, decisions, hours, arrived, families)

    @property
    def day(self) -> int:
        """The length of a column, in seconds."""
        return max(self.bucket, DAY)

    @property
    def reach(self) -> int:
        """How long after the start of an hour in `hours` its decisions may have been made."""
        return self.bucket + HOUR - math.gcd(self.bucket, HOUR)

    def start_of(self, columns: Ints | int) -> Ints:
        return np.asarray((self.first_day + columns) * self.day)

    def remembered_on(self, day: int) -> Self:
        """The history that is known on a day. While all streams are silent, none of it is lost."""
        until_then = self.decisions[:, : max(day - self.first_day + 1, 0)]
        if not len(active := np.flatnonzero(until_then.any(axis=0))):
            return self._columns(0, 0)
        end = min(until_then.shape[1], int(active[-1]) + 2)
        return self._columns(max(end - max(MEMORY // self.day, 2), 0), end)

    def latest(self, days: int) -> Self:
        width = self.decisions.shape[1]
        return self._columns(max(width - days, 0), width)

    def _columns(self, start: int, end: int) -> Self:
        return replace(
            self,
            first_day=self.first_day + start,
            decisions=self.decisions[:, start:end],
            hours=self.hours[:, start:end],
            arrived=self.arrived[:, start:end],
        )

    def forgetting(self, until: dict[int, float]) -> Self:
        """The tables without some streams' decisions, each up to a time."""
        kept = np.ones(self.decisions.shape, bool)
        starts = self.start_of(np.arange(self.decisions.shape[1]))
        for stream, time in until.items():
            kept[stream] = starts >= time
        return replace(self, decisions=self.decisions * kept, hours=self.hours * kept)

    def peers(self, streams: Ints) -> Ints:
        """The daily decisions of each of these streams' peers together."""
        assert self.families is not None
        totals = np.zeros((self.families.max() + 1, self.decisions.shape[1]), np.int64)
        np.add.at(totals, self.families, self.decisions)
        return totals[self.families[streams]] - self.decisions[streams]

    def usual_levels(self, decisions: Ints) -> Floats:
        """The volume of an ordinary working day, for each row of a table like `decisions`."""
        active = decisions > 0
        levels = _typical_day(decisions)
        is_full = decisions.shape[1] >= MEMORY // self.day
        began = ~active[:, :7].any(axis=1) if is_full else np.ones(len(levels), bool)
        rank = active[began].cumsum(axis=1)
        for days in _FIRST_DAYS:
            if rank.max(initial=0) > days:
                columns = int((rank <= days).sum(axis=1).max())
                first = np.where(rank <= days, decisions[began], 0)[:, :columns]
                levels[began] = np.maximum(levels[began], _typical_day(first))
        lifetime = last_true(active) - active.argmax(axis=1) + 1
        mean = decisions.sum(axis=1) / np.maximum(lifetime, 1)
        usual: Floats = np.clip(mean, levels - _CHANCE_Z * np.sqrt(levels), levels)
        return usual


def _typical_day(decisions: Ints) -> Ints:
    """Each row's median day with decisions, or the volume that _DAYS_AT_LEVEL days reached."""
    place = np.clip(((decisions > 0).sum(axis=1) + 1) // 2, 1, _DAYS_AT_LEVEL)
    typical: Ints = np.sort(decisions, axis=1)[np.arange(len(decisions)), -place]
    return typical


def last_true(table: Bools) -> Ints:
    """Each row's last column that is true, or -1."""
    return np.where(table.any(axis=1), table.shape[1] - 1 - table[:, ::-1].argmax(axis=1), -1)
