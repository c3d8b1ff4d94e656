"""The frozen stores of each released format."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

from fairgauge.store.backends.copying import copy_store
from fairgauge.store.backends.migrations import MIGRATIONS
from fairgauge.store.store import open_database

FORMATS = sorted((Path(__file__).parents[1] / "formats").glob("*/store.sql"))


def contents(connection, tables):
    return {
        table: sorted(connection.execute(f"SELECT * FROM {table}"), key=repr) for table in tables
    }


def restore(project, version):
    """Puts a sample in the project's store as its release did, and gives its rows."""
    path = project.folder / "fairgauge.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(FORMATS[version - 1].read_text())
        rows = contents(
            connection, re.findall(r"CREATE TABLE (\w+)", "".join(MIGRATIONS[:version]))
        )
    if project.store_url.startswith("postgres"):
        released = MIGRATIONS[:]
        del MIGRATIONS[version:]
        try:
            with (
                closing(open_database(path)) as old,
                closing(open_database(project.store_url, only_to_copy=True)) as new,
            ):
                copy_store(old, new)
        finally:
            MIGRATIONS[:] = released
        path.unlink()
    return rows
