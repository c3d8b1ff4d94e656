"""One run of `fairgauge spark`."""

import logging
import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from fairgauge.base.errors import InputError
from fairgauge.base.times import parse_time
from fairgauge.read.documents import load_config
from fairgauge.read.tables.spark_frame import plain_errors
from fairgauge.read.tables.table import FileOptions
from fairgauge.spark.counting import count_inputs
from fairgauge.spark.following import read_whole
from fairgauge.spark.inputs import as_inputs
from fairgauge.spark.publishing import HeldBackError, publish
from fairgauge.spark.removal_record import RemovalRecord
from fairgauge.spark.session import is_connect
from fairgauge.spark.state import State
from fairgauge.spark.state_record import StateRecord
from fairgauge.spark.topics import TOPIC
from fairgauge.spark.typed import DECISIONS, Job

log = logging.getLogger("fairgauge.spark")


@dataclass(frozen=True)
class RunOptions:
    """The options of `fairgauge spark`."""

    config: Path
    model: str | None
    sources: tuple[str | None, ...]
    """Where the decisions, the labels and the subject records are, in that order."""
    state: str | None = None
    url: str | None = None
    source: str = "spark"
    file: FileOptions = FileOptions()  # noqa: RUF009
    add: bool = False
    replace: bool = False
    reason: str | None = None
    by: str | None = None


def run_job(session: SparkSession, run: RunOptions, now: float | None = None) -> dict[str, int]:
    """Count and publish, and return what `publish` does. `now` is when the run starts."""
    try:
        with plain_errors():
            return _run(session, run, time.time() if now is None else now)
    except (PySparkException, Py4JJavaError) as error:
        cause = error.java_exception.toString() if isinstance(error, Py4JJavaError) else str(error)
        raise InputError(f"Spark: {cause.strip().partition(chr(10))[0][:500]}") from None


def _run(session: SparkSession, run: RunOptions, now: float) -> dict[str, int]:
    config = load_config(run.config)
    name, _ = config.model(run.model)
    removal_record = RemovalRecord(run.config, name, run.source, run.url)
    job = Job(config, name, now, run.file, removals=removal_record.fetch())
    if run.state is None:
        inputs = as_inputs(job, *read_whole(session, job, run.sources))
        totals = _publish(run, name, count_inputs(job, inputs), now)
    elif is_connect(session):
        raise InputError("--state needs a driver of its own, which Spark Connect does not give")
    else:
        totals = _run_with_state(State(session, run.state, job, removal_record.add_erased_ids), run)
    if job.removals.version:
        removal_record.mark_applied(job.removals.version)
    return totals


def _run_with_state(state: State, run: RunOptions) -> dict[str, int]:
    state.apply_removals()
    state.add(run.sources, are_others=run.add)
    for gap in state.gaps:
        log.warning("%s", gap.reason)
    if run.add or run.replace:
        state.touch_unpublished()
    until = _reach(state.record, run.sources)
    try:
        totals = _publish(
            run, state.job.model_name, state.counts(), state.counted_at, until, state.record.sent
        )
    except HeldBackError as error:
        state.finish([round(parse_time(bucket["start"])) for bucket in error.held])
        raise
    state.finish(held_back=())
    if state.expired:
        totals["expired"] = state.expired
    return totals


def _reach(record: StateRecord, sources: tuple[str | None, ...]) -> float | None:
    """How far the counts reach, where that is not the time of their latest decision.

    Topics that have been read to their ends are complete, however long ago their last decision
    was. Behind an open transaction they are complete only up to an earlier run.
    """
    if not (sources[DECISIONS] or "").startswith(TOPIC):
        return None
    reached = [record.topics[source].reached for source in sources if source in record.topics]
    times = [time for time in reached if time is not None]
    return min(times) if len(times) == len(reached) else min(record.unsent, default=None)


def _publish(
    run: RunOptions,
    model: str,
    counts: DataFrame,
    counted_at: float,
    until: float | None = None,
    complete: Collection[int] | None = None,
) -> dict[str, int]:
    return publish(
        counts,
        config=run.config,
        model=model,
        url=run.url,
        source=run.source,
        until=until,
        add=run.add,
        replace=run.replace,
        reason=run.reason,
        by=run.by,
        counted_at=counted_at,
        complete=complete,
        sifted=True,
    )
