"""A state's copy of a table, whose rows can be changed and deleted."""

from dataclasses import replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.types import LongType, StructType

from fairgauge.spark.counting import typed_rows
from fairgauge.spark.generations import IS_RECORD, Generations
from fairgauge.spark.inputs import as_inputs
from fairgauge.spark.state_record import StateRecord, TableCopy
from fairgauge.spark.typed import (
    DECISIONS,
    INPUT_SHIFT,
    LABELS,
    MADE_UP_ID,
    PLACE,
    SENT,
    SUBJECTS,
    Job,
)

_FIRST_READS = StructType().add("hash", LongType()).add("sent", LongType())


def copy_table(
    job: Job,
    generations: Generations,
    record: StateRecord,
    source: str,
    number: int,
    table: DataFrame,
) -> DataFrame:
    """Replace the copy of the input with this number, and return the rows that it held before."""
    now = round(job.now * 1e6)
    if copy := record.tables.get(source):
        before = generations.read(copy.events)
        earlier_reads = generations.read(copy.first_reads, schema=_FIRST_READS)
    else:
        before = _take_out_files(generations, record, source, number)
        earlier_reads = generations.read(schema=_FIRST_READS)
    present = (
        table.select(sql.col(PLACE).alias("hash")).distinct().join(earlier_reads, "hash", "left")
    )
    first_reads, _ = generations.write(present.fillna(now, "sent"))
    times = generations.read(first_reads, schema=_FIRST_READS).toDF(PLACE, SENT)
    # A row may have been added since the table was read for its hashes.
    frames: list[DataFrame | None] = [None] * number
    frames.append(table.join(times, PLACE, "left").fillna(now, SENT))
    # Every run writes the copy anew, so the number of the run says nothing of a row's age.
    job = replace(job, run=0)
    events, _ = generations.write(typed_rows(job, as_inputs(job, *frames)))
    record.tables[source] = TableCopy(events, first_reads, copy.since if copy else now, job.now)
    return before


def _take_out_files(
    generations: Generations, record: StateRecord, source: str, number: int
) -> DataFrame:
    """Take out and return the rows of a table that has so far been read as files, if any."""
    if record.files.pop(source, None) is None:
        return generations.read()
    is_the_tables = _came_from_input(number)
    before = generations.read(*record.generations).where(is_the_tables)
    for name in [*record.generations]:
        record.swap(name, generations.write(generations.read(name).where(~is_the_tables))[0])
    return before


def lacking_in(others: DataFrame, rows: DataFrame) -> DataFrame:
    """The rows that are not among the others, wherever in its table each was found."""

    def comparable(frame: DataFrame) -> DataFrame:
        real_id = sql.when(~sql.col("id").rlike(MADE_UP_ID), sql.col("id"))
        nothing = sql.lit(None).cast("long")
        return frame.withColumns({"id": real_id, "position": nothing, "place": nothing})

    return comparable(rows).exceptAll(comparable(others))


def _came_from_input(number: int) -> Column:
    """Whether a row came from an input: by an event's position, or by another row's kind."""
    is_late_part = sql.col("lost").rlike(r"^(label$|actuals\.)")
    by_kind = sql.when(sql.expr(IS_RECORD), SUBJECTS).when(is_late_part, LABELS)
    return (
        sql.coalesce(sql.shiftright("position", INPUT_SHIFT), by_kind.otherwise(DECISIONS))
        == number
    )
