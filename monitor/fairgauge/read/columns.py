"""Raw columns, and how to read a whole one as codes, numbers, times or ids.

`values.py` says what a value means, and is asked once for each distinct value. Numbers, times and
ids seldom repeat, so Arrow converts those that are written in the standard way.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from types import NoneType
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.base.arrow import TEXT, from_codes, from_numpy, from_texts, is_valid, to_numpy
from fairgauge.base.errors import InputError
from fairgauge.base.limits import MAX_VALUE_LENGTH
from fairgauge.base.times import ALL_TIME
from fairgauge.read.binary import text_of_bytes, uuid_text
from fairgauge.read.faults import Errors
from fairgauge.read.values import read_id, read_time

Column: TypeAlias = "pa.Array | list[Any]"
"""A list holds few rows, or values of several types, as when JSON mixes 1, "1" and true."""

FEW_ROWS = 100
"""Python reads so few sooner than Arrow can be called."""
_MANY_ROWS = 5000
"""For fewer, a search of all texts together saves less than it takes to prepare."""
NO_TIME = -(2**63) + 1
STANDARD_NUMBER = r"-?\d+(\.\d+)?([eE][-+]?\d+)?"
_STANDARD_TIME = (
    r"20\d\d-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
    r"[T ]([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?(Z|[+-](0\d|1[0-4]):[0-5]\d)"
)
_STANDARD_ID = r"[!-MO-~][!-~]*"  # Printable ASCII, and no N first, which rules out NaN.


def as_column(values: Column) -> Column:
    """Values from any source, in the few types that the functions here know."""
    if isinstance(values, list):
        if len(values) < FEW_ROWS:
            return values
        kinds = {*map(type, values)}
        if kinds <= {str, NoneType}:
            if len(set(values[:FEW_ROWS])) > FEW_ROWS // 2:
                return from_texts(values)
            index = {text: code for code, text in enumerate(set(values))}
            return from_codes([*index], np.fromiter(map(index.__getitem__, values), np.int32))
        if len(kinds - {NoneType}) > 1 or not kinds <= {int, float, bool, NoneType}:
            return values
        (kind,) = kinds - {NoneType}
        valid = np.array([value is not None for value in values]) if NoneType in kinds else None
        filled = values if valid is None else [0 if value is None else value for value in values]
        try:
            return from_numpy(np.fromiter(filled, kind, len(filled)), valid)
        except OverflowError:  # JSON's whole numbers have no limit.
            return values
    values = unwrapped(values)
    kind = values.type
    if pa.types.is_dictionary(kind):
        smallest = pa.from_numpy_dtype(np.min_scalar_type(-len(values.dictionary) - 1))
        codes = values.indices.cast(smallest, safe=False)
        return pa.DictionaryArray.from_arrays(codes, values.dictionary, safe=False)
    # As a 64-bit number, a 32-bit 0.7 would lie under a threshold of 0.7. Its digits do not.
    if kind == pa.float16():
        return as_column([v and float(str(np.float16(v))) for v in values.to_pylist()])
    if kind == pa.float32() or (pa.types.is_decimal(kind) and kind.scale > 0):
        return values.cast(TEXT).cast(pa.float64())
    if _is(values, "binary", "large_binary", "fixed_size_binary", "binary_view"):
        return from_texts([v and text_of_bytes(v) for v in values.to_pylist()])
    if kind == pa.uuid():
        return from_texts([v and uuid_text(v) for v in values.storage.to_pylist()])
    if pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        return list(values.to_pylist(maps_as_pydicts="lossy"))
    if _is(values, "interval"):
        return from_texts([v and str(v) for v in values.to_pylist()])
    is_usable = _is(values, "string", "large_string", "integer", "floating", "boolean", "timestamp")
    return values if is_usable else values.cast(TEXT)


def unwrapped(array: pa.Array) -> pa.Array:
    """An array without its run-end encoding, and without its dictionary unless that is of TEXT."""
    kind = array.type
    if pa.types.is_run_end_encoded(kind):
        rows = np.arange(len(array)) + array.offset
        runs = to_numpy(array.run_ends).searchsorted(rows, "right")
        return unwrapped(_without_views(array.values).take(from_numpy(runs)))
    if pa.types.is_dictionary(kind) and (kind.value_type != TEXT or array.dictionary.null_count):
        return unwrapped(_without_views(array.dictionary).take(array.indices))
    return array


def _without_views(array: pa.Array) -> pa.Array:
    """The same values in a layout from which Arrow can take rows."""
    if _is(array, "string_view"):
        return array.cast(TEXT)
    if _is(array, "binary_view"):
        return array.cast(pa.large_binary())
    if _is(array, "struct") and array.type.num_fields:
        fields = [*map(_without_views, array.flatten())]
        return pa.StructArray.from_arrays(fields, array.type.names, mask=array.is_null())
    return array


def _is(column: Column, *kinds: str) -> bool:
    """Whether a column is an Arrow array of one of these kinds, as `pyarrow.types` names them."""
    tests = (getattr(pa.types, f"is_{kind}") for kind in kinds)
    return not isinstance(column, list) and any(test(column.type) for test in tests)


def holds_only_numbers(column: Column) -> bool:
    """Whether a column holds numbers or Arrow's times, neither of which has a spelling."""
    return _is(column, "integer", "floating", "timestamp")


