"""The names of a table's columns, and the one check that those which are needed are there."""

from collections.abc import Iterable

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.read.raw import top_names
from fairgauge.read.tables.header import loose
from fairgauge.read.tables.named_file import TableName


class ColumnNames:
    """A table's columns, as it spells them. A complaint starts with any `path`."""

    def __init__(self, columns: Iterable[str], path: TableName | None = None) -> None:
        self.columns, self._table_path = list(columns), path

    def has(self, path: str) -> bool:
        """Whether a name or dotted path is a column, or starts with one. Names match loosely."""
        return not {*map(loose, top_names([path]))}.isdisjoint(map(loose, self.columns))

    def require(self, *paths: str, purpose: str | None = None) -> str:
        """The first of some paths that the table has. A complaint names the last of them."""
        for path in paths:
            if self.has(path):
                return path
        raise self.refusal(paths[-1], purpose)

    def refusal(self, path: str, purpose: str | None = None) -> InputError:
        """The error for a column that is needed and is not there."""
        lack = self.lack(path, purpose)
        return InputError(f"{self._table_path}: {lack}" if self._table_path else lack)

    def lack(self, path: str, purpose: str | None = None) -> str:
        """The words for a column that is not there, with the likely fix."""
        needed = f"{quote(path)} for {purpose}" if purpose else quote(path)
        return f"no column {needed}; {suggest(path, self.columns)}"
