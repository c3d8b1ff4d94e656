"""A user's database, whose errors come out as messages with no secret and no row's value."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Executable, inspect

from fairgauge.base.errors import InputError
from fairgauge.read.sql.engines import read_only_engine
from fairgauge.read.sql.urls import parse_url, shown, without_secrets

_QUOTED = re.compile(r"\".*\"|(?<!\w)'.*'(?!\w)")
_WORD = re.compile(r"\w+")
_LONGEST_CAUSE = 300


class SqlDatabase:
    """A database that is only read. Making one checks the URL and the driver without connecting."""

    def __init__(self, url: str, folder: Path | None = None) -> None:
        """A SQLite file's relative path starts at `folder`, or else at the working directory."""
        self._url = parse_url(url, folder)
        self.name = shown(self._url)
        """Where it is, in words that hold no secret."""
        with self._explained("cannot use the URL of"):
            self._engine = read_only_engine(self._url)
        self.dialect = self._engine.dialect

    @contextmanager
    def connect(self) -> Iterator["Session"]:
        with self._explained("cannot connect to"):
            connection = self._engine.connect()
        try:
            yield Session(self, connection)
        finally:
            with self._explained("lost the connection to"):
                connection.close()

    @contextmanager
    def _explained(self, failure: str, statement: Executable | None = None) -> Iterator[None]:
        """Turn whatever a driver raises into an InputError. Drivers raise all kinds."""
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            cause = without_secrets(_drivers_words(error), self._url).strip().partition("\n")[0]
            if statement is not None:
                if type(error).__name__ == "DataError":
                    cause = cause.partition(": ")[0]
                cause = _without_values(cause, f"{statement} {self.name}")
            cause = " ".join(cause.split())[:_LONGEST_CAUSE]
            raise InputError(f"{failure} {self.name}: {cause}") from None


class Session:
    """One connection. Each statement has a transaction of its own, which is rolled back."""

    def __init__(self, database: SqlDatabase, connection: Connection) -> None:
        self.database, self._connection = database, connection

    @contextmanager
    def _result(self, statement: Executable, **options: Any) -> Iterator[Any]:
        with self.database._explained("cannot read from", statement):
            try:
                with self._connection.execute(statement, execution_options=options) as result:
                    yield result
            finally:
                self._connection.rollback()

    def rows(self, statement: Executable) -> Sequence[Sequence[Any]]:
        """All the rows of a statement that has few."""
        with self._result(statement) as result:
            return list(result)

    def types(self, statement: Executable) -> list[tuple[str, object]]:
        """The name and the driver's type code of each of a statement's columns."""
        with self._result(statement) as result:
            codes = [column[1] for column in result.cursor.description]
            return [*zip(map(str, result.keys()), codes, strict=True)]

    def indexed_columns(self, name: Sequence[str]) -> set[str] | None:
        """The columns that a table's indexes start with, or None if the name is no table's."""
        *qualifiers, table = name
        schema = qualifiers[-1] if qualifiers else None
        with self.database._explained("cannot read the indexes in"):
            try:
                catalogue = inspect(self._connection)
                if table not in catalogue.get_table_names(schema):
                    return None
                keys: list[Sequence[str | None]] = [
                    catalogue.get_pk_constraint(table, schema)["constrained_columns"],
                    *(key["column_names"] for key in catalogue.get_indexes(table, schema)),
                    *(k["column_names"] for k in catalogue.get_unique_constraints(table, schema)),
                ]
            finally:
                self._connection.rollback()
        return {first for key in keys for first in key[:1] if first}

    def table_names(self, schema: str | None) -> list[str]:
        """The tables and views in a schema."""
        with self.database._explained("cannot list the tables in"):
            try:
                catalogue = inspect(self._connection)
                return [*catalogue.get_table_names(schema), *catalogue.get_view_names(schema)]
            finally:
                self._connection.rollback()

    def stream(self, statement: Executable, size: int) -> Iterator[Sequence[Sequence[Any]]]:
        """A statement's rows, `size` at a time. Its transaction lasts until the last is taken."""
        with self._result(statement, stream_results=True) as result:
            while rows := result.fetchmany(size):
                yield rows


def _drivers_words(error: Exception) -> str:
    """What the driver said, without the statement that SQLAlchemy adds or MySQL's number."""
    original = getattr(error, "orig", None) or error
    if [*map(type, original.args)] == [int, str] and original.args[1]:
        return str(original.args[1])
    return str(original) or type(original).__name__


def _without_values(cause: str, statement: str) -> str:
    """A cause without what it quotes, unless the statement has those words: it may be a value."""
    known = set(_WORD.findall(statement.casefold())) | {"in", "select", "field", "list"}

    def vetted(quoted: re.Match[str]) -> str:
        return quoted[0] if known.issuperset(_WORD.findall(quoted[0].casefold())) else "a value"

    return _QUOTED.sub(vetted, cause)
