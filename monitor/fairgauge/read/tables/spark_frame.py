"""A Spark frame as a table whose pieces are its partitions. Only results leave the executors."""

import pickle
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from fairgauge.base.errors import InputError, quote
from fairgauge.read.columns import Column, as_column, coalesce
from fairgauge.read.raw import RawBatch, top_names
from fairgauge.read.tables.column_names import ColumnNames
from fairgauge.read.tables.header import match_columns
from fairgauge.read.tables.table import Table

SPARK_FRAME = Path("the Spark frame")
VARIANT = "fairgauge variant "
"""Starts the names in a struct that holds one column as several files type it."""
_ROWS_AT_ONCE = 100_000
_T = TypeVar("_T")


def wanted_columns(frame: Any, paths: Collection[str]) -> tuple[Any, list[str]]:
    """The frame with only the columns that the paths name, and what the paths call them."""
    indexes = match_columns(SPARK_FRAME, frame.columns, top_names(paths))
    for index in indexes.values():
        _refuse_vector(frame.schema[index])
    # Spark reads a name as an expression, so it gets plain ones.
    plain = frame.toDF(*(f"c{n}" for n in range(len(frame.columns))))
    columns = (plain[f"c{index}"].alias(f"wanted{n}") for n, index in enumerate(indexes.values()))
    return plain.select(*columns), [*indexes]


def _refuse_vector(field: Any) -> None:
    if field.dataType.simpleString() == "vector":
        name = field.name
        raise InputError(
            f"column {quote(name)} is a Spark ML vector, not a number. Take the positive class's "
            f"part of it with pyspark.ml.functions.vector_to_array, as in "
            f"frame.withColumn({name!r}, vector_to_array({name!r})[1])"
        )


def enlarged(
    batches: Iterable[pa.RecordBatch], rows: int = _ROWS_AT_ONCE
) -> Iterator[pa.RecordBatch]:
    """Spark's batches joined into larger ones, to spread the fixed cost of reading one."""
    waiting: list[pa.RecordBatch] = []
    for batch in batches:
        waiting.append(batch)
        if sum(map(len, waiting)) >= rows:
            yield pa.concat_batches(waiting)
            waiting = []
    if any(map(len, waiting)):
        yield pa.concat_batches(waiting)


def raw_batches(
    batches: Iterable[pa.RecordBatch], names: list[str], paths: Collection[str]
) -> Iterator[RawBatch]:
    first = 1
    for batch in enlarged(batches):
        columns = dict(zip(names, map(_of_any_variant, batch.columns), strict=True))
        yield RawBatch.from_columns(columns, np.arange(first, first := first + len(batch)), paths)


def _of_any_variant(column: pa.Array) -> Column:
    if pa.types.is_struct(column.type) and f"{VARIANT}0" in column.type.names:
        return coalesce([as_column(variant) for variant in column.flatten()])
    return column


@contextmanager
def plain_errors() -> Iterator[None]:
    """Raise an executor's error as an `InputError`, without the pages that Spark wraps it in."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if match := re.search(r"fairgauge[\w.]*\.\w+Error: (.*)", str(error)):
            raise InputError(match[1]) from None
        raise


@dataclass
class Partition:
    """One task's share of a Spark frame, as a `Piece`."""

    held: list[RawBatch]
    path: Path = SPARK_FRAME
    delimiter: str | None = None

    def batches(self) -> Iterator[RawBatch]:
        return iter(self.held)


class SparkTable(Table):
    """A Spark frame as a `Table`. Its rows can be read only on the executors, through `each`."""

    is_spread = True

    def __init__(self, frame: Any, paths: Collection[str]) -> None:
        ColumnNames.__init__(self, frame.columns, SPARK_FRAME)  # There is no file to open.
        self.path, self._paths = SPARK_FRAME, paths
        self._frame, self._names = wanted_columns(frame, paths)
        self.found, self._sources = set(self._names), {}

    def each(self, work: Callable[[Any], _T], together: str | None = None) -> list[_T]:
        from pyspark.sql import functions

        frame, names, paths = self._frame, self._names, self._paths
        if together:
            key = f"wanted{names.index(together)}" if together in names else None
            if key is None:
                raise InputError(f"{SPARK_FRAME}: {together} must be a column of its own")
            frame = frame.repartition(functions.lower(functions.trim(frame[key].cast("string"))))

        def on(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            result = pickle.dumps(work(Partition([*raw_batches(batches, names, paths)])))
            yield pa.record_batch({"result": pa.array([result])})

        with plain_errors():
            rows = frame.mapInArrow(on, "result binary").collect()
        return [pickle.loads(row.result) for row in rows] or [work(Partition([]))]
