"""The statements that a poller sends: the rows and counts in ranges of the cursor.

Every value is a bound parameter. A range ends at a cursor and never between two rows that share
one, so neither ties nor null or repeated ids can fall between two pages.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.types import UserDefinedType

from fairgauge.read.columns import Column
from fairgauge.read.sql.cells import columns_of, joined
from fairgauge.read.sql.database import Session
from fairgauge.sources.sql.cursors import Bound
from fairgauge.sources.sql.shape import Shape

ROWS_IN_A_FETCH = 10_000
"""As Python's objects, rows take ten times the memory."""
_FETCHES_AT_ONCE = 7
"""They commit together, since each commit rewrites much of the index of ids."""
_IDS_AT_ONCE = 900
"""SQLite and Oracle allow little more than this in one list."""


class Range(NamedTuple):
    """The rows whose cursor is above `after` and not above `until`. None is no limit."""

    after: Bound | None = None
    until: Bound | None = None


class Exactly(NamedTuple):
    """The rows that have one cursor, or that have none."""

    cursor: Bound | None


Selection = Range | Exactly
NULL_CURSORS = Exactly(None)


class _AsGiven(UserDefinedType[Any]):
    """The type of a value that goes back to the driver as it came, with no cast."""

    cache_ok = True


def _parameter(value: Any) -> sa.BindParameter[Any]:
    return sa.bindparam(None, value, type_=_AsGiven())


class Ranges:
    """One table's rows by their cursor, over one connection."""

    def __init__(self, session: Session, shape: Shape) -> None:
        self._session, self._shape, self._select = session, shape, shape.relation.select
        self._cursor = shape.relation.column(shape.cursor)

    def _where(self, rows: Selection) -> list[sa.ColumnElement[bool]]:
        cursor = self._cursor
        if isinstance(rows, Exactly):
            return [cursor.is_(None) if rows.cursor is None else cursor == _parameter(rows.cursor)]
        conditions = [
            cursor.is_not(None) if rows.after is None else cursor > _parameter(rows.after)
        ]
        if rows.until is not None:
            conditions.append(cursor <= _parameter(rows.until))
        return conditions

    def nth_cursor(self, rows: Range, skipped: int, from_the_top: bool = False) -> Bound | None:
        """The cursor that comes after some of a range's rows, or None if it has no more."""
        order = self._cursor.desc() if from_the_top else self._cursor
        statement = self._select(self._cursor).where(*self._where(rows)).order_by(order)
        found = self._session.rows(statement.limit(1).offset(skipped))
        return found[0][0] if found else None

    def count(self, rows: Selection) -> int:
        statement = self._select(sa.func.count()).where(*self._where(rows))
        return int(self._session.rows(statement)[0][0])

    def counts(self, edges: Sequence[Bound]) -> list[int]:
        """How many rows lie up to each of some rising edges and above the one before. One scan."""

        def index_among(first: int, last: int) -> sa.ColumnElement[Any]:
            if first == last:
                return sa.literal_column(str(first))
            middle = (first + last) // 2
            is_low = self._cursor <= _parameter(edges[middle])
            return sa.case(
                (is_low, index_among(first, middle)), else_=index_among(middle + 1, last)
            )

        indexes = self._select(index_among(0, len(edges) - 1).label("range_index"))
        index = indexes.where(*self._where(Range(None, edges[-1]))).subquery("ranges").c.range_index
        counts = dict(
            map(tuple, self._session.rows(sa.select(index, sa.func.count()).group_by(index)))
        )
        return [int(counts.get(n, 0)) for n in range(len(edges))]

    def fetch(self, rows: Selection) -> Iterator[dict[str, Column]]:
        """Some rows' columns, by cursor and id, from one statement."""
        order = dict.fromkeys([self._shape.cursor, *self._shape.ids])
        statement = self._of_all_columns().where(*self._where(rows))
        return self._pieces(statement.order_by(*map(self._shape.relation.column, order)))

    def fetch_by_id(self, column: str, ids: Sequence[Any]) -> Iterator[dict[str, Column]]:
        """The rows that have any of some values in a column."""
        for first in range(0, len(ids), _IDS_AT_ONCE):
            values = map(_parameter, ids[first : first + _IDS_AT_ONCE])
            is_listed = self._shape.relation.column(column).in_([*values])
            yield from self._pieces(self._of_all_columns().where(is_listed))

    @property
    def _selected(self) -> list[str]:
        return [*dict.fromkeys(self._shape.columns.values())]

    def _of_all_columns(self) -> sa.Select[Any]:
        return self._select(*map(self._shape.relation.column, self._selected))

    def _pieces(self, statement: sa.Select[Any]) -> Iterator[dict[str, Column]]:
        indexes = {name: self._selected.index(c) for name, c in self._shape.columns.items()}
        fetches = self._session.stream(statement, ROWS_IN_A_FETCH)
        while pieces := [columns_of(rows, indexes) for rows in islice(fetches, _FETCHES_AT_ONCE)]:
            yield joined(pieces)
