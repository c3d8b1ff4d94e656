"""The rows that a draft is made from, and what `init` asks of the log that holds them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

from fairgauge.base.errors import InputError
from fairgauge.base.groups import spell
from fairgauge.base.limits import MAX_MODEL_CLASSES
from fairgauge.read.raw import RawBatch
from fairgauge.read.tables.header import loose
from fairgauge.read.values import binary_reader, is_nothing

SAMPLE_ROWS = 10_000
MOST_COMBINATIONS = 20_000
"""Where a tally stops, since a column with so many values names no models and no decisions."""

Row = dict[str, str | None]
"""A row's cells as text, with nested keys as dotted paths. An empty cell is None."""
Tally = Counter[tuple[str | None, ...]]
"""How many rows have each combination of some columns' values."""


class Log(Protocol):
    """A file, folder, table or query, as far as `init` reads it."""

    name: str
    """What messages call it. It holds no secret."""

    def head(self) -> list[Row]:
        """Its first rows."""

    def can_tally(self, column: str) -> bool: ...

    def tally(self, columns: Sequence[str]) -> Tally:
        """A count of all its rows by some columns, up to MOST_COMBINATIONS."""

    def rows_by(
        self, column: str | None, sizes: Mapping[str | None, int]
    ) -> dict[str | None, list[Row]]:
        """Up to SAMPLE_ROWS rows for each of some values of a column, whose `sizes` are known.

        Without a column, all rows have the value None.
        """

    def standardize(self, batch: RawBatch, numbers: Sequence[str]) -> RawBatch:
        """Some of its rows, with the columns of numbers as they would be read."""


@dataclass
class Sample:
    """Some rows of one model."""

    rows: list[Row]
    tallied: Mapping[str, set[str]] = field(default_factory=dict)
    """For a few columns, the values of all the model's rows, so that a rare one is not missed."""
    of_all_models: Mapping[str, set[str]] = field(default_factory=dict)
    """For the same columns, the values of the whole log."""

    @cached_property
    def values(self) -> dict[str, set[str]]:
        """The distinct values of each column, in the columns' order."""
        cells: dict[str, set[str | None]] = {}
        for row in self.rows:
            for name, cell in row.items():
                cells.setdefault(name, set()).add(cell)
        return {
            name: {spell(cell) for cell in (*distinct, *self.tallied.get(name, ())) if cell}
            for name, distinct in cells.items()
        }

    def with_few_values(self, columns: Iterable[str]) -> list[str]:
        """Those of some columns that could hold decisions or labels, in whatever letter case."""
        return [
            name
            for name in columns
            if len({value.casefold() for value in self.values[name]}) <= MAX_MODEL_CLASSES
        ]

    @property
    def filled(self) -> list[str]:
        """The columns that hold anything."""
        return [name for name, values in self.values.items() if values]

    def share_filled(self, column: str, rows: Sequence[Row] | None = None) -> float:
        rows = self.rows if rows is None else rows
        return sum(row.get(column) is not None for row in rows) / max(len(rows), 1)

    def is_unique(self, columns: Sequence[str]) -> bool:
        """Whether nearly every row has its own values there. A log may repeat a few rows."""
        keys = {tuple(map(row.get, columns)) for row in self.rows}
        return len(keys) >= 0.95 * len(self.rows)


def cell_text(value: object) -> str | None:
    if is_nothing(value):
        return None
    return spell(value) if isinstance(value, bool) else str(value).strip()


def flatten(record: Mapping[str, object], prefix: str = "") -> Row:
    """A record as a row. Lists are left out."""
    row: Row = {}
    for key, value in record.items():
        if value is None:
            row[f"{prefix}{key}"] = None
        elif isinstance(value, dict):
            row |= flatten(value, f"{prefix}{key}.")
        elif not isinstance(value, list):
            row[f"{prefix}{key}"] = cell_text(value)
    return row


def rows_of(batch: RawBatch) -> list[Row]:
    return [flatten(record) for record in batch.records() if isinstance(record, dict)]


def short_name(column: str) -> str:
    """A column's last key as the patterns spell it: `out.createdAt` is created_at."""
    return loose(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", column.rpartition(".")[2]))


def matching(columns: Iterable[str], *patterns: str) -> list[str]:
    """The columns whose names match, in the order of the patterns."""
    names = {column: short_name(column) for column in columns}

    def matches() -> Iterator[str]:
        for pattern in patterns:
            yield from (column for column, name in names.items() if re.fullmatch(pattern, name))

    return [*dict.fromkeys(matches())]


def take(unused: list[str], *patterns: str) -> str | None:
    """Take out of the unused columns the first one that the earliest possible pattern matches."""
    for column in matching(unused, *patterns):
        unused.remove(column)
        return column
    return None


def is_binary(values: Iterable[str]) -> bool:
    """Whether all are a plain yes or no, such as 1 or false."""
    try:
        return None not in map(binary_reader("", None), values)
    except InputError:
        return False


def are_numbers(values: set[str]) -> bool:
    """Whether nearly all are numbers, since a column of numbers may have a few bad cells."""
    numbers = sum(bool(re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?%?", value)) for value in values)
    return numbers > 0.8 * len(values) and not is_binary(values)
