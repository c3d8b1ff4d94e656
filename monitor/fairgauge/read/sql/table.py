"""All the rows of a table or a query, read once from start to end."""

from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from fairgauge.read.raw import RawBatch, top_names
from fairgauge.read.sql.cells import as_times, columns_of, raw_batch
from fairgauge.read.sql.database import SqlDatabase
from fairgauge.read.sql.relation import Relation
from fairgauge.read.tables.header import match_columns

ROWS_AT_ONCE = 25_000


class SqlTable:
    """A table or a query. Making one asks the database for its columns, and for no row."""

    def __init__(
        self, url: str, table: str | None, query: str | None, folder: Path | None = None
    ) -> None:
        """A SQLite file's relative path starts at `folder`, or else at the working directory."""
        self.database = SqlDatabase(url, folder)
        self.name = table or "the query"
        with self.database.connect() as session:
            self._relation = Relation(session, table, query)
        self.columns = self._relation.columns

    def batches(self, paths: Collection[str], limit: int | None = None) -> Iterator[RawBatch]:
        """The rows at some paths, whose names match as a file's do, from one statement.

        Each call asks the database again, and holds its transaction until the last batch is taken.
        """
        relation, done = self._relation, 0
        found = match_columns(Path(self.name), self.columns, top_names(paths))
        selected = sorted(set(found.values())) or [0]
        statement = relation.select(*(relation.column(self.columns[n]) for n in selected))
        indexes = {name: selected.index(index) for name, index in found.items()}
        times = [name for name, n in found.items() if relation.holds_times(self.columns[n])]
        with self.database.connect() as session:
            for rows in session.stream(statement.limit(limit), ROWS_AT_ONCE):
                columns = columns_of(rows, indexes)
                columns |= {name: as_times(columns[name]) for name in times}
                yield raw_batch(columns, np.arange(len(rows)) + done + 1, paths)
                done += len(rows)
