"""Finds the bucket in which each value of some attributes first occurs in a period."""

from collections.abc import Collection, Iterable

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.times import Period
from fairgauge.store.backends.database import Connection, Tables, to_json
from fairgauge.store.counts import HAS_DECISIONS
from fairgauge.store.definitions import model_id
from fairgauge.store.matrices import read_matrix
from fairgauge.store.narrowing import known_cells

Value = tuple[str, str]
"""An attribute, and one of its values."""
_ROWS_AT_ONCE = 5_000
_FIRST_STEP, _GROWTH = 1 / 256, 4


class FirstSeen(Tables):
    """The part of the store that searches the full cells for values.

    Most values occur in the first few rows. For the others, the database passes over the rest.
    """

    def newcomers(
        self, model: str, attributes: Collection[str], period: Period, since: int
    ) -> dict[Value, int]:
        """The values of a period that did not occur between `since` and its start.

        Each comes with its first bucket.
        """
        with self._database.read() as connection:
            stored_id = model_id(connection, model)
            if stored_id is None or not attributes:
                return {}
            search = _Search(connection, stored_id)
            known = known_cells(self._database, stored_id)
            sets = [frozenset([name]) for name in attributes]
            for attribute, indexes in known.indexes(connection, search.ids, sets).items():
                cells = known.cells(attribute)
                for index in np.unique(indexes).tolist():
                    if cells[index]:  # Otherwise the value is unknown.
                        search.places[cells[index][0]] = np.flatnonzero(indexes == index)
            # A value that is no longer used would be sought to the end, so the short part is first.
            first = search.first_buckets(search.places, period)
            older = search.first_buckets(first, (since, period[0]))
        return {value: bucket for value, bucket in first.items() if value not in older}


class _Search:
    """A search of one model's counts."""

    def __init__(self, connection: Connection, model: int) -> None:
        self._connection, self._model = connection, model
        self.ids = np.sort(
            read_matrix(connection, "cells WHERE model = ?", ["id"], [(model,)])[:, 0]
        )
        """The model's cells."""
        self.places: dict[Value, Ints] = {}
        """For each value, where in `ids` the cells with it are."""

    def first_buckets(self, values: Iterable[Value], period: Period) -> dict[Value, int]:
        """The first bucket of each of some values that occurs in a period."""
        found, unseen, (start, end) = {}, {*values}, period
        # The steps grow, so that a rare value is not sought far beyond its first row.
        step = int((end - start) * _FIRST_STEP) + 1
        while unseen and start < end:
            until = min(start + step, end)
            buckets, cells = self._first_rows(unseen, (start, until)).T
            first_of_cell = np.full(len(self.ids), end)
            np.minimum.at(first_of_cell, self.ids.searchsorted(cells), buckets)
            for value in unseen:
                if (first := int(first_of_cell[self.places[value]].min())) < end:
                    found[value] = first
            unseen -= found.keys()
            if len(buckets) == _ROWS_AT_ONCE:
                start = int(buckets.max())
            else:
                start, step = until, step * _GROWTH
        return found

    def _first_rows(self, values: Iterable[Value], period: Period) -> Ints:
        """The bucket and the cell of the first rows that have any of some values."""
        is_sought = np.zeros(len(self.ids), bool)
        for value in values:
            is_sought[self.places[value]] = True
        # The plus keeps SQLite from looking up every cell in every bucket.
        source = (
            "(SELECT bucket, cell FROM counts WHERE model = ? AND bucket >= ? AND bucket < ? "
            f"AND +cell IN ({self._connection.sql.values('?', 'i')}) AND {HAS_DECISIONS} "
            f"ORDER BY bucket LIMIT {_ROWS_AT_ONCE}) AS earliest"
        )
        asked = self._model, *period, to_json(self.ids[is_sought].tolist())
        return read_matrix(self._connection, source, ("bucket", "cell"), [asked])
