"""What a driver hands over, as the columns that the one reader takes.

A value is turned the same way whatever stands beside it, so a row reads alike in any page.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from operator import itemgetter
from types import NoneType
from typing import Any

import msgspec
import pyarrow as pa

from fairgauge.base.arrays import Ints
from fairgauge.base.arrow import TEXT
from fairgauge.read.binary import text_of_bytes
from fairgauge.read.columns import Column, as_column, as_list
from fairgauge.read.raw import RawBatch

_PLAIN = {NoneType, str, int, float, bool, dict, list}
_ZERO_DATES = ("0000-00-00", "0000-00-00 00:00:00")
"""What MySQL has for a date that is not known."""
_ZERO_TIMES = frozenset([*_ZERO_DATES, *(f"{_ZERO_DATES[1]}.{'0' * n}" for n in range(1, 7))])


def columns_of(rows: Sequence[Sequence[Any]], indexes: Mapping[str, int]) -> dict[str, Column]:
    """Some rows' columns, each under the name that `indexes` has for its place."""
    return {name: plain_column([*map(itemgetter(n), rows)]) for name, n in indexes.items()}


def joined(pieces: Sequence[Mapping[str, Column]]) -> dict[str, Column]:
    """The columns of several pieces of rows, one after the other."""
    return {name: _joined_column([piece[name] for piece in pieces]) for name in pieces[0]}


def _joined_column(parts: list[Column]) -> Column:
    kinds = {None if isinstance(part, list) else part.type for part in parts}
    if len(kinds) == 1 and None not in kinds:
        return pa.concat_arrays(parts)
    return as_column([value for part in parts for value in as_list(part)])


def plain_column(values: list[Any]) -> Column:
    """A driver's values as texts, numbers, booleans and JSON."""
    kinds = {*map(type, values)}
    if not kinds <= _PLAIN:
        values = [value if type(value) in _PLAIN else _plain(value) for value in values]
    elif kinds <= {str, NoneType} and not _ZERO_TIMES.isdisjoint(values):
        values = [None if value in _ZERO_TIMES else value for value in values]
    return as_column(values)


def _plain(value: object) -> object:
    if isinstance(value, Decimal):
        is_whole = value.is_finite() and value == value.to_integral_value()
        return int(value) if is_whole else float(value)
    if isinstance(value, datetime):
        return (value.astimezone(UTC) if value.tzinfo else value).isoformat(" ")
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, bytes | bytearray | memoryview):
        return text_of_bytes(bytes(value))
    return str(value)


def as_times(column: Column) -> Column:
    """A column of text as Arrow's times, if it holds only times in ISO form. They read faster."""
    if isinstance(column, list):
        return column
    texts = column.dictionary_decode() if isinstance(column, pa.DictionaryArray) else column
    if texts.type == TEXT and texts.null_count < len(texts):
        first = texts.drop_null()[:1]
        for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
            with suppress(pa.ArrowInvalid):
                first.cast(kind)  # A cast that fails is slow to say so of a whole column.
                return texts.cast(kind)
    return column


def raw_batch(columns: Mapping[str, Column], positions: Ints, paths: Collection[str]) -> RawBatch:
    """The batch of some columns. A dotted path also reaches into JSON that is kept as text."""
    nested = {path.partition(".")[0] for path in paths if "." in path}
    opened = {
        name: [*map(opened_json, as_list(column))] if name in nested else column
        for name, column in columns.items()
    }
    return RawBatch.from_columns(opened, positions, paths)


def opened_json(value: object) -> object:
    """A text that holds a JSON object or list, as that. Any other value stays as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(value)
    return value
