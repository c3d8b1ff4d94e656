"""A first pass over a table, so that what would be misread is refused before it is counted."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np

from fairgauge.base.arrays import first_rows
from fairgauge.base.errors import InputError
from fairgauge.read.columns import Column, as_column, distinct, holds_only_numbers, matches, take
from fairgauge.read.raw import RawBatch
from fairgauge.read.spelling import Dates, Numbers, Rewrite
from fairgauge.read.tables.table import FileOptions

_VALUES_KEPT = 1000


class Piece(Protocol):
    """Some of a table's rows, or all, which can be read any number of times."""

    path: Path
    delimiter: str | None

    def batches(self) -> Iterator[RawBatch]: ...


class Spellings:
    """Learns how some columns write dates and numbers, and then writes them the standard way."""

    def __init__(
        self, table: Piece, times: Collection[str], numbers: Collection[str], options: FileOptions
    ) -> None:
        dates = Dates(options.date_format)  # One file writes all its dates one way.
        self._columns: dict[str, Dates | Numbers] = dict.fromkeys(times, dates)
        self._columns |= {name: Numbers(options.decimal, table.delimiter) for name in numbers}
        self._path = table.path
        self._rewrites: dict[str, Rewrite] = {}

    def see(self, batch: RawBatch) -> None:
        for name, spelling in self._columns.items():
            if name in batch.columns and not holds_only_numbers(column := batch[name]):
                rows = np.flatnonzero(~matches(column, spelling.standard))
                for value, index in _present(take(column, rows)):
                    if type(value) is str:
                        spelling.see(value, partial(_where, name, batch, rows[index]))

    def settle(self) -> None:
        try:
            rewrites = {name: spelling.settle() for name, spelling in self._columns.items()}
        except InputError as error:
            raise InputError(f"{self._path}: {error}") from None
        self._rewrites = {n: own for n, own in rewrites.items() if self._columns[n].needs_rewriting}

    def standardize(self, batch: RawBatch) -> RawBatch:
        columns = dict(batch.columns)
        for name in self._rewrites.keys() & columns.keys():
            values, codes = distinct(columns[name])
            values = [self._rewrites[name](v) if type(v) is str else v for v in values]
            columns[name] = take(as_column(values), codes)
        return replace(batch, columns=columns)


def _where(column: str, batch: RawBatch, row: int) -> str:
    return f"column {column}, {batch.line(row)}"


def _present(column: Column) -> list[tuple[object, int]]:
    """The values that some row holds, each with the first such row."""
    values, codes = distinct(column)
    return [(values[codes[row]], row) for row in first_rows(codes, len(values)).tolist()]


def gather_values(found: set[object], column: Column) -> None:
    """Add a column's single values, until there are enough to show how it is coded."""
    if len(found) < _VALUES_KEPT:
        values = [value for value, _ in _present(column)[:_VALUES_KEPT]]
        found.update(value for value in values if not isinstance(value, dict | list | set | tuple))
