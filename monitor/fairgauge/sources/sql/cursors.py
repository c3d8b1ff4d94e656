"""A cursor's values as numbers, by which two versions of one row are put in order.

The database alone decides which rows lie in a range, so its collation and its precision hold.
"""

from datetime import date, datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fairgauge.base.arrays import Bools, Floats
from fairgauge.base.arrow import from_texts, to_numpy
from fairgauge.base.times import format_time, to_datetime
from fairgauge.read.columns import NO_TIME, Column, is_given, matches, read_times, take
from fairgauge.read.sql.cells import as_times, plain_column
from fairgauge.sources.sql.hashing import hash_column

Bound = Any
"""A value of the cursor, just as the driver gave it."""
_DATED = r"\d{4}-\d\d-\d\d([ T][ -~]*)?"
_NUMBERS = (int, float)
_UNORDERED = -(2.0**1000)
"""Text that is no time gets a number at or below this, which tells only whether two are equal."""


class Cursors(NamedTuple):
    """Some rows' cursors."""

    numbers: Floats
    """The number itself, a time in microseconds, or minus infinity for null."""
    is_time: Bools

    def described(self, row: int) -> str | None:
        """A row's cursor in words, unless it is text or null."""
        if not is_ordered(number := self.numbers[row]):
            return None
        return format_time(number / 1e6) if self.is_time[row] else f"{number:.17g}"


def is_ordered(numbers: Floats) -> Bools:
    """Which cursors can be higher or lower than another."""
    return numbers > _UNORDERED


def read_cursors(column: Column) -> Cursors:
    numbers, is_time = _plain_numbers(column), np.zeros(len(column), bool)
    numbers[~is_given(column)] = -np.inf
    if len(rows := np.flatnonzero(np.isnan(numbers))):
        texts = take(column, rows)
        if isinstance(texts, list):
            texts = from_texts([*map(str, texts)])
        dated = np.flatnonzero(matches(texts, _DATED))
        times = read_times("cursor", as_times(take(texts, dated)))[0]
        is_time[rows[dated]] = times != NO_TIME
        numbers[is_time] = times[times != NO_TIME]
        others = np.flatnonzero(~is_time[rows])
        fractions = (hash_column(take(texts, others), 1) >> np.uint64(12)) / 2.0**52
        numbers[rows[others]] = _UNORDERED * (1 + fractions)
    return Cursors(numbers, is_time)


def _plain_numbers(column: Column) -> Floats:
    """A column's numbers, and NaN for whatever else it holds."""
    if isinstance(column, list):
        return np.array([v if type(v) in _NUMBERS else np.nan for v in column], float)
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return to_numpy(column).astype(float)
    return np.full(len(column), np.nan)


def number_of(bound: Bound) -> float:
    return float(read_cursors(plain_column([bound])).numbers[0])


def time_spelt_like(example: Bound, seconds: float) -> Bound | None:
    """A time in the form of one of the cursor's values, or None if that is not a time."""
    time = to_datetime(int(seconds))
    if isinstance(example, datetime):
        return time if example.tzinfo else time.replace(tzinfo=None)
    if isinstance(example, date):
        return time.date()
    if not isinstance(example, str):
        return None
    if example != "infinity" and not matches(from_texts([example]), _DATED)[0]:
        return None
    return time.strftime("%Y-%m-%dT%H:%M:%S" if "T" in example[:11] else "%Y-%m-%d %H:%M:%S")
