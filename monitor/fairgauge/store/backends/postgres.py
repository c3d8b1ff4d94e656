"""The PostgreSQL back end, for several replicas. The tables go in the connection's schema."""

import threading
from typing import Any, cast
from weakref import WeakSet

import psycopg
from psycopg.conninfo import conninfo_to_dict

from fairgauge.base.errors import InputError, StoreError
from fairgauge.base.times import format_time
from fairgauge.store.backends.database import Connection, Scope
from fairgauge.store.backends.memory import Commit, CommitTrail, Memory
from fairgauge.store.backends.postgres_connection import (
    IS_READ_ONLY,
    NEWEST_COMMIT,
    SERVER,
    PostgresConnection,
)

_CLIENT_DEFAULTS = {
    "application_name": "fairgauge",
    "connect_timeout": 5,
    "keepalives_idle": 15,
    "tcp_user_timeout": 30_000,
}
# These belong to the database and not to the store, so a copy leaves them behind.
_BACKEND_TABLES = """
    CREATE TABLE IF NOT EXISTS fairgauge_format (version BIGINT NOT NULL);
    CREATE TABLE IF NOT EXISTS fairgauge_commits (
        number BIGINT PRIMARY KEY, token BIGINT NOT NULL, at FLOAT8 NOT NULL, server FLOAT8 NOT NULL
    )"""
_IDS_TOLD_OUTSIDE, _IDS_SKIPPED = ("alerts", "repairs"), 10_000
_WITHOUT_REPLICA_IDENTITY = """
    SELECT oid::regclass::text FROM pg_class
    WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema())
    AND relkind = 'r' AND relreplident = 'd'
    AND NOT EXISTS (SELECT 1 FROM pg_index WHERE indrelid = pg_class.oid AND indisprimary)"""


