"""The kinds of NumPy array that are passed around, and how to number and pack their rows."""

import base64
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]


def first_rows(codes: Ints, span: int) -> Ints:
    """The first row of each code that occurs, in order. Codes are from 0 to below `span`."""
    first = np.full(span, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    return np.sort(first[first < len(codes)])


def combinations(columns: Sequence[Ints], size: int) -> tuple[Ints, Ints]:
    """Number the distinct rows of some columns, which have `size` rows.

    Returns the position of the first row of each kind, and each row's number.
    """
    key, span = np.zeros(size, np.int64), 1
    if size <= 1:
        return key, key.copy()
    for column in columns:
        low, high = int(column.min()), int(column.max())
        if high - low > size:
            values, column = np.unique(column, return_inverse=True)
            low, high = 0, len(values) - 1
        if high > low:
            key, span = key * (high - low + 1) + column - low, span * (high - low + 1)
        if span > 16 * size:
            values, key = np.unique(key, return_inverse=True)
            span = len(values)
    examples, numbers = first_rows(key, span), np.zeros(span, np.int64)
    numbers[key[examples]] = np.arange(len(examples))
    return examples, numbers[key]


def over(top: Any, bottom: Any) -> Floats:
    """A division that gives 0 where the bottom is not positive."""
    return np.asarray(top / np.where(bottom > 0, bottom, np.inf))


def pack(numbers: Ints) -> str:
    """Numbers as text. It holds their differences, so a run in order takes little room."""
    steps = np.diff(numbers, prepend=0).astype("<i8")
    return base64.b64encode(zlib.compress(steps.tobytes(), 1)).decode()


def unpack(text: str) -> Ints:
    """The numbers that `pack` wrote as text."""
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), "<i8").cumsum()
