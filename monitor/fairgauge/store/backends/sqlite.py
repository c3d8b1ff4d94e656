"""The SQLite back end: one file, for one service."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairgauge.base.arrays import Ints
from fairgauge.base.errors import InputError
from fairgauge.store.backends.database import Connection, Dialect, Scope
from fairgauge.store.backends.memory import Commit, CommitTrail, Memory

_APPLICATION_ID = 0x66676175  # "fgau"
_BUSY_SECONDS = 30
_ROWS_AT_ONCE = 512  # Longer statements are no quicker.
_MANY_ROWS = 4096  # They are worth compiling statements of their own.
_STATEMENTS_KEPT = 256
_WRITER_SETTINGS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "cache_size = -40960",  # KiB
    # Ids arrive in random order, so a batch dirties many pages. A long log folds repeated writes.
    "wal_autocheckpoint = 32000",
    "temp_store = MEMORY",
    "secure_delete = ON",
)


class _SqliteDialect:
    """SQLite's `Dialect`."""

    greatest, position = "max", "instr"
    now = "(julianday('now') - 2440587.5) * 86400"
    types = {"integer": "INTEGER", "real": "REAL", "text": "TEXT", "clustered": "WITHOUT ROWID"}
    types |= {"key": "INTEGER PRIMARY KEY", "rising_key": "INTEGER PRIMARY KEY AUTOINCREMENT"}
    types |= {"bytes": "BLOB", "side_by_side": "SELECT 1"}

    def values(self, parameter: str, kind: str) -> str:
        return f"SELECT value FROM json_each({parameter})"

    def looked_up(self, column: str, parameter: str) -> str:
        return f"{column} IN ({self.values(parameter, 'i')})"

    def as_json(self, columns: Iterable[str]) -> str:
        return f"json_group_array(json_array({', '.join(columns)}))"

    def as_json_list(self, column: str) -> str:
        return f"json_group_array({column})"

    def as_list(self, column: str) -> str:
        return f"group_concat({column})"

    def as_numbers(self, columns: Sequence[str]) -> str:
        pattern = " ".join("%d" for _ in columns)
        return f"group_concat(printf('{pattern}', {', '.join(columns)}), ' ')"


@lru_cache(_STATEMENTS_KEPT)
def _insertion(into: str, row: str, count: int, conflict: str) -> str:
    """The statement that inserts `count` rows. `row` has a character for each column's value."""
    # Any failure undoes the whole transaction, and OR FAIL spares a journal for the statement.
    rows = ", ".join([f"({', '.join(row)})"] * count)
    return f"INSERT OR FAIL INTO {into} VALUES {rows} {conflict}"


def _pieces(rows: int) -> Iterator[tuple[int, int]]:
    """The first row and the number of rows of each statement that it takes to insert so many."""
    done = 0
    while left := rows - done:
        # Powers of two make few sizes, so each statement is compiled once.
        count = min(_ROWS_AT_ONCE, 1 << (left.bit_length() - 1))
        yield done, count
        done += count


class _SqliteConnection(sqlite3.Connection):
    """The `Connection` to SQLite."""

    sql: Dialect = _SqliteDialect()
    scope: Scope = "read"
    last_commit: Commit | None = None

    def insert(
        self, into: str, kinds: str, rows: Iterable[Sequence[Any]], conflict: str = ""
    ) -> None:
        width, values = len(kinds), list(chain.from_iterable(rows))
        for first, count in _pieces(len(values) // width):
            statement = _insertion(into, "?" * width, count, conflict)
            self.execute(statement, values[first * width : (first + count) * width])

    def insert_matrix(self, into: str, kinds: str, rows: NDArray[Any], conflict: str = "") -> None:
        row = "?" * len(kinds)
        if len(rows) >= _MANY_ROWS and rows.dtype != object:
            # Many columns of sums hold only zeros, and passing values is half of the work.
            is_filled = rows.any(axis=0)
            row, rows = "".join(np.where(is_filled, "?", "0")), rows.compress(is_filled, axis=1)
        for first, count in _pieces(len(rows)):
            values = rows[first : first + count].ravel().tolist()
            self.execute(_insertion(into, row, count, conflict), values)

    def lock_keys(self, keys: Sequence[int]) -> None:
        """Do nothing: the one writer holds every lock."""

    def lock_sums(self) -> None:
        """Do nothing: the one writer holds every lock."""

    def at_commit(self) -> AbstractContextManager[None]:
        return nullcontext()

    def new_numbers(self, count: int) -> Ints:
        (last,) = self.execute("SELECT coalesce(max(number), 0) FROM decisions").fetchone()
        return np.arange(last + 1, last + 1 + count)

    def stream(self, query: str) -> Iterator[Sequence[Any]]:
        return self.execute(query)


class Sqlite:
    """The `Backend` for a SQLite file."""

    shared, sql = False, _SqliteConnection.sql
    errors: tuple[type[Exception], ...] = (sqlite3.DatabaseError,)

    def __init__(self, path: Path) -> None:
        self.name, self.trail = str(path), CommitTrail()
        path.parent.mkdir(parents=True, exist_ok=True)

    def connect(self, scope: Scope) -> Connection:
        return _SqliteConnection(
            self.name,
            timeout=_BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=_STATEMENTS_KEPT,
        )

    def prepare_writer(self, connection: Connection) -> None:
        for setting in _WRITER_SETTINGS:
            connection.execute(f"PRAGMA {setting}")

    def begin(self, connection: Connection, scope: Scope) -> None:
        connection.scope = scope
        connection.execute("BEGIN" if scope == "read" else "BEGIN IMMEDIATE")

    def recall(self, connection: Connection) -> Memory:
        """A file loses no commit while it is open."""
        return self.trail.memory

    def follow_primary(self) -> None:
        """A file stays where it is."""

    def check_encoding(self, connection: Connection) -> None:
        """Every encoding of SQLite's holds every text."""

    def version(self, connection: Connection) -> int:
        application, version, tables = connection.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if tables and application != _APPLICATION_ID:
            raise InputError(f"{self.name}: this is another program's database; name a new file")
        return int(version)

    def set_version(self, connection: Connection, version: int) -> None:
        connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {version}")

    def after_copy(self, connection: Connection) -> None:
        """SQLite goes on from the largest id by itself."""
