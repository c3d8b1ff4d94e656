"""How long a stream may pause before that is unusual, going by its own earlier pauses.

Source: fairgauge's own method; see docs/method.md. It builds on order statistics: the longest pause
or two may have been outages, so a later one counts as the habit.

In a year of nights and weekends, one outage of ten days teaches nothing. The weekend of 63 hours is
usual, and may run into three holidays:

>>> pauses = np.array([15] * 208 + [63] * 52 + [240]) * HOUR
>>> usual = usual_pause(pauses, history=365 * DAY)
>>> usual / HOUR, with_slack(usual) / HOUR
(63.0, 141.0)
"""

import numpy as np

from fairgauge.base.arrays import Floats, Ints
from fairgauge.base.times import DAY, HOUR

# The longest pause may have been an outage. So it is usual only in a history that has less than two
# weeks besides it, and the second longest in one that has less than 90 days besides those two.
_HISTORY_TO_DOUBT = (14 * DAY, 90 * DAY)
_NIGHT = 6 * HOUR
_HOLIDAY, _LONGEST_HOLIDAY = DAY + 2 * HOUR, 3 * DAY + 6 * HOUR
_ABSENCE = 6 * DAY
_ABSENCES_FOR_A_HABIT = 3
_IRREGULAR_FACTOR = 5
# A file that is loaded this many times as often as it is late is a backlog being worked off.
_LATEST_IN_DELIVERIES = 4


def active_hours(day_starts: Ints, hours: Ints) -> Ints:
    """The start of every hour that has its bit set, in order."""
    day, hour = np.nonzero(hours[:, None] >> np.arange(DAY // HOUR) & 1)
    return day_starts[day] + hour * HOUR


def usual_pause(pauses: Ints, history: float) -> float:
    """The longest pause that has come often enough to be a habit."""
    longest = np.sort(np.append(pauses, np.zeros(3)))[::-1]
    for count, enough in enumerate(_HISTORY_TO_DOUBT, 1):
        if history - longest[:count].sum() < enough:
            return float(longest[count - 1])
    return float(longest[len(_HISTORY_TO_DOUBT)])


def usual_wait(ends: Ints, arrived: Ints) -> float:
    """How old the newest decision usually gets before the next ones arrive, as with a monthly file.

    The arguments are by day with decisions: when its last one was made, and its first one arrived.
    """
    waits = np.minimum(arrived[1:] - ends[:-1], _LATEST_IN_DELIVERIES * np.diff(arrived))
    return usual_pause(waits[waits > 0], float(np.ptp(arrived)))


def with_slack(pause: float) -> float:
    """The longest that a usual pause may last: a night or a weekend can run into a holiday."""
    slack = max(min(1.5 * pause, _LONGEST_HOLIDAY), 0.5 * pause)
    return pause + (max(slack, _HOLIDAY) if pause >= _NIGHT else slack)


def irregular_absence(hours: Ints, days_missed: Floats) -> float:
    """The longest allowed absence of a part that comes and goes at no fixed times, and otherwise 0.

    `days_missed` says, for each active hour, how many working days its peers had had by then.
    """
    pauses = np.diff(hours)
    absences = np.flatnonzero((pauses > _ABSENCE) & (np.diff(days_missed) > 2))
    if len(absences) < _ABSENCES_FOR_A_HABIT:
        return 0
    cycles = np.diff(hours[absences])
    is_regular = cycles.max() <= 1.5 * cycles.min()
    return 0 if is_regular else _IRREGULAR_FACTOR * float(pauses[absences].max())
