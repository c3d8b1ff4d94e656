"""Copies a whole store, from either back end to either."""

import re
from itertools import islice

from fairgauge.base.errors import InputError
from fairgauge.store.backends.database import Database
from fairgauge.store.backends.migrations import MIGRATIONS

_ROWS_AT_ONCE = 5_000


def copy_store(source: Database, target: Database) -> int:
    """Copy one consistent view in one transaction, and return the number of rows."""
    tables = re.findall(r"CREATE TABLE (\w+)", "".join(MIGRATIONS))
    tables = [table for table in tables if table not in ("leader", "replicas")]
    copied = 0
    with source.read() as reading, target.write("rows") as writing:
        if any(writing.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchone() for table in tables):
            raise InputError(f"{target.backend.name}: is not empty; nothing is ever overwritten")
        for table in tables:
            rows = reading.stream(f"SELECT * FROM {table}")
            while piece := list(islice(rows, _ROWS_AT_ONCE)):
                placeholders = ", ".join("?" * len(piece[0]))
                writing.executemany(f"INSERT INTO {table} VALUES ({placeholders})", piece)
                copied += len(piece)
        target.backend.after_copy(writing)
    return copied
