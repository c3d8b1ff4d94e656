"""One model's group values and cells. Both only ever grow, so they can be remembered."""

import msgspec

from fairgauge.base.groups import Cell
from fairgauge.config.model import GroupNames, Model
from fairgauge.store.backends.database import Connection, digest, to_json

_REMEMBERED = 100_000
_DECODE = msgspec.json.Decoder(Cell).decode


class Cells:
    """For use inside write transactions. After a rollback it must be thrown away."""

    _connection: Connection

    def __init__(self, model_id: int, model: Model) -> None:
        self.model_id = model_id
        self._names = GroupNames(model)
        self._last_value = 0
        self._ids: dict[Cell, int] = {}
        self._pairs: dict[int, Cell] = {}

    def refresh(self, connection: Connection) -> None:
        """Learn the values that another process has added. Call it as each transaction starts."""
        self._connection = connection
        for memory in (self._ids, self._pairs):
            if len(memory) > _REMEMBERED:
                memory.clear()
        for self._last_value, attribute, shown in self._connection.execute(  # noqa: B020
            "SELECT id, attribute, shown FROM group_values WHERE id > ? AND model = ? ORDER BY id",
            (self._last_value, self.model_id),
        ):
            self._names.add(attribute, shown)

    def admit(self, attribute: str, value: str) -> str:
        """The value as it was first spelt, or (overflow)."""
        if (shown := self._names.find(attribute, value)) is not None:
            return shown
        # Another replica may be adding a value too, and there may be room for only one.
        self._connection.lock_sums()
        self.refresh(self._connection)
        if (shown := self._names.find(attribute, value)) is not None:
            return shown
        self._names.add(attribute, value)
        self._connection.execute(
            "INSERT INTO group_values (model, attribute, shown) VALUES (?, ?, ?)",
            (self.model_id, attribute, value),
        )
        return value

    def id_of(self, pairs: Cell) -> int:
        if (found := self._ids.get(pairs)) is None:
            text = to_json(sorted(pairs))
            key = self.model_id, digest(text)
            query = "SELECT id FROM cells WHERE model = ? AND digest = ?"
            if (row := self._connection.execute(query, key).fetchone()) is None:
                self._connection.lock_sums()
                insert = "INSERT INTO cells (model, digest, pairs) VALUES (?, ?, ?)"
                self._connection.execute(f"{insert} ON CONFLICT DO NOTHING", (*key, text))
                row = self._connection.execute(query, key).fetchone()
            found = self._ids[pairs] = row[0]
        return found

    def pairs_of(self, cell: int) -> Cell:
        if (pairs := self._pairs.get(cell)) is None:
            query = "SELECT pairs FROM cells WHERE id = ?"
            (text,) = self._connection.execute(query, (cell,)).fetchone()
            pairs = self._pairs[cell] = _DECODE(text)
        return pairs
