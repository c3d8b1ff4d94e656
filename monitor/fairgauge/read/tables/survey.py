"""A first pass over a table, so that what would be misread is refused before it is counted."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np

from fairgauge.base.arrays import first_rows
from fairgauge.base.errors import InputError
from fairgauge.read.columns import (
    Column,
    as_column,
    distinct,
    holds_only_numbers,
    matches,
    standard_numbers,
    take,
)
from fairgauge.read.missing import as_number, emptied, rows_with_codes, without_codes
from fairgauge.read.raw import RawBatch
from fairgauge.read.spelling import DateSpelling, NumberSpelling, Rewrite
from fairgauge.read.tables.named_file import TableName
from fairgauge.read.tables.table import FileOptions

_VALUES_KEPT = 1000
_FIRST_ROWS = 200
"""These mostly show which mark is decimal, after which plain numbers need no look in Python."""
_SPELT = (str, int, float)


class Piece(Protocol):
    """Some of a table's rows, or all, which can be read any number of times."""

    delimiter: str | None

    @property
    def path(self) -> TableName: ...

    def batches(self) -> Iterator[RawBatch]: ...


class Spellings:
    """Learns how some columns write dates and numbers, and then writes them the standard way."""

    def __init__(
        self,
        table: Piece,
        times: Collection[str],
        numbers: Collection[str],
        options: FileOptions,
        missing: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        """`missing` has some columns' codes for "there is none". Their cells are made empty."""
        dates = DateSpelling(options.date_format)  # One file writes all its dates one way.
        self._columns: dict[str, DateSpelling | NumberSpelling] = dict.fromkeys(times, dates)
        self._columns |= {
            name: NumberSpelling(options.decimal, table.delimiter) for name in numbers
        }
        self._path, self._missing = table.path, missing or {}
        self._rewrites: dict[str, Rewrite] = {}
        self._has_begun = False

    def see(self, batch: RawBatch) -> None:
        if not self._has_begun and len(batch):
            self._has_begun = True
            if not (is_early := batch.positions < batch.positions[0] + _FIRST_ROWS).all():
                self.see(batch.take(np.flatnonzero(is_early)))
        for name, spelling in self._columns.items():
            if name in batch.columns:
                column = without_codes(batch[name], self._missing.get(name, ()))
                _show(spelling, column, partial(_where, name, batch))

    def add(self, other: "Spellings") -> None:
        """Learn what another has seen of the same columns, in later rows of the table."""
        for name, spelling in self._columns.items():
            spelling.add(other._columns[name])  # type: ignore[arg-type]

    def rewrites(self, names: Collection[str]) -> bool:
        """Whether it has settled that any of these columns is not written the standard way."""
        return not self._rewrites.keys().isdisjoint(names)

    def settle(self) -> None:
        try:
            rewrites = {name: spelling.settle() for name, spelling in self._columns.items()}
        except InputError as error:
            raise InputError(f"{self._path}: {error}") from None
        self._rewrites = {
            name: rewrite
            for name, rewrite in rewrites.items()
            if self._columns[name].needs_rewriting
        }

    def standardize(self, batch: RawBatch) -> RawBatch:
        columns = dict(batch.columns)
        for name in self._rewrites.keys() & columns.keys():
            values, codes = distinct(columns[name])
            values = [self._rewrites[name](v) if type(v) in _SPELT else v for v in values]
            columns[name] = take(as_column(values), codes)
        for name in self._missing.keys() & columns.keys():
            is_code = rows_with_codes(batch[name], self._missing[name])
            if name in self._rewrites:
                is_code |= rows_with_codes(columns[name], self._missing[name])
            if is_code.any():
                columns[codes_column(name)] = emptied(columns[name], ~is_code)
                columns[name] = emptied(columns[name], is_code)
        return replace(batch, columns=columns)


def codes_column(name: str) -> str:
    """The column in which `Spellings` keeps the codes that it took out of another."""
    return f"(codes of {name})"


def _show(
    spelling: DateSpelling | NumberSpelling, column: Column, where: Callable[[int], str]
) -> None:
    """Show a spelling a column: its plain numbers at once, and each other text by itself."""
    if holds_only_numbers(column):
        spelling.see_numbers(standard_numbers(column), where)
        return
    is_standard = matches(column, spelling.standard)
    numbers = np.where(is_standard, standard_numbers(column), np.nan)
    others = np.flatnonzero(~is_standard)
    for value, index in _present(take(column, others)):
        if type(value) is str:
            spelling.see(value, partial(where, others.item(index)))
        elif type(value) in _SPELT:
            numbers[others[index]] = as_number(value)
    spelling.see_numbers(numbers, where)


def _where(column: str, batch: RawBatch, row: int) -> str:
    return f"column {column}, {batch.line(row)}"


def _present(column: Column) -> list[tuple[object, int]]:
    """The values that some row holds, each with the first such row."""
    values, codes = distinct(column)
    return [(values[codes[row]], row) for row in first_rows(codes, len(values)).tolist()]


def gather_values(gathered: set[object], column: Column) -> None:
    """Add a column's single values, until there are enough to show how it is coded."""
    if len(gathered) < _VALUES_KEPT:
        values = [value for value, _ in _present(column)[:_VALUES_KEPT]]
        gathered.update(
            value for value in values if not isinstance(value, dict | list | set | tuple)
        )
