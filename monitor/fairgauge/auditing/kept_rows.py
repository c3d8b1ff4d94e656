"""The options for which an audit keeps its rows one by one: what each reads, and makes of them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from fairgauge.auditing.accounting import Accounts
from fairgauge.auditing.run_reader import ColumnReader
from fairgauge.counts.rows import CountedRows
from fairgauge.policy.measurement.by_rows import ByRows


class RowKeeper(ABC):
    """One such option. Making it refuses too many rows, before any is kept in memory."""

    @property
    @abstractmethod
    def readers(self) -> Mapping[str, ColumnReader]:
        """How to read each column that is kept with a row."""

    @abstractmethod
    def compare(self, counted: CountedRows, accounts: Accounts) -> tuple[ByRows, list[str]]:
        """The rows as a measurement takes them, and notices. Enters any that it cannot use."""
