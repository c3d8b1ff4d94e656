"""The attributes of some rows, taken apart while a batch changes them. No SQL here.

A stored row has one cell, the time of its latest attributes, and in `older_attributes` the times of
any others. Events change each attribute by itself, so here each has its own columns.
"""

from collections import defaultdict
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
    def id_of(self, pairs: Cell) -> int: ...
    def pairs_of(self, cell: int) -> Cell: ...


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
        ids, cell_of = np.unique(stored["cell"], return_inverse=True)
        by_cell = [{} if id_ == NULL else dict(cells.pairs_of(id_)) for id_ in ids.tolist()]
        for name in set[str]().union(*by_cell):
            codes = np.take([self._code(groups.get(name)) for groups in by_cell], cell_of)
            self.codes[name] = codes
            if name != MODEL_VERSION:
                self.times[name] = np.where(codes == MISSING, NULL, stored["attributes_time"])
                self.sent[name] = np.where(codes == MISSING, NULL, stored["attributes_sent"])
        for row in np.flatnonzero(stored["older_attributes"]).tolist():
            for name, when in _DECODE_OLDER(stored["older_attributes"][row]).items():
                time, sent = (when, NULL) if isinstance(when, int) else when
                self.times[name][row], self.sent[name][row] = time, sent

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
        placed = np.flatnonzero((rows["attributes_time"] != NULL) | (rows["decision"] != MISSING))
        columns, groups = sorted(self.codes.items()), list(self.groups)
        examples, cell_of = combinations([codes[placed] for _, codes in columns], len(placed))
        cells = [
            tuple((name, groups[codes[row]]) for name, codes in columns if codes[row] != MISSING)
            for row in placed[examples].tolist()
        ]
        rows["cell"][placed] = np.array([*map(self._cells.id_of, cells)], np.int64)[cell_of]
