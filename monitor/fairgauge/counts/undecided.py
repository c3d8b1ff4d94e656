"""Attributes without a decision: were they sent ahead of it, or has the decision been lost?

They count as a lost decision until it arrives, unless the model habitually sends such rows ahead.
A habit is of one kind of row, so a feed that has one still shows a new kind of damage.
"""

from enum import IntEnum

import numpy as np

from fairgauge.base.arrays import Bools, Ints
from fairgauge.base.times import DAY
from fairgauge.counts.losses import Cause
from fairgauge.counts.sums import sum_series

HABIT_REACH = 30 * DAY
"""A habit shows in this time before or after a row."""
_LEAST_JOINED, _LEAST_JOINED_SHARE = 10, 0.01


class Undecided(IntEnum):
    """How a row with attributes lacks its decision, least suspect first. Stores hold these."""

    BARE = 1
    """It has nothing else. It is given a day."""
    STRANGER = 2
    """It has a key that nothing reads, which may be the decision under another name."""
    NULL = 3
    """Its decision or score is there, and is null."""


CAUSES: dict[int, Cause] = {
    Undecided.BARE: "bare",
    Undecided.STRANGER: "stranger",
    Undecided.NULL: "null",
}


def are_lost(cause: Cause, times: Ints, joined: Ints, decided: Ints, now: float) -> Bools:
    """Whether the rows of one kind that still wait count as lost, for each of their times.

    The two series have rows of day and number: the rows of this kind that were sent ahead and then
    met their decision, and all decisions.
    """
    if not len(times):
        return np.zeros(0, bool)
    days = times // DAY * DAY
    around = days - HABIT_REACH, days + HABIT_REACH
    habit = is_habit(sum_series(joined, *around), sum_series(decided, *around))
    return ~habit & is_overdue(cause, times, now)


def is_habit(joined: Ints | int, decided: Ints | int, least: int = _LEAST_JOINED) -> Bools:
    return np.asarray(joined >= np.maximum(least, _LEAST_JOINED_SHARE * decided))


def is_overdue(cause: Cause, times: Ints, now: float) -> Bools:
    return times + DAY <= now if cause == "bare" else np.ones(len(times), bool)
