"""Reads what a model has lost, with cells that keep only the attributes that were asked for."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, get_args

import numpy as np

from fairgauge.base.arrays import Bools, Ints, distinct
from fairgauge.base.groups import Cell
from fairgauge.base.times import DAY, Period, merged_periods
from fairgauge.counts.cells import LEFT_OUT, Attributes
from fairgauge.counts.losses import Cause, LossBreakdown
from fairgauge.counts.sums import merge_rows, sum_by_key
from fairgauge.counts.undecided import CAUSES
from fairgauge.store.backends.database import Connection, Database, digest, to_json
from fairgauge.store.cell_ids import NO_CELL
from fairgauge.store.matrices import read_matrix
from fairgauge.store.narrowing import KnownCells, known_cells
from fairgauge.store.really_lost import lost_until

_DAYS_AT_ONCE = 32
_BUCKET, _CELL, _N = range(3)
_IN_ORDER = [*dict.fromkeys((*CAUSES.values(), *get_args(Cause)))]
"""The causes as a reason lists them."""


class Losses(NamedTuple):
    """What a model has lost in a period."""

    by_part: dict[str, Ints]
    """Rows of bucket and number."""
    breakdowns: dict[Attributes, LossBreakdown]


class _Kind(NamedTuple):
    cause: Cause
    part: str


class _Piece(NamedTuple):
    """As much of one day's losses of one kind as counts. Equal pieces have equal rows."""

    start: int
    end: int
    revision: int


@dataclass(frozen=True)
class _KindRead:
    """The losses of one kind."""

    pieces: frozenset[_Piece] = frozenset()
    totals: Ints = field(default_factory=lambda: np.zeros((0, 2), np.int64))
    """Rows of bucket and number."""
    by_cell: Mapping[Attributes, Ints] = field(default_factory=dict)
    """Rows of bucket, index among the `KnownCells`, and number."""


class _Read(NamedTuple):
    kinds: dict[_Kind, _KindRead]
    answer: Losses


def read_losses(
    database: Database,
    model_id: int,
    period: Period,
    sets: Collection[Attributes],
    now: float,
    asker: Hashable | None,
) -> Losses:
    """A period's losses by each set of attributes, without the attributes that may yet be joined.

    For an `asker`, only the days that have changed since it last asked are read.
    """
    with database.read() as connection:
        if not (pieces := _pieces(connection, model_id, period, now)):
            return Losses({}, dict.fromkeys(sets, LossBreakdown()))
        # Threads may overwrite each other here, but each checks the pieces in its own view.
        by_asker = database.remembered(read_losses, dict[Hashable, _Read])
        earlier: dict[_Kind, _KindRead] = {}
        if (last := by_asker.get((model_id, asker))) and last.answer.breakdowns.keys() == {*sets}:
            earlier = last.kinds
            if pieces == {kind: read.pieces for kind, read in earlier.items()}:
                return last.answer
        reader = _Reader(connection, model_id, known_cells(database, model_id), sets)
        kinds = {
            kind: reader.updated(kind, earlier.get(kind, _KindRead()), of_kind)
            for kind, of_kind in pieces.items()
        }
    answer = _as_losses(kinds, reader.known, sets)
    if asker is not None:
        by_asker[model_id, asker] = _Read(kinds, answer)
    return answer


def _pieces(
    connection: Connection, model_id: int, period: Period, now: float
) -> dict[_Kind, frozenset[_Piece]]:
    """The pieces of a period whose rows count as lost, by kind."""
    first, last = period
    revisions = defaultdict[_Kind, dict[int, int]](dict)
    for cause, part, day, revision in connection.execute(
        "SELECT cause, part, day, revision FROM lost_days "
        "WHERE model = ? AND day > ? AND day < ? AND n > 0",
        (model_id, first - DAY, last),
    ).fetchall():
        revisions[_Kind(cause, part)][day] = revision
    by_kind = {}
    for kind in sorted(revisions, key=lambda kind: (_IN_ORDER.index(kind.cause), kind.part)):
        days, stamps = np.array([*revisions[kind].items()], np.int64).T
        ends = lost_until(connection, model_id, kind.cause, days, now).clip(max=last)
        rows = np.column_stack([days.clip(min=first), ends, stamps])
        if pieces := frozenset(map(_Piece._make, rows[rows[:, 0] < ends].tolist())):
            by_kind[kind] = pieces
    return by_kind


