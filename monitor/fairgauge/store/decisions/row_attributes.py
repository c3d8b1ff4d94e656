"""The attributes of some rows, taken apart while a batch changes them. No SQL here.

A stored row has one cell, the time of its latest attributes, and in `older_attributes` the times of
any others. Events change each attribute by itself, so here each has its own columns.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, count
from typing import Protocol

import msgspec
import numpy as np
import pyarrow as pa

from fairgauge.base.arrays import Bools, Ints, combinations, first_rows
from fairgauge.base.arrow import to_codes
from fairgauge.base.groups import MODEL_VERSION, Cell
from fairgauge.counts.decisions import MISSING
from fairgauge.store.decisions.change import NULL, Decisions
from fairgauge.store.decisions.latest import Writes

_FILLED = -(2**62)
"""The time of an attribute that came from a subject record. Any event's time is later."""
_When = int | tuple[int, int]
"""An attribute's time and when it was sent, or its time alone."""
_DECODE_OLDER = msgspec.json.Decoder(dict[str, _When]).decode


class CellIndex(Protocol):
    """What an assembly needs of a model's cells. The store and Spark's job each have one."""

    def admit(self, attribute: str, value: str) -> str: ...
    def id_of_each(self, cells: Sequence[Cell]) -> list[int]: ...
    def pairs_of_each(self, ids: Sequence[int]) -> list[Cell]: ...


