"""Mends a store of format 3 or less in which a failover lost a cell and left its counts.

Nobody can tell whose those decisions were, and a later cell would take their id. So they become
lost decisions, which count again when they are sent again.
"""

from typing import TYPE_CHECKING

from fairgauge.counts.families import TABLES
from fairgauge.counts.statistics import OUTCOMES
from fairgauge.store.backends.migrations import DAY_OF_BUCKET

if TYPE_CHECKING:
    from fairgauge.store.backends.database import Connection

_BY_CELL = (*TABLES.values(), "volumes")
_BY_MODEL = (
    *_BY_CELL,
    *("decisions", "decision_values", "subjects", "cells", "group_values", "buckets"),
    *("volume_days", "signs", "losses", "lost_sums", "lost_days"),
)
_DECISIONS = f"CAST(sum({' + '.join(OUTCOMES)}) AS BIGINT)"
_OF_NO_MODEL = "model NOT IN (SELECT id FROM models)"
_HAS_OUTCOME = """(
    EXISTS (SELECT 1 FROM labels WHERE labels.number = decisions.number)
    OR EXISTS (SELECT 1 FROM decision_values AS v WHERE v.model = decisions.model
        AND v.number = decisions.number AND v.actual IS NOT NULL))"""


def _without_cell(table: str) -> str:
    """The SQL condition for a table's rows whose cell is gone.

    A cell of another model does not count: it has merely been given the lost one's id.
    """
    return (
        f"{table}.cell IS NOT NULL AND NOT EXISTS "
        f"(SELECT 1 FROM cells WHERE cells.id = {table}.cell AND cells.model = {table}.model)"
    )


def mend_orphans(connection: "Connection") -> None:
    """Mend the store, in the transaction that brings it to format 4, after its statements."""
    if any(
        connection.execute(f"SELECT 1 FROM {table} WHERE {_OF_NO_MODEL} LIMIT 1").fetchone()
        for table in ("cells", "counts", "decisions", "subjects")
    ):
        _delete_rows(connection, _OF_NO_MODEL)
        for table in _BY_MODEL:
            connection.execute(f"DELETE FROM {table} WHERE {_OF_NO_MODEL}")
    damaged = " UNION ".join(
        f"SELECT model FROM {table} WHERE {_without_cell(table)}"
        for table in ("counts", "decisions")
    )
    query = f"SELECT id, name FROM models WHERE id IN ({damaged})"
    for model, name in connection.execute(query).fetchall():
        _lose_counts(connection, model, name)
        _lose_rows(connection, model)


def _lose_counts(connection: "Connection", model_id: int, name: str) -> None:
    """Turn a model's counts without a cell into lost decisions, and say so among the rejections."""
    by_bucket = connection.execute(
        f"SELECT bucket, {_DECISIONS} FROM counts WHERE model = ? AND {_without_cell('counts')} "
        "GROUP BY bucket",
        (model_id,),
    ).fetchall()
    connection.insert(
        "lost_sums (model, bucket, part, cause, cell, n, waiting_rows)",
        "iittiii",
        [(model_id, bucket, "decision", "rejected", 0, n, 0) for bucket, n in by_bucket if n > 0],
        "ON CONFLICT (model, cause, bucket, part, cell) DO UPDATE SET n = lost_sums.n + excluded.n",
    )
    connection.execute(
        f"INSERT INTO lost_days SELECT model, {DAY_OF_BUCKET}, cause, part, sum(n), 0, 1 "
        "FROM lost_sums WHERE model = ? GROUP BY 1, 2, 3, 4 "
        "ON CONFLICT (model, day, cause, part) DO UPDATE SET n = excluded.n",
        (model_id,),
    )
    for table in _BY_CELL:
        connection.execute(
            f"DELETE FROM {table} WHERE model = ? AND {_without_cell(table)}", (model_id,)
        )
    if lost := sum(n for _, n in by_bucket):
        update = "UPDATE ledger SET counted = counted - :n, lost = lost + :n WHERE model = :model"
        connection.execute(update, {"n": lost, "model": model_id})
        reason = (
            f"a failover of the database lost the groups of {lost:,} of model {name}'s decisions; "
            "send or replay them again"
        )
        connection.execute(
            "INSERT INTO rejected (at, source, position, reason, partial, digest) "
            f"VALUES ({connection.sql.now}, 'store', ?, ?, 0, 'orphans')",
            (model_id, reason),
        )


def _lose_rows(connection: "Connection", model_id: int) -> None:
    """Delete a model's rows without a cell, and record their decisions as lost.

    A row with a label or an actual stays, and waits for its decision to come again.
    """
    orphaned = f"decisions.model = {model_id} AND {_without_cell('decisions')}"
    now = f"CAST({connection.sql.now} AS BIGINT)"
    connection.execute(
        "INSERT INTO losses (model, id_key, part, bucket, since, whole_row) "
        f"SELECT model, id_key, 'decision', bucket, {now}, 1 FROM id_keys "
        f"JOIN decisions ON decisions.number = id_keys.number WHERE {orphaned} "
        "AND bucket IS NOT NULL ON CONFLICT DO NOTHING"
    )
    (now_waiting,), (given_up,) = (
        connection.execute(
            f"SELECT count(*) FROM decisions WHERE {orphaned} AND {condition}"
        ).fetchone()
        for condition in (
            f"bucket IS NOT NULL AND {_HAS_OUTCOME}",
            f"bucket IS NULL AND NOT {_HAS_OUTCOME}",
        )
    )
    _delete_rows(connection, f"{orphaned} AND NOT {_HAS_OUTCOME}")
    connection.execute(
        f"UPDATE decision_values SET value = NULL WHERE model = {model_id} "
        f"AND number IN (SELECT number FROM decisions WHERE {orphaned})"
    )
    connection.execute(
        f"UPDATE decisions SET waiting_since = coalesce(waiting_since, {now}), bucket = NULL, "
        "decision = NULL, score = NULL, score_bin = NULL, probabilities = NULL, cell = NULL, "
        f"attributes_time = NULL, older_attributes = NULL WHERE {orphaned}"
    )
    change = {"model": model_id, "kept": now_waiting, "gone": given_up}
    connection.execute(
        "UPDATE models SET waiting = waiting + :kept - :gone WHERE id = :model", change
    )
    connection.execute(
        "UPDATE ledger SET counted = counted - :kept, waiting = waiting + :kept - :gone, "
        "lost = lost + :gone WHERE model = :model",
        change,
    )


def _delete_rows(connection: "Connection", condition: str) -> None:
    numbers = f"SELECT number FROM decisions WHERE {condition}"
    for table in ("id_keys", "labels", "decision_values", "decisions"):
        connection.execute(f"DELETE FROM {table} WHERE number IN ({numbers})")
