"""Reads and writes one model's rows and counts, a batch at a time."""

from collections.abc import Collection, Iterable, Sequence
from hashlib import blake2s
from operator import attrgetter, itemgetter
from typing import Any

import msgspec
import numpy as np

from fairgauge.schema.counts import OUTCOMES, Ints
from fairgauge.store.assembly import LABEL_FIELDS, OTHER_FIELDS, Changes, Row
from fairgauge.store.database import Connection, to_json

_TEXTS = ("id", "older_attributes", "subject")
_SPARSE = ("waiting_since", "older_attributes", "subject")
_QUALIFIED = (*(f"decisions.{name}" for name in OTHER_FIELDS), *LABEL_FIELDS)
_DECODE_ROWS = msgspec.json.Decoder(list[Row]).decode


def id_keys(model_id: int, ids: Iterable[str]) -> Ints:
    """The numbers under which ids are indexed. Stored rows depend on them: they never change.

    Each batch rewrites much of that index, and 48 bits make it a third of the size of one on UUIDs.
    Two ids may share a key.
    """
    digests = b"".join([blake2s(id_.encode()).digest() for id_ in ids])
    keys: Ints = np.frombuffer(digests, "<i8")[::4] >> 16
    return keys ^ model_id


def delete_rows(connection: Connection, model_id: int, rows: Sequence[tuple[int, str]]) -> None:
    """The rows with these numbers and ids."""
    if not rows:
        return
    numbers, ids = zip(*rows, strict=True)
    listed, gone = connection.sql.values("?", "i"), to_json(numbers)
    for table in ("decisions", "labels"):
        connection.execute(f"DELETE FROM {table} WHERE number IN ({listed})", (gone,))
    # Without the plus, SQLite would look up every key with every number.
    connection.execute(
        f"DELETE FROM id_keys WHERE id_key IN ({listed}) AND +number IN ({listed})",
        (to_json(id_keys(model_id, ids).tolist()), gone),
    )


class Rows:
    """For the length of one write transaction."""

    def __init__(self, connection: Connection, model_id: int) -> None:
        self._connection, self._sql, self._model_id = connection, connection.sql, model_id
        self._ids: list[str] = []
        self._keys = np.zeros(0, np.int64)

    def with_ids(self, ids: list[str]) -> list[Row]:
        """The rows of these ids, perhaps repeated, and any that share a key with one."""
        self._ids, self._keys = ids, id_keys(self._model_id, ids)
        # In order, each page of the index is visited once.
        return self._find(
            "id_keys CROSS JOIN decisions",
            "id_key = wanted.value AND decisions.number = id_keys.number",
            "i",
            np.sort(self._keys).tolist(),
        )

    def keys(self) -> dict[str, int]:
        """Of the ids that were asked for."""
        return dict(zip(self._ids, self._keys.tolist(), strict=True))

    def of_subjects(self, subjects: Collection[str]) -> list[Row]:
        return self._find("decisions", "subject = wanted.value", "t", list(subjects))

    def _find(self, tables: str, condition: str, kind: str, wanted: list[Any]) -> list[Row]:
        if not wanted:
            return []
        (found,) = self._connection.execute(
            f"SELECT {self._sql.as_json(_QUALIFIED)} "
            f"FROM ({self._sql.values('?', kind)}) AS wanted CROSS JOIN {tables} "
            "LEFT JOIN labels ON labels.number = decisions.number "
            f"WHERE {condition} AND model = ?",
            (to_json(wanted), self._model_id),
        ).fetchone()
        return _DECODE_ROWS(found)

    def sealed_among(self, buckets: set[int]) -> set[int]:
        found = self._connection.execute(
            "SELECT bucket FROM buckets "
            f"WHERE model = ? AND sealed > 0 AND bucket IN ({self._sql.values('?', 'i')})",
            (self._model_id, to_json(buckets)),
        )
        return {bucket for (bucket,) in found}

    def save(self, changes: Changes, now: float) -> None:
        connection, model = self._connection, self._model_id
        delete_rows(connection, model, [(row.number, row.id) for row in changes.removed])
        self._add(changes.new)
        if changes.amended:
            self._write(changes.amended, OTHER_FIELDS, _replacing(OTHER_FIELDS))
        labels = sorted(
            map(attrgetter("number", *LABEL_FIELDS), changes.labelled), key=itemgetter(0)
        )
        connection.insert("labels", "iii", labels, _replacing(LABEL_FIELDS))

        counts = [(model, *key, *n) for key, n in changes.outcomes.items() if any(n)]
        scores = [(model, *key, n) for key, n in changes.scores.items() if n]
        self._add_to("counts", ("bucket", "cell"), OUTCOMES, counts)
        self._add_to("scores", ("bucket", "cell", "bin"), ("n",), scores)
        # Only a new decision puts off a bucket's sealing; a label does not.
        arrivals = dict.fromkeys((row[1] for row in (*counts, *scores)), 0)
        arrivals |= dict.fromkeys(changes.decided_in, int(now) + 1)
        connection.insert(
            "buckets (model, bucket, last_arrival)",
            "iii",
            [(model, *arrival) for arrival in arrivals.items()],
            "ON CONFLICT (model, bucket) DO UPDATE SET revision = buckets.revision + 1, "
            f"last_arrival = {self._sql.greatest}(buckets.last_arrival, excluded.last_arrival)",
        )
        if changes.waiting:
            connection.execute(
                "UPDATE models SET waiting = waiting + ? WHERE id = ?", (changes.waiting, model)
            )

    def _add(self, rows: list[Row]) -> None:
        """Their ids must have been asked for, which gave their keys."""
        if not rows:
            return
        query = "SELECT coalesce(max(number), 0) + 1 FROM decisions"
        (first,) = self._connection.execute(query).fetchone()
        model = self._model_id
        for number, row in enumerate(rows, first):
            row.number, row.model = number, model
        # Passing nulls is slow, and most feeds never fill these.
        unused = [name for name in _SPARSE if not any(map(attrgetter(name), rows))]
        self._write(rows, [name for name in OTHER_FIELDS if name not in unused])

        places = dict(zip(self._ids, range(len(self._ids)), strict=True))
        keys = self._keys[[places[row.id] for row in rows]]
        order = np.argsort(keys)
        pairs = zip(keys[order].tolist(), (order + first).tolist(), strict=True)
        self._connection.insert("id_keys", "ii", pairs)

    def _write(self, rows: list[Row], fields: Sequence[str], conflict: str = "") -> None:
        kinds = "".join("t" if name in _TEXTS else "i" for name in fields)
        values = map(attrgetter(*fields), rows)
        self._connection.insert(f"decisions ({', '.join(fields)})", kinds, values, conflict)

    def _add_to(
        self, table: str, keys: Sequence[str], sums: Sequence[str], rows: Iterable[Sequence[int]]
    ) -> None:
        self._connection.insert(
            table,
            "i" * (1 + len(keys) + len(sums)),
            rows,
            f"ON CONFLICT (model, {', '.join(keys)}) "
            f"DO UPDATE SET {', '.join(f'{n} = {table}.{n} + excluded.{n}' for n in sums)}",
        )


def _replacing(fields: Iterable[str]) -> str:
    # SQLite rewrites the index on any column that is set, even to the value it had.
    changing = (name for name in fields if name not in ("number", "model", "id"))
    return (
        f"ON CONFLICT (number) DO UPDATE SET {', '.join(f'{c} = excluded.{c}' for c in changing)}"
    )
