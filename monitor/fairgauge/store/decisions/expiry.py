"""Seals buckets and removes what has been kept long enough."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import msgspec

from fairgauge.base.arrow import from_texts
from fairgauge.base.times import ALL_TIME, Period, parse_duration
from fairgauge.config.model import Model
from fairgauge.counts.families import TABLES
from fairgauge.counts.undecided import HABIT_REACH
from fairgauge.store.backends.database import Connection, Database
from fairgauge.store.clock import Clock
from fairgauge.store.count_pieces import forget_abandoned_pieces
from fairgauge.store.decisions.change import waiting_rows
from fairgauge.store.decisions.losses import abandon_waiting
from fairgauge.store.decisions.personal_traces import forget_lost_subjects
from fairgauge.store.decisions.rows import DecisionTable, delete_rows
from fairgauge.store.definitions import Definitions, model_id
from fairgauge.store.derived.adding import forget_counts
from fairgauge.store.feed_health import forget_label_arrivals
from fairgauge.store.files import forget_files
from fairgauge.store.health import add_to_totals
from fairgauge.store.leadership import Leadership
from fairgauge.store.lost_sums import delete_lost, of_causes
from fairgauge.store.volumes import forget_volumes

_ROWS_AT_ONCE = 20_000
"""Small enough that the intake never waits long for the write lock."""


class _Timing(NamedTuple):
    """The two settings of a model that its expiry goes by, in seconds."""

    bucket: int
    label_wait: int


class Expiry:
    """The part of the store that seals and deletes by age. Only the leader's does anything."""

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
        read_until: Callable[[str], float] = lambda model: math.inf,
    ) -> bool:
        """Do a bounded amount of work for each model. Returns whether more is left.

        `needed` gives, by model, the periods whose counts rules read from a time on.
        `read_until` gives the time up to which all that may feed a model has been read. Waits run
        only until then, since what is waited for may be in what is unread. That keeps nothing
        for longer than `retention`.
        """
        with self._database.write("rows") as connection:
            if not self._leadership.holds():
                return False
            readings, timings = self._clock.read(now), self._timings()
            forget_abandoned_pieces(connection, now)
            if retention is not None and self._leadership.may_remove():
                _forget_records(connection, readings.time_for(retention) - retention)
        longest_bucket = max((timing.bucket for timing in timings.values()), default=0)
        retention_time = readings.time_for((retention or 0) + longest_bucket)
        spared = {} if retention is None else needed(retention_time)
        has_more = False
        for name, (bucket_seconds, label_wait) in timings.items():
            with self._database.write("rows") as connection:
                if not self._leadership.may_remove():
                    return False
                stored_id = model_id(connection, name)
                assert stored_id is not None
                until = read_until(name)
                if retention is not None:
                    until = max(until, retention_time - retention + label_wait)
                    last_old = int(retention_time - retention - bucket_seconds)
                    has_more |= _forget_counts(
                        connection, stored_id, last_old, spared.get(name, ())
                    )
                    forget_volumes(connection, stored_id, last_old)
                sealing_time = min(readings.time_for(label_wait + bucket_seconds), until)
                quiet_since = int(sealing_time - label_wait)
                has_more |= _seal(connection, stored_id, quiet_since, bucket_seconds)
                too_old = int(min(readings.time_for(label_wait), until) - label_wait)
                has_more |= _drop_unmatched(
                    connection, name, stored_id, too_old, bucket_seconds, now
                )
                # A lost or retracted id is awaited for as long as its row would have been kept.
                has_more |= _forget_keys(connection, "losses", "id_key", stored_id, too_old)
                has_more |= _forget_keys(connection, "retracted_ids", "key", name, too_old)
                has_more |= _forget_keys(connection, "shared_ids", "id_key", stored_id, too_old)
                forget_lost_subjects(connection, stored_id, too_old)
        return has_more

    def _timings(self) -> dict[str, _Timing]:
        """Every stored model's timing. One that is not configured keeps its last definition's."""
        timings = {}
        for name, definition in Definitions(self._database).latest().items():
            if model := self._models.get(name):
                timings[name] = _Timing(model.bucket, model.label_wait)
            else:
                seconds = (round(parse_duration(definition[key])) for key in _Timing._fields)
                timings[name] = _Timing(*seconds)
        return timings


def _delete_rows(connection: Connection, condition: str, values: Mapping[str, int]) -> int:
    """Delete some of the rows that meet a condition, and return how many. `values` has `model`."""
    chosen = f"SELECT number, id FROM decisions WHERE {condition} LIMIT {_ROWS_AT_ONCE}"
    query = f"SELECT {connection.sql.as_json(['number', 'id'])} FROM ({chosen}) AS chosen"
    rows = msgspec.json.decode(connection.execute(query, values).fetchone()[0])
    delete_rows(connection, values["model"], rows)
    return len(rows)