class Postgres:
    """The `Backend` for a PostgreSQL database, given by its URL."""

    shared, sql = True, PostgresConnection.sql
    errors: tuple[type[Exception], ...] = (psycopg.Error,)

    def __init__(self, url: str) -> None:
        try:
            self._settings: dict[str, Any] = _CLIENT_DEFAULTS | conninfo_to_dict(url)
            self._settings["client_encoding"] = "utf8"
            # An @ or / left as it is moves part of the password into what errors quote.
            parts = (str(self._settings.get(key, "")) for key in ("host", "port", "dbname"))
            if "@" in "".join(parts):
                raise psycopg.ProgrammingError
        except psycopg.Error:
            raise InputError(
                "store: not a valid PostgreSQL URL; percent-encode the signs in its password"
            ) from None
        self.name = f"PostgreSQL database {self._settings.get('dbname', '')}".strip()
        self.trail, self._needs_primary = CommitTrail(), False
        self._losses_met, self._holds_a_store = 0, False
        self._connections, self._lock = WeakSet[PostgresConnection](), threading.Lock()

    def _connection_settings(self) -> dict[str, Any]:
        # Not for a single host: a pooler answers libpq with what its first server once said.
        if self._needs_primary and "," in str(self._settings.get("host", "")):
            return {"target_session_attrs": "read-write"} | self._settings
        return self._settings

    def connect(self, scope: Scope) -> Connection:
        self._needs_primary |= scope != "read"
        connection = PostgresConnection(self._connection_settings(), self.trail)
        with self._lock:
            self._connections.add(connection)
        return connection

    def prepare_writer(self, connection: Connection) -> None:
        """Do nothing: every setting is local to a transaction, so that a pooler may sit between."""

    def begin(self, connection: Connection, scope: Scope) -> None:
        """Begin a transaction, and refuse a standby once this process has written.

        A command that only reads may use a standby. To one that writes, it would look old.
        """
        if not cast(PostgresConnection, connection).begin(scope) and self._needs_primary:
            # The connection is closed inside this transaction, so a pooler drops the server's too.
            raise psycopg.OperationalError("the server is read-only, as a standby is")

    def recall(self, connection: Connection) -> Memory:
        connection = cast(PostgresConnection, connection)
        checked = connection.check.commits
        numbers = ", ".join([NEWEST_COMMIT, *(str(commit.number) for commit in checked)])
        query = f"SELECT * FROM fairgauge_commits WHERE number IN ({numbers}) ORDER BY number"
        try:
            stored_commits = connection.execute(query).fetchall()
        except psycopg.errors.UndefinedTable:
            raise StoreError(
                f"{self.name}: has gone back to before the store was made or upgraded; "
                "restart fairgauge"
            ) from None
        tokens = {token for _, token, *_ in stored_commits}
        if any(commit.token not in tokens for commit in checked):
            self._start_afresh(connection)
        if not stored_commits:
            return Memory()
        *newest, server = stored_commits[-1]
        if connection.scope != "read" and (
            server != connection.server or self._losses_met < len(self.trail.lost_periods)
        ):
            self._losses_met = len(self.trail.lost_periods)
            self._skip_ids(connection)
        return self.trail.add_seen(Commit(*newest), connection.check)

    def _start_afresh(self, connection: PostgresConnection) -> None:
        """Drop the memory after a failed check, and raise if commits are known to be lost."""
        rows = connection.execute("SELECT number, token, at FROM fairgauge_commits")
        stored = {row[0]: Commit(*row) for row in rows}
        (now,) = connection.execute(f"SELECT {self.sql.now}").fetchone()
        if lost := self.trail.start_afresh(connection.check, stored, now):
            # Work of several transactions, such as loading a file, must not go on as if whole.
            raise StoreError(
                f"{self.name}: has lost what was written after {format_time(int(lost.since))}, as "
                "can happen in a failover; what was under way must be done again"
            )

    def _skip_ids(self, connection: Connection) -> None:
        """Move the sequences well on, after a change of server or a lost commit.

        Otherwise an id that a receiver has heard of could be given out again. A logical replica has
        not even been told how far the sequences had come.
        """
        _move_sequences_on(connection)
        for table in _IDS_TOLD_OUTSIDE:
            sequence = f"pg_get_serial_sequence('{table}', 'id')"
            connection.execute(f"SELECT setval({sequence}, nextval({sequence}) + {_IDS_SKIPPED})")

    def follow_primary(self) -> None:
        with psycopg.connect(autocommit=True, **self._connection_settings()) as probe:
            ((server, is_read_only),) = probe.execute(f"SELECT {SERVER}, {IS_READ_ONLY}")
        with self._lock:
            for connection in self._connections:
                if not is_read_only and connection.server not in (None, server):
                    connection.cut()

    def check_encoding(self, connection: Connection) -> None:
        (encoding,) = connection.execute("SHOW server_encoding").fetchone()
        if encoding != "UTF8":
            raise InputError(
                f"{self.name}: its encoding is {encoding}, and fairgauge needs UTF8 to hold any "
                "group's name. Make a database with `createdb --encoding UTF8 --template "
                "template0 --locale C NAME`, and name that in `store`. If this one already holds "
                "a store, first move it there with `fairgauge store copy --to URL`."
            )

    def version(self, connection: Connection) -> int:
        if not self._holds_a_store:  # Every write asks, and listing the tables is slow.
            query = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
            tables = {name for (name,) in connection.execute(query)}
            if not tables:
                return 0
            if "fairgauge_format" not in tables:
                raise InputError(
                    f"{self.name}: holds another program's tables; use an empty schema"
                )
            self._holds_a_store = True
        return int(connection.execute("SELECT version FROM fairgauge_format").fetchone()[0])

    def set_version(self, connection: Connection, version: int) -> None:
        connection.execute(_BACKEND_TABLES)
        # Under a publication, a table without a key takes no UPDATE or DELETE.
        for (table,) in connection.execute(_WITHOUT_REPLICA_IDENTITY).fetchall():
            connection.execute(f"ALTER TABLE {table} REPLICA IDENTITY FULL")
        connection.execute("DELETE FROM fairgauge_format")
        connection.execute("INSERT INTO fairgauge_format VALUES (?)", (version,))

    def after_copy(self, connection: Connection) -> None:
        _move_sequences_on(connection)


def _move_sequences_on(connection: Connection) -> None:
    """Move each sequence past its table's ids. None goes back: others may be drawing from it."""
    for sequence, table, column in connection.execute(
        "SELECT pg_get_serial_sequence(table_name, column_name), table_name::text, "
        "column_name::text FROM information_schema.columns "
        "WHERE table_schema = current_schema() AND is_identity = 'YES' UNION ALL "
        "SELECT to_regclass('decision_numbers')::text, 'decisions', 'number'"
    ).fetchall():
        connection.execute(
            f"SELECT setval(:sequence, max({column})) FROM {table} "
            f"HAVING max({column}) > coalesce(pg_sequence_last_value(:sequence), 0)",
            {"sequence": sequence},
        )
