"""What the store believes the time to be, since nothing may be deleted on one reading of a clock.

Each reading of the wall clock is set against the time for which the service has run, measured on
the monotonic clock. Their difference, the offset, stays the same while the wall clock is steady. A
wrong clock and real downtime both change it, and only waiting tells them apart.
"""

import logging
import time
from collections.abc import Callable

import msgspec

from fairgauge.base.times import DAY
from fairgauge.store.backends.database import Connection, Database, to_json

log = logging.getLogger(__name__)

CONFIRM_SECONDS = DAY
"""A step of the clock is believed once the service has run this long without it being undone."""
_DRIFT_SECONDS = 1
"""A smaller change of the offset between two readings is no step."""
_NOTABLE_SECONDS = 300


class Readings(msgspec.Struct, frozen=True):
    """What the readings of the wall clock so far say of the time. The table `clock` holds it."""

    now: float
    """The latest reading of the wall clock."""
    confirmed: float
    """A time that runs evenly, and follows a step only after CONFIRM_SECONDS."""
    running: float = 0
    """The seconds that the service has run for, over all its restarts."""
    earlier: tuple[tuple[float, float], ...] = ()
    """The offsets that held before the present one, each with the running time at its end."""

    def then(self, now: float, elapsed: float) -> "Readings":
        """The readings after one more, taken `elapsed` seconds of running time later."""
        running = self.running + elapsed
        earlier = [
            (offset, end) for offset, end in self.earlier if end >= running - CONFIRM_SECONDS
        ]
        if abs(now - self.now - elapsed) > _DRIFT_SECONDS:
            earlier.append((self.now - self.running, running))
        possible = [now, *(running + offset for offset, _ in earlier)]
        confirmed = min(max(self.confirmed + elapsed, min(possible)), max(possible))
        return Readings(now, confirmed, running, tuple(earlier))

    def time_for(self, lifetime: float) -> float:
        """The time by which to expire things that are kept for `lifetime` seconds.

        A step that has lasted that long is believed early: whatever was stored before it has by
        then had its time, so a service with waits of seconds does not fall a day behind.
        """
        recent = (offset for offset, end in self.earlier if end >= self.running - lifetime)
        agreed = min((self.running + offset for offset in recent), default=self.now)
        return min(self.now, max(self.confirmed, agreed))


def not_before_confirmed(connection: Connection, now: float) -> float:
    """The time to record for an arrival. By a clock that is behind, it would look old at once."""
    row = connection.execute("SELECT confirmed FROM clock").fetchone()
    return max(now, row[0]) if row else now


class Clock:
    """The part of the store that records readings of the wall clock."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.monotonic: Callable[[], float] = time.monotonic
        self._last: tuple[Readings, float] | None = None
        """What this process last stored, and when by the monotonic clock."""

    def begin(self, now: float) -> Readings:
        """The stored readings. Call this before a service writes any time into the store.

        Without readings, the last time that the store recorded stands in for one, so that even
        a first start under a wrong clock is seen as a step.
        """
        with self._database.write() as connection:
            if row := connection.execute("SELECT readings FROM clock").fetchone():
                return msgspec.json.decode(row[0], type=Readings)
            (recorded,) = connection.execute(
                "SELECT max(at) FROM (SELECT at FROM model_definitions UNION ALL "
                "SELECT last_event_at FROM models UNION ALL SELECT last FROM monitored) AS times"
            ).fetchone()
            first = now if recorded is None else recorded
            return _saved(connection, Readings(first, first))

    def read(self, now: float) -> Readings:
        """Record a reading of the wall clock. Only the leader does."""
        with self._database.write() as connection:
            before, tick = self.begin(now), self.monotonic()
            # Nobody measured the time since a reading that another process took.
            elapsed = tick - self._last[1] if self._last and self._last[0] == before else 0
            readings = _saved(connection, before.then(now, elapsed))
        self._last = readings, tick
        if abs(step := now - before.now - elapsed) > _NOTABLE_SECONDS:
            log.warning(
                "the clock has stepped, or the service was down; expiry waits to see if it lasts",
                extra={"seconds": round(step)},
            )
        return readings

    def is_behind(self, now: float) -> bool:
        """Whether `now` lies well before a time that is known to have passed."""
        with self._database.read() as connection:
            return not_before_confirmed(connection, now) - now > _NOTABLE_SECONDS


def _saved(connection: Connection, readings: Readings) -> Readings:
    connection.execute(
        "INSERT INTO clock (id, confirmed, readings) VALUES (1, ?, ?) ON CONFLICT (id) "
        "DO UPDATE SET confirmed = excluded.confirmed, readings = excluded.readings",
        (readings.confirmed, to_json(readings)),
    )
    return readings
