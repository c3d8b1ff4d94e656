"""Notifications that have not yet been delivered."""

import uuid
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import msgspec

from fairgauge.policy.alerts.alert import Alert
from fairgauge.store.backends.database import Tables, to_json

_DECODE_ALERTS = msgspec.json.Decoder(list[Alert]).decode
# After the clock is set back, a message would otherwise wait until it reaches `due_at` again.
_NOT_DUE = "(due_at > :now AND postponed_at <= :now)"
# A database failover can give an id out again, even while its first message is being sent.
_SAME_MESSAGE = "id = ? AND uid = ?"


class Queued(NamedTuple):
    """One waiting message, without its alerts."""

    id: int
    uid: str
    """The same on every attempt, so that a receiver can drop repeats."""
    due: bool
    attempts: int

    @property
    def identity(self) -> tuple[int, str]:
        return self.id, self.uid


class Backlog(NamedTuple):
    """How many of one destination's messages wait, and how many were given up."""

    waiting: int = 0
    failed: int = 0
    oldest_waiting: float | None = None


def new_uid() -> str:
    return f"msg_{uuid.uuid4().hex}"


class Outbox(Tables):
    """The part of the store that queues messages for each destination."""

    def add(self, destination: str, alerts: Sequence[Alert], now: float) -> None:
        insert = "INSERT INTO outbox (uid, destination, alerts, created_at) VALUES (?, ?, ?, ?)"
        self._database.change(insert, (new_uid(), destination, to_json(alerts), now))

    def waiting(self, destination: str, now: float) -> list[Queued]:
        """Every waiting message, in order; none while the destination is being left alone."""
        waiting = "FROM outbox WHERE destination = :name AND failed = 0"
        rows = self._database.rows(
            f"SELECT id, uid, {_NOT_DUE}, attempts {waiting} "
            f"AND NOT EXISTS (SELECT 1 {waiting} AND holds_all = 1 AND {_NOT_DUE}) "
            "ORDER BY coalesce(split_from, id), id",
            {"name": destination, "now": now},
        )
        return [Queued(id_, uid, not later, attempts) for id_, uid, later, attempts in rows]

    def alerts(self, message: Queued) -> list[Alert]:
        """A message's alerts, or none if another replica has dealt with it in the meantime."""
        rows = self._database.rows(
            f"SELECT alerts FROM outbox WHERE {_SAME_MESSAGE}", message.identity
        )
        return _DECODE_ALERTS(rows[0][0]) if rows else []

    def split(self, message: Queued, parts: Iterable[Sequence[Alert]]) -> None:
        """Replace a message that was never sent by several, at its position in the queue."""
        with self._database.write() as connection:
            for alerts in parts:
                connection.execute(
                    "INSERT INTO outbox (uid, alerts, destination, created_at, split_from) "
                    "SELECT ?, ?, destination, created_at, coalesce(split_from, id) "
                    f"FROM outbox WHERE {_SAME_MESSAGE}",
                    (new_uid(), to_json(alerts), *message.identity),
                )
            connection.execute(f"DELETE FROM outbox WHERE {_SAME_MESSAGE}", message.identity)

    def delivered(self, message: Queued) -> bool:
        """Take a message out of the queue. False if the store does not hold it any more."""
        delete = f"DELETE FROM outbox WHERE {_SAME_MESSAGE}"
        return self._database.change(delete, message.identity) > 0

    def postpone(
        self, message: Queued, now: float, wait: float, holds_all: bool, error: str
    ) -> None:
        """Put a message off for `wait` seconds, and with `holds_all` its destination's others."""
        self._database.change(
            "UPDATE outbox SET attempts = attempts + 1, postponed_at = ?, due_at = ?, "
            f"holds_all = ?, error = ? WHERE {_SAME_MESSAGE}",
            (now, now + wait, holds_all, error, *message.identity),
        )

    def give_up(self, message: Queued, error: str) -> bool:
        """Mark a message as failed. False if the store does not hold it any more."""
        update = "UPDATE outbox SET attempts = attempts + 1, failed = 1, error = ?"
        values = error, *message.identity
        return self._database.change(f"{update} WHERE {_SAME_MESSAGE}", values) > 0

    def keep_only(self, destinations: Collection[str]) -> int:
        """Give up on messages for receivers that are gone, and return how many there were."""
        return self._database.change(
            "UPDATE outbox SET failed = 1, error = 'the receiver is no longer configured' "
            f"WHERE failed = 0 AND destination NOT IN ({self._database.sql.values('?', 't')})",
            (to_json(list(destinations)),),
        )

    def backlogs(self) -> dict[str, Backlog]:
        rows = self._database.rows(
            "SELECT destination, count(*) FILTER (WHERE failed = 0), "
            "count(*) FILTER (WHERE failed = 1), "
            "min(CASE WHEN failed = 0 THEN created_at END) FROM outbox GROUP BY destination"
        )
        return {destination: Backlog(*backlog) for destination, *backlog in rows}
