"""Parquet files and data frames, which come in columns already."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fairgauge.base.arrow import from_numpy
from fairgauge.read.columns import Column, as_column, take
from fairgauge.read.raw import RawBatch, top_names
from fairgauge.read.tables.header import match_columns
from fairgauge.schema.errors import InputError

FRAME = Path("the data frame")
_ROWS_AT_ONCE = 100_000


class ParquetFile:
    def __init__(self, path: Path, paths: Collection[str]) -> None:
        self._path, self._paths, self.done = path, paths, 0.0
        with self._open() as file:
            self.columns: list[str] = file.schema_arrow.names

    @contextmanager
    def _open(self) -> Iterator[Any]:
        from pyarrow import parquet

        try:
            with (
                self._path.open("rb") as data,
                # Spark's own times would overflow as nanoseconds in the year 2262.
                parquet.ParquetFile(data, coerce_int96_timestamp_unit="us") as file,
            ):
                yield file
        except (pa.ArrowException, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{self._path}: not a readable Parquet file: {cause}") from None

    def batches(self) -> Iterator[RawBatch]:
        indexes, done = match_columns(self._path, self.columns, top_names(self._paths)), 0
        names = {name: self.columns[index] for name, index in indexes.items()}
        with self._open() as file:
            for batch in file.iter_batches(_ROWS_AT_ONCE, columns=[*{*names.values()}]):
                columns = {name: batch[own] for name, own in names.items()}
                yield RawBatch.from_columns(columns, np.arange(len(batch)) + done + 1, self._paths)
                done += len(batch)
                self.done = done / max(file.metadata.num_rows, 1)


class Frame:
    def __init__(self, frame: Any, paths: Collection[str]) -> None:
        self._frame, self._paths, self.done = frame, paths, 0.0
        self.columns = [str(column) for column in frame.columns]

    def batches(self) -> Iterator[RawBatch]:
        indexes = match_columns(FRAME, self.columns, top_names(self._paths))
        for first in range(0, len(self._frame), _ROWS_AT_ONCE):
            rows = self._frame.iloc[first : first + _ROWS_AT_ONCE]
            columns = {name: _column(rows.iloc[:, index]) for name, index in indexes.items()}
            yield RawBatch.from_columns(columns, np.arange(len(rows)) + first + 1, self._paths)


def _column(series: Any) -> Column:
    import pandas as pd

    if isinstance(series.dtype, pd.CategoricalDtype):
        codes, values = series.cat.codes.to_numpy(), as_column(_column(series.cat.categories))
        if isinstance(values, list):
            return take([*values, None], codes)
        return values.take(from_numpy(codes, codes >= 0))
    is_typed = series.dtype.kind in "iufbM" and not isinstance(series.dtype, pd.SparseDtype)
    if is_typed or getattr(series.dtype, "storage", None) == "pyarrow":
        array = pa.array(series)
        return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    values = series.to_numpy(object).tolist()
    if {*map(type, values)} == {str}:
        return values
    return [None if gap else _plain(v) for v, gap in zip(values, series.isna(), strict=True)]


def _plain(value: Any) -> Any:
    """NumPy's values as Python's. A 32-bit number keeps its digits, as in `as_column`."""
    if isinstance(value, np.ndarray):
        return [*map(_plain, value)] if value.ndim else _plain(value[()])
    if isinstance(value, np.floating):
        return float(str(value))
    return value.item() if isinstance(value, np.integer | np.bool_ | np.str_) else value
