"""Parquet files and data frames, which come in columns already."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fairgauge.base.errors import InputError
from fairgauge.read.columns import Column, as_column, take
from fairgauge.read.raw import RawBatch, top_names
from fairgauge.read.tables.header import match_columns
from fairgauge.read.tables.named_file import NamedFile

FRAME = Path("the data frame")
_ROWS_AT_ONCE = 100_000


class ParquetFile:
    """A Parquet file, of which only the wanted columns are read."""

    def __init__(self, path: NamedFile, paths: Collection[str]) -> None:
        self._path, self._paths, self.done = path, paths, 0.0
        with self._open() as file:
            self.columns: list[str] = file.schema_arrow.names

    @contextmanager
    def _open(self) -> Iterator[Any]:
        from pyarrow import parquet

        try:
            with (
                self._path.local.open("rb") as data,
                parquet.ParquetFile(
                    data,
                    # Spark's own times would overflow as nanoseconds in the year 2262.
                    coerce_int96_timestamp_unit="us",
                    # Otherwise Arrow keeps all of the file's bytes in memory as it reads them.
                    pre_buffer=False,
                    buffer_size=1 << 20,
                ) as file,
            ):
                yield file
        except (pa.ArrowException, OSError) as error:
            cause = str(error).partition("\n")[0]
            if cause.startswith("Integers with more than 64 bits"):
                cause = "it has integers of 128 bits, as Polars writes; write that column as text"
            raise InputError(f"{self._path}: not a readable Parquet file: {cause}") from None

    def batches(self) -> Iterator[RawBatch]:
        indexes, done = match_columns(self._path, self.columns, top_names(self._paths)), 0
        names = {name: self.columns[index] for name, index in indexes.items()}
        with self._open() as file:
            for batch in file.iter_batches(_ROWS_AT_ONCE, columns=[*{*names.values()}]):
                columns = {name: batch[spelt] for name, spelt in names.items()}
                yield RawBatch.from_columns(columns, np.arange(len(batch)) + done + 1, self._paths)
                done += len(batch)
                self.done = done / max(file.metadata.num_rows, 1)


class Frame:
    """A pandas data frame. Its wanted columns are converted once, when it is opened."""

    def __init__(self, frame: Any, paths: Collection[str]) -> None:
        self.columns, self.done = [str(column) for column in frame.columns], 0.0
        indexes = match_columns(FRAME, self.columns, top_names(paths))
        self._batches = []
        for first in range(0, len(frame), _ROWS_AT_ONCE):
            rows = frame.iloc[first : first + _ROWS_AT_ONCE]
            columns = {name: _column(rows.iloc[:, index]) for name, index in indexes.items()}
            numbers = np.arange(len(rows)) + first + 1
            self._batches.append(RawBatch.from_columns(columns, numbers, paths))

    def batches(self) -> Iterator[RawBatch]:
        return iter(self._batches)


def _column(series: Any) -> Column:
    import pandas as pd

    is_typed = series.dtype.kind in "iufbM" and not isinstance(series.dtype, pd.SparseDtype)
    if is_typed or getattr(series.dtype, "storage", None) == "pyarrow":
        array = pa.array(series)
        return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    # Among other objects pandas would take 1 and True for one value, and stumble over lists.
    if pd.api.types.infer_dtype(series) in ("string", "categorical"):
        codes, values = pd.factorize(series)
        return take(as_column([*map(_plain, np.asarray(values)), None]), codes % (len(values) + 1))
    gaps = series.isna().tolist()
    return [
        None if gap else _plain(v) for v, gap in zip(series.to_numpy(object), gaps, strict=True)
    ]


def _plain(value: Any) -> Any:
    """NumPy's values as Python's. A 32-bit number keeps its digits, as in `as_column`."""
    if isinstance(value, np.ndarray):
        return [*map(_plain, value)] if value.ndim else _plain(value[()])
    if isinstance(value, np.floating):
        return float(str(value))
    return value.item() if isinstance(value, np.integer | np.bool_ | np.str_) else value
