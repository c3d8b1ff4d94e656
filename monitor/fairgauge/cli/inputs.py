"""The argument and options by which a command names its rows, and the opening of those."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fairgauge.base.errors import InputError

if TYPE_CHECKING:
    from fairgauge.read.tables.named_file import NamedFile
    from fairgauge.read.tables.query import Query

STANDARD_INPUT = "-"
_WEB_SCHEMES = ("http", "https", "ftp")
_DATABASE_SCHEMES = (
    *("postgres", "postgresql", "mysql", "mariadb", "sqlite", "mssql", "oracle"),
    *("snowflake", "bigquery", "databricks", "redshift", "duckdb", "trino"),
)
File = Annotated[
    str | None,
    typer.Argument(
        help="CSV, TSV, JSON Lines, Parquet or Excel: a file, a folder of parts, an s3://, gs:// "
        "or az:// URL, or - for standard input."
    ),
]
Sql = Annotated[
    str | None,
    typer.Option(
        "--sql", metavar="URL", help="A database, in place of a file. '${NAME}' reads a variable."
    ),
]
SqlTable = Annotated[
    str | None, typer.Option("--table", metavar="NAME", help="The table or view of --sql.")
]
SqlQuery = Annotated[
    str | None, typer.Option("--query", metavar="SELECT", help="A query, in place of --table.")
]


@contextmanager
def open_input(
    file: str | None, sql: str | None = None, table: str | None = None, query: str | None = None
) -> Iterator["NamedFile | Query"]:
    """What the user named, as the data of a `Table` or an `EventFile`, until the block ends."""
    check_input(file, sql, table, query)
    if sql is not None:
        from fairgauge.read.tables.query import Query

        yield Query(url_with_variables(sql), table, query)
    elif file == STANDARD_INPUT:
        from fairgauge.read.tables import pipes

        if sys.stdin is None:
            raise InputError("standard input is closed; pipe the rows in, or name a file")
        with pipes.copy_of_pipe(sys.stdin.buffer, pipes.STANDARD_INPUT) as copy:
            yield copy
    else:
        from fairgauge.read.tables.opening import open_file

        with open_file(file or "") as opened:
            yield opened


def check_input(file: str | None, sql: str | None, table: str | None, query: str | None) -> None:
    """Refuse options that do not name exactly one thing. No message repeats a URL."""
    scheme = file.partition("://")[0].partition("+")[0].lower() if file and "://" in file else ""
    if scheme in _DATABASE_SCHEMES:
        raise InputError("a database's URL goes after --sql, with --table or --query")
    if scheme in _WEB_SCHEMES:
        raise InputError(f"{scheme}:// is not fetched; pipe it in, as in `curl -fsS URL | ... -`")
    if sql is None:
        if table is not None or query is not None:
            raise InputError(f"{'--query' if table is None else '--table'} goes with --sql URL")
        if not file:
            raise InputError("name a file, or - for standard input, or give --sql URL --table NAME")
    elif file is not None:
        raise InputError("give a file or --sql, not both")
    elif table is not None and query is not None:
        raise InputError("give --table or --query, not both")
    elif not (table or query or "").strip():
        raise InputError("--sql needs --table or --query")


def local_path(data: "NamedFile | Query | None") -> Path | None:
    """The file on this machine that holds some data, which a command must not write over."""
    from fairgauge.read.tables.query import Query

    if isinstance(data, Query):
        database = data.rows.database
        return Path(database.name) if database.dialect.name == "sqlite" else None
    return data.local if data else None


def url_with_variables(url: str) -> str:
    from fairgauge.config.documents import with_variables

    try:
        url = with_variables(url, os.environ)
    except KeyError as unset:
        raise InputError(f"--sql: the environment variable {unset.args[0]} is not set") from None
    if not url.strip():
        raise InputError("--sql is empty; if it names a variable, check that this is set")
    return url