def as_list(column: Column) -> list[Any]:
    if isinstance(column, list):
        return column
    if not _is(column, "timestamp"):
        return list(column.to_pylist())
    # Python's times end with the year 9999. A time can be part of an id, so this form must stay.
    texts = column.cast(pa.timestamp(column.type.unit)).cast(TEXT).to_pylist()
    zone = "+00" if column.type.tz else ""
    return [text and re.sub(r"\.0+$|(\.\d+?)0+$", r"\1", text) + zone for text in texts]


def take(column: Column, rows: Ints) -> Column:
    if isinstance(column, list):
        return [column[row] for row in rows.tolist()]
    taken = column.take(from_numpy(rows))
    # A few rows must not drag along the distinct values of many.
    is_sparse = isinstance(taken, pa.DictionaryArray) and len(taken.dictionary) > len(rows)
    return taken.dictionary_decode() if is_sparse else taken


def is_given(column: Column) -> Bools:
    """Which rows are not null."""
    if isinstance(column, list):
        return np.array([value is not None for value in column], bool)
    return is_valid(column)


def coalesce(columns: Sequence[Column]) -> Column:
    """Each row's first value that is not null."""
    first, *others = [column for column in columns if is_given(column).any()] or columns[:1]
    for other in others:
        pairs = zip(as_list(first), as_list(other), strict=True)
        first = as_column([second if value is None else value for value, second in pairs])
    return first


def distinct(column: Column) -> tuple[list[Any], Ints]:
    """Some values, and each row's index among them. Not every value need be in a row."""
    if isinstance(column, list):
        keys = [*map(repr, column)]  # Python takes 1, 1.0 and True for one key.
        examples = dict(zip(keys, column, strict=True))
        index = {key: code for code, key in enumerate(examples)}
        return [*examples.values()], np.array([*map(index.__getitem__, keys)], np.int64)
    if column.null_count == len(column):
        return [None], np.zeros(len(column), np.int64)
    if _is(column, "signed_integer") and not column.null_count:
        numbers = to_numpy(column)
        if numbers.min() >= 0 and (most := int(numbers.max())) < 10:
            return [*range(most + 1)], numbers  # Such as decisions, which are their own codes.
    encoded = column if isinstance(column, pa.DictionaryArray) else column.dictionary_encode()
    values = as_list(encoded.dictionary)
    return [*values, None], to_numpy(encoded.indices, len(values))


def read_each(column: Column, read: Callable[[Any], Any]) -> tuple[list[Any], Ints, Errors]:
    """Read each distinct value once. Returns the results, each row's index there, and errors.

    Null stays None, as does what cannot be read.
    """
    (values, codes), failed = distinct(column), {}
    for code, value in enumerate(values):
        try:
            values[code] = None if value is None else read(value)
        except InputError as error:
            values[code], failed[code] = None, error.with_traceback(None)
    rows = np.flatnonzero(np.isin(codes, [*failed])).tolist() if failed else []
    return values, codes, {row: failed[codes.item(row)] for row in rows}


def read_rest(
    column: Column, results: NDArray[Any], done: Bools, read: Callable[[Any], Any], null: Any
) -> tuple[NDArray[Any], Errors]:
    """Complete `results` by reading the rows that are not `done`. `null` stands for None."""
    if done.all() or not len(rows := np.flatnonzero(~done & is_given(column))):
        return results, {}
    values, codes, errors = read_each(take(column, rows), read)
    results = results.copy()
    results[rows] = np.array([null if v is None else v for v in values], results.dtype)[codes]
    return results, {rows.item(index): error for index, error in errors.items()}


