"""Makes the derived sums follow the counts, in the transaction that changes those."""

from collections.abc import Iterable, Sequence

import numpy as np

from fairgauge.base.arrays import Ints, distinct
from fairgauge.base.times import DAY, Period
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import KEYS, Family
from fairgauge.counts.sums import sum_by_key
from fairgauge.counts.volumes import merge_days
from fairgauge.store.backends.database import Connection
from fairgauge.store.cell_ids import CellIds
from fairgauge.store.derived.catalogue import Derived, Kind, derived_of, full_table
from fairgauge.store.matrices import owned_by, read_matrix

_TIME, _CELL = 0, 1


class DerivedWriter:
    """One model's derived sums, for the length of one write transaction.

    Make it outside `at_commit`, because it asks the store which cells a change's fall into.
    """

    def __init__(
        self,
        connection: Connection,
        cell_ids: CellIds,
        stored: Sequence[Derived],
        cells: Iterable[Ints],
    ) -> None:
        """`cells` are the ids of the full cells whose rows will be added."""
        self._connection, self._stored = connection, stored
        self._ids = distinct(np.concatenate([*cells])) if stored else np.zeros(0, np.int64)
        ids = self._ids.tolist()
        self._narrow_ids = {
            attributes: np.array(cell_ids.using(connection).narrow_ids(ids, attributes), np.int64)
            for attributes in dict.fromkeys(derived.sums.attributes for derived in stored)
        }

    def add_counts(self, change: Counts) -> None:
        for family in KEYS:
            self.add(family, change.rows(family))

    def add(self, kind: Kind, rows: Ints) -> None:
        """Add a change to the full table of some kind. Its cells are given as stored ids."""
        for derived in self._stored:
            if derived.sums.kind == kind:
                self.add_to(derived, rows[rows[:, _TIME] >= derived.built_from])

    def add_to(self, derived: Derived, rows: Ints) -> None:
        if not len(rows):
            return
        (kind, attributes, by_day), (table, columns, _) = derived.sums, derived.table
        times = rows[:, _TIME] // DAY * DAY if by_day else rows[:, _TIME]
        cells = self._narrow_ids[attributes][self._ids.searchsorted(rows[:, _CELL])]
        if kind == "volumes":
            merged = merge_days(np.column_stack([times, cells, rows[:, _CELL + 1 :]]))
            keys, changes = columns[: _CELL + 1], add_volume(table)
        else:
            keys = KEYS[kind]
            named = [times, cells, *rows[:, _CELL + 1 : len(keys)].T]
            merged = sum_by_key(named, [*rows[:, len(keys) :].T])
            changes = ", ".join(f"{n} = {table}.{n} + excluded.{n}" for n in columns[len(keys) :])
        self._connection.insert_matrix(
            f"{table} (derived, {', '.join(columns)})",
            "i" * (1 + len(columns)),
            owned_by(derived.id, merged),
            f"ON CONFLICT (derived, {', '.join(keys)}) DO UPDATE SET {changes}",
        )


def add_volume(table: str) -> str:
    """The SQL that adds a new row of volumes to the stored one of its day."""
    hours = f"CASE WHEN {table}.n > 0 THEN {table}.hours | excluded.hours ELSE excluded.hours END"
    return f"n = {table}.n + excluded.n, hours = {hours}"


def writer_for(connection: Connection, cell_ids: CellIds, change: Counts) -> DerivedWriter:
    """The writer of a change to the counts, whose cells are given as stored ids."""
    stored = [
        derived for derived in derived_of(connection, cell_ids.model_id) if not derived.is_dropped
    ]
    cells = (change.rows(family)[:, _CELL] for family in KEYS)
    return DerivedWriter(connection, cell_ids, stored, cells)


def forget_counts(connection: Connection, model_id: int, period: Period) -> None:
    """Take a period's counts out of the derived sums. Call it before they are deleted."""
    start, end = period
    first_day = min(-(-start // DAY) * DAY, end)
    whole_days = first_day, max(end // DAY * DAY, first_day)
    daily: dict[Family, list[Derived]] = {}
    for derived in derived_of(connection, model_id):
        (kind, _, by_day), (table, _, owner) = derived.sums, derived.table
        if kind != "volumes":
            delete = f"DELETE FROM {table} WHERE {owner} AND bucket >= ? AND bucket < ?"
            connection.execute(delete, whole_days if by_day else period)
            if by_day:
                daily.setdefault(kind, []).append(derived)
    for family, of_family in daily.items():
        table, columns, owner = full_table(family, model_id)
        source = f"{table} WHERE {owner} AND bucket >= ? AND bucket < ?"
        rows = read_matrix(connection, source, columns, [(start, first_day), (whole_days[1], end)])
        rows[:, len(KEYS[family]) :] *= -1
        DerivedWriter(connection, CellIds(model_id), of_family, [rows[:, _CELL]]).add(family, rows)


def renew_volumes(connection: Connection, model_id: int, buckets: Iterable[int]) -> None:
    """Sum the volumes of some buckets' days afresh, since hours cannot be subtracted."""
    stored = [each for each in derived_of(connection, model_id) if each.sums.kind == "volumes"]
    if not stored:
        return
    days = [(day,) for day in sorted({bucket // DAY * DAY for bucket in buckets})]
    table, columns, owner = full_table("volumes", model_id)
    rows = read_matrix(connection, f"{table} WHERE {owner} AND day = ? AND n > 0", columns, days)
    for table, _, owner in (derived.table for derived in stored):
        connection.executemany(f"DELETE FROM {table} WHERE {owner} AND day = ?", days)
    DerivedWriter(connection, CellIds(model_id), stored, [rows[:, _CELL]]).add("volumes", rows)
