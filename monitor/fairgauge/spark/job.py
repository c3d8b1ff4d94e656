"""One run of `fairgauge spark`."""

import time
from dataclasses import dataclass
from pathlib import Path

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession
from pyspark.sql import functions as sql

from fairgauge.base.errors import InputError
from fairgauge.read.documents import load_config
from fairgauge.read.tables.spark_frame import plain_errors
from fairgauge.read.tables.table import FileOptions
from fairgauge.spark.counting import count_inputs, count_typed, typed_rows
from fairgauge.spark.following import Follower
from fairgauge.spark.inputs import as_inputs
from fairgauge.spark.joining import LOST, WIDTH
from fairgauge.spark.publishing import publish
from fairgauge.spark.state import State
from fairgauge.spark.topics import TOPIC
from fairgauge.spark.typed import Job


@dataclass(frozen=True)
class Run:
    config: Path
    model: str | None
    sources: tuple[str | None, ...]
    """Of the decisions, the labels and the subject records."""
    state: str | None = None
    url: str | None = None
    source: str = "spark"
    file: FileOptions = FileOptions()  # noqa: RUF009


def run_job(session: SparkSession, run: Run) -> dict[str, int]:
    try:
        with plain_errors():
            return _run(session, run)
    except (PySparkException, Py4JJavaError) as error:
        cause = error.java_exception.toString() if isinstance(error, Py4JJavaError) else str(error)
        raise InputError(f"Spark: {cause.strip().partition(chr(10))[0][:500]}") from None


def _run(session: SparkSession, run: Run) -> dict[str, int]:
    config, now = load_config(run.config), time.time()
    name, model = config.model(run.model)
    state = State(session, run.state, model) if run.state else None
    job = Job(config, name, now, run.file, state.run if state else 0)
    sources = Follower(session, config, state.progress if state else None)
    inputs = as_inputs(job, *map(sources.read, run.sources))
    # A topic has been read to its end as it was just now, however long ago its last decision was.
    until = now if (run.sources[0] or "").startswith(TOPIC) else None
    if state is None:
        counts = count_inputs(job, inputs)
    else:
        rows = typed_rows(job, inputs)
        if sources.topics.unread:
            loss = {"time": round(now * 1e6), "lost": "decision", "number": sources.topics.unread}
            columns = (sql.lit(value).alias(key) for key, value in loss.items())
            rows = rows.unionByName(session.range(1).select(*columns), allowMissingColumns=True)
        bearing, touched = state.add(job, rows)
        # A revision can move a bucket's only decision away, and then that bucket is sent empty.
        nothing = sql.array_repeat(sql.lit(0).cast("long"), WIDTH)
        starts = session.range(1).select(sql.explode(sql.lit(touched).cast("array<long>")))
        no_cell = sql.lit('["decision", {}]')
        empty = starts.select("*", no_cell, sql.lit(LOST), sql.lit(-1), nothing)
        counts = count_typed(job, bearing).where(sql.col("bucket").isin(touched)).union(empty)
    totals = publish(
        counts, config=run.config, model=name, url=run.url, source=run.source, until=until
    )
    if state:
        state.finish(job, sources.progress)
    return totals
