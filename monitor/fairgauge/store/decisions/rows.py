"""Fetches one model's rows and applies a change to them and the counts, a batch at a time."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fairgauge.base.arrays import Ints, distinct
from fairgauge.base.arrow import from_texts, to_numpy
from fairgauge.counts.cells import Filter
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import COLUMNS, KEYS, TABLES
from fairgauge.counts.removals import digests_of
from fairgauge.store.backends.database import Connection, to_json
from fairgauge.store.cell_ids import CellIds
from fairgauge.store.decisions.change import (
    EMPTY,
    NULL,
    VALUE_COLUMNS,
    Change,
    Decisions,
    empty_rows,
    exist,
    value_columns,
    value_numbers,
    with_value,
)
from fairgauge.store.derived.adding import writer_for
from fairgauge.store.matrices import owned_by
from fairgauge.store.settings_used import add_by_settings
from fairgauge.store.volumes import add_volumes

_ROWS_AT_ONCE = 8192  # As Python objects, values take five times the memory.
_LABEL_COLUMNS = ("label", "label_time", "label_sent")
_CHANGING = tuple(name for name in EMPTY if name not in ("number", *_LABEL_COLUMNS))
_KEYS = {"decision_values": "model, number, value_number"}
_ONLY_NULLS = re.compile(r"\[[nul, ]*+\]")
_TEXTS = ("id", *(name for name, null in EMPTY.items() if null is None))


def id_keys(model_id: int, ids: Iterable[str]) -> Ints:
    """The numbers under which ids are indexed. Stored rows depend on them: they never change.

    Each batch rewrites much of that index, and 48 bits make it a third of the size of one on UUIDs.
    Two ids may share a key.
    """
    return keys_of_digests(model_id, digests_of(ids))


def keys_of_digests(model_id: int, digests: Ints) -> Ints:
    """The `id_keys` of ids that are known only by their `name_digests`."""
    return digests >> 16 ^ model_id


def delete_rows(connection: Connection, model_id: int, rows: Sequence[tuple[int, str]]) -> None:
    """Delete the rows with these numbers and ids. Their counts stay."""
    if not rows:
        return
    numbers, ids = zip(*rows, strict=True)
    listed, gone = connection.sql.values("?", "i"), to_json(numbers)
    for table in ("decisions", "labels"):
        connection.execute(f"DELETE FROM {table} WHERE number IN ({listed})", (gone,))
    if _has_values(connection, model_id):
        query = f"DELETE FROM decision_values WHERE model = ? AND number IN ({listed})"
        connection.execute(query, (model_id, gone))
    # Without the plus, SQLite would look up every key with every number.
    connection.execute(
        f"DELETE FROM id_keys WHERE id_key IN ({listed}) AND +number IN ({listed})",
        (to_json(id_keys(model_id, ids).tolist()), gone),
    )


def _has_values(connection: Connection, model_id: int) -> bool:
    """Whether the model has stored values, even of a kind that is no longer configured."""
    query = "SELECT 1 FROM decision_values WHERE model = ? LIMIT 1"
    return connection.execute(query, (model_id,)).fetchone() is not None


def _from_json(name: str, text: str) -> NDArray[Any]:
    """A column from the database's JSON list, with what stands for its null."""
    if name in _TEXTS:
        return np.array(msgspec.json.decode(text), object)
    return np.fromstring(text[1:-1].replace("null", str(EMPTY[name])), np.int64, sep=",")


def _with_nulls(name: str, values: NDArray[Any]) -> NDArray[Any]:
    """A column for the database, with None for its null."""
    if values.dtype != object and (is_null := values == EMPTY.get(name, NULL)).any():
        return np.where(is_null, np.array(None), values)
    return values


