"""Finds tables whose own log says which files count: Delta, Hudi, Iceberg and streaming sinks.

Read as plain files, they would also give rows that were deleted, replaced or never committed.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import repeat
from urllib.parse import unquote

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from fairgauge.base.errors import InputError
from fairgauge.spark.listing import File, as_pattern, exists, split_path, split_pattern

_DELTA, _HUDI, _SINK = "_delta_log", ".hoodie", "_spark_metadata"
_ICEBERG = "metadata/*.metadata.json"
_NAME_IT = "give it as table:NAME, in a session that has its catalog"
_KINDS = {
    _DELTA: ("a Delta table", "give the table's own folder"),
    _HUDI: ("a Hudi table", _NAME_IT),
    _ICEBERG: ("an Iceberg table", _NAME_IT),
    _SINK: ("the output of a stream", "give the stream's own folder"),
}
_ADD_DELTA = (
    "add the release of Delta that fits this Spark, as in spark-submit "
    "--packages io.delta:delta-spark_4.1_2.13:4.4.1 "
    "--conf spark.sql.extensions=io.delta.sql.DeltaSparkSessionExtension "
    "--conf spark.sql.catalog.spark_catalog=org.apache.spark.sql.delta.catalog.DeltaCatalog"
)


def delta_table(session: SparkSession, source: str) -> DataFrame | None:
    """The present rows of the Delta table in this folder, or None if it is no such folder."""
    if not exists(session, f"{source.rstrip('/')}/{_DELTA}"):
        return None
    try:
        table = session.read.format("delta").load(source)
        table.isEmpty()  # A release of Delta for another Spark fails only once it reads.
    except (PySparkException, Py4JJavaError) as error:
        signs = "DATA_SOURCE_NOT_FOUND", "DELTA_CONFIGURE_SPARK_SESSION", "NoSuchMethodError"
        if not any(sign in str(error) for sign in signs):
            raise
        raise InputError(
            f"{source}: is a Delta table, which this session cannot read; {_ADD_DELTA}"
        ) from None
    return table


def refuse_managed(session: SparkSession, source: str, depth: int, files: Sequence[File]) -> None:
    """Refuse files that lie in such a table. `depth` is that of the source's own folder.

    A streaming sink is refused only in part or with others: of a whole one, Spark lists only the
    files that it has committed.
    """
    file_system, names = split_path(files[0].path)
    *above, root = (as_pattern("/".join([file_system, *names[:n]])) for n in range(depth + 1))
    fixed, wildcards = split_pattern(source)
    is_whole_folder = not wildcards and fixed[-1:] == [*map(unquote, names[:depth][-1:])]
    _refuse_at(session, source, root, [_DELTA, _HUDI, _ICEBERG] if is_whole_folder else [*_KINDS])
    levels = max(len(split_path(file.path)[1]) for file in files) - 1 - depth
    below = [*wildcards, *repeat("*", levels)]
    for level in range(1, levels + 1):
        # Iceberg's own files are not hidden, so here they show as files of another kind.
        _refuse_at(session, source, "/".join([root, *below[:level]]), [_DELTA, _HUDI, _SINK])
    # A user may be kept out of the folders above their own.
    with suppress(PySparkException, Py4JJavaError):
        for folder in reversed(above):
            _refuse_at(session, source, folder, [*_KINDS])


def _refuse_at(session: SparkSession, source: str, folder: str, markers: list[str]) -> None:
    if not exists(session, f"{folder}/{{{','.join(markers)}}}"):
        return
    for marker in markers:
        if exists(session, f"{folder}/{marker}"):
            kind, fix = _KINDS[marker]
            raise InputError(
                f"{source}: its files belong to {kind} ({folder}), and may hold rows that were "
                f"deleted or never committed; {fix}"
            )
