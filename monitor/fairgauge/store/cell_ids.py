"""The ids under which one model's cells are stored. A cell keeps its id for good."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import filterfalse
from typing import Self

import msgspec

from fairgauge.base.groups import Cell
from fairgauge.counts.cells import Attributes, narrowed
from fairgauge.store.backends.database import Connection, digest, to_json
from fairgauge.store.matrices import read_cells

NO_CELL = 0
"""The id that stands for a loss of which no attribute is known."""
REMEMBERED = 150_000
"""How many cells are kept from one transaction to the next."""


class CellIds:
    """One model's cells and their ids, cached, and added to the store as they are first met.

    Use it inside write transactions. After a rollback it must be thrown away.
    """

    _connection: Connection

    def __init__(self, model_id: int) -> None:
        self.model_id = model_id
        self._forget_cells()

    def _forget_cells(self) -> None:
        self._ids: dict[Cell, int] = {}
        self._pairs: dict[int, Cell] = {NO_CELL: ()}
        self._shared_pairs: dict[tuple[str, str], tuple[str, str]] = {}
        self._narrow_ids = defaultdict[Attributes, dict[int, int]](dict)

    def using(self, connection: Connection) -> Self:
        """Work through this connection. Call it as each transaction starts."""
        self._connection = connection
        if len(self._pairs) > REMEMBERED:
            self._forget_cells()
        return self

    def id_of(self, pairs: Cell) -> int:
        """A cell's stored id. A new cell is stored."""
        return self.id_of_each([tuple(sorted(pairs))])[0]

    def id_of_each(self, cells: Sequence[Cell]) -> list[int]:
        """The stored ids of many cells, each with its pairs sorted. New cells are stored."""
        if unknown := [*dict.fromkeys(filterfalse(self._ids.__contains__, cells))]:
            self._find_or_store(unknown)
        return [*map(self._ids.__getitem__, cells)]

    def _find_or_store(self, cells: list[Cell]) -> None:
        texts = [*map(to_json, cells)]
        digests = [*map(digest, texts)]
        ids = self._ids_by_digest(digests)
        if new := {key: text for key, text in zip(digests, texts, strict=True) if key not in ids}:
            self._connection.lock_sums()
            rows = [(self.model_id, key, text) for key, text in new.items()]
            self._connection.insert(
                "cells (model, digest, pairs)", "itt", rows, "ON CONFLICT DO NOTHING"
            )
            ids |= self._ids_by_digest(new)
        self._remember(map(ids.__getitem__, digests), cells)

    def _ids_by_digest(self, digests: Iterable[str]) -> dict[str, int]:
        sql = self._connection.sql
        texts = self._connection.execute(
            f"SELECT {sql.as_json_list('digest')}, {sql.as_json_list('cells.id')} "
            f"FROM ({sql.values('?', 't')}) AS wanted CROSS JOIN cells "
            "WHERE model = ? AND digest = wanted.value",
            (to_json(sorted(digests)), self.model_id),
        ).fetchone()
        return dict(zip(*map(msgspec.json.decode, texts), strict=True))

    def _remember(self, ids: Iterable[int], cells: Iterable[Cell]) -> None:
        for cell_id, cell in zip(ids, cells, strict=True):
            # Many cells are made of few pairs, and take far less memory if they share them.
            pairs = tuple(map(self._shared_pairs.setdefault, cell, cell))
            self._ids[pairs], self._pairs[cell_id] = cell_id, pairs

    def pairs_of(self, cell: int) -> Cell:
        """The cell that has this id."""
        return self.pairs_of_each([cell])[0]

    def pairs_of_each(self, ids: Sequence[int]) -> list[Cell]:
        """The cells that have these ids."""
        if unknown := [*filterfalse(self._pairs.__contains__, ids)]:
            self._remember(unknown, read_cells(self._connection, unknown))
        return [*map(self._pairs.__getitem__, ids)]

    def narrow_ids(self, ids: Sequence[int], attributes: Attributes) -> list[int]:
        """For each of some cells, the id of the cell that has only these attributes of it.

        A new one is stored, as a cell whose other attributes are unknown. So erasing a value from
        the table `cells` erases it from the derived sums too.
        """
        known = self._narrow_ids[attributes]
        if unknown := [*filterfalse(known.__contains__, ids)]:
            cells = [narrowed(cell, attributes) for cell in self.pairs_of_each(unknown)]
            known.update(zip(unknown, self.id_of_each(cells), strict=True))
        return [*map(known.__getitem__, ids)]