class DecisionTable:
    """One model's stored decisions, for the length of one write transaction."""

    def __init__(self, connection: Connection, model_id: int, cells: CellIds | None = None) -> None:
        """A caller that remembers the model's `cells` spares the derived sums reading them."""
        self._connection, self._sql, self._model_id = connection, connection.sql, model_id
        self._cells = cells or CellIds(model_id)

    def fetch(self, ids: pa.Array, keys: Ints | None = None) -> Decisions:
        """A row for each of some distinct ids, which is empty if none is stored."""
        rows, sql, listed = empty_rows(len(ids)), self._sql, ids.to_pylist()
        rows["id"] = np.array(listed, object)
        rows["id_key"] = id_keys(self._model_id, listed) if keys is None else keys
        # In order, each page of the index is visited once. `IN` puts the rows in order too.
        numbers = (
            f"SELECT number FROM ({sql.values('?', 'i')}) AS wanted CROSS JOIN id_keys "
            "WHERE id_key = wanted.value"
        )
        columns = ["decisions.number" if name == "number" else name for name in EMPTY]
        stored_ids, *stored = self._connection.execute(
            f"SELECT {', '.join(map(sql.as_json_list, ['id', *columns]))} FROM decisions "
            "LEFT JOIN labels ON labels.number = decisions.number "
            f"WHERE decisions.number IN ({numbers}) AND model = ?",
            (to_json(np.sort(rows["id_key"]).tolist()), self._model_id),
        ).fetchone()
        if stored_ids := msgspec.json.decode(stored_ids):
            # Another id may share a key with one of these.
            row_of = to_numpy(pc.index_in(from_texts(stored_ids), ids), -1)
            is_wanted = row_of >= 0
            targets = row_of[is_wanted]
            for name, text in zip(EMPTY, stored, strict=True):
                if not _ONLY_NULLS.fullmatch(text):
                    rows[name][targets] = _from_json(name, text)[is_wanted]
            if _has_values(self._connection, self._model_id):
                self._fetch_values(rows)
        return rows

    def _fetch_values(self, rows: Decisions) -> None:
        sql, stored = self._sql, np.flatnonzero(rows["number"] != NULL)
        stored = stored[rows["number"][stored].argsort()]
        columns = ["number", "value_number", *(f"coalesce(v.{n}, {NULL})" for n in VALUE_COLUMNS)]
        (text,) = self._connection.execute(
            f"SELECT {sql.as_numbers(columns)} FROM ({sql.values('?', 'i')}) AS wanted "
            "CROSS JOIN decision_values AS v WHERE model = ? AND number = wanted.value",
            (to_json(rows["number"][stored].tolist()), self._model_id),
        ).fetchone()
        matrix = np.fromstring(text or "", np.int64, sep=" ").reshape(-1, len(columns))
        for number in np.unique(matrix[:, 1]).tolist():
            of_value = matrix[matrix[:, 1] == number]
            index = stored[rows["number"][stored].searchsorted(of_value[:, 0])]
            for column, values in zip(with_value(rows, number), of_value[:, 2:].T, strict=True):
                column[index] = values

    def undated_until(self) -> int:
        """The latest time, in microseconds, at which a part that does not say was sent."""
        query = "SELECT coalesce(undated_until, 0) FROM models WHERE id = ?"
        (seconds,) = self._connection.execute(query, (self._model_id,)).fetchone()
        return round(float(seconds) * 1e6)

    def ids_of_subjects(self, subjects: Collection[str]) -> list[str]:
        if not subjects:
            return []
        query = (
            f"SELECT decisions.id FROM ({self._sql.values('?', 't')}) AS wanted "
            "CROSS JOIN decisions WHERE subject = wanted.value AND model = ?"
        )
        parameters = to_json(list(subjects)), self._model_id
        return [id_ for (id_,) in self._connection.execute(query, parameters)]

    def closed_among(self, buckets: list[int]) -> dict[int, list[Filter]]:
        """The buckets among these that take no decisions, each with the groups that are excepted.

        A sealed bucket has no exceptions. Once some groups are retracted from it, it takes those.
        """
        listed = f"model = :model AND bucket IN ({self._sql.values(':buckets', 'i')})"
        sealed: dict[int, list[Filter]] = {}
        reopened: dict[int, list[Filter]] = {}
        for bucket, groups in self._connection.execute(
            f"SELECT bucket, NULL FROM buckets WHERE {listed} AND sealed > 0 "
            f"UNION ALL SELECT bucket, groups FROM reopened WHERE {listed}",
            {"model": self._model_id, "buckets": to_json(buckets)},
        ):
            if groups is None:
                sealed[bucket] = []
            else:
                reopened.setdefault(bucket, []).append(msgspec.json.decode(groups))
        return reopened | sealed

    def apply(self, change: Change, now: float) -> None:
        """Write a change to the rows, and add what it does to the counts."""
        connection, model = self._connection, self._model_id
        old, rows = change.before, {**change.after, "number": change.before["number"].copy()}
        existed, exists = exist(old), exist(rows)
        gone = (old[name][existed & ~exists].tolist() for name in ("number", "id"))
        delete_rows(connection, model, [*zip(*gone, strict=True)])

        rows["model"], new = np.full(len(exists), model), np.flatnonzero(exists & ~existed)
        rows["number"][new] = connection.new_numbers(len(new))
        # Passing nulls is slow, and most feeds never fill some of the columns.
        filled = [name for name in _CHANGING if (rows[name][new] != EMPTY[name]).any()]
        self._write("decisions", rows, new, ["number", "model", "id", *filled])
        self._write("id_keys", rows, new, ["id_key", "number"])
        amended = np.flatnonzero(existed & exists & change.differs_in(_CHANGING))
        self._write("decisions", rows, amended, ["number", "model", "id"], _CHANGING)
        labelled = np.flatnonzero(exists & change.differs_in(_LABEL_COLUMNS))
        self._write("labels", rows, labelled, ["number"], _LABEL_COLUMNS)
        for number in value_numbers(rows):
            changed = np.flatnonzero(exists & change.differs_in(value_columns(number)))
            self._write_value(rows, number, changed)

        self.add_counts(change.counts(), change.decided_in(), now)
        with connection.at_commit():
            add_by_settings(connection, model, change.by_settings().tolist())
            if waiting := change.waiting():
                query = "UPDATE models SET waiting = waiting + ? WHERE id = ?"
                connection.execute(query, (waiting, model))

    def _write_value(self, rows: Decisions, number: int, which: Ints) -> None:
        columns = dict(zip(VALUE_COLUMNS, with_value(rows, number), strict=True))
        filled = [name for name in columns if (columns[name][which] != NULL).any()]
        columns |= rows | {"value_number": np.full(len(rows["id"]), number)}
        self._write("decision_values", columns, which, ["number", "model", "value_number"], filled)

    def _write(
        self, table: str, rows: Decisions, which: Ints, names: list[str], update: Sequence[str] = ()
    ) -> None:
        """Insert rows in the order of their first column. Those that exist get only `update`."""
        which, names = which[np.argsort(rows[names[0]][which])], [*names, *update]
        on_conflict = ""
        if update:
            changes = ", ".join(f"{name} = excluded.{name}" for name in update)
            on_conflict = f"ON CONFLICT ({_KEYS.get(table, 'number')}) DO UPDATE SET {changes}"
        for first in range(0, len(which), _ROWS_AT_ONCE):
            piece = which[first : first + _ROWS_AT_ONCE]
            self._connection.insert_matrix(
                f"{table} ({', '.join(names)})",
                "".join("t" if name in _TEXTS else "i" for name in names),
                np.column_stack([_with_nulls(name, rows[name][piece]) for name in names]),
                on_conflict,
            )

    def add_counts(self, counts: Counts, decided_in: list[int], now: float) -> None:
        """Add counts to the stored sums. Their cells must be given as stored ids.

        `decided_in` lists the buckets that got a new decision.
        """
        derived = writer_for(self._connection, self._cells, counts)
        with self._connection.at_commit():
            derived.add_counts(counts)
            add_volumes(self._connection, self._model_id, counts, derived, now)
            self._add_to_full_cells(counts, decided_in, now)

    def _add_to_full_cells(self, counts: Counts, decided_in: list[int], now: float) -> None:
        arrivals: dict[int, int] = {}
        for family, table in TABLES.items():
            if not len(rows := counts.rows(family)):
                continue
            names, keys = COLUMNS[family], KEYS[family]
            sums = ", ".join(f"{n} = {table}.{n} + excluded.{n}" for n in names if n not in keys)
            self._connection.insert_matrix(
                f"{table} (model, {', '.join(names)})",
                "i" * (1 + len(names)),
                owned_by(self._model_id, rows),
                f"ON CONFLICT (model, {', '.join(keys)}) DO UPDATE SET {sums}",
            )
            arrivals |= dict.fromkeys(distinct(rows[:, 0]).tolist(), 0)
        # Only a new decision puts off a bucket's sealing; a label does not.
        arrivals |= dict.fromkeys(decided_in, int(now) + 1)
        self._connection.insert(
            "buckets (model, bucket, last_arrival)",
            "iii",
            [(self._model_id, *arrival) for arrival in arrivals.items()],
            "ON CONFLICT (model, bucket) DO UPDATE SET revision = buckets.revision + 1, "
            f"last_arrival = {self._sql.greatest}(buckets.last_arrival, excluded.last_arrival)",
        )
