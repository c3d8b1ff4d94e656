"""Cuts the instances, data frames and tensors in KServe's bodies into rows."""

import math
import re
from collections.abc import Sequence, Set
from itertools import accumulate
from operator import mul
from typing import Any

import msgspec
import numpy as np

from fairgauge.base.errors import InputError, quote
from fairgauge.base.limits import MAX_BODY_BYTES, MAX_BODY_EVENTS, MAX_EVENT_BYTES, MAX_NESTING
from fairgauge.read.formats.decoding import TooLargeError, decode, decode_all, split_array

TOO_MANY_ROWS = f"a KServe message may hold at most {MAX_BODY_EVENTS:,} rows"
# A shape such as [n, 1, 1, 1] makes many lists of few bytes.
_MOST_PARTS = 20 * MAX_BODY_EVENTS
_MEMBERS = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_STARTS_WITH_RECORD = re.compile(rb"\[\s*\{")


class _Shape(msgspec.Struct):
    """A tensor whose data is skipped, so that its size can be checked first."""

    name: str
    shape: list[int]


class _Tensor(_Shape):
    """A tensor with its data."""

    data: list[Any] | None = None
    datatype: Any = None


def check_count(rows: int) -> None:
    if not rows:
        raise InputError("the KServe message has no rows")
    if rows > MAX_BODY_EVENTS:
        raise TooLargeError(TOO_MANY_ROWS)


def instance_rows(instances: list[bytes], indexes: Set[int]) -> list[Any]:
    """The rows of instances. To KServe's own model servers, one can be a whole data frame.

    A mapping of lists could be either, so `indexes`, the numbers in the model's paths, decide.
    A path such as `input.x.3` picks from a vector, so nothing is a data frame. One such as
    `input.sex.0` expects data frames of one row, so each row is given in that form.
    """
    if any(indexes):
        return decode_all(instances)
    rows: list[Any] = []
    for instance in instances:
        rows += _frame_rows(instance, wrapped=bool(indexes)) or [decode(instance)]
        check_count(len(rows))
    return rows


def _frame_rows(instance: bytes, wrapped: bool) -> list[Any]:
    """The rows of an instance that is a data frame, or else none. `wrapped` puts each in a list."""
    if _STARTS_WITH_RECORD.match(instance):
        records = split_array(instance, TOO_MANY_ROWS)
        if not all(record.startswith(b"{") for record in records):
            return []
        return decode_all([b"[%b]" % record for record in records] if wrapped else records)
    if not instance.startswith(b"{"):
        return []
    if instance.count(b",") > _MOST_PARTS:
        raise TooLargeError(f"an instance holds over {_MOST_PARTS:,} values; send smaller batches")
    try:
        members = _MEMBERS(instance)
        columns = _frame_columns([*map(bytes, members.values())])
    except UnicodeDecodeError:
        return []
    # A single list that is read by index is a vector of features.
    if len({*map(len, columns)}) != 1 or (wrapped and len(columns) == 1):
        return []
    if wrapped:
        columns = [[b"[%b]" % value for value in column] for column in columns]
    rows = [b"[%b]" % b",".join(row) for row in zip(*columns, strict=True)]
    return _named(list(members), rows)


def _frame_columns(values: list[bytes]) -> list[list[bytes]]:
    """A data frame's columns, or none. All are lists, or all map the same row numbers to values."""
    if all(value.startswith(b"[") for value in values):
        return [split_array(value, TOO_MANY_ROWS) for value in values]
    if all(value.startswith(b"{") for value in values):
        first, *others = columns = [*map(_MEMBERS, values)]
        if all(map(str.isdecimal, first)) and all(other.keys() == first.keys() for other in others):
            return [[bytes(column[number]) for number in first] for column in columns]
    return []


def _named(names: Sequence[str], rows: list[bytes]) -> list[Any]:
    """Records from rows that come as JSON arrays, and so meet the limits of any other event.

    The names are added afterwards, or a long one would be copied for every row.
    """
    return [
        row if isinstance(row, InputError) else dict(zip(names, row, strict=True))
        for row in decode_all(rows)
    ]


def tensor_rows(text: bytes) -> list[Any]:
    """The rows of a list of tensors. Raises msgspec's errors if the text is no such list."""
    shapes = msgspec.json.decode(text, type=list[_Shape])
    for tensor in shapes:
        sizes_fit = all(0 < size <= MAX_BODY_BYTES for size in tensor.shape)
        if not sizes_fit or len(tensor.shape) >= MAX_NESTING:
            raise InputError(f"tensor {quote(tensor.name)} is empty, or its shape is out of range")
    counts = {math.prod(tensor.shape[:1]) for tensor in shapes}
    if len(counts) > 1:
        raise InputError("the tensors differ in their first dimension, so they do not form rows")
    check_count(count := max(counts, default=0))
    if sum(sum(accumulate(t.shape[:-1] or t.shape, mul)) for t in shapes) > _MOST_PARTS:
        raise TooLargeError("the tensors' shapes are too large; send smaller batches")
    if len(text) > count * MAX_EVENT_BYTES:
        raise TooLargeError(f"the tensors' rows are larger than {MAX_EVENT_BYTES:,} bytes")
    columns = {
        tensor.name: _column(tensor) for tensor in msgspec.json.decode(text, type=list[_Tensor])
    }
    if len(columns) < len(shapes):
        raise InputError("two tensors have the same name")
    return _named(list(columns), [*map(msgspec.json.encode, zip(*columns.values(), strict=True))])


def _column(tensor: _Tensor) -> list[Any]:
    """A tensor's rows. Its data may be flat or nested."""
    values = tensor.data
    if values is None:
        raise InputError(f"tensor {quote(tensor.name)} has no data; binary tensors are not read")
    for size in tensor.shape[1:]:
        if all(type(value) is list and len(value) == size for value in values):
            values = [item for value in values for item in value]
    if len(values) != math.prod(tensor.shape) or any(type(v) in (list, dict) for v in values):
        raise InputError(f"the data of tensor {quote(tensor.name)} does not fit its shape")
    if tensor.datatype in ("FP32", "FP16"):
        # A server writes a 32-bit 0.7 as 0.699999988, which would lie under a threshold of 0.7.
        kind = np.float32 if tensor.datatype == "FP32" else np.float16
        with np.errstate(over="ignore"):
            values = [float(str(kind(v))) if type(v) is float else v for v in values]
    for size in reversed(tensor.shape[1:]):
        values = [values[start : start + size] for start in range(0, len(values), size)]
    return values
