"""What can be wrong with a row, and the record of it."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools
from fairgauge.base.errors import InputError

Errors = dict[int, InputError]
"""An error for each of some rows, by the row's index."""


class OverLimitError(InputError):
    """A value or a row past a stated limit."""


class MissingValueError(InputError):
    """A row lacks something that it must have."""


class OutOfRangeError(InputError):
    """A number that its setting rules out."""


class AheadError(InputError):
    """A time too far in the future."""


class TotalRowError(InputError):
    """A spreadsheet's row of totals."""


class LeftOutError(InputError):
    """A row that the table itself marks as not to be counted, so that it is no loss."""


class RowWidthError(InputError):
    """A row with too few or too many cells."""


class Fault(NamedTuple):
    """An error, and the field of the row that it is in."""

    field: str
    """A part that rules read is named as in `Loss`."""
    error: InputError

    @property
    def kind(self) -> str:
        return f"{self.field}: {type(self.error).__name__}"


def in_rows(rows: Bools, error: InputError) -> Errors:
    """The same error for each row that is true."""
    return dict.fromkeys(np.flatnonzero(rows).tolist(), error)


class Faults:
    """What is wrong with the rows of one batch."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.rejected: dict[int, Fault] = {}
        self.dropped: defaultdict[int, list[Fault]] = defaultdict(list)

    def reject(self, field: str, errors: Errors) -> None:
        """Note rows of which nothing is kept. A row's first reason stands."""
        for row, error in errors.items():
            self.rejected.setdefault(row, Fault(field, error))

    def drop(self, field: str, errors: Errors) -> None:
        """Note rows that lose one field and keep the rest."""
        for row, error in errors.items():
            self.dropped[row].append(Fault(field, error))

    def kept(self) -> Bools:
        kept = np.ones(self._size, bool)
        kept[list(self.rejected)] = False
        return kept


class Reasons:
    """Counts faults by their kind, and words each kind by its first example."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._words: dict[str, str] = {}

    def add(self, kind: str, reason: object, line: str) -> None:
        if kind not in self._words:
            self._words[kind] = f"{reason}, as on {line}"
        self.counts[self._words[kind]] += 1

    def extend(self, other: "Reasons") -> None:
        for kind, words in other._words.items():
            self.counts[self._words.setdefault(kind, words)] += other.counts[words]
