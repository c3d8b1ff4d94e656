"""Reads a table's dates and numbers that are text in another spelling than the standard one.

`ingest` sees all values before it settles what 03/04/2026 or 1,234 means. A table has no last row,
so the first values that show it settle it for good. Until then such a value is rejected.
"""

import re
from collections import Counter
from collections.abc import Collection

import msgspec
import numpy as np

from fairgauge.base.errors import InputError
from fairgauge.base.groups import spell
from fairgauge.read.columns import (
    STANDARD_NUMBER,
    Column,
    as_column,
    as_list,
    distinct,
    holds_only_numbers,
    is_given,
    matches,
    take,
)
from fairgauge.read.raw import RawBatch
from fairgauge.read.spelling import (
    DateSpelling,
    NumberSpelling,
    Rewrite,
    date_order,
    decimal_marks,
    digit_formats,
)

_FORMATS = {"day": "%d/%m/%Y", "month": "%m/%d/%Y"}
_STANDARD_TIME = DateSpelling(None).standard
_SHOWS_A_POINT = r"[+-]?(0\.\d+|\d*\.(\d\d?|\d{4,}))"
_WHOLE = r"\d+"
_TIMES_TRIED = 100


class Conventions(msgspec.Struct):
    """What a table's rows have shown of how it writes dates and numbers."""

    date_order: str | None = None
    """Whether the `day` or the `month` comes first."""
    decimal_marks: dict[str, str] = {}
    """By column."""
    has_read: bool = False
    has_changed: bool = False
    """Whether some were learnt after rows had been read, which must then be read again."""


class Speller:
    """Writes one source's rows the standard way."""

    def __init__(
        self,
        times: Collection[str],
        numbers: Collection[str],
        date_format: str | None,
        decimal: str | None,
    ) -> None:
        self._times, self._numbers = times, numbers
        self._date_format, self._decimal = date_format, decimal

    def standardize(self, raw: RawBatch, learnt: Conventions) -> None:
        """Rewrite a batch's columns in place, and add what they show to the conventions."""
        times = [path for path in self._times if path in raw.columns]
        if self._date_format:
            rewrite = DateSpelling(self._date_format).settle()
            raw.columns.update({path: _rewritten(raw[path], rewrite) for path in times})
        else:
            if not learnt.has_read:
                for path in times:
                    _refuse_dates_in_digits(path, raw[path])
            texts = {path: _unusual_texts(raw[path], _STANDARD_TIME) for path in times}
            _learn_date_order([text for path in times for text in texts[path]], learnt)
            for path in filter(texts.get, times):
                raw.columns[path] = _rewritten(raw[path], _date_rewrite(learnt.date_order))
        for path in raw.columns.keys() & self._numbers:
            if not holds_only_numbers(raw[path]):
                raw.columns[path] = self._standard_numbers(path, raw[path], learnt)
        learnt.has_read = True

    def _standard_numbers(self, path: str, column: Column, learnt: Conventions) -> Column:
        texts, marks = _unusual_texts(column, STANDARD_NUMBER), learnt.decimal_marks
        if not self._decimal and path not in marks:
            votes = Counter(shown[0] for shown in map(decimal_marks, texts) if len(shown) == 1)
            votes["."] += int(matches(column, _SHOWS_A_POINT).sum())
            if votes.total():
                marks[path] = votes.most_common(1)[0][0]
                learnt.has_changed |= learnt.has_read
        mark = self._decimal or marks.get(path)
        if mark == ",":
            texts = _unusual_texts(column, _WHOLE)  # 1.234 is then over a thousand.
        if not texts:
            return column
        rewrite = NumberSpelling(mark or ".", None).settle()

        def unless_doubtful(value: str | float) -> object:
            if not mark and isinstance(value, str) and len(decimal_marks(value)) > 1:
                return value
            return rewrite(value)

        return _rewritten(column, unless_doubtful)


def _refuse_dates_in_digits(path: str, column: Column) -> None:
    """Refuse times such as 130320260930, which would be read as epoch times in other years."""
    tried = as_list(take(column, np.flatnonzero(is_given(column))[:_TIMES_TRIED]))
    texts = {spell(value) for value in tried if type(value) in (str, int, float)}
    digits = {text for text in texts if re.fullmatch("[0-9]{1,20}", text)}
    # A stray among other times is one bad row, which must not stop the source.
    if 2 * len(digits) > len(texts) and (formats := digit_formats(digits)):
        raise InputError(
            f"column {path} looks like dates in digits, and not like epoch times; "
            f"set the source's `date_format`, such as {' or '.join(formats)}"
        )


def _learn_date_order(texts: list[str], learnt: Conventions) -> None:
    if learnt.date_order is None:
        votes = Counter(order for order in map(date_order, texts) if order in _FORMATS)
        if votes:
            learnt.date_order = votes.most_common(1)[0][0]
            learnt.has_changed |= learnt.has_read


def _date_rewrite(order: str | None) -> Rewrite:
    rewrite = DateSpelling(_FORMATS[order or "day"]).settle()

    def unless_doubtful(value: str | float) -> object:
        # Dates with dots start with the day.
        if not isinstance(value, str) or (not order and date_order(value) in ("/", "-")):
            return value
        return rewrite(value)

    return unless_doubtful


def _unusual_texts(column: Column, usual: str) -> list[str]:
    """A column's texts that do not have a form, each once. Some others may be among them."""
    if holds_only_numbers(column):
        return []
    rows = np.flatnonzero(is_given(column) & ~matches(column, usual))
    values = distinct(take(column, rows))[0] if len(rows) else []
    return [value for value in values if isinstance(value, str)]


def _rewritten(column: Column, rewrite: Rewrite) -> Column:
    values, codes = distinct(column)
    rewritten = [rewrite(v) if type(v) in (str, int, float) else v for v in values]
    return take(as_column(rewritten), codes)
