"""Which rows are audited together: those that `--where` keeps, split by any column of models."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from fairgauge.auditing.accounting import Accounts, Reason
from fairgauge.auditing.number_columns import missing_codes, number_columns
from fairgauge.auditing.stage_rows import Stretch, StretchRows
from fairgauge.auditing.subjects import LatestRows
from fairgauge.auditing.table_plan import TablePlan
from fairgauge.base.arrow import to_codes
from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.base.groups import UNKNOWN, fold, spell
from fairgauge.config.model import Attribute, Model
from fairgauge.counts.events import attribute_part
from fairgauge.read.parts import GroupReader, cells_of
from fairgauge.read.raw import RawBatch
from fairgauge.read.tables.survey import Piece, Spellings
from fairgauge.read.tables.table import Table

_MOST_MODELS = 50


_T = TypeVar("_T")
Rows = Iterable[RawBatch]


class SetAside(NamedTuple):
    """How many rows a table or a piece has, and an account of those that are not selected."""

    rows_in_file: int
    accounts: Accounts


class _Latest(NamedTuple):
    """The columns that pick each subject's latest row."""

    subject: str
    time: str | None


class _Condition(NamedTuple):
    """Keeps the rows that are in some groups of one attribute."""

    reader: GroupReader
    kept: set[str]
    """The groups, folded."""
    why_not: str
    """Why the other rows are left out."""

    def split(self, raw: RawBatch) -> tuple[RawBatch, RawBatch]:
        """The rows that are wanted, and the others. Any that cannot be read may be wanted."""
        column, errors = self.reader.read(raw)
        groups, codes = to_codes(column)
        wanted = np.array([fold(group or UNKNOWN) in self.kept for group in groups])[codes]
        raw = replace(raw, unread=errors | raw.unread)
        wanted[list(raw.unread)] = True
        return raw.take(np.flatnonzero(wanted)), raw.take(np.flatnonzero(~wanted))


@dataclass(frozen=True)
class _RowFilter:
    """How to read one piece of a table. It can be sent to the machine that holds the piece."""

    spellings: Spellings
    conditions: Sequence[_Condition] = ()

    def all_rows(self, piece: Piece) -> Iterator[RawBatch]:
        return map(self.spellings.standardize, piece.batches())

    def rows(self, piece: Piece) -> Iterator[RawBatch]:
        for raw in self.all_rows(piece):
            for condition in self.conditions:
                raw = condition.split(raw)[0]
            yield raw


@dataclass(frozen=True)
class _Passes:
    """The selected rows of one piece. Each loop over them reads the piece again."""

    row_filter: _RowFilter
    piece: Piece

    def __iter__(self) -> Iterator[RawBatch]:
        return self.row_filter.rows(self.piece)


def _set_aside(
    row_filter: _RowFilter,
    latest: _Latest | None,
    stretch: Stretch | None,
    attributes: Mapping[str, Attribute],
    piece: Piece,
) -> SetAside:
    rows, accounts = 0, Accounts()
    readers = {attribute_part(name): _reader(name, spec) for name, spec in attributes.items()}

    def note(reason: Reason, raw: RawBatch) -> None:
        if len(raw):
            parts = {part: reader.read(raw)[0] for part, reader in readers.items()}
            cells, indexes = cells_of(parts, len(raw))
            sizes = np.zeros(len(cells), np.int64)
            np.add.at(sizes, indexes, raw.sizes)
            for cell, size in zip(cells, sizes.tolist(), strict=True):
                accounts.note(reason, reason.kind, cell, size)

    for raw in row_filter.all_rows(piece):
        rows += int(raw.sizes.sum())
        for condition in row_filter.conditions:
            raw, others = condition.split(raw)
            note(Reason("left_out", condition.why_not), others)
    kept: Rows = _Passes(row_filter, piece)
    if latest:
        kept = LatestRows(kept, *latest)
        for raw in kept.superseded():
            note(Reason("superseded", f"the same {latest.subject} has a later row"), raw)
    if stretch:
        for raw in kept:
            for reason, rows_with_remark in stretch.remarks(raw):
                note(reason, rows_with_remark)
    return SetAside(rows, accounts)


def _groups(reader: GroupReader, rows: Rows) -> set[str]:
    occurring: set[str] = set()
    for raw in rows:
        groups, codes = to_codes(reader.read(raw)[0])
        present = set(np.delete(codes, [*raw.unread]).tolist())
        occurring.update(groups[code] or UNKNOWN for code in present)
    return occurring


