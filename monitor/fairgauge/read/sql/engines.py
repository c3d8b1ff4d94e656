"""How each kind of database is opened: read only, in UTC, and with limits on waiting.

PostgreSQL and MySQL hand over their times as text, as SQLite does. Python's own times cannot hold
`infinity` or a zero date, and cost more to make than the rest of a row.
"""

import sqlite3
from collections.abc import Callable
from operator import methodcaller
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, event
from sqlalchemy.exc import NoSuchModuleError

from fairgauge.base.errors import InputError

CONNECT_SECONDS = 10
STATEMENT_SECONDS = 900
_LOCK_SECONDS = 30
_LIBPQ_OPTIONS = {
    "connect_timeout": CONNECT_SECONDS,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "tcp_user_timeout": 60_000,
    "application_name": "fairgauge",
}
# These last for one transaction, since behind a pooler a session's settings reach other clients.
_POSTGRESQL_SETTINGS = (
    "SELECT set_config('transaction_read_only', 'on', true), set_config('TimeZone', 'UTC', true), "
    "set_config('DateStyle', 'ISO', true), set_config('cursor_tuple_fraction', '1', true), "
    f"set_config('lock_timeout', '{_LOCK_SECONDS}s', true), "
    f"set_config('statement_timeout', '{STATEMENT_SECONDS}s', true)"
)
_MYSQL_SETTINGS = (
    "SET SESSION TRANSACTION READ ONLY",
    f"SET time_zone = '+00:00', lock_wait_timeout = {_LOCK_SECONDS}, "
    f"net_write_timeout = {STATEMENT_SECONDS}",
)
_MYSQL_TIMESTAMP, _MYSQL_DATE, _MYSQL_DATETIME, _MYSQL_BIT = 7, 10, 12, 16
TIME_TYPES = {
    "postgresql": {1114, 1184},
    "mysql": {_MYSQL_TIMESTAMP, _MYSQL_DATETIME},
    "mariadb": {_MYSQL_TIMESTAMP, _MYSQL_DATETIME},
}
"""By dialect: the type codes of the columns that hold times."""
_PACKAGES = {
    "psycopg": "fairgauge[postgres]",
    "psycopg2": "psycopg2-binary",
    "pymysql": "fairgauge[mysql]",
    "MySQLdb": "mysqlclient",
    "mysql": "mysql-connector-python",
    "snowflake": "snowflake-sqlalchemy",
    "bigquery": "sqlalchemy-bigquery",
    "databricks": "databricks-sqlalchemy",
    "redshift": "sqlalchemy-redshift",
    "duckdb": "duckdb-engine",
    "trino": "trino[sqlalchemy]",
}
"""What to install for a module or a dialect."""


def read_only_engine(url: URL) -> Engine:
    """An engine that keeps no connection. It raises InputError if the driver is missing."""
    backend = url.get_backend_name()
    try:
        if url.get_dialect().is_async:
            raise InputError(f"{url.drivername} is an asynchronous driver; use {backend}://")
        return _ENGINES.get(backend, _engine)(url)
    except NoSuchModuleError:
        fix = "check the start of the URL, or install the package that has it"
        if backend in _PACKAGES and url.drivername == backend:
            fix = f"run: pip install '{_PACKAGES[backend]}'"
        raise InputError(f"no SQLAlchemy dialect for {url.drivername}://; {fix}") from None
    except ImportError as error:
        module = (error.name or url.get_driver_name()).partition(".")[0]
        fix = f"run: pip install '{_PACKAGES.get(module, module)}'"
        raise InputError(f"the driver {module} is not installed; {fix}") from None


def _engine(url: URL, **options: Any) -> Engine:
    return create_engine(url, poolclass=NullPool, hide_parameters=True, **options)


def _unless_stated(options: dict[str, Any], url: URL) -> dict[str, Any]:
    return {key: value for key, value in options.items() if key not in url.query}


def _postgresql(url: URL) -> Engine:
    driver = url.get_driver_name()
    options = _unless_stated(_LIBPQ_OPTIONS, url) if driver.startswith("psycopg") else {}
    engine = _engine(url, connect_args=options)

    @event.listens_for(engine, "begin")
    def _read_only(connection: Connection) -> None:
        cursor = connection.connection.cursor()
        cursor.execute(_POSTGRESQL_SETTINGS)
        cursor.close()

    if driver == "psycopg":
        event.listen(engine, "connect", _prepare_psycopg)
    return engine


def _prepare_psycopg(connection: Any, _: object) -> None:
    connection.prepare_threshold = None  # A pooler may give the next transaction another session.
    as_text = connection.adapters.get_loader(connection.adapters.types["text"].oid, 0)
    for name in ("timestamp", "timestamptz", "date", "uuid"):
        connection.adapters.register_loader(name, as_text)


def _mysql(url: URL) -> Engine:
    options: dict[str, Any] = {}
    if url.get_driver_name() in ("pymysql", "mysqldb"):
        options = {"connect_timeout": CONNECT_SECONDS, "read_timeout": STATEMENT_SECONDS}
    engine = _engine(url, connect_args=_unless_stated(options, url))

    @event.listens_for(engine, "connect")
    def _read_only(connection: Any, _: object) -> None:
        cursor = connection.cursor()
        for statement in _MYSQL_SETTINGS:
            cursor.execute(statement)
        cursor.close()
        if url.get_driver_name() == "pymysql":
            for code in (_MYSQL_TIMESTAMP, _MYSQL_DATE, _MYSQL_DATETIME):
                del connection.decoders[code]
            connection.decoders[_MYSQL_BIT] = _bits_as_number

    return engine


def _bits_as_number(bits: bytes | str) -> int:
    return int.from_bytes(bits if isinstance(bits, bytes) else bits.encode())


def _sqlite(url: URL) -> Engine:
    path = Path(str(url.database))

    def connect() -> sqlite3.Connection:
        if not path.is_file():
            raise InputError(f"{path}: no such file")
        connection = sqlite3.connect(
            f"{path.as_uri()}?mode=ro", _LOCK_SECONDS, uri=True, check_same_thread=False
        )
        # Otherwise one text that is not UTF-8 would stop every row after it.
        connection.text_factory = methodcaller("decode", "utf-8", "backslashreplace")
        connection.execute("PRAGMA query_only = ON")
        return connection

    return _engine(URL.create("sqlite"), creator=connect)


_ENGINES: dict[str, Callable[[URL], Engine]] = {
    "postgresql": _postgresql,
    "mysql": _mysql,
    "mariadb": _mysql,
    "sqlite": _sqlite,
}