def matches(column: Column, pattern: str) -> Bools:
    """Which rows hold a text of this form, within the limit on length.

    The form must allow neither an empty text nor a line break.
    """
    if isinstance(column, pa.DictionaryArray):
        by_code = np.append(matches(column.dictionary, pattern), False)
        return by_code.take(to_numpy(column.indices, -1))
    if not _is(column, "string", "large_string") or not is_given(column).any():
        return np.zeros(len(column), bool)
    lengths = to_numpy(pc.binary_length(column))
    if len(column) >= _MANY_ROWS and _all_match(column, pattern):
        is_match = lengths > 0
    else:
        is_match = to_numpy(pc.match_substring_regex(column, f"^(?:{pattern})$"))
    return np.asarray(is_match & (lengths <= MAX_VALUE_LENGTH))


def _all_match(texts: pa.Array, pattern: str) -> bool:
    """Whether every text is empty or of this form. One search of them all is the quickest."""
    as_one_list = pa.LargeListArray.from_arrays(
        from_numpy(np.array([0, len(texts)])), texts.cast(TEXT)
    )
    lines = pc.binary_join(as_one_list, from_texts(["\n"])[0])  # Null, if any text is.
    if not pc.match_substring_regex(lines, f"^(?:{pattern})?(?:\n(?:{pattern})?)*$")[0].as_py():
        return False
    breaks = np.count_nonzero(np.frombuffer(lines.buffers()[2], np.uint8) == ord("\n"))
    return bool(breaks == len(texts) - 1)  # Otherwise a text has a line break of its own.


def _convert(column: Any, rows: Bools, kind: pa.DataType) -> pa.Array:
    """The column with these rows as another type, and null in the others."""
    if not rows.any():
        return pa.nulls(len(rows), kind)
    if isinstance(column, pa.DictionaryArray):
        column = column.dictionary_decode()
    if not rows.all():
        column = column.take(from_numpy(np.arange(len(rows)), rows))
    return column.cast(kind, safe=False)


def standard_numbers(column: Column) -> Floats:
    """A column's numbers that are written the standard way, and NaN in its other rows."""
    if isinstance(column, pa.DictionaryArray):
        by_code = np.append(standard_numbers(column.dictionary), np.nan)
        return by_code.take(to_numpy(column.indices, -1))
    is_numeric = _is(column, "integer", "floating")
    rows = np.full(len(column), True) if is_numeric else matches(column, STANDARD_NUMBER)
    return to_numpy(_convert(column, rows, pa.float64()), np.nan)


def read_times(key: str, column: Column) -> tuple[Ints, Errors]:
    """A column's times in microseconds since the epoch, or NO_TIME. `key` names it in errors."""
    if not (is_present := is_given(column)).any():
        return np.full(len(column), NO_TIME), {}
    rows = matches(column, _STANDARD_TIME)
    if not isinstance(column, list) and _is(column, "timestamp"):
        # Later ones could overflow as microseconds, and come out as a time that looks right.
        latest = ALL_TIME[1] * 1000.0 ** ("s", "ms", "us", "ns").index(column.type.unit)
        rows = is_present & (np.abs(to_numpy(column.view(pa.int64()))) < latest)
    times = to_numpy(_convert(column, rows, pa.timestamp("us", "UTC")).view(pa.int64()), NO_TIME)
    done = (ALL_TIME[0] * 10**6 <= times) & (times < ALL_TIME[1] * 10**6)
    return read_rest(column, np.where(done, times, NO_TIME), done, partial(read_time, key), NO_TIME)


def read_ids(key: str, column: Column) -> tuple[pa.Array, Errors]:
    """A column's ids as text, with null where there is none. `key` names it in errors."""
    is_present = is_given(column)
    done = is_present if _is(column, "integer") else matches(column, _STANDARD_ID)
    ids = _convert(column, done, TEXT)
    if np.array_equal(done, is_present):
        return ids, {}
    texts = np.array(ids.to_pylist(), object)
    texts, errors = read_rest(column, texts, done, partial(read_id, key=key), None)
    return from_texts(texts.tolist()), errors
