"""The kinds of NumPy array that are passed around, and how to number and pack their rows."""

import base64
import zlib
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
_SPARSE = 16
"""Numbers that span more than this many times their count are sorted, and not looked up."""


def first_rows(codes: Ints, span: int) -> Ints:
    """The first row of each code that occurs, in order. Codes are from 0 to below `span`."""
    first = np.full(span, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    return np.sort(first[first < len(codes)])


def distinct(numbers: Ints) -> Ints:
    """The distinct numbers, in order. Where they are many, `np.unique` is far slower."""
    ordered = np.sort(numbers, axis=None)
    is_first = np.ones(len(ordered), bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    return ordered[is_first]


def _ranks(codes: Ints, span: int) -> tuple[Ints, int]:
    """Each code's rank among the distinct ones, and how many those are. Codes are below `span`."""
    if span > _SPARSE * len(codes):
        values, ranks = np.unique(codes, return_inverse=True)
        return ranks, len(values)
    occurs, rank_of = np.zeros(span, bool), np.empty(span, np.int64)
    occurs[codes] = True
    values = np.flatnonzero(occurs)
    rank_of[values] = np.arange(len(values))
    return rank_of[codes], len(values)


def _row_keys(columns: Sequence[Ints], size: int) -> tuple[Ints, int]:
    """A number for each row that sorts as the row does, and a small bound on those numbers."""
    key, span = np.zeros(size, np.int64), 1
    for column in columns:
        low, high = int(column.min()), int(column.max())
        if high == low:
            continue
        if high - low > _SPARSE * size:
            values, codes = np.unique(column, return_inverse=True)
            width = len(values)
        else:
            codes, width = column - np.int64(low), high - low + 1
        if span > 1 and span * width > _SPARSE * size:
            key, span = _ranks(key, span)
        key, span = key * width + codes, span * width
        if span > _SPARSE * size:
            key, span = _ranks(key, span)
    return key, span


def combinations(columns: Sequence[Ints], size: int) -> tuple[Ints, Ints]:
    """Number the distinct rows of some columns, which have `size` rows.

    Returns the position of the first row of each kind, and each row's number.
    """
    if size <= 1:
        return np.zeros(size, np.int64), np.zeros(size, np.int64)
    key, span = _row_keys(columns, size)
    examples, numbers = first_rows(key, span), np.zeros(span, np.int64)
    numbers[key[examples]] = np.arange(len(examples))
    return examples, numbers[key]


def sorted_combinations(columns: Sequence[Ints], size: int) -> tuple[Ints, Ints]:
    """Like `combinations`, but numbered in sorted order, and with any row of each kind."""
    if size <= 1:
        return combinations(columns, size)
    index, kinds = _ranks(*_row_keys(columns, size))
    examples = np.empty(kinds, np.int64)
    examples[index] = np.arange(size)
    return examples, index


def of_columns(table: Ints, places: list[int]) -> Ints:
    """Some places on a table's last axis, only to be read: evenly spaced ones are not copied."""
    if len(places) > 1 and (step := places[1] - places[0]) > 0:
        spaced = slice(places[0], places[-1] + 1, step)
        if places == [*range(table.shape[-1])[spaced]]:
            return table[..., spaced]
    return table[..., places]


def places_in(edges: Ints, times: Ints, side: Literal["left", "right"] = "left") -> Ints:
    """`searchsorted`, for times that mostly come in long runs of the same one."""
    firsts = np.flatnonzero(np.append(True, times[1:] != times[:-1])[: len(times)])
    return edges.searchsorted(times[firsts], side).repeat(np.diff(firsts, append=len(times)))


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
