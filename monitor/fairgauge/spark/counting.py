"""From Spark frames of events to a Spark frame of counts."""

import time
from collections.abc import Callable, Sequence
from functools import partial, reduce
from pathlib import Path
from typing import Any, NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.read.documents import load_config
from fairgauge.read.parts import attribute_paths
from fairgauge.read.raw import top_names
from fairgauge.read.tables.arguments import AnyPath
from fairgauge.read.tables.spark_frame import wanted_columns
from fairgauge.read.tables.table import FileOptions
from fairgauge.spark.joining import SHARDS, SUMS, WIDTH, count_shards, to_shards
from fairgauge.spark.typed import Batches, Job

_KAFKA_COLUMNS = {"topic", "partition", "offset", "timestamp", "value"}
_MOST_SHARDS = 2**16


class Input(NamedTuple):
    """A frame, and what turns its Arrow batches into typed rows."""

    frame: DataFrame
    read: Callable[[Batches], Batches]
    has_subjects: bool


def count(
    decisions: DataFrame,
    labels: DataFrame | None = None,
    *,
    config: AnyPath,
    model: str | None = None,
    subjects: DataFrame | None = None,
    date_format: str | None = None,
    decimal: str | None = None,
) -> DataFrame:
    """Join and count events as the service would. Each frame is a table, or Spark's Kafka source.

    The result has `bucket`, `cell`, `family`, `key` and `sums`, and is for `publish`.
    """
    settings = load_config(Path(config))
    file = FileOptions(date_format=date_format, decimal=decimal)
    job = Job(settings, settings.model(model)[0], time.time(), file)
    return count_inputs(job, as_inputs(job, decisions, labels, subjects))


def as_inputs(job: Job, *frames: DataFrame | None) -> list[Input]:
    """From the decisions, the labels and the subject records."""
    return [_input(job, number, own) for number, own in enumerate(frames) if own is not None]


def _input(job: Job, number: int, frame: DataFrame) -> Input:
    if not isinstance(frame, DataFrame):
        raise InputError(f"the events must be a Spark frame, not {type(frame).__name__}")
    if {*frame.columns} >= _KAFKA_COLUMNS:
        if job.config.kafka is None:
            raise InputError("to read Kafka, list the topics under `kafka` in the configuration")
        headers = frame["headers"] if "headers" in frame.columns else sql.array()
        stamp = sql.unix_millis("timestamp")
        return Input(
            frame.select("topic", "offset", stamp, "value", headers), job.read_messages, True
        )
    columns, model = frame.columns, job.model
    frame, names = wanted_columns(frame, job.paths)

    def require(what: str, *paths: str) -> None:
        if {*names}.isdisjoint(top_names(paths)):
            fix = suggest(paths[-1], columns)
            raise InputError(f"no column {quote(paths[-1])} for {what}; {fix}")

    if number == 0:
        require("the decision or score", *model.deciding_paths[::-1])
        require("the time", model.fields.time)
        for name in () if model.fields.subject in names else model.attributes:
            probable = model.probability_paths.values() if name == model.probable_attribute else ()
            require(name, *probable, *attribute_paths(name, model))
    elif number == 1:
        require("the labels", *model.outcome_paths[::-1])
        for path in model.fields.id:
            require("the labels' id", path)
    else:
        require("the subject", model.fields.subject)
    has_subjects = not {*names}.isdisjoint(top_names([model.fields.subject]))
    return Input(frame, partial(job.read_table, names, number), has_subjects)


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
    session: Any = inputs[0].frame.sparkSession
    shards = min(int(session.conf.get("spark.sql.shuffle.partitions")), _MOST_SHARDS)

    def read(own: Callable[[Batches], Batches], batches: Batches) -> Batches:
        return to_shards(shards, own(batches))

    blocks = reduce(_union, (i.frame.mapInArrow(partial(read, i.read), SHARDS) for i in inputs))
    # Each task gives a whole set of counts, so there should be few.
    tasks = 2 * session.sparkContext.defaultParallelism
    together = blocks.repartition(tasks, "shard").sortWithinPartitions("shard")
    sums = sql.array(*(sql.sum(f"sum{n}") for n in range(WIDTH))).alias("sums")
    counts = together.mapInArrow(partial(count_shards, job), SUMS)
    return counts.groupBy("bucket", "cell", "family", "key").agg(sums)
