"""Builds the derived sums that are wanted and deletes the rest, a short transaction at a time."""

from collections.abc import Collection, Mapping, Sequence

from fairgauge.store.backends.database import Connection, Tables, to_json
from fairgauge.store.cell_ids import CellIds
from fairgauge.store.derived.adding import DerivedWriter
from fairgauge.store.derived.catalogue import (
    EVERYTHING,
    NOTHING,
    Derived,
    Sums,
    Table,
    derived_of,
    full_table,
)
from fairgauge.store.matrices import read_matrix

_ROWS_AT_ONCE = 30_000


class DerivedSums(Tables):
    """The part of the store that decides which derived sums there are."""

    def value_counts(self) -> dict[str, dict[str, int]]:
        """How many values each attribute has, for every model that has counts."""
        with self._database.read() as connection:
            filled = "EXISTS (SELECT 1 FROM buckets WHERE model = models.id)"
            names = dict(
                connection.execute(f"SELECT id, name FROM models WHERE {filled}").fetchall()
            )
            counts: dict[str, dict[str, int]] = {name: {} for name in names.values()}
            query = "SELECT model, attribute, count(*) FROM group_values GROUP BY model, attribute"
            for model_id, attribute, values in connection.execute(query):
                if model_id in names:
                    counts[names[model_id]][attribute] = values
        return counts

    def step(self, wanted: Mapping[str, Collection[Sums]], may_drop: bool) -> bool:
        """Do a bounded amount of work towards having these sums. Returns whether there was any.

        Sums that are no longer wanted go last, since they may serve until the new ones are built.
        """
        with self._database.read() as connection:
            query = "SELECT name, id FROM models ORDER BY id"
            models = [(id_, wanted.get(name, ())) for name, id_ in connection.execute(query)]
            behind = [model for model in models if _is_behind(connection, *model, may_drop)]
        if not behind:
            return False
        with self._database.write("rows") as connection:
            done = 0
            for model_id, of_model in behind:
                _add_missing(connection, model_id, of_model)
                while done < _ROWS_AT_ONCE and (
                    rows := _advance(connection, model_id, of_model, may_drop)
                ):
                    done += rows
        return True


def _is_behind(
    connection: Connection, model_id: int, wanted: Collection[Sums], may_drop: bool
) -> bool:
    stored = derived_of(connection, model_id)
    complete = {derived.sums for derived in stored if derived.built_from == EVERYTHING}
    return not complete.issuperset(wanted) or (may_drop and len(stored) > len(wanted))


def _add_missing(connection: Connection, model_id: int, wanted: Collection[Sums]) -> None:
    there = {derived.sums for derived in derived_of(connection, model_id) if not derived.is_dropped}
    connection.executemany(
        "INSERT INTO derived (model, kind, attributes, by_day, built_from) VALUES (?, ?, ?, ?, ?)",
        [
            (model_id, sums.kind, to_json(sorted(sums.attributes)), int(sums.by_day), NOTHING)
            for sums in wanted
            if sums not in there
        ],
    )


def _advance(
    connection: Connection, model_id: int, wanted: Collection[Sums], may_drop: bool
) -> int:
    """Do one piece of a model's work. Returns how many rows it was worth, or 0 if none was left."""
    stored = derived_of(connection, model_id)
    kept = [derived for derived in stored if derived.sums in wanted and not derived.is_dropped]
    if unfinished := [derived for derived in kept if derived.built_from != EVERYTHING]:
        # The one that lags most goes first, so recent windows are soon answered from all of them.
        last = max(unfinished, key=lambda derived: derived.built_from)
        alike = [
            derived
            for derived in unfinished
            if (derived.sums.kind, derived.built_from) == (last.sums.kind, last.built_from)
        ]
        return _build_earlier(connection, model_id, alike)
    if may_drop and (unwanted := [derived for derived in stored if derived not in kept]):
        return _drop(connection, unwanted[0])
    return 0


def _start_of_piece(connection: Connection, table: Table, end: int) -> int:
    """The time from which the rows before `end` are about as many as one piece takes."""
    time = table.columns[0]
    row = connection.execute(
        f"SELECT {time} FROM {table.name} WHERE {table.owner} AND {time} < ? "
        f"ORDER BY {time} DESC LIMIT 1 OFFSET {_ROWS_AT_ONCE}",
        (end,),
    ).fetchone()
    return int(row[0]) if row else EVERYTHING


def _build_earlier(connection: Connection, model_id: int, alike: Sequence[Derived]) -> int:
    """Extend some sums of one kind, which reach back equally far, over the buckets before."""
    table, end = full_table(alike[0].sums.kind, model_id), alike[0].built_from
    start, time = _start_of_piece(connection, table, end), table.columns[0]
    source = f"{table.name} WHERE {table.owner} AND {time} >= ? AND {time} < ?"
    if table.name == "volumes":
        source += " AND n > 0"  # An emptied row still has its hours.
    rows = read_matrix(connection, source, table.columns, [(start, end)])
    writer = DerivedWriter(connection, CellIds(model_id), alike, [rows[:, 1]])
    for derived in alike:
        writer.add_to(derived, rows)
        connection.execute("UPDATE derived SET built_from = ? WHERE id = ?", (start, derived.id))
    return len(rows) + 1


def _drop(connection: Connection, derived: Derived) -> int:
    table = derived.table
    start = _start_of_piece(connection, table, NOTHING)
    delete = f"DELETE FROM {table.name} WHERE {table.owner} AND {table.columns[0]} >= ?"
    deleted = connection.execute(delete, (start,)).rowcount
    if start == EVERYTHING:
        connection.execute("DELETE FROM derived WHERE id = ?", (derived.id,))
    else:
        update = "UPDATE derived SET built_from = ?, is_dropped = 1 WHERE id = ?"
        connection.execute(update, (NOTHING, derived.id))
    return int(deleted) + 1
