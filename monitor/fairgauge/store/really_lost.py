"""Tells the stored losses that count from the attributes that merely came ahead of a decision."""

from functools import partial

import numpy as np

from fairgauge.base.arrays import Bools, Ints
from fairgauge.base.times import ALL_TIME, DAY, Period
from fairgauge.counts.losses import Cause
from fairgauge.counts.statistics import OUTCOMES
from fairgauge.counts.undecided import (
    CAUSES,
    HABIT_REACH,
    are_lost,
    complete_from,
    have_outwaited,
    overdue_before,
)
from fairgauge.store.backends.database import Connection
from fairgauge.store.matrices import read_matrix

DECIDED = 0
"""The kind that stands for all decisions in the table `joins`."""
SLOW = 100
"""Added to a kind in `joins`, this stands for that kind's rows that waited for over a day."""
_KINDS = {cause: int(kind) for kind, cause in CAUSES.items()}


def lost_until(connection: Connection, model_id: int, cause: Cause, days: Ints, now: float) -> Ints:
    """For each of some days, the time before which its rows of one cause count as lost.

    It is the day's start if none do, and its end if all do.
    """
    if cause not in _KINDS or not len(days):
        return days + DAY
    ends = np.where(_are_lost(connection, model_id, cause, days, now), days + DAY, days)
    if (ends > (edge := overdue_before(cause, now))).any():
        # The clock moves at every evaluation, but the last bucket that is overdue seldom does.
        (last,) = connection.execute(
            "SELECT max(bucket) FROM lost_sums WHERE model = ? AND cause = ? AND bucket < ?",
            (model_id, cause, edge),
        ).fetchone()
        ends = np.where(ends > edge, days if last is None else np.maximum(days, last + 1), ends)
    return ends


def _are_lost(connection: Connection, model_id: int, cause: Cause, days: Ints, now: float) -> Bools:
    """Whether each day's rows count as lost, as far as they are overdue."""
    near = int(days.min()) - HABIT_REACH, int(days.max()) + HABIT_REACH
    joins, kind = partial(_joins, connection, model_id), _KINDS[cause]
    joined, slow, decided = (joins(stored, near) for stored in (kind, SLOW + kind, DECIDED))
    lost = are_lost(cause, days, joined, decided, now)
    if (outwaited := have_outwaited(days, slow, decided, now) & ~lost).any():
        lost |= outwaited & (days >= _complete_from(connection, model_id, cause))
    return lost


def _joins(connection: Connection, model_id: int, kind: int, period: Period) -> Ints:
    source = "joins WHERE model = ? AND kind = ? AND day >= ? AND day < ?"
    return read_matrix(connection, source, ("day", "n"), [(model_id, kind, *period)])


def _complete_from(connection: Connection, model_id: int, cause: Cause) -> float:
    """Call `complete_from` with the stored counts only: retention removes losses before joins."""
    filled = f"model = ? AND {' + '.join(OUTCOMES)} > 0"
    query = f"SELECT bucket FROM counts WHERE {filled} ORDER BY bucket LIMIT 1"
    if (first := connection.execute(query, (model_id,)).fetchone()) is None:
        return np.inf
    source = "lost_days WHERE model = ? AND cause = ?"
    unjoined = read_matrix(connection, source, ("day", "n"), [(model_id, cause)])
    return complete_from(_joins(connection, model_id, _KINDS[cause], ALL_TIME), unjoined, first[0])
