"""Attributes without a decision: were they sent ahead of it, or has the decision been lost?

They count as a lost decision until it arrives, unless the model habitually sends such rows ahead.
A habit is of one kind of row, so a feed that has one still shows a new kind of damage. Nor
does a habit excuse a long wait where every such row used to meet its decision within a day.
"""

import math
from enum import IntEnum

import numpy as np

from fairgauge.base.arrays import Bools, Ints
from fairgauge.base.times import ALL_TIME, DAY
from fairgauge.counts.losses import Cause
from fairgauge.counts.sums import sum_series

HABIT_REACH = 30 * DAY
"""A habit shows in this time before or after a row."""
_LEAST_JOINED, _LEAST_JOINED_SHARE = 10, 0.01
_JOINED_TO_BE_COMPLETE = 300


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


def have_outwaited(times: Ints, slow: Ints, decided: Ints, now: float) -> Bools:
    """Whether rows have waited for over a day, where decisions seldom take that long.

    `slow` has rows of day and number: those of this kind whose decision did.
    """
    days = times // DAY * DAY
    around = days - HABIT_REACH, days + HABIT_REACH
    is_slow = is_habit(sum_series(slow, *around), sum_series(decided, *around))
    return ~is_slow & (days + 2 * DAY <= now)


def complete_from(joined: Ints, unjoined: Ints, first: int) -> float:
    """The first time by which enough rows had come ahead, and nearly all had met their decision.

    It is infinite for a feed in which some never did, such as withdrawn applications. The series
    have rows of time and number, and are whole from `first` on.
    """
    ends = np.sort(joined[:, 0]) + DAY
    starts = np.minimum(math.ceil(first / DAY) * DAY, ends)
    met, unmet = (sum_series(series, starts, ends) for series in (joined, unjoined))
    is_complete = (met >= _JOINED_TO_BE_COMPLETE) & ~is_habit(unmet, met, least=1)
    return float(ends[is_complete][0]) if is_complete.any() else np.inf


def is_habit(joined: Ints | int, decided: Ints | int, least: int = _LEAST_JOINED) -> Bools:
    """Whether enough rows, of all those decided, came ahead for that to be a habit."""
    return np.asarray(joined >= np.maximum(least, _LEAST_JOINED_SHARE * decided))


def is_overdue(cause: Cause, times: Ints, now: float) -> Bools:
    """Whether rows have had the time that their kind is given."""
    return times < overdue_before(cause, now)


def overdue_before(cause: Cause, now: float) -> int:
    """The first time whose rows have not yet had the time that their kind is given."""
    return math.floor(now) - DAY + 1 if cause == "bare" else ALL_TIME[1]
