"""Seals buckets and removes what has been kept long enough."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from fairgauge.base.arrow import from_texts
from fairgauge.base.times import ALL_TIME, Period, parse_duration
from fairgauge.config.model import Model
from fairgauge.counts.families import TABLES
from fairgauge.counts.undecided import HABIT_REACH
from fairgauge.store.backends.database import Connection, Database
from fairgauge.store.clock import Clock
from fairgauge.store.count_pieces import forget_abandoned_pieces
from fairgauge.store.decisions.losses import abandon_waiting, stop_awaiting_losses
from fairgauge.store.decisions.retracted_ids import forget_retracted_ids
from fairgauge.store.decisions.rows import Rows, delete_rows
from fairgauge.store.decisions.signs import forget_signs
from fairgauge.store.decisions.traces import forget_lost_subjects
from fairgauge.store.definitions import Definitions, model_id
from fairgauge.store.files import forget_files
from fairgauge.store.health import add_to_totals
from fairgauge.store.leadership import Leadership
from fairgauge.store.volumes import forget_volumes

_ROWS_AT_ONCE = 20_000
"""Small enough that the intake never waits long for the write lock."""


class _Timing(NamedTuple):
    bucket: int
    label_wait: int


class Expiry:
    def __init__(
        self, database: Database, models: Mapping[str, Model], clock: Clock, leadership: Leadership
    ) -> None:
        self._database, self._models = database, models
        self._clock, self._leadership = clock, leadership

    def step(
        self,
        now: float,
        retention: int | None,
        needed: Callable[[float], Mapping[str, Iterable[Period]]] = lambda at: {},
    ) -> bool:
        """Do a bounded amount of work for each model. Returns whether more is left.

        `needed` gives, by model, the periods whose counts rules read from a time on.
        """
        with self._database.write("rows") as connection:
            if not self._leadership.holds():
                return False
            readings, timings = self._clock.read(now), self._timings()
            forget_abandoned_pieces(connection, now)
            if retention is not None and self._leadership.may_remove():
                _forget_trail(connection, readings.time_for(retention) - retention)
        longest_bucket = max((timing.bucket for timing in timings.values()), default=0)
        retention_time = readings.time_for((retention or 0) + longest_bucket)
        spared = {} if retention is None else needed(retention_time)
        more = False
        for name, (bucket, label_wait) in timings.items():
            with self._database.write("rows") as connection:
                if not self._leadership.may_remove():
                    return False
                stored = model_id(connection, name)
                assert stored is not None
                ids = {"model": stored, "limit": _ROWS_AT_ONCE}
                if retention is not None:
                    old = ids | {"last": int(retention_time - retention - bucket)}
                    more |= _forget_counts(connection, old, spared.get(name, ()))
                    forget_volumes(connection, stored, old["last"])
                quiet = int(readings.time_for(label_wait + bucket) - label_wait)
                more |= _seal(connection, ids | {"waited": quiet, "last": quiet - bucket})
                waited = int(readings.time_for(label_wait) - label_wait)
                more |= _drop_unmatched(connection, name, ids | {"waited": waited}, bucket, now)
                more |= stop_awaiting_losses(connection, stored, waited, _ROWS_AT_ONCE)
                more |= forget_retracted_ids(connection, name, waited, _ROWS_AT_ONCE)
                forget_lost_subjects(connection, stored, waited)
        return more

    def _timings(self) -> dict[str, _Timing]:
        """Of every stored model. One that is no longer configured keeps its last definition."""
        return {
            name: _Timing(model.bucket, model.label_wait)
            if (model := self._models.get(name))
            else _Timing(*(round(parse_duration(definition[key])) for key in _Timing._fields))
            for name, definition in Definitions(self._database).latest().items()
        }


def _delete_rows(connection: Connection, condition: str, ids: Mapping[str, Any]) -> int:
    some = f"SELECT number, id FROM decisions WHERE {condition} LIMIT :limit"
    query = f"SELECT {connection.sql.as_json(['number', 'id'])} FROM ({some}) AS found"
    rows = msgspec.json.decode(connection.execute(query, ids).fetchone()[0])
    delete_rows(connection, ids["model"], rows)
    return len(rows)


def _seal(connection: Connection, ids: Mapping[str, Any]) -> bool:
    """Seal the buckets whose end and last arrival both lie `label_wait` back."""
    # `sealed < 2` and the plus are there so that SQLite uses the partial index.
    connection.execute(
        "UPDATE buckets SET sealed = 1 WHERE model = :model AND sealed < 2 AND sealed = 0 "
        "AND last_arrival <= :waited AND +bucket <= :last",
        ids,
    )
    sealing = "model = :model AND sealed < 2 AND sealed = 1"
    condition = f"model = :model AND bucket IN (SELECT bucket FROM buckets WHERE {sealing})"
    deleted = _delete_rows(connection, condition, ids)
    if deleted < _ROWS_AT_ONCE:
        connection.execute(f"DELETE FROM reopened WHERE {condition}", ids)
        connection.execute(f"UPDATE buckets SET sealed = 2 WHERE {sealing}", ids)
    return deleted == _ROWS_AT_ONCE


def _drop_unmatched(
    connection: Connection, name: str, ids: Mapping[str, Any], bucket: int, now: float
) -> bool:
    query = "SELECT number, id FROM decisions WHERE model = :model AND waiting_since < :waited"
    unmatched = connection.execute(f"{query} LIMIT :limit", ids).fetchall()
    if deleted := len(unmatched):
        rows = Rows(connection, ids["model"]).fetch(from_texts([id_ for _, id_ in unmatched]))
        abandon_waiting(connection, ids["model"], rows, bucket, keep_cells=True)
        delete_rows(connection, ids["model"], unmatched)
        update = "UPDATE models SET waiting = waiting - ? WHERE id = ?"
        connection.execute(update, (deleted, ids["model"]))
        add_to_totals(connection, name, {"unmatched": deleted}, now)
    return deleted == _ROWS_AT_ONCE


def _forget_counts(
    connection: Connection, ids: Mapping[str, Any], spared: Iterable[Period]
) -> bool:
    """Remove the ids of the buckets up to `last`, and their counts except in the spared periods.

    Their rows of `buckets` stay, sealed. So a replay cannot bring them back, and a deleted bucket
    can be told from one in which nothing happened.
    """
    old = "model = :model AND bucket <= :last"
    connection.execute(f"UPDATE buckets SET sealed = 1 WHERE {old} AND sealed = 0", ids)
    # Rows go first: a late label for a row without counts would make a count negative.
    if _delete_rows(connection, old, ids) == _ROWS_AT_ONCE:
        return True
    connection.execute(
        f"DELETE FROM joins WHERE model = :model AND day < :last - {HABIT_REACH}", ids
    )
    unneeded = f"{old} AND bucket >= :start AND bucket < :end"
    for start, end in _between(spared):
        values = {**ids, "start": start, "end": end}
        connection.execute(
            "UPDATE buckets SET revision = revision + 1 "
            f"WHERE model = :model AND bucket IN (SELECT bucket FROM counts WHERE {unneeded})",
            values,
        )
        for table in (*TABLES.values(), "pushed", "lost_sums", "holes", "by_settings"):
            connection.execute(f"DELETE FROM {table} WHERE {unneeded}", values)
        forget_signs(connection, ids["model"], (start, min(end, ids["last"] + 1)))
    return False


def _between(periods: Iterable[Period]) -> Iterator[Period]:
    """All the time that none of the periods covers."""
    free_from, end_of_time = ALL_TIME
    for start, end in [*sorted(periods), (end_of_time, end_of_time)]:
        if free_from < start:
            yield free_from, start
        free_from = max(free_from, end)


def _forget_trail(connection: Connection, before: float) -> None:
    forget_files(connection, before)
    for statement in (
        "DELETE FROM alert_log WHERE alert IN (SELECT id FROM alerts WHERE resolved_at < ?)",
        "DELETE FROM alerts WHERE resolved_at < ?",
        "DELETE FROM outbox WHERE failed = 1 AND created_at < ?",
        "DELETE FROM rejected WHERE at < ?",
        "DELETE FROM hourly_totals WHERE hour + 3600 < ?",
        "DELETE FROM monitored WHERE last < ?",
    ):
        connection.execute(statement, (before,))