def _forget_keys(
    connection: Connection, table: str, key: str, model: int | str, before: int
) -> bool:
    """Delete some of a table's keys from before a time. Returns whether more may be left."""
    old = f"FROM {table} WHERE model = :model AND since < :before"
    deleted: int = connection.execute(
        f"DELETE {old} AND {key} IN (SELECT {key} {old} LIMIT {_ROWS_AT_ONCE})",
        {"model": model, "before": before},
    ).rowcount
    return deleted >= _ROWS_AT_ONCE


def _seal(connection: Connection, model_id: int, quiet_since: int, bucket_seconds: int) -> bool:
    """Seal the buckets that had ended, and had their last arrival, by a time; delete their rows.

    Returns whether more rows may be left.
    """
    values = {"model": model_id, "waited": quiet_since, "last": quiet_since - bucket_seconds}
    # `sealed < 2` and the plus are there so that SQLite uses the partial index.
    connection.execute(
        "UPDATE buckets SET sealed = 1 WHERE model = :model AND sealed < 2 AND sealed = 0 "
        "AND last_arrival <= :waited AND +bucket <= :last",
        values,
    )
    sealing = "model = :model AND sealed < 2 AND sealed = 1"
    condition = f"model = :model AND bucket IN (SELECT bucket FROM buckets WHERE {sealing})"
    deleted = _delete_rows(connection, condition, values)
    if deleted < _ROWS_AT_ONCE:
        connection.execute(f"DELETE FROM reopened WHERE {condition}", values)
        connection.execute(f"UPDATE buckets SET sealed = 2 WHERE {sealing}", values)
    return deleted == _ROWS_AT_ONCE


def _drop_unmatched(
    connection: Connection, name: str, model_id: int, before: int, bucket_seconds: int, now: float
) -> bool:
    """Give up on rows that have waited for their decision since before a time.

    Returns whether more may be left.
    """
    query = "SELECT number, id FROM decisions WHERE model = ? AND waiting_since < ? LIMIT ?"
    unmatched = connection.execute(query, (model_id, before, _ROWS_AT_ONCE)).fetchall()
    if deleted := len(unmatched):
        rows = DecisionTable(connection, model_id).fetch(from_texts([id_ for _, id_ in unmatched]))
        abandon_waiting(connection, model_id, rows, bucket_seconds, keep_cells=True)
        delete_rows(connection, model_id, unmatched)
        waited = int((waiting_rows(rows) > 0).sum())
        update = "UPDATE models SET waiting = waiting - ? WHERE id = ?"
        connection.execute(update, (waited, model_id))
        add_to_totals(connection, name, {"unmatched": waited}, now)
    return deleted == _ROWS_AT_ONCE


def _forget_counts(
    connection: Connection, model_id: int, last: int, spared: Iterable[Period]
) -> bool:
    """Remove the ids of the buckets up to `last`, and their counts except in the spared periods.

    Their rows of `buckets` stay, sealed. So a replay cannot bring them back, and a deleted bucket
    can be told from one in which nothing happened. Returns whether more may be left.
    """
    values = {"model": model_id, "last": last}
    old = "model = :model AND bucket <= :last"
    connection.execute(f"UPDATE buckets SET sealed = 1 WHERE {old} AND sealed = 0", values)
    # Rows go first: a late label for a row without counts would make a count negative.
    if _delete_rows(connection, old, values) == _ROWS_AT_ONCE:
        return True
    connection.execute(
        f"DELETE FROM joins WHERE model = :model AND day < :last - {HABIT_REACH}", values
    )
    unneeded = f"{old} AND bucket >= :start AND bucket < :end"
    for start, end in _between(spared):
        in_gap = {**values, "start": start, "end": end}
        connection.execute(
            "UPDATE buckets SET revision = revision + 1 "
            f"WHERE model = :model AND bucket IN (SELECT bucket FROM counts WHERE {unneeded})",
            in_gap,
        )
        if start <= last:
            forget_counts(connection, model_id, (start, min(end, last + 1)))
        for table in (*TABLES.values(), "pushed", "holes", "by_settings", "by_settings_totals"):
            connection.execute(f"DELETE FROM {table} WHERE {unneeded}", in_gap)
        delete_lost(connection, f"{unneeded} AND {of_causes()}", in_gap)
        forget_label_arrivals(connection, model_id, (start, min(end, last + 1)))
    return False


def _between(periods: Iterable[Period]) -> Iterator[Period]:
    """All the time that none of the periods covers."""
    free_from, end_of_time = ALL_TIME
    for start, end in [*sorted(periods), (end_of_time, end_of_time)]:
        if free_from < start:
            yield free_from, start
        free_from = max(free_from, end)


def _forget_records(connection: Connection, before: float) -> None:
    """Delete the old records that are no model's counts: files, alerts, rejections, totals."""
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
