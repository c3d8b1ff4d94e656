"""A table or a query, as `init` reads it: the database counts, and only samples are fetched."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from fairgauge.base.errors import InputError
from fairgauge.read.columns import as_list
from fairgauge.read.raw import RawBatch
from fairgauge.read.sql.cells import opened_json, plain_column
from fairgauge.read.sql.database import SqlDatabase
from fairgauge.read.sql.relation import Relation
from fairgauge.workspace.drafting.sample import (
    MOST_COMBINATIONS,
    SAMPLE_ROWS,
    Row,
    Tally,
    cell_text,
    flatten,
)

_HAVE_INDEXES = ("postgresql", "mysql", "mariadb", "sqlite")
_SORTED_UP_TO = 2_000_000
"""Without an index, sorting reads every row once for each model."""


class SqlLog:
    """The `Log` of a table or a query. It is scanned once, and once more for its small models."""

    def __init__(
        self, url: str, table: str | None, query: str | None, folder: Path | None = None
    ) -> None:
        self.database = SqlDatabase(url, folder)
        self.name, self._is_table = table or "the query", table is not None
        with self.database.connect() as session:
            self._relation = Relation(session, table, query)
        self.columns = self._relation.columns
        self.newest_by: str | None = None
        """A column whose highest values are the rows that a sample should prefer."""
        self._size = 0
        self._stored: dict[tuple[str, str | None], list[Any]] = {}
        """For a column and a tallied text, the values that the database has for it."""

    def head(self) -> list[Row]:
        if not (rows := self._rows(self._all_columns().limit(SAMPLE_ROWS))):
            raise InputError(f"{self.name} has no rows to draft from")
        return rows

    def can_tally(self, column: str) -> bool:
        return column in self.columns  # Not a key inside a column of JSON.

    def tally(self, columns: Sequence[str]) -> Tally:
        grouped = [*map(self._relation.column, columns)]
        statement = self._relation.select(*grouped, sa.func.count()).group_by(*grouped)
        tally: Tally = Counter()
        for *values, size in self._fetch(statement.limit(MOST_COMBINATIONS + 1)):
            texts = tuple(map(cell_text, as_list(plain_column(values)) if values else ()))
            tally[texts] += size
            for column, text, value in zip(columns, texts, values, strict=True):
                if value not in (stored := self._stored.setdefault((column, text), [])):
                    stored.append(value)
        self._size = tally.total()
        return tally

    def rows_by(
        self, column: str | None, sizes: Mapping[str | None, int]
    ) -> dict[str | None, list[Row]]:
        if column is None:
            return {None: self._rows(self._newest(self._all_columns()))}
        small = [name for name in sizes if sizes[name] <= SAMPLE_ROWS]
        statements = [self._newest(self._of(column, [n])) for n in sizes if n not in small]
        if small:
            statements.append(self._of(column, small).limit(SAMPLE_ROWS * len(small)))
        rows: dict[str | None, list[Row]] = {name: [] for name in sizes}
        for statement in statements:
            for row in self._rows(statement):
                rows.setdefault(row[column], []).append(row)
        return rows

    def standardize(self, batch: RawBatch, numbers: Sequence[str]) -> RawBatch:
        return batch

    @cached_property
    def indexed(self) -> set[str] | None:
        """The columns that an index starts with. None for a query, a view or a warehouse."""
        if not self._is_table or self.database.dialect.name not in _HAVE_INDEXES:
            return None
        with suppress(InputError), self.database.connect() as session:
            return session.indexed_columns(self._relation.name_parts)
        return None

    def count_matches(
        self, column: str, values: Sequence[str], by: str | None
    ) -> Counter[str | None]:
        """How many rows have one of some values in a column, by the value of another."""
        grouped = [self._relation.column(by)] if by else []
        matches = sa.cast(self._relation.column(column), sa.String).in_(values)
        statement = self._relation.select(sa.func.count(), *grouped).where(matches)
        rows = self._fetch(statement.group_by(*grouped))
        return Counter({cell_text(row[1]) if by else None: row[0] for row in rows})

    def _all_columns(self) -> sa.Select[Any]:
        return self._relation.select(*map(self._relation.column, self.columns))

    def _of(self, column: str, names: Sequence[str | None]) -> sa.Select[Any]:
        # Left without a type, a value fits a column of any: text, an enum or a UUID.
        values = (value for name in names for value in self._stored[column, name])
        bound = [sa.bindparam(None, value, type_=sa.types.NullType()) for value in values]
        return self._all_columns().where(self._relation.column(column).in_(bound))

    def _newest(self, statement: sa.Select[Any]) -> sa.Select[Any]:
        by = self.newest_by
        if by and (self._size <= _SORTED_UP_TO or by in (self.indexed or ())):
            statement = statement.order_by(self._relation.column(by).desc())
        return statement.limit(SAMPLE_ROWS)

    def _fetch(self, statement: sa.Select[Any]) -> Sequence[Sequence[Any]]:
        with self.database.connect() as session:
            return session.rows(statement)

    def _rows(self, statement: sa.Select[Any]) -> list[Row]:
        columns = zip(*self._fetch(statement), strict=True)
        plain = [[*map(opened_json, as_list(plain_column([*column])))] for column in columns]
        return [
            flatten(dict(zip(self.columns, row, strict=True))) for row in zip(*plain, strict=True)
        ]
