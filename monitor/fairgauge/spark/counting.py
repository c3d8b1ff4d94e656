"""Counts Spark frames of events, and gives a Spark frame of counts."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from weakref import WeakKeyDictionary

from pyspark.sql import DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema

from fairgauge.base.errors import InputError
from fairgauge.counts.removals import Removals
from fairgauge.read.documents import load_config
from fairgauge.read.tables.arguments import AnyPath, OneOrMany, many
from fairgauge.read.tables.table import FileOptions
from fairgauge.spark.inputs import Input, as_inputs, is_from_kafka
from fairgauge.spark.joining import SHARDS, SUMS, WIDTH, count_shards, to_shards
from fairgauge.spark.session import in_few_tasks, shard_count
from fairgauge.spark.typed import SENT, Batches, Job

_RECOUNTS = WeakKeyDictionary[DataFrame, Callable[[Removals], DataFrame]]()
"""How to make each frame that `count` has returned again, with erasures and retractions."""


def count(
    decisions: DataFrame,
    labels: DataFrame | None = None,
    *,
    config: AnyPath,
    model: str | None = None,
    subjects: DataFrame | None = None,
    date_format: str | None = None,
    decimal: str | None = None,
    real: OneOrMany = None,
    sent: str | None = None,
) -> DataFrame:
    """Join and count events as the service would. Each frame is a table, or Spark's Kafka source.

    `sent` names a column of times that says when each row of a table was sent, such as
    `_metadata.file_modification_time`. Without it, the rows count as older than any retraction.

    The result has `bucket`, `cell`, `family`, `key` and `sums`, and is for `publish`.
    """
    settings = load_config(Path(config))
    file = FileOptions(date_format=date_format, decimal=decimal, real=(*map(str, many(real)),))
    job = Job(settings, settings.model(model)[0], time.time(), file)
    frames = [_with_sent(frame, sent) for frame in (decisions, labels, subjects)]
    inputs = as_inputs(job, *frames)
    counts = count_inputs(job, inputs)
    _RECOUNTS[counts] = lambda removals: count_inputs(replace(job, removals=removals), inputs)
    return counts


def _with_sent(frame: DataFrame | None, column: str | None) -> DataFrame | None:
    """A table with the user's column of sending times as SENT. Kafka's rows have their own."""
    if column is None or not isinstance(frame, DataFrame) or is_from_kafka(frame):
        return frame
    return frame.withColumn(SENT, sql.unix_micros(sql.col(column).cast("timestamp")))


def without_removed(counts: DataFrame, removals: Removals) -> DataFrame:
    """The same counts, less what was erased or retracted.

    Only `publish` knows whom to ask for that. Spark has computed nothing until then.
    """
    if not (removals.subjects or removals.ids or removals.retractions):
        return counts
    if counts not in _RECOUNTS:
        raise InputError(
            "the model has erasures or retractions, which cannot be taken out of counts that "
            "were changed or saved; give publish the very frame that count returned"
        )
    return _RECOUNTS[counts](removals)


def union(frames: Sequence[DataFrame]) -> DataFrame:
    """The rows of one frame or more, whose columns are in the same order."""
    return reduce(lambda first, second: first.union(second), frames)


def typed_rows(job: Job, inputs: Sequence[Input]) -> DataFrame:
    """The typed rows of all the inputs, as one frame."""

    def read(read_typed: Callable[[Batches], Batches], batches: Batches) -> Batches:
        return map(job.to_spark, read_typed(batches))

    schema = from_arrow_schema(job.for_spark)
    return union([i.frame.mapInArrow(partial(read, i.read), schema) for i in inputs])


def count_inputs(job: Job, inputs: Sequence[Input]) -> DataFrame:
    """Count the inputs. Their rows become Spark's only if subjects must be joined to them."""
    if any(source.has_subjects for source in inputs):
        return count_typed(job, typed_rows(job, inputs))
    return _count(job, inputs)


def count_typed(job: Job, rows: DataFrame) -> DataFrame:
    """Count typed rows. An event that names a subject first gets its records, oldest first."""
    text = sql.format_string("[%d,%d,%s]", "time", "sent", "known").alias("text")
    record = sql.struct("time", "sent", "run", "place", "position", text)
    in_order = sql.array_sort(sql.collect_list(record)).getField("text")
    listed = sql.format_string("[%s]", sql.array_join(in_order, ","))
    records = rows.where("known IS NOT NULL").groupBy("subject").agg(listed.alias("known"))
    events = rows.where("known IS NULL").drop("known")
    # Rows without a subject would all go to one task.
    named = events.where("subject IS NOT NULL").join(records, "subject", "left")
    joined = named.unionByName(events.where("subject IS NULL"), allowMissingColumns=True)
    return _count(job, [Input(joined.select(*rows.columns), partial(map, job.from_spark), False)])


def _count(job: Job, inputs: Sequence[Input]) -> DataFrame:
    shards = shard_count(inputs[0].frame.sparkSession)

    def read(read_typed: Callable[[Batches], Batches], batches: Batches) -> Batches:
        return to_shards(shards, read_typed(batches))

    blocks = union([i.frame.mapInArrow(partial(read, i.read), SHARDS) for i in inputs])
    # Each task gives a whole set of counts, so there should be few.
    together = in_few_tasks(blocks, "shard").sortWithinPartitions("shard")
    sums = sql.array(*(sql.sum(f"sum{n}") for n in range(WIDTH))).alias("sums")
    counts = together.mapInArrow(partial(count_shards, job), SUMS)
    return counts.groupBy("bucket", "cell", "family", "key").agg(sums)
