"""Parquet files as one frame, with every column that any of them has."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import reduce
from operator import or_

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.types import DataType, StructType

from fairgauge.base.errors import InputError
from fairgauge.read.tables.header import loose
from fairgauge.read.tables.spark_frame import VARIANT
from fairgauge.read.tables.table import folder_columns
from fairgauge.spark.listing import BLOCK, FILE, File, file_reader, path_below, patterns_of

UNDECIDING = "fairgauge undeciding"
"""A column that is 1 in the rows of a file which has no column for the decision."""
_NOT_PARQUET = re.compile(r"CANNOT_READ_FILE_FOOTER\].*? file (.*?)\. Could not read")
_Variant = tuple[str, DataType]
"""A column's name and type, as some of the files have them."""


def read_parquet(
    session: SparkSession, files: Sequence[File], depth: int, deciding: Collection[str]
) -> DataFrame:
    """The files' rows, with the columns FILE and BLOCK and those that folders below `depth` name.

    If only some of the files have one of the `deciding` columns, it has UNDECIDING too.
    """
    by_schema: defaultdict[StructType, list[File]] = defaultdict(list)
    for schema, alike in _schemas(session, files):
        by_schema[schema] += alike
    in_folders = [folder_columns(path_below(depth, file.path)[:-1]) for file in files]
    folder_names = list(dict.fromkeys(name for values in in_folders for name in values))

    # Within a column, what a file has itself comes before what its folder says.
    variants = dict.fromkeys(
        (field.name, field.dataType) for schema in by_schema for field in schema
    )
    names = {variant: f"column{n}" for n, variant in enumerate(variants)}
    frames = [_read_alike(session, alike, schema, names) for schema, alike in by_schema.items()]
    frame = reduce(lambda one, other: one.unionByName(other, allowMissingColumns=True), frames)
    columns = [(name, sql.col(plain)) for (name, _), plain in names.items()]
    if folder_names:
        values = {FILE: pa.array([file.path for file in files])}
        for n, name in enumerate(folder_names):
            values[f"folder{n}"] = pa.array([row.get(name) for row in in_folders], pa.string())
            columns.append((name, sql.col(f"folder{n}")))
        frame = frame.join(sql.broadcast(session.createDataFrame(pa.table(values))), FILE, "left")
    merged = _merged(columns, len(files) > 1 or bool(folder_names))

    # Once the files are merged, a column that one lacks looks like one that it has left empty.
    deciding = {*map(loose, deciding)}
    decisions = [column.isNotNull() for name, column in columns if loose(name) in deciding]
    if decisions and len(files) > 1:
        with_decisions = frame.where(reduce(or_, decisions)).select(FILE).distinct().collect()
        decided = {path for (path,) in with_decisions}
        undecided = [file for file in files if file.path not in decided]
        if undeciding := _without_columns(session, undecided, deciding):
            merged.append(frame[FILE].isin(undeciding).cast("long").alias(UNDECIDING))
    return frame.select(FILE, BLOCK, *merged)


def _without_columns(session: SparkSession, files: Sequence[File], names: set[str]) -> list[str]:
    """The paths of the files that have no column with one of these `loose` names."""
    if not files:
        return []
    paths = []
    for schema, alike in _schemas(session, files):
        if names.isdisjoint(map(loose, schema.names)):
            paths += [file.path for file in alike]
        elif half := len(alike) // 2:
            # A merged schema does not say which of its files have the column.
            paths += _without_columns(session, alike[:half], names)
            paths += _without_columns(session, alike[half:], names)
    return paths


def _schemas(
    session: SparkSession, files: Sequence[File]
) -> list[tuple[StructType, Sequence[File]]]:
    """The files in groups whose columns agree in type. Mostly that is one group."""
    try:
        reader = file_reader(session).option("mergeSchema", True)
        return [(reader.parquet(*patterns_of(files)).schema, files)]
    except (PySparkException, Py4JJavaError) as error:
        if match := _NOT_PARQUET.search(str(error)):
            raise InputError(
                f"{match[1]}: not a readable Parquet file; the name of a text file must end in "
                ".csv, .tsv, .txt, .json or .jsonl"
            ) from None
        if "FIXED_LEN_BYTE_ARRAY (UUID)" in str(error):
            raise InputError(
                "Spark cannot read Parquet's type UUID; write such a column as text or as plain "
                "binary, which give the same ids, or load the files with `fairgauge ingest`"
            ) from None
        if len(files) == 1 or "CANNOT_MERGE" not in str(error):
            raise
    half = len(files) // 2
    return _schemas(session, files[:half]) + _schemas(session, files[half:])


def _read_alike(
    session: SparkSession, files: Sequence[File], schema: StructType, names: dict[_Variant, str]
) -> DataFrame:
    frame = file_reader(session).schema(schema).parquet(*patterns_of(files))
    frame = frame.select("*", "_metadata.file_path", "_metadata.file_block_start")
    return frame.toDF(*(names[field.name, field.dataType] for field in schema), FILE, BLOCK)


def _merged(columns: Sequence[tuple[str, Column]], may_differ: bool) -> list[Column]:
    """Columns that files spell or type differently become one, which holds each as it is."""
    alike: defaultdict[str, list[tuple[str, Column]]] = defaultdict(list)
    for name, column in columns:
        alike[loose(name) if may_differ else name].append((name, column))
    merged = []
    for (name, first), *others in alike.values():
        spellings = [first, *(column for _, column in others)]
        variants = sql.struct(
            *(column.alias(f"{VARIANT}{n}") for n, column in enumerate(spellings))
        )
        merged.append((variants if others else first).alias(name))
    return merged
