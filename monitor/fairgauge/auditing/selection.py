"""Which rows are audited together: those that `--where` keeps, split by any column of models."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import numpy as np

from fairgauge.auditing.plan import Plan
from fairgauge.auditing.subjects import LatestRows
from fairgauge.base.arrow import to_codes
from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.base.groups import UNKNOWN, fold, spell
from fairgauge.config.model import Attribute, Model
from fairgauge.read.parts import GroupReader
from fairgauge.read.raw import RawBatch
from fairgauge.read.tables.survey import Piece, Spellings
from fairgauge.read.tables.table import FileOptions, Table

_MOST_MODELS = 50


_T = TypeVar("_T")
Rows = Iterable[RawBatch]


@dataclass(frozen=True)
class _Reading:
    """How to read one piece of a table. It can be sent to the machine that holds the piece."""

    times: Sequence[str]
    numbers: Sequence[str]
    options: FileOptions
    conditions: Sequence[tuple[GroupReader, set[str]]] = ()
    _learnt: list[tuple[Piece, Spellings]] = field(default_factory=list)

    def _spellings(self, piece: Piece) -> Spellings:
        if not self._learnt or self._learnt[0][0] is not piece:
            spellings = Spellings(piece, self.times, self.numbers, self.options)
            for raw in piece.batches():
                spellings.see(raw)
            spellings.settle()
            self._learnt[:] = [(piece, spellings)]
        return self._learnt[0][1]

    def rows(self, piece: Piece) -> Iterator[RawBatch]:
        for raw in map(self._spellings(piece).standardize, piece.batches()):
            wanted = np.ones(len(raw), bool)
            for reader, kept in self.conditions:
                groups, codes = to_codes(reader.read(raw)[0])
                wanted &= np.array([fold(group or UNKNOWN) in kept for group in groups])[codes]
            wanted[list(raw.unread)] = True  # Any of them might have been wanted.
            yield raw.take(np.flatnonzero(wanted))


@dataclass(frozen=True)
class _Passes:
    """Each loop over it is a pass over the piece."""

    reading: _Reading
    piece: Piece

    def __iter__(self) -> Iterator[RawBatch]:
        return self.reading.rows(self.piece)


def _groups(reader: GroupReader, rows: Rows) -> set[str]:
    found: set[str] = set()
    for raw in rows:
        groups, codes = to_codes(reader.read(raw)[0])
        present = set(np.delete(codes, [*raw.unread]).tolist())
        found.update(groups[code] or UNKNOWN for code in present)
    return found


@dataclass(frozen=True)
class Selection:
    """Some of a table's rows."""

    table: Table
    reading: _Reading
    latest: tuple[str, str | None] | None = None
    """To keep only each subject's latest row: the columns of subjects and of times."""

    def each(self, work: Callable[[Rows], _T], together: str | None = None) -> list[_T]:
        """As `Table.each`. The work may loop over its rows any number of times."""
        reading, latest = self.reading, self.latest

        def on(piece: Piece) -> _T:
            rows = _Passes(reading, piece)
            return work(LatestRows(rows, *latest) if latest else rows)

        if latest and together and self.table.is_spread:
            raise InputError("with a Spark frame, --per and --subject do not go together")
        return self.table.each(on, latest[0] if latest else together)

    def groups(self, reader: GroupReader) -> dict[str, str]:
        """Those that occur, by the form in which they match."""
        found = set[str]().union(*self.each(partial(_groups, reader)))
        return {fold(group): group for group in sorted(found, reverse=True)}

    def only(self, reader: GroupReader, groups: set[str]) -> "Selection":
        conditions = [*self.reading.conditions, (reader, groups)]
        return replace(self, reading=replace(self.reading, conditions=conditions))


def select(plan: Plan) -> dict[str, Selection]:
    """By the model's name, which is empty if there is no column of models."""
    table, options = plan.table, plan.options
    specs = [*plan.attributes.items(), *plan.filters.items()]
    numbers = [run.score for run in plan.runs if run.score]
    numbers += options.model.number_paths[1:]  # The first is the score.
    numbers += [path for name, spec in specs if spec.bins for path in _reader(name, spec).paths]
    times = [*filter(None, {options.time, plan.order_by})]
    chosen = everything = Selection(table, _Reading(times, numbers, options.file))
    for name, spec in plan.filters.items():
        groups, kept = everything.groups(reader := _reader(name, spec)), set()
        for value in options.where[name]:
            # The version 1.0 is not the version 1, so the exact spelling is tried first.
            if (key := fold(str(value))) not in groups and (
                key := fold(spell(value))
            ) not in groups:
                fix = suggest(str(value), sorted(groups.values()))
                raise InputError(f"no row has {name} {quote(value)}; {fix}")
            kept.add(key)
        chosen = chosen.only(reader, kept)
    if plan.model_column is None:
        return {"": chosen}
    models = everything.groups(reader := _reader("model", Attribute(field=plan.model_column)))
    if len(models) > _MOST_MODELS:
        raise InputError(f"column {plan.model_column} names more than 50 models; use --where")
    return {name: chosen.only(reader, {fold(name)}) for name in sorted(models.values())} or {
        "": chosen
    }


def _reader(name: str, spec: Attribute) -> GroupReader:
    return GroupReader(name, Model.model_construct(attributes={name: spec}))
