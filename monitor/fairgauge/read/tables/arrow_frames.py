"""Frames that give their rows as Arrow data: Polars, DuckDB, Arrow's own, and any other."""

import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa

from fairgauge.base.errors import InputError
from fairgauge.read.raw import RawBatch, top_names
from fairgauge.read.tables.header import match_columns
from fairgauge.read.tables.typed import FRAME

_ROWS_AT_ONCE = 100_000
_FEW_ROWS = _ROWS_AT_ONCE // 10
_Batches = Callable[[], Iterable[pa.RecordBatch]]


class ArrowFrame(NamedTuple):
    """A frame whose columns can be read any number of times."""

    columns: list[str]
    select: Callable[[Sequence[int]], _Batches]
    """Given some columns' indexes, what reads those columns."""


def is_arrow_frame(data: Any) -> bool:
    """Whether `arrow_frame` takes the data. Frames of pandas and Spark have their own readers."""
    if hasattr(type(data), "iloc") or _library(data) == "pyspark":
        return False
    kinds = "__arrow_c_stream__", "collect_schema", "fetch_record_batch", "to_arrow_reader"
    return any(hasattr(type(data), kind) for kind in kinds)


def arrow_frame(data: Any, scratch: IO[bytes]) -> ArrowFrame:
    """The frame of some data. A stream may give its rows only once, so `scratch` keeps them."""
    if _library(data) == "polars" and hasattr(data, "collect_schema"):
        return ArrowFrame(data.collect_schema().names(), partial(_select_from_polars, data))
    if isinstance(data, pa.Table | pa.RecordBatch):
        table = pa.table(data)
        return ArrowFrame(table.column_names, lambda indexes: table.select(indexes).to_batches)
    try:
        with _reader(data) as reader, pa.ipc.new_stream(scratch, reader.schema) as writer:
            names = reader.schema.names
            for batch in reader:
                writer.write_batch(batch)
    except Exception as error:  # Whatever made the stream raises its own kinds.
        cause = str(error).partition("\n")[0]
        raise InputError(f"the {type(data).__name__} cannot be read as a table: {cause}") from error
    return ArrowFrame(names, lambda indexes: partial(_read_again, scratch, indexes))


def _library(data: Any) -> str:
    """The package of an object's class, or of the class that it extends."""
    packages = {kind.__module__.partition(".")[0] for kind in type(data).__mro__}
    return next(iter(packages & {"polars", "pyspark"}), "")


def _reader(data: Any) -> pa.RecordBatchReader:
    # DuckDB's `execute` returns its connection, which has only these two; the second is older.
    for method in ("to_arrow_reader", "fetch_record_batch"):
        if hasattr(type(data), method):
            with warnings.catch_warnings(action="ignore"):  # It advises its own callers on speed.
                return getattr(data, method)(_ROWS_AT_ONCE)
    return pa.RecordBatchReader.from_stream(data)


def _read_again(scratch: IO[bytes], indexes: Sequence[int]) -> Iterator[pa.RecordBatch]:
    scratch.seek(0)
    for batch in pa.ipc.open_stream(scratch):
        yield batch.select(indexes)


def _select_from_polars(frame: Any, indexes: Sequence[int]) -> _Batches:
    """A lazy frame is computed once, and for these columns only."""
    import polars

    chosen = frame.lazy().select(polars.nth([*indexes]))
    types = {name: _exportable(kind) for name, kind in chosen.collect_schema().items()}
    collected = chosen.cast(types).collect()
    return partial(pa.RecordBatchReader.from_stream, collected)


def _exportable(kind: Any) -> Any:
    """A type of Polars, with text for its integers of 128 bits, which Arrow does not have."""
    import polars

    if isinstance(kind, polars.Struct):
        return polars.Struct({field.name: _exportable(field.dtype) for field in kind.fields})
    if isinstance(kind, polars.List):
        return polars.List(_exportable(kind.inner))
    if isinstance(kind, polars.Array):
        return polars.Array(_exportable(kind.inner), kind.size)
    return polars.String if str(kind) in ("Int128", "UInt128") else kind


class ArrowColumns:
    """The `TableSource` for the wanted columns of an `ArrowFrame`."""

    def __init__(self, frame: ArrowFrame, paths: Collection[str]) -> None:
        self._frame, self._paths, self.columns, self.done = frame, paths, frame.columns, 0.0
        self._found = match_columns(FRAME, self.columns, top_names(paths))
        # Without any column, it would not be known how many rows there are.
        self._indexes = sorted({*self._found.values()}) or [*range(len(self.columns))][:1]

    @cached_property
    def _read(self) -> _Batches:
        return self._frame.select(self._indexes)

    def batches(self) -> Iterator[RawBatch]:
        done = 0
        for batch in _evened(self._read()):
            columns = {name: batch[self._indexes.index(n)] for name, n in self._found.items()}
            yield RawBatch.from_columns(columns, np.arange(len(batch)) + done + 1, self._paths)
            done += len(batch)


def _evened(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The same rows, in batches that are large enough to be quick and small enough to hold."""
    small: list[pa.RecordBatch] = []
    rows = 0
    for batch in filter(len, batches):
        if len(batch) < _FEW_ROWS:
            small.append(batch)
            rows += len(batch)
        if small and (rows >= _FEW_ROWS or len(batch) >= _FEW_ROWS):
            yield from _joined(small)
            small, rows = [], 0
        if len(batch) >= _FEW_ROWS:
            for first in range(0, len(batch), _ROWS_AT_ONCE):
                yield batch.slice(first, _ROWS_AT_ONCE)
    yield from _joined(small)


def _joined(batches: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
    try:
        return [pa.concat_batches(batches)] if len(batches) > 1 else batches
    except pa.ArrowException:  # Arrow cannot join every kind of dictionary.
        return batches
