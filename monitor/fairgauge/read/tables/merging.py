"""Merges the rows of a table that are spelt alike, so that later passes see each kind once.

A kind of row is one combination of the wanted columns' values. It keeps the position of its first
row, and kinds stay in that order, so whatever names the first row with some fault names the same.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fairgauge.base.arrays import Ints
from fairgauge.base.arrow import TEXT, to_numpy
from fairgauge.read.columns import Column, as_column, take
from fairgauge.read.raw import RawBatch

_MOST_COMBINATIONS = 2**22
"""Each combination that could occur has a counter of 4 bytes."""
_MOST_ROWS = 2**31 - 1
"""What such a counter holds."""
_MOST_KINDS = 2**21
"""With more than this in memory, they are handed on and merging starts afresh."""
_MOST_VALUE_BYTES = 2**20
"""For the distinct values of one column, which are looked through again for every batch."""
_ROWS_AT_ONCE = 100_000

_Codes = NDArray[np.integer[Any]]


def merged(batches: Iterable[RawBatch]) -> Iterator[RawBatch]:
    """The same rows, where one may stand for many: see `RawBatch.repeats`.

    Once the columns have too many values, as ids and times do, the rest are passed on as they are.
    """
    batches, kinds = iter(batches), None
    for batch in batches:
        if kinds and not kinds.accepts(batch):
            yield from kinds.batches()
            kinds = None
        if not _is_plain(batch):
            yield batch
            continue
        kinds = kinds or _Kinds(batch)
        if not kinds.add(batch):
            batches = chain([batch], batches)
            break
    if kinds:
        yield from kinds.batches()
        del kinds
    yield from batches


def _is_plain(batch: RawBatch) -> bool:
    """Whether all that is known of each row is in its columns, and Arrow holds those."""
    has_notes = batch.unread or batch.has_key or batch.has_other_keys is not None
    return not has_notes and all(isinstance(c, pa.Array) for c in batch.columns.values())


def _value_types(batch: RawBatch) -> dict[str, pa.DataType]:
    columns: dict[str, Any] = batch.columns
    return {path: getattr(c.type, "value_type", c.type) for path, c in columns.items()}


class _Values:
    """The distinct values of one column, null among them. A value's code is its index."""

    def __init__(self, value_type: pa.DataType) -> None:
        self.array = pa.nulls(0, value_type)

    def codes(self, column: pa.Array) -> _Codes:
        """Each row's code. New values get the next ones."""
        encoded = column if isinstance(column, pa.DictionaryArray) else column.dictionary_encode()
        null = pa.nulls(min(encoded.null_count, 1), self.array.type)
        together = pa.concat_arrays([self.array, encoded.dictionary, null])
        numbered = together.dictionary_encode(null_encoding="encode")
        new_codes = to_numpy(numbered.indices)[len(self.array) :]
        self.array = numbered.dictionary
        codes = new_codes.astype(np.min_scalar_type(len(self.array)))
        return codes.take(to_numpy(encoded.indices, len(encoded.dictionary)))

    def column(self, codes: _Codes) -> Column:
        values = self.array.dictionary_encode() if self.array.type == TEXT else self.array
        return as_column(take(values, codes.astype(np.int64)))


class _Firsts(NamedTuple):
    """The rows of one batch that were the first of their kinds."""

    positions: Ints
    codes: list[_Codes]
    """For each column."""


class _Kinds:
    """The kinds of row in some batches of one file, and how many rows each has."""

    def __init__(self, first: RawBatch) -> None:
        self._part, self._types = first.part, _value_types(first)
        self._values = {path: _Values(value_type) for path, value_type in self._types.items()}
        self._room = [1] * len(self._values)
        """For how many values of each column there are counters."""
        self._counters = np.zeros(1, np.int32)
        self._firsts: list[_Firsts] = []
        self._rows = self._kinds = 0

    def accepts(self, batch: RawBatch) -> bool:
        """Whether a batch has the same form as these, and they are not yet too many."""
        is_full = self._kinds > _MOST_KINDS or self._rows + len(batch) > _MOST_ROWS
        if is_full or not _is_plain(batch):
            return False
        return batch.part == self._part and _value_types(batch) == self._types

    def add(self, batch: RawBatch) -> bool:
        """Count a batch's rows. If there is no room for them, count none and return False."""
        codes = [values.codes(batch[path]) for path, values in self._values.items()]
        if not self._make_room():
            return False
        keys = _keys(codes, self._room, len(batch))
        new_rows = np.flatnonzero(self._counters.take(keys) == 0)
        # A new kind's counter is borrowed to find its first row, which has the lowest mark.
        new_keys, marks = keys[new_rows], (new_rows - len(batch)).astype(np.int32)
        np.minimum.at(self._counters, new_keys, marks)
        first_rows = new_rows[self._counters.take(new_keys) == marks]
        self._counters[new_keys] = 0
        np.add.at(self._counters, keys, np.int32(1))
        self._rows += len(batch)
        self._kinds += len(first_rows)
        if len(first_rows):
            self._firsts.append(
                _Firsts(batch.positions[first_rows], [c[first_rows] for c in codes])
            )
        return True

    def _make_room(self) -> bool:
        """See that every combination of the values so far has a counter, if the limits allow."""
        arrays = [values.array for values in self._values.values()]
        if any(array.nbytes > _MOST_VALUE_BYTES for array in arrays):
            return False
        if all(len(array) <= room for array, room in zip(arrays, self._room, strict=True)):
            return True
        # With some to spare, a column that keeps growing moves the counters only a few times.
        new_room = [
            room if len(array) <= room else len(array) + len(array) // 8
            for array, room in zip(arrays, self._room, strict=True)
        ]
        if math.prod(new_room) > _MOST_COMBINATIONS:
            return False
        counters = np.zeros(math.prod(new_room), np.int32)
        for positions, codes in self._firsts:
            old_keys = _keys(codes, self._room, len(positions))
            counters[_keys(codes, new_room, len(positions))] = self._counters.take(old_keys)
        self._room, self._counters = new_room, counters
        return True

    def batches(self) -> Iterator[RawBatch]:
        """A row for each kind."""
        waiting, rows = [], 0
        for firsts in self._firsts:
            waiting.append(firsts)
            rows += len(firsts.positions)
            if rows >= _ROWS_AT_ONCE:
                yield self._batch(waiting)
                waiting, rows = [], 0
        if waiting:
            yield self._batch(waiting)

    def _batch(self, pieces: Sequence[_Firsts]) -> RawBatch:
        positions = np.concatenate([piece.positions for piece in pieces])
        codes = [
            np.concatenate(column)
            for column in zip(*(piece.codes for piece in pieces), strict=True)
        ]
        columns = {
            path: values.column(column)
            for (path, values), column in zip(self._values.items(), codes, strict=True)
        }
        repeats = self._counters.take(_keys(codes, self._room, len(positions)))
        return RawBatch(positions, columns, part=self._part, repeats=repeats.astype(np.int64))


def _keys(codes: Sequence[_Codes], room: Sequence[int], rows: int) -> Ints:
    """The index of each row's counter."""
    keys = np.zeros(rows, np.int32)
    for column, size in zip(codes, room, strict=True):
        keys *= size
        keys += column
    return keys.astype(np.int64)
