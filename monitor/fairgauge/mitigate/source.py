"""A file or a data frame as pandas columns. The common reader does the reading."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import pandas as pd

from fairgauge.base.errors import InputError
from fairgauge.read.tables.column_names import ColumnNames
from fairgauge.read.tables.header import match_columns
from fairgauge.read.tables.opening import open_data
from fairgauge.read.tables.table import FileOptions, Table

_ROWS_AT_ONCE = 50_000


def read_frames(table: Table) -> Iterator[tuple[pd.DataFrame, dict[int, object]]]:
    """Some rows at a time, indexed by their lines, and what stood on the unreadable lines."""
    rows = table.rows()
    while numbered := list(islice(rows, _ROWS_AT_ONCE)):
        read = [(line, row) for line, row in numbered if isinstance(row, dict)]
        frame = pd.DataFrame([row for _, row in read], [line for line, _ in read], dtype=object)
        yield frame, {line: row for line, row in numbered if not isinstance(row, dict)}


class WholeTable:
    """Every column, indexed by line, with objects in it spread over dotted names."""

    def __init__(self, data: Any, wanted: Sequence[str], options: FileOptions) -> None:
        with open_data(data) as opened:
            self._read(opened, wanted, options)

    def _read(self, data: Any, wanted: Sequence[str], options: FileOptions) -> None:
        table = Table(data, wanted, options, wanted)
        self.path, self.delimiter, self.unread = table.path, table.delimiter, Counter[str]()
        if isinstance(data, pd.DataFrame):
            parts = [data.set_axis(table.columns, axis=1).set_axis(range(1, len(data) + 1))]
        else:
            names = [name.strip() for name in table.columns if name.strip()]
            parts, examples = [], dict[str, str]()
            for part, unread in read_frames(Table(data, names, options, names[-1:])):
                parts.append(part)
                for line, row in unread.items():
                    why = str(row) if isinstance(row, InputError) else "not a JSON object"
                    kind = "".join(filter(str.isalpha, why))
                    self.unread[examples.setdefault(kind, f"{why}, as on line {line}")] += 1
        if not any(map(len, parts)):
            why = next((f"every row was rejected: {why}" for why in self.unread), "")
            raise InputError(f"{self.path}: {why or 'there are no rows'}")
        frame = pd.concat(parts)
        match_columns(self.path, list(frame), list(frame))  # Refuses repeats.
        self.columns = {column.name: column for column in _spread(frame)}

    def find(self, name: str) -> str | None:
        """The table's own name for a column, or None if it has no such column."""
        names = list(self.columns)
        return next((names[n] for n in match_columns(self.path, names, [name]).values()), None)

    def require(self, *candidates: str) -> str:
        """The table's own name for the first of some columns that it has."""
        for candidate in candidates:
            if name := self.find(candidate):
                return name
        raise ColumnNames(self.columns, self.path).refusal(candidates[0])


def _spread(frame: pd.DataFrame) -> Iterator[pd.Series]:
    for name, column in frame.items():
        if column.dtype == object and isinstance(next(iter(column.dropna()), None), dict):
            inner = [cell if isinstance(cell, dict) else {} for cell in column]
            yield from _spread(
                pd.DataFrame(inner, frame.index, dtype=object).add_prefix(f"{name}.")
            )
        else:
            yield column
