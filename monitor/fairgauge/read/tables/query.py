"""A database's table or query, as the data of a `Table`."""

import hashlib
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from fairgauge.read.raw import RawBatch

if TYPE_CHECKING:
    from fairgauge.read.sql.table import SqlTable


class Query:
    """A table or a query that the user named. Making one connects, and asks for its columns."""

    def __init__(self, url: str, table: str | None, query: str | None) -> None:
        from fairgauge.read.sql.table import SqlTable

        self.rows = SqlTable(url, table, query)
        self._shown = f"table {table}" if table else "the query"
        # A query's text may hold a person's values or a secret, so only its hash is kept.
        words = " ".join((query or "").rstrip("; \t\r\n").split())
        digest = hashlib.sha256(words.encode(errors="replace")).hexdigest()
        self.name = table or f"query {digest[:8]}"
        """What the store and reports call it."""

    def __str__(self) -> str:
        return self._shown


class QueryColumns:
    """The `TableSource` for some of a query's columns. Each pass asks the database again."""

    def __init__(self, query: Query, paths: Collection[str]) -> None:
        self._rows: SqlTable = query.rows
        self._paths, self.columns, self.done = paths, [*query.rows.columns], 0.0

    def batches(self) -> Iterator[RawBatch]:
        return self._rows.batches(self._paths)
