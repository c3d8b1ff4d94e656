"""One model's group values, which its cells are made of.

A value that nothing holds any more gives up its slot, and the model's `generation` then tells every
process to read the values again.
"""

from collections.abc import Collection, Iterable, Mapping

import msgspec

from fairgauge.base.groups import Cell, fold
from fairgauge.config.model import GroupNames, Model
from fairgauge.counts.statistics import OUTCOMES
from fairgauge.store.backends.database import Connection, to_json
from fairgauge.store.cell_ids import NO_CELL, REMEMBERED, CellIds
from fairgauge.store.decisions.change import NULL
from fairgauge.store.settings_used import stamp_of

_OF_LOST = ",lost"
"""The suffix of an attribute's name, which holds no comma, for values that only lost rows have."""
_COUNTS_SAMPLED = 20_000
_DECODE = msgspec.json.Decoder(Cell).decode
_HOLDS = {
    "counts": f"{' + '.join(OUTCOMES)} > 0",
    "volumes": "n > 0",
    "lost_sums": "n > 0",
    "decisions": "waiting_since IS NOT NULL",
}
"""The tables that refer to cells, each with the condition under which a row holds its cell."""
Value = tuple[str, str]
"""An attribute, and one of its values, folded."""


class Cells(CellIds):
    """One model's group values and cells, cached, and added to the store as they are first met.

    Use it inside write transactions. After a rollback it must be thrown away.
    """

    def __init__(self, model_id: int, model: Model) -> None:
        super().__init__(model_id)
        self._model, self._stamp = model, stamp_of(model)
        self.counted_under = NULL
        """What a decision that is counted now is marked with: see `settings_used.py`."""
        self._start_afresh(0)

    def _start_afresh(self, generation: int) -> None:
        self._names, self._lost_names = GroupNames(self._model), GroupNames(self._model)
        self._generation, self._last_value = generation, 0
        self._lost_ids: dict[Cell, int] = {}

    def refresh(self, connection: Connection) -> None:
        """Learn what another process has changed. Call it as each transaction starts."""
        self.using(connection)
        if len(self._lost_ids) > REMEMBERED:
            self._lost_ids.clear()
        query = "SELECT generation, first_stamp FROM models WHERE id = ?"
        generation, first_stamp = connection.execute(query, (self.model_id,)).fetchone()
        self.counted_under = NULL if first_stamp in (None, self._stamp) else self._stamp
        if generation != self._generation:
            self._start_afresh(generation)
        for value_id, attribute, shown in connection.execute(
            "SELECT id, attribute, shown FROM group_values WHERE id > ? AND model = ? ORDER BY id",
            (self._last_value, self.model_id),
        ):
            names = self._lost_names if attribute.endswith(_OF_LOST) else self._names
            names.add(attribute.removesuffix(_OF_LOST), shown)
            self._last_value = value_id

    def admit(self, attribute: str, value: str) -> str:
        """Give a value a slot if there is room. Returns it as it was first spelt, or (overflow)."""
        return self._admit(self._names, attribute, attribute, value)

    def _admit(self, names: GroupNames, attribute: str, stored_as: str, value: str) -> str:
        if (shown := names.find(attribute, value)) is not None:
            return shown
        # Another replica may be adding a value too, and there may be room for only one.
        self._connection.lock_sums()
        self.refresh(self._connection)
        if (shown := names.find(attribute, value)) is not None:
            return shown
        names.add(attribute, value)
        self._connection.execute(
            "INSERT INTO group_values (model, attribute, shown) VALUES (?, ?, ?)",
            (self.model_id, stored_as, value),
        )
        return value

    def id_of_lost(self, pairs: Cell) -> int:
        """The id of a lost row's cell. A value that no counted row has takes no group's slot."""
        if not pairs:
            return NO_CELL
        if (cell_id := self._lost_ids.get(pairs)) is None:
            shown = tuple((name, self._shown_if_lost(name, value)) for name, value in pairs)
            cell_id = self._lost_ids[pairs] = self.id_of(shown)
        return cell_id

    def _shown_if_lost(self, attribute: str, value: str) -> str:
        shown = self._names.find(attribute, value)
        return shown or self._admit(self._lost_names, attribute, attribute + _OF_LOST, value)


def stored_cells(connection: Connection, model_id: int | None) -> dict[int, Cell]:
    """A model's cells, by their ids."""
    rows = connection.execute("SELECT id, pairs FROM cells WHERE model = ?", (model_id,))
    return {cell: _DECODE(text) for cell, text in rows}


def unheld_values(
    connection: Connection,
    model_id: int,
    cells: Mapping[int, Cell],
    candidates: Collection[Value],
    tables: Iterable[str],
) -> set[Value]:
    """The candidates that no row of these tables holds."""
    values = {cell: {(name, fold(value)) for name, value in pairs} for cell, pairs in cells.items()}
    unheld, chosen = set(candidates), f"model = ? AND cell IN ({connection.sql.values('?', 'i')})"
    for table in tables:
        rows = f"FROM {table} WHERE {chosen} AND {_HOLDS[table]}"
        queries = [f"SELECT DISTINCT cell {rows}"]
        if table == "counts":
            # The usual values show in the latest counts, and then the rest need not be read.
            queries.insert(0, f"SELECT cell {rows} ORDER BY bucket DESC LIMIT {_COUNTS_SAMPLED}")
        for query in queries:
            if sought := [cell for cell, pairs in values.items() if not pairs.isdisjoint(unheld)]:
                holding = set(connection.execute(query, (model_id, to_json(sought))).fetchall())
                unheld -= {value for (cell,) in holding for value in values[cell]}
    return unheld


def free_slots(connection: Connection, model_id: int, emptied: Collection[int]) -> None:
    """Release the values of these cells that nothing else holds. It needs all the rows' lock."""
    if not emptied:
        return
    cells = stored_cells(connection, model_id)
    candidates = {(name, fold(value)) for cell in emptied for name, value in cells.get(cell, ())}
    uncounted = unheld_values(connection, model_id, cells, candidates, ("counts", "decisions"))
    still_lost = uncounted - unheld_values(connection, model_id, cells, uncounted, ["lost_sums"])
    free_values(connection, model_id, uncounted, still_lost)


def free_values(
    connection: Connection, model_id: int, values: Collection[Value], lost: Collection[Value] = ()
) -> None:
    """Release some values' slots. Those that are also in `lost` keep their lost rows' slot."""
    query = "SELECT id, attribute, shown FROM group_values WHERE model = ?"
    freed = []
    for id_, stored_as, shown in connection.execute(query, (model_id,)).fetchall():
        value = stored_as.removesuffix(_OF_LOST), fold(shown)
        if value in values and not (value in lost and stored_as.endswith(_OF_LOST)):
            freed.append((id_,))
    if freed:
        connection.executemany("DELETE FROM group_values WHERE id = ?", freed)
        connection.execute(
            "UPDATE models SET generation = generation + 1 WHERE id = ?", (model_id,)
        )
