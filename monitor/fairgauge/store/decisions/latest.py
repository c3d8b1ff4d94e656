"""The later steps of the order of writes: a part's own time, when it was sent, its arrival.

The earlier steps, a repair and the revision, are in `superseding.py`. No SQL here.
"""

from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Ints
from fairgauge.counts.decisions import MISSING


class Writes(NamedTuple):
    """One part, as some events offer it or as some rows hold it. Times are in microseconds."""

    values: Ints
    """The values' codes, or MISSING."""
    times: Ints
    """The part's own time."""
    sent: Ints
    """When the part was sent."""

    def take(self, chosen: Ints) -> "Writes":
        return Writes(*(column[chosen] for column in self))

    def put(self, rows: Ints, writes: "Writes") -> None:
        for column, new in zip(self, writes, strict=True):
            column[rows] = new

    def is_later_than(self, other: "Writes") -> Bools:
        same_time = self.times == other.times
        is_later: Bools = (self.times > other.times) | same_time & (self.sent > other.sent)
        return is_later

    def ties_with(self, other: "Writes") -> Bools:
        """Whether two values differ, and nothing but their arrival says which is the later."""
        differs = (self.values != other.values) & (self.values != MISSING)
        same_moment = (self.times == other.times) & (self.sent == other.sent)
        is_tie: Bools = differs & same_moment & (other.values != MISSING)
        return is_tie


def take_latest(rows: Ints, offered: Writes, held: Writes) -> Bools:
    """Offer values to rows, and return which offers changed their row's value as they arrived."""
    offers = np.flatnonzero(offered.values != MISSING)
    changed = np.zeros(len(rows), bool)
    # Most offers have no rival, and need no sorting.
    alone = (np.bincount(rows[offers])[rows[offers]] == 1) & (held.values[rows[offers]] == MISSING)
    held.put(rows[offers[alone]], offered.take(offers[alone]))
    changed[offers[alone]] = True
    if not len(offers := offers[~alone]):
        return changed
    offers = offers[_agree_with_last(rows[offers], offered.take(offers))]
    # What the rows hold already takes part as the earliest offers.
    holders = rows[offers][held.values[rows[offers]] != MISSING]
    rivals = Writes(*map(np.append, held.take(holders), offered.take(offers)))
    rows = np.append(holders, rows[offers])
    by_merit = np.lexsort((rivals.sent, rivals.times, rows))
    by_arrival = rows.argsort(kind="stable")
    # Both orders go row by row, so the running maximum is the best that a row has had so far.
    best = by_merit[np.maximum.accumulate(by_merit.argsort(kind="stable")[by_arrival])]
    rows, winners = rows[best], rivals.take(best)
    is_news = np.ones(len(rows), bool)
    is_news[by_arrival[1:]] = (rows[1:] != rows[:-1]) | (winners.values[1:] != winners.values[:-1])
    held.put(rows, winners)
    changed[offers] = is_news[len(holders) :]
    return changed


def _agree_with_last(rows: Ints, offers: Writes) -> Bools:
    """Which offers agree with the last one for the same row, time and sending.

    The others never count, or a file that contradicts itself would bring news at every load.
    """
    order = np.lexsort((offers.sent, offers.times, rows))
    keys = np.stack([rows, offers.times, offers.sent])[:, order]
    ends = np.flatnonzero(np.append((keys[:, 1:] != keys[:, :-1]).any(axis=0), True))
    last = order[ends[ends.searchsorted(np.arange(len(rows)))]]
    agrees = np.empty(len(rows), bool)
    agrees[order] = offers.values[order] == offers.values[last]
    return agrees