class RowAttributes:
    """Three columns for each attribute: the code of its group, its time, and when it was sent.

    The model's version has only a code.
    """

    def __init__(self, stored: Decisions, cells: CellIndex) -> None:
        self._cells, size = cells, len(stored["id"])
        self.groups: dict[str, int] = {}
        """The code of each group, in the order of the codes."""
        self.codes: defaultdict[str, Ints] = defaultdict(lambda: np.full(size, MISSING))
        self.times: defaultdict[str, Ints] = defaultdict(lambda: np.full(size, NULL))
        self.sent: defaultdict[str, Ints] = defaultdict(lambda: np.full(size, NULL))
        self._stored_codes = self._take_apart(stored["cell"])
        for name, codes in self._stored_codes.items():
            self.codes[name] = codes.copy()
            if name != MODEL_VERSION:
                self.times[name] = np.where(codes == MISSING, NULL, stored["attributes_time"])
                self.sent[name] = np.where(codes == MISSING, NULL, stored["attributes_sent"])
        for row in np.flatnonzero(stored["older_attributes"]).tolist():
            for name, when in _DECODE_OLDER(stored["older_attributes"][row]).items():
                time, sent = (when, NULL) if isinstance(when, int) else when
                self.times[name][row], self.sent[name][row] = time, sent

    def _take_apart(self, cell_ids: Ints) -> dict[str, Ints]:
        """The codes of the groups in some rows' cells, by attribute."""
        placed = np.flatnonzero(cell_ids != NULL)
        ids, cell_of = np.unique(cell_ids[placed], return_inverse=True)
        cells = self._cells.pairs_of_each(ids.tolist())
        # Nearly every row may have a cell of its own, but the cells are made of few pairs.
        numbers = defaultdict[tuple[str, str], int](count().__next__)
        listed = np.fromiter(map(numbers.__getitem__, chain.from_iterable(cells)), np.int64)
        owners = np.arange(len(cells)).repeat([*map(len, cells)])
        names = {name: index for index, name in enumerate(sorted({name for name, _ in numbers}))}
        name_of_pair = np.array([names[name] for name, _ in numbers], np.int64)
        code_of_pair = np.array([self._code(group) for _, group in numbers], np.int64)
        by_cell = np.full((len(names), len(cells)), MISSING)
        by_cell[name_of_pair[listed], owners] = code_of_pair[listed]
        by_row = np.full((len(names), len(cell_ids)), MISSING)
        by_row[:, placed] = by_cell[:, cell_of]
        return dict(zip(names, by_row, strict=True))

    def held(self, name: str) -> Writes:
        """One attribute's columns. Writing to them changes the rows."""
        return Writes(self.codes[name], self.times[name], self.sent[name])

    def _code(self, group: str | None) -> int:
        return MISSING if group is None else self.groups.setdefault(group, len(self.groups))

    def admit(self, name: str, column: pa.Array, events: Ints | Bools) -> Ints:
        """The codes of some events' groups. Slots go by arrival, so late groups overflow."""
        groups, indexes = to_codes(column)
        codes, indexes = np.full(len(groups), MISSING), indexes[events]
        for index in indexes[first_rows(indexes, len(groups))].tolist():
            group = groups[index]
            codes[index] = self._code(self._cells.admit(name, group) if group else group)
        return codes[indexes]

    def fill(self, row: int, name: str, value: str) -> None:
        """Give a row an attribute from its subject's record, unless it has that attribute."""
        if self.codes[name][row] == MISSING:
            self.codes[name][row] = self._code(self._cells.admit(name, value))
            self.times[name][row] = _FILLED

    def unfill(self, rows: Ints) -> dict[str, Ints]:
        """Undo `fill` for some rows. Returns the rows that lost each attribute."""
        emptied = {}
        for name, times in self.times.items():
            emptied[name] = filled = rows[times[rows] == _FILLED]
            self.codes[name][filled], times[filled] = MISSING, NULL
        return emptied

    def write_to(self, rows: Decisions) -> None:
        """Put the attributes together again, into the columns that the store keeps."""
        self._write_times(rows)
        self._write_cells(rows)

    def _write_times(self, rows: Decisions) -> None:
        names, nulls = sorted(self.times), np.full_like(rows["cell"], NULL)
        # The row of nulls gives the maximum of rows without attributes.
        times = np.array([nulls, *(self.times[name] for name in names)])
        sent = np.array([nulls, *(self.sent[name] for name in names)])
        rows["attributes_time"] = latest = times.max(axis=0)
        rows["attributes_sent"] = last_sent = np.where(times == latest, sent, NULL).max(axis=0)
        is_older = (times[1:] != NULL) & ((times[1:] < latest) | (sent[1:] < last_sent))
        rows["older_attributes"][:] = None
        for row in np.flatnonzero(is_older.any(axis=0)).tolist():
            older = {
                name: self._when(name, row) for i, name in enumerate(names) if is_older[i, row]
            }
            rows["older_attributes"][row] = msgspec.json.encode(older).decode()

    def _when(self, name: str, row: int) -> _When:
        time, sent = self.times[name].item(row), self.sent[name].item(row)
        return time if sent == NULL else (time, sent)

    def _write_cells(self, rows: Decisions) -> None:
        """Find the cell of each row that has none yet, or whose groups have changed."""
        is_moved = rows["cell"] == NULL
        for name, codes in self.codes.items():
            is_moved |= codes != self._stored_codes.get(name, MISSING)
        has_cell = (rows["attributes_time"] != NULL) | (rows["decision"] != MISSING)
        moved = np.flatnonzero(is_moved & has_cell)
        examples, cell_of = combinations(
            [codes[moved] for codes in self.codes.values()], len(moved)
        )
        ids = self._cells.id_of_each(self._cells_of(moved[examples]))
        rows["cell"][moved] = np.array(ids, np.int64)[cell_of]

    def _cells_of(self, rows: Ints) -> list[Cell]:
        groups, by_attribute = list(self.groups), []
        for name, codes in sorted(self.codes.items()):
            of_rows = codes[rows].tolist()
            pairs = {code: (name, groups[code]) for code in set(of_rows) - {MISSING}}
            by_attribute.append(map(pairs.get, of_rows))
        if not by_attribute:
            return [()] * len(rows)
        return [tuple(filter(None, pairs)) for pairs in zip(*by_attribute, strict=True)]
