"""Reads a table's rows in pieces, with cells that keep only the attributes that were asked for."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, count
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from fairgauge.base.arrays import Ints, combinations, places_in
from fairgauge.base.groups import Cell
from fairgauge.counts.cells import Attributes
from fairgauge.store.backends.database import Connection, Database, to_json
from fairgauge.store.derived.catalogue import Table
from fairgauge.store.matrices import parse_column, read_cells, read_columns

_ROWS_AT_ONCE, _CELLS_AT_ONCE = 100_000, 20_000
_TIMES_AT_FIRST = 32
_TIME, _CELL = 0, 1
_ABSENT = -1
_Key = TypeVar("_Key", bound=Hashable)
_Found = TypeVar("_Found")


class KnownCells:
    """The stored cells of one model that have been met, as columns of codes. Threads may share it.

    A model may have a hundred thousand, which as tuples would take a hundred times the memory.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ids = np.zeros(0, np.int64)
        self._columns: dict[str, Ints] = {}
        """For each attribute, and for each of `_ids`, its code in `_codes`."""
        self._codes = defaultdict[tuple[str, str], int](count().__next__)
        self._narrow: defaultdict[Attributes, dict[Cell, int]] = defaultdict(dict)
        self._indexes: dict[Attributes, Ints] = {}

    def cells(self, attributes: Attributes) -> list[Cell]:
        """The cells of just these attributes. The list only ever grows at its end."""
        with self._lock:
            return [*self._narrow[attributes]]

    def indexes(
        self, connection: Connection, ids: Ints, sets: Iterable[Attributes]
    ) -> dict[Attributes, Ints]:
        """For each set of attributes, the index in its `cells` of each stored cell."""
        examples, index = combinations([ids], len(ids))
        distinct = ids[examples]
        with self._lock:
            if len(new := distinct[~np.isin(distinct, self._ids)]):
                self._learn(connection, new)
            places = self._ids.searchsorted(distinct)[index]
            return {attributes: self._narrowed(attributes)[places] for attributes in sets}

    def _learn(self, connection: Connection, new: Ints) -> None:
        codes, sizes = list[int](), list[int]()
        for first in range(0, len(new), _CELLS_AT_ONCE):
            cells = read_cells(connection, new[first : first + _CELLS_AT_ONCE].tolist())
            codes += map(self._codes.__getitem__, chain.from_iterable(cells))
            sizes += map(len, cells)
        old, ids = len(self._ids), np.concatenate([self._ids, new])
        order, of_pair = ids.argsort(), np.array(codes, np.int64)
        rows = np.arange(old, len(ids)).repeat(sizes)
        for name in {name for name, _ in self._codes}:
            is_its = np.array([pair[0] == name for pair in self._codes])[of_pair]
            column = np.full(len(ids), _ABSENT)
            column[:old] = self._columns.get(name, _ABSENT)
            column[rows[is_its]] = of_pair[is_its]
            self._columns[name] = column[order]
        self._ids = ids[order]
        for attributes, indexes in self._indexes.items():
            self._indexes[attributes] = np.append(indexes, np.full(len(new), _ABSENT))[order]

    def _narrowed(self, attributes: Attributes) -> Ints:
        """Only the cells that are new are worked out, since one may come with every evaluation."""
        if attributes not in self._indexes:
            self._indexes[attributes] = np.full(len(self._ids), _ABSENT)
        indexes = self._indexes[attributes]
        if len(new := np.flatnonzero(indexes == _ABSENT)):
            names = sorted(attributes & self._columns.keys())
            columns = [self._columns[name][new] for name in names]
            examples, index = combinations(columns, len(new))
            pairs, narrow, cells = [*self._codes], self._narrow[attributes], []
            for example in examples.tolist():
                codes = (column.item(example) for column in columns)
                cells.append(tuple(pairs[code] for code in codes if code != _ABSENT))
            for cell in sorted(cells):  # Every answer sorts them, which long runs make quick.
                narrow.setdefault(cell, len(narrow))
            indexes[new] = np.array([narrow[cell] for cell in cells], np.int64)[index]
        return indexes


def known_cells(database: Database, model: int) -> KnownCells:
    """The cells of a model that this process has met. Call it inside a transaction."""
    by_model = database.remembered(KnownCells, dict[int, KnownCells])
    return by_model.get(model) or by_model.setdefault(model, KnownCells())


class Reading(NamedTuple, Generic[_Key]):
    """Some buckets or days of one table, as one part of an answer needs them."""

    key: _Key
    table: Table
    attributes: Attributes
    times: Ints
    """In order."""


def read_narrowed(
    connection: Connection, known: KnownCells, readings: Sequence[Reading[_Key]]
) -> Iterator[tuple[Reading[_Key], Ints]]:
    """Each reading's rows, in pieces. Their cells are indexes in `known`, and are not yet summed.

    Readings of the same table share one pass over it.
    """
    by_table = defaultdict[Table, list[Reading[_Key]]](list)
    for reading in readings:
        if len(reading.times):
            by_table[reading.table].append(reading)
    for table, of_table in by_table.items():
        times = np.unique(np.concatenate([reading.times for reading in of_table]))
        sets = {reading.attributes for reading in of_table}
        narrow = partial(known.indexes, connection, sets=sets)
        for rows, indexes in _pieces(connection, table, times, narrow):
            for reading in of_table:
                own, cells = rows, indexes[reading.attributes]
                if len(reading.times) < len(times):
                    places = places_in(reading.times, rows[:, _TIME])
                    is_own = reading.times.take(places, mode="clip") == rows[:, _TIME]
                    own, cells = rows[is_own], cells[is_own]
                if len(own):
                    own[:, _CELL] = cells  # Each reading is done with it before the next has it.
                    yield reading, own


def _pieces(
    connection: Connection, table: Table, times: Ints, look_up: Callable[[Ints], _Found]
) -> Iterator[tuple[Ints, _Found]]:
    """The rows at some times, in pieces that keep memory level, each with its cells looked up.

    The database fetches each piece while the one before is summed, so until the last piece the
    caller must leave the connection alone.
    """
    at_times = connection.sql.looked_up(table.columns[_TIME], "?")
    source = f"{table.name} WHERE {table.owner} AND {at_times}"

    def fetch(asked: Ints) -> list[str]:
        return read_columns(connection, source, table.columns, [(to_json(asked.tolist()),)])

    at_once = _TIMES_AT_FIRST
    texts, times = fetch(times[:at_once]), times[at_once:]
    with ThreadPoolExecutor(1, "reading") as ahead:
        while True:
            cells = parse_column(texts[_CELL])
            found = look_up(cells)
            at_once = max(1, min(8 * at_once, at_once * _ROWS_AT_ONCE // max(len(cells), 1)))
            following = ahead.submit(fetch, times[:at_once]) if len(times) else None
            if len(cells):
                others = map(parse_column, texts[_CELL + 1 :])
                yield np.array([parse_column(texts[_TIME]), cells, *others]).T, found
            if following is None:
                return
            texts, times = following.result(), times[at_once:]
