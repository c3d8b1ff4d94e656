"""CSV and JSON files, read on the executors by the reader that `ingest` uses.

Spark's own readers differ from it in many ways, each of which gives other counts. So Spark only
fetches a file's lines. They meet in one task, which writes the file out again and reads that.
"""

import re
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from fairgauge.base.errors import InputError
from fairgauge.read.tables.table import FileOptions, Table
from fairgauge.spark.listing import BLOCK, FILE, File, file_reader, path_below, patterns_of
from fairgauge.spark.typed import PLACE, SENT, Batches, TableRows

LINES = "fairgauge lines"
"""The column by which a frame of `read_text` is known."""
PACKED = re.compile(r"\.(gz|bz2|deflate|lz4|snappy|zst)$")
"""The endings of the files that Spark unpacks."""
_CHUNKS = f"`{FILE}` string, name string, size long, start long, number long, `{LINES}` binary"
_BYTE_ORDER_MARK = 3


def read_text(session: SparkSession, files: Sequence[File], depth: int) -> DataFrame:
    """The files in chunks of lines, for `TextReader`. The frame has the columns FILE and BLOCK."""
    lines = file_reader(session).option("lineSep", "\n").text(patterns_of(files))
    where = "_metadata.file_path", "_metadata.file_size", "_metadata.file_block_start"
    lines = lines.select(*where, sql.col("value").cast("binary"))
    chunks = lines.mapInArrow(partial(_in_chunks, depth), _CHUNKS)
    return chunks.withColumn(BLOCK, sql.lit(0).cast("long"))


def _in_chunks(depth: int, batches: Batches) -> Batches:
    """Join runs of one file's lines: to shuffle them one by one costs more than to read them."""
    number = 0
    for batch in filter(len, batches):
        files, sizes, starts, lines = batch.columns
        ends = np.union1d(*(pc.run_end_encode(column).run_ends for column in (files, starts)))
        firsts = pa.array([0, *ends[:-1]], pa.int32())
        runs = pa.ListArray.from_arrays(pa.array([0, *ends], pa.int32()), lines)
        names = ["/".join(path_below(depth, file)) for file in files.take(firsts).to_pylist()]
        yield pa.record_batch(
            {
                FILE: files.take(firsts),
                "name": names,
                "size": sizes.take(firsts),
                "start": starts.take(firsts),
                "number": np.arange(number, number := number + len(ends)),
                LINES: pc.binary_join(runs, pa.scalar(b"\n", lines.type)),
            }
        )


def by_file(chunks: DataFrame) -> DataFrame:
    """Each file's chunks in one task, and in order."""
    return chunks.repartition(FILE).sortWithinPartitions(FILE, "start", "number")


@dataclass(frozen=True)
class TextReader:
    """Turns a task's share of `by_file` into rows. The fields are `Table`'s."""

    paths: Collection[str]
    options: FileOptions
    optional: Collection[str]

    def __call__(self, batches: Batches) -> Iterator[TableRows]:
        chunks = (chunk for batch in batches for chunk in batch.to_pylist())
        for uri, of_file in groupby(chunks, itemgetter(FILE)):
            with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as scratch:
                path, chunk = _write_out(Path(folder), of_file)
                try:
                    table = Table(folder, self.paths, self.options, self.optional, scratch)
                    for raw in table.batches():
                        sent, place = (
                            np.full(len(raw), chunk.get(key) or 0) for key in (SENT, PLACE)
                        )
                        yield TableRows(raw, sent, place, table.columns, table.delimiter)
                except InputError as error:
                    shown = unquote(uri).removeprefix("file:")
                    message = str(error).replace(str(path), shown).replace(folder, shown)
                    raise InputError(message) from None


def _write_out(folder: Path, chunks: Iterator[dict[str, Any]]) -> tuple[Path, dict[str, Any]]:
    """Copy one file's chunks to a file whose folders are named as the original's are.

    Returns the copy's path, and the first chunk as Spark gave it.
    """
    first = next(chunks)
    path = folder / PACKED.sub("", first["name"])
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as copy:
        copy.write(first[LINES])
        for chunk in chunks:
            copy.write(b"\n" + chunk[LINES])
        # Spark drops the last line break, which in UTF-16 is half of a character.
        if first["size"] - copy.tell() in (1, 1 + _BYTE_ORDER_MARK) or not copy.tell():
            copy.write(b"\n")
    return path, first
