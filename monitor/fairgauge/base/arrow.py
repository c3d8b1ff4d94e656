"""Moves columns between Arrow, NumPy and Python.

`pyarrow.array` and `Array.to_numpy` import pandas, which costs every process 40 MB and a third of
a second. These functions use the arrays' buffers instead. They also avoid Arrow's compute
functions, each call of which costs as much as reading a small request.
"""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fairgauge.base.arrays import Bools, Ints

TEXT = pa.large_string()


def _bits(flags: Bools | None) -> pa.Buffer | None:
    return None if flags is None else pa.py_buffer(np.packbits(flags, bitorder="little"))


def from_numpy(values: NDArray[Any], valid: Bools | None = None) -> pa.Array:
    """An Arrow array of numbers or booleans, which is null wherever `valid` is false."""
    data = _bits(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [_bits(valid), data])


def _flags(bits: pa.Buffer, array: pa.Array) -> Bools:
    flags = np.unpackbits(np.frombuffer(bits, np.uint8), bitorder="little")
    return flags[array.offset : array.offset + len(array)].view(bool)


def is_valid(array: pa.Array) -> Bools:
    if array.null_count in (0, len(array)):
        return np.full(len(array), not array.null_count)
    return _flags(array.buffers()[0], array)


def to_numpy(array: pa.Array, null: float = 0) -> NDArray[Any]:
    """An array of numbers or booleans, with `null` for its nulls. Do not write to it."""
    data = array.buffers()[1] or b""
    if array.type == pa.bool_():
        return _flags(data, array) & is_valid(array)
    values = np.frombuffer(data, str(array.type), array.offset + len(array))[array.offset :]
    return np.where(is_valid(array), values, null) if array.null_count else values


def from_texts(texts: Sequence[str | None]) -> pa.Array:
    valid, filled = None, cast(Sequence[str], texts)
    if not all(texts):
        valid, filled = np.array([t is not None for t in texts]), [t or "" for t in texts]
    joined = "".join(filled)
    encoded = filled if joined.isascii() else [text.encode(errors="replace") for text in filled]
    ends = np.zeros(len(filled) + 1, np.int64)
    np.fromiter(map(len, encoded), np.int64, len(filled)).cumsum(out=ends[1:])
    buffers = [_bits(valid), pa.py_buffer(ends), pa.py_buffer(joined.encode(errors="replace"))]
    return pa.Array.from_buffers(TEXT, len(filled), buffers)


def from_codes(texts: Sequence[str | None], codes: Ints) -> pa.DictionaryArray:
    """The array whose row n is `texts[codes[n]]`."""
    index = {text: n for n, text in enumerate(dict.fromkeys(t for t in texts if t is not None))}
    indices = np.array([-1 if t is None else index[t] for t in texts], np.int32).take(codes)
    return pa.DictionaryArray.from_arrays(
        from_numpy(indices, indices >= 0), from_texts([*index]), safe=False
    )


def to_codes(array: pa.DictionaryArray) -> tuple[list[Any], Ints]:
    """The reverse of `from_codes`. The last value is None."""
    return [*array.dictionary.to_pylist(), None], to_numpy(array.indices, len(array.dictionary))