class _Reader:
    """Reads one model's rows of `lost_sums`, for the length of a transaction."""

    def __init__(
        self, connection: Connection, model_id: int, known: KnownCells, sets: Collection[Attributes]
    ) -> None:
        self._connection, self._model_id, self.known, self._sets = connection, model_id, known, sets
        query = "SELECT id FROM cells WHERE model = ? AND digest = ?"
        stored = connection.execute(query, (model_id, digest(to_json(())))).fetchone()
        self._empty_cell = stored[0] if stored else NO_CELL

    def updated(self, kind: _Kind, earlier: _KindRead, pieces: frozenset[_Piece]) -> _KindRead:
        """The sums of exactly these pieces. Those that `earlier` has are not read again."""
        if pieces == earlier.pieces:
            return earlier
        gone = [piece.start // DAY for piece in earlier.pieces - pieces]

        def staying(rows: Ints) -> Ints:
            return rows[~np.isin(rows[:, _BUCKET] // DAY, gone)]

        totals, none = [staying(earlier.totals)], np.zeros((0, 3), np.int64)
        by_cell = {names: [staying(earlier.by_cell.get(names, none))] for names in self._sets}
        for rows in self._rows(kind, sorted(pieces - earlier.pieces)):
            totals.append(sum_by_key([rows[:, _BUCKET]], [rows[:, _N]]))
            if not self._sets:
                continue
            buckets, cells, numbers = rows[self._has_attributes(rows[:, _CELL])].T
            for names, indexes in self.known.indexes(self._connection, cells, self._sets).items():
                by_cell[names].append(sum_by_key([buckets, indexes], [numbers]))
        joined = {names: np.concatenate(parts) for names, parts in by_cell.items()}
        return _KindRead(pieces, np.concatenate(totals), joined)

    def _has_attributes(self, cells: Ints) -> Bools:
        has: Bools = (cells > NO_CELL) & (cells != self._empty_cell)
        return has

    def _rows(self, kind: _Kind, pieces: Sequence[_Piece]) -> Iterator[Ints]:
        """The pieces' rows, a few days at a time so that memory stays level."""
        source = (
            "lost_sums WHERE model = ? AND cause = ? AND part = ? AND bucket >= ? AND bucket < ?"
        )
        for first in range(0, len(pieces), _DAYS_AT_ONCE):
            periods = merged_periods(piece[:2] for piece in pieces[first : first + _DAYS_AT_ONCE])
            asked = [(self._model_id, *kind, *period) for period in periods]
            yield read_matrix(self._connection, source, ("bucket", "cell", "n"), asked)


def _as_losses(
    kinds: Mapping[_Kind, _KindRead], known: KnownCells, sets: Collection[Attributes]
) -> Losses:
    of_part = defaultdict[str, list[_KindRead]](list)
    by_cause: dict[str, dict[Cause, Ints]] = {}
    for (cause, part), read in kinds.items():
        if len(read.totals):
            of_part[part].append(read)
            if cause != "rejected":
                by_cause.setdefault(part, {})[cause] = merge_rows(read.totals, 1)
    by_part = {
        part: merge_rows(np.concatenate([read.totals for read in reads]), 1)
        for part, reads in of_part.items()
    }
    breakdowns = {}
    for names in sets:
        by_cell = {
            part: np.concatenate([read.by_cell[names] for read in reads])
            for part, reads in of_part.items()
        }
        breakdowns[names] = LossBreakdown(*_with_own_cells(by_cell, known.cells(names)), by_cause)
    return Losses(by_part, breakdowns)


def _with_own_cells(
    by_part: Mapping[str, Ints], cells: Sequence[Cell]
) -> tuple[list[Cell], dict[str, Ints]]:
    """Only the cells that occur, in order, and each part's sums by their indexes among those."""
    occurring = {cell for rows in by_part.values() for cell in distinct(rows[:, _CELL]).tolist()}
    used, places = sorted(occurring, key=cells.__getitem__), np.full(len(cells), LEFT_OUT)
    places[used] = np.arange(len(used))
    return [cells[index] for index in used], {
        part: sum_by_key([rows[:, _BUCKET], places[rows[:, _CELL]]], [rows[:, _N]])
        for part, rows in by_part.items()
        if len(rows)
    }
