"""Seals a state's buckets, and gives up the events that no open bucket needs."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from fairgauge.config.model import Model
from fairgauge.counts.events import attribute_of
from fairgauge.spark.generations import IS_RECORD, Generations
from fairgauge.spark.state_record import StateRecord
from fairgauge.spark.typed import Job


def expire(model: Model, generations: Generations, record: StateRecord, now: float) -> None:
    """Seal buckets and drop generations in the record. Its commit then deletes the events."""
    horizon = now - model.label_wait
    quiet_since = {start: max(at, start + model.bucket) for start, at in record.arrivals.items()}
    record.seal([start for start, at in quiet_since.items() if at <= horizon], model.bucket)
    # The copy of a table that is no longer among the sources ages like any other events.
    for source, copy in [*record.tables.items()]:
        if copy.read_at + model.bucket <= horizon:
            record.generations[record.tables.pop(source).events] = copy.read_at
    old = [name for name, at in record.generations.items() if at + model.bucket <= horizon]
    if not old:
        return
    rows, kept = generations.read(*old), generations.read(*record.event_generations)
    # What an open bucket needs is looked at again when the next bucket can be sealed.
    # Subject records stay for good, as in the store.
    next_seal = min((quiet_since[start] for start in record.arrivals), default=now)
    for staying, at in (
        (generations.needed_for(record.arrivals, rows, kept), next_seal - model.bucket),
        (rows.where(IS_RECORD), now),
    ):
        name, size = generations.write(staying)
        if size:
            record.generations[name] = at
    for name in old:
        del record.generations[name]


def as_expired_losses(job: Job, record: StateRecord, decisions: DataFrame) -> DataFrame:
    """Decisions for sealed buckets, each as a loss in the next bucket that can still be sent."""
    ends = sql.lit([end * 10**6 for _, end in record.sealed])
    time = sql.array_min(sql.filter(ends, lambda end: end > sql.col("time")))
    columns = zip(job.schema.names, job.for_spark.names, strict=True)
    attributes = {
        attribute: column for name, column in columns if (attribute := attribute_of(name))
    }
    pairs = sql.array(*(sql.array(sql.lit(name), attributes[name]) for name in sorted(attributes)))
    cell = sql.to_json(sql.filter(pairs, lambda pair: pair[1].isNotNull()))
    loss = {"time": time.cast("long"), "lost": sql.lit("decision"), "cell": cell}
    loss["number"] = sql.lit(1).cast("long")
    return decisions.withColumns(loss).select("id", "subject", "run", "sent", *loss)
