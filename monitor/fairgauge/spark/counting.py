"""From Spark frames of events to a Spark frame of counts."""

import time
from collections.abc import Callable, Sequence
from functools import partial, reduce
from pathlib import Path

from pyspark.sql import DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema

from fairgauge.read.documents import load_config
from fairgauge.read.tables.arguments import AnyPath, OneOrMany, many
from fairgauge.read.tables.table import FileOptions
from fairgauge.spark.inputs import Input, as_inputs
from fairgauge.spark.joining import SHARDS, SUMS, WIDTH, count_shards, to_shards
from fairgauge.spark.session import in_few_tasks, shard_count
from fairgauge.spark.typed import Batches, Job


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
) -> DataFrame:
    """Join and count events as the service would. Each frame is a table, or Spark's Kafka source.

    The result has `bucket`, `cell`, `family`, `key` and `sums`, and is for `publish`.
    """
    settings = load_config(Path(config))
    file = FileOptions(date_format=date_format, decimal=decimal, real=(*map(str, many(real)),))
    job = Job(settings, settings.model(model)[0], time.time(), file)
    return count_inputs(job, as_inputs(job, decisions, labels, subjects))


def _union(first: DataFrame, second: DataFrame) -> DataFrame:
    return first.union(second)


def typed_rows(job: Job, inputs: Sequence[Input]) -> DataFrame:
    def read(own: Callable[[Batches], Batches], batches: Batches) -> Batches:
        return map(job.to_spark, own(batches))

    schema = from_arrow_schema(job.for_spark)
    return reduce(_union, (i.frame.mapInArrow(partial(read, i.read), schema) for i in inputs))


def count_inputs(job: Job, inputs: Sequence[Input]) -> DataFrame:
    if any(own.has_subjects for own in inputs):
        return count_typed(job, typed_rows(job, inputs))
    return _count(job, inputs)


def count_typed(job: Job, rows: DataFrame) -> DataFrame:
    """Each event that names a subject is first given all of that subject's records."""
    listed = sql.concat(sql.lit("["), sql.array_join(sql.collect_list("known"), ","), sql.lit("]"))
    records = rows.where("known IS NOT NULL").groupBy("subject").agg(listed.alias("known"))
    events = rows.where("known IS NULL").drop("known")
    # Rows without a subject would all go to one task.
    named = events.where("subject IS NOT NULL").join(records, "subject", "left")
    joined = named.unionByName(events.where("subject IS NULL"), allowMissingColumns=True)
    return _count(job, [Input(joined.select(*rows.columns), partial(map, job.from_spark), False)])


def _count(job: Job, inputs: Sequence[Input]) -> DataFrame:
    shards = shard_count(inputs[0].frame.sparkSession)

    def read(own: Callable[[Batches], Batches], batches: Batches) -> Batches:
        return to_shards(shards, own(batches))

    blocks = reduce(_union, (i.frame.mapInArrow(partial(read, i.read), SHARDS) for i in inputs))
    # Each task gives a whole set of counts, so there should be few.
    together = in_few_tasks(blocks, "shard").sortWithinPartitions("shard")
    sums = sql.array(*(sql.sum(f"sum{n}") for n in range(WIDTH))).alias("sums")
    counts = together.mapInArrow(partial(count_shards, job), SUMS)
    return counts.groupBy("bucket", "cell", "family", "key").agg(sums)
