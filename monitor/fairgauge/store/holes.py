"""Keeps the holes: buckets of finished counts that were refused or held back, and so are lost."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from fairgauge.counts.ledger import Ledger
from fairgauge.counts.losses import Cause
from fairgauge.store.backends.database import Connection, to_json
from fairgauge.store.ledger import add_to_ledger
from fairgauge.store.lost_sums import SumKey, add_lost


class StoredHole(NamedTuple):
    """What one body that was refused or held back would have added to one bucket."""

    source: str
    """The source's name. Empty if it could not be read."""
    cause: Cause
    by_cell: Counter[int]
    """The decisions that each cell lacks."""
    as_of: float | None
    """The time of the body that left the hole. An older body cannot fill it."""


class Holes:
    """One source's holes in one bucket, for the length of a write transaction."""

    def __init__(self, connection: Connection, model_id: int, bucket: int, source: str) -> None:
        self._connection, self._model = connection, model_id
        self._bucket, self._source = bucket, source
        query = "SELECT source, cause, by_cell, as_of FROM holes WHERE model = ? AND bucket = ?"
        self._stored = [
            StoredHole(name, cause, Counter(msgspec.json.decode(text, type=dict[int, int])), as_of)
            for name, cause, text, as_of in connection.execute(query, (model_id, bucket)).fetchall()
            if name.casefold() in (source.casefold(), "")
        ]

    def open(self, cause: Cause, by_cell: Counter[int], as_of: float | None) -> None:
        """Record what a body lacks. A retry adds nothing, and an older body hides nothing."""
        for hole in self._stored:
            if hole.cause == cause and bool(hole.source) == bool(self._source):
                self._remove(hole)
                if cause == "partial":
                    by_cell = by_cell | hole.by_cell
                elif as_of is not None and hole.as_of is not None and as_of < hole.as_of:
                    by_cell = hole.by_cell
                as_of = max((time for time in (as_of, hole.as_of) if time), default=None)
        self._insert(StoredHole(self._source, cause, +by_cell, as_of))

    def fill(self, as_of: float, growth: int | None) -> None:
        """Close the holes that a body which was taken has filled.

        `growth` is what the body added, or None unless its source may have seen only a part.
        """
        for hole in self._stored:
            if hole.as_of is not None and as_of < hole.as_of:
                continue
            # A run over the first part again says nothing about the part that was held back.
            if hole.cause != "partial" or growth is None or growth >= hole.by_cell.total():
                self._remove(hole)

    def _insert(self, hole: StoredHole) -> None:
        if hole.by_cell:
            self._connection.execute(
                "INSERT INTO holes (model, bucket, source, cause, by_cell, as_of) "
                "VALUES (?, ?, ?, ?, ?, ?)",
                (self._model, self._bucket, *hole[:2], to_json(dict(hole.by_cell)), hole.as_of),
            )
            self._book(hole.cause, hole.by_cell)

    def _remove(self, hole: StoredHole) -> None:
        self._connection.execute(
            "DELETE FROM holes WHERE model = ? AND bucket = ? AND source = ? AND cause = ?",
            (self._model, self._bucket, hole.source, hole.cause),
        )
        self._book(hole.cause, {cell: -n for cell, n in hole.by_cell.items()})

    def _book(self, cause: Cause, change: Mapping[int, int]) -> None:
        """Enter a change in the lost sums and the ledger. Rows that leave a hole are repeats."""
        sums = {SumKey(self._bucket, "decision", cause, cell): n for cell, n in change.items()}
        add_lost(self._connection, self._model, sums)
        total = sum(change.values())
        add_to_ledger(self._connection, self._model, Ledger(lost=total, repeats=-total))
