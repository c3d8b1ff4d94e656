"""What a user's `table` or `query` stands for in a statement. SQLAlchemy quotes every name."""

import re
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql import quoted_name

from fairgauge.base.errors import InputError, quote
from fairgauge.read.sql.database import Session

_NAME_PART = re.compile(r'"((?:[^"]|"")+)"|`([^`]+)`|\[([^\]]+)\]|([^.]+)')
_TOKEN = re.compile(
    r"""(?P<idle>--[^\n]*|/\*.*?\*/|[\s;]+)|'[^']*'|"[^"]*"|`[^`]*`|\w+|.""", re.DOTALL
)


class Relation:
    """A table, a view or a query, with the columns that it has at this moment."""

    def __init__(self, session: Session, table: str | None, query: str | None) -> None:
        if (table is None) == (query is None):
            raise InputError("give either a table or a query")
        spellings = [_subquery(query)] if query is not None else [*_tables(table or "")]
        self.rows, types = _first_readable(session, spellings)
        """What a statement selects from."""
        self.columns = [name for name, _ in types]
        self.type_codes = dict(types)
        if repeated := [name for name in self.columns if self.columns.count(name) > 1]:
            raise InputError(f"the query has two columns named {quote(repeated[0])}; rename one")
        self._folds_case = session.database.dialect.requires_name_normalize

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

    def select(self, *columns: Any) -> sa.Select[Any]:
        return sa.select(*columns).select_from(self.rows)


def _first_readable(
    session: Session, spellings: list[sa.FromClause]
) -> tuple[sa.FromClause, list[tuple[str, object]]]:
    errors = []
    for rows in spellings:
        nothing = sa.select(sa.text("*")).select_from(rows).where(sa.false()).limit(0)
        try:
            return rows, session.types(nothing)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _tables(name: str) -> Iterator[sa.FromClause]:
    """The tables that a name can mean: as it is spelt, and as SQL folds a name without quotes."""
    parts = _NAME_PART.findall(name.strip())
    if not parts:
        raise InputError(f"{quote(name)} is not a table's name")
    as_spelt = tuple("".join(part).replace('""', '"') for part in parts)
    folded = tuple(part[-1].lower() or spelt for part, spelt in zip(parts, as_spelt, strict=True))
    for *schema, table in dict.fromkeys([as_spelt, folded, (name,)]):
        yield _DottedName([*schema, table]).alias("source_rows")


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
