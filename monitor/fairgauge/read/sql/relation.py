"""What a user's `table` or `query` stands for in a statement. SQLAlchemy quotes every name."""

import re
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql import quoted_name

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.read.sql.database import Session
from fairgauge.read.sql.engines import TIME_TYPES

_NAME_PART = re.compile(r'"((?:[^"]|"")+)"|`([^`]+)`|\[([^\]]+)\]|([^.]+)')
_TOKEN = re.compile(
    r"""(?P<idle>--[^\n]*|/\*.*?\*/|[\s;]+)|'[^']*'|"[^"]*"|`[^`]*`|\w+|.""", re.DOTALL
)


class Relation:
    """A table, a view or a query, with the columns that it has at this moment."""

    def __init__(self, session: Session, table: str | None, query: str | None) -> None:
        if (table is None) == (query is None):
            raise InputError("give either a table or a query")
        if table is not None:
            rows, types = _find_table(session, table)
        else:
            types = _types(session, rows := _subquery(query or ""))
        self.rows = rows
        """What a statement selects from."""
        self.columns = [name for name, _ in types]
        self.type_codes = dict(types)
        if repeated := [name for name in self.columns if self.columns.count(name) > 1]:
            raise InputError(f"the query has two columns named {quote(repeated[0])}; rename one")
        self._folds_case = session.database.dialect.requires_name_normalize
        self._time_types = [*TIME_TYPES.get(session.database.dialect.name, ())]

    @property
    def name_parts(self) -> list[str]:
        """A table's qualifiers and its name, as the database spells them. A query has none."""
        table = getattr(self.rows, "element", None)
        return table.parts if isinstance(table, _DottedName) else []

    def column(self, name: str) -> sa.ColumnElement[Any]:
        """One of `columns`. With its table's name, SQLite cannot take it for a text."""
        # Such a dialect gives a name that is stored in capitals in small letters, to be unquoted.
        spelt = name if self._folds_case else quoted_name(name, True)
        return sa.column(spelt, _selectable=self.rows)

    def holds_times(self, name: str) -> bool:
        """Whether one of `columns` has a type of time, though its values come as text."""
        return self.type_codes[name] in self._time_types

    def select(self, *columns: Any) -> sa.Select[Any]:
        return sa.select(*columns).select_from(self.rows)


def _types(session: Session, rows: sa.FromClause) -> list[tuple[str, object]]:
    return session.types(sa.select(sa.text("*")).select_from(rows).where(sa.false()).limit(0))


def _find_table(session: Session, name: str) -> tuple[sa.FromClause, list[tuple[str, object]]]:
    """The first table that a name can mean, with the names and types of its columns."""
    errors, spellings = [], _spellings(name)
    for parts in spellings:
        try:
            rows = _DottedName([*parts]).alias("source_rows")
            return rows, _types(session, rows)
        except InputError as error:
            errors.append(error)
    *qualifiers, table = spellings[0]
    try:
        tables = session.table_names(qualifiers[-1] if qualifiers else None)
    except InputError:
        raise errors[0] from None
    if table in tables or not tables:
        raise errors[0]
    raise InputError(f"{errors[0]}; {suggest(table, tables)}")


def _spellings(name: str) -> list[tuple[str, ...]]:
    """A name's parts: as it is spelt, and as SQL folds a name without quotes."""
    parts = _NAME_PART.findall(name.strip())
    if not parts:
        raise InputError(f"{quote(name)} is not a table's name")
    as_spelt = tuple("".join(part).replace('""', '"') for part in parts)
    folded = tuple(part[-1].lower() or spelt for part, spelt in zip(parts, as_spelt, strict=True))
    return [*dict.fromkeys([as_spelt, folded, (name,)])]


class _DottedName(sa.TableClause):
    """A table under any number of qualifiers, such as a catalogue and a schema."""

    inherit_cache = False

    def __init__(self, parts: list[str]) -> None:
        super().__init__(parts[-1])
        self.parts = parts


@compiles(_DottedName)
def _quote_each_part(table: _DottedName, compiler: Any, **_: Any) -> str:
    return ".".join(map(compiler.preparer.quote, table.parts))


def _subquery(query: str) -> sa.FromClause:
    """A query as its user would run it in a console, with any `;` or comment at its end."""
    ends = [token.end() for token in _TOKEN.finditer(query) if not token["idle"]]
    if not ends:
        raise InputError("the query is empty")
    # To SQLAlchemy a colon starts a parameter. The line break ends a comment of MySQL's kind.
    text = query[: ends[-1]].replace(":", r"\:") + "\n"
    return sa.text(text).columns().subquery("source_rows")