@dataclass(frozen=True)
class Selection:
    """Some of a table's rows."""

    table: Table
    row_filter: _RowFilter
    latest: _Latest | None = None
    """Set if only each subject's latest row is kept."""
    stretch: Stretch | None = None
    """Set if, of those, only the rows that reached a stage of a funnel are kept."""

    def each(self, work: Callable[[Rows], _T], together: str | None = None) -> list[_T]:
        """Do some work on each piece, as `Table.each` does. It may read its rows many times."""
        row_filter, latest, stretch = self.row_filter, self.latest, self.stretch

        def on(piece: Piece) -> _T:
            rows: Rows = _Passes(row_filter, piece)
            if latest:
                rows = LatestRows(rows, *latest)
            return work(StretchRows(rows, stretch) if stretch else rows)

        if latest and together and self.table.is_spread:
            raise InputError("with a Spark frame, --per and --subject do not go together")
        return self.table.each(on, latest.subject if latest else together)

    @property
    def is_partial(self) -> bool:
        return bool(self.row_filter.conditions or self.latest or self.stretch)

    def groups(self, reader: GroupReader) -> dict[str, str]:
        """The groups that occur, by their folded names."""
        groups = set[str]().union(*self.each(partial(_groups, reader)))
        return {fold(group): group for group in sorted(groups, reverse=True)}

    def only(self, reader: GroupReader, groups: set[str], why_not: str) -> "Selection":
        conditions = [*self.row_filter.conditions, _Condition(reader, groups, why_not)]
        return replace(self, row_filter=replace(self.row_filter, conditions=conditions))

    def only_latest(self, subject: str, time: str | None) -> "Selection":
        return replace(self, latest=_Latest(subject, time))

    def set_aside(self, attributes: Mapping[str, Attribute]) -> SetAside:
        work = partial(_set_aside, self.row_filter, self.latest, self.stretch, attributes)
        in_file, accounts = 0, Accounts()
        for rows, of_piece in self.table.each(work, self.latest.subject if self.latest else None):
            in_file += rows
            accounts.add(of_piece)
        return SetAside(in_file, accounts)


def _spellings(plan: TablePlan) -> Spellings:
    """How the whole table writes dates and numbers. One piece may hold only ambiguous ones."""
    times = plan.time_columns
    numbers, options, codes = number_columns(plan), plan.options.file, missing_codes(plan)

    def learn(piece: Piece) -> Spellings:
        spellings = Spellings(piece, times, numbers, options, codes)
        for raw in piece.batches():
            spellings.see(raw)
        return spellings

    whole, *others = plan.table.each(learn)
    for of_piece in others:
        whole.add(of_piece)
    whole.settle()
    return whole


def select(plan: TablePlan) -> dict[str, Selection]:
    """The rows of each model, by its name. Without a column of models, that name is empty."""
    table, options = plan.table, plan.options
    chosen = everything = Selection(table, _RowFilter(_spellings(plan)))
    for name, spec in plan.filters.items():
        reader = _reader(name, spec)
        groups = everything.groups(reader)
        kept = {_folded_group(name, value, groups) for value in options.where[name]}
        values = " or ".join(map(spell, options.where[name]))
        chosen = chosen.only(reader, kept, f"--where keeps only the rows whose {name} is {values}")
    if plan.model_column is None:
        return {"": chosen}
    reader = _reader("model", Attribute(field=plan.model_column))
    models = chosen.groups(reader)
    if len(models) > _MOST_MODELS:
        raise InputError(f"column {plan.model_column} names more than 50 models; use --where")
    why_not = f"the row's {plan.model_column} is another"
    by_model = {
        name: chosen.only(reader, {fold(name)}, why_not) for name in sorted(models.values())
    }
    return by_model or {"": chosen}


def _folded_group(name: str, value: object, groups: Mapping[str, str]) -> str:
    """The group that a value of `--where` names."""
    # The version 1.0 is not the version 1, so the exact spelling is tried first.
    for spelling in (str(value), spell(value)):
        if fold(spelling) in groups:
            return fold(spelling)
    fix = suggest(str(value), sorted(groups.values()))
    raise InputError(f"no row has {name} {quote(value)}; {fix}")


def _reader(name: str, spec: Attribute) -> GroupReader:
    return GroupReader(name, Model.model_construct(attributes={name: spec}))
