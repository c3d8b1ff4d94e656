"""Checks each frame of events as `ingest` checks a file, and says how executors are to read it."""

import pickle
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.types import TimestampNTZType, TimestampType

from fairgauge.base.arrays import Ints
from fairgauge.base.errors import InputError
from fairgauge.read.events.column_check import (
    check_event_columns,
    require_labels,
    require_whole_decisions,
)
from fairgauge.read.events.event_survey import EventSurvey
from fairgauge.read.events.records import RecordReader
from fairgauge.read.raw import RawBatch, top_names
from fairgauge.read.tables.column_names import ColumnNames
from fairgauge.read.tables.header import loose
from fairgauge.read.tables.number_survey import NumberSurvey
from fairgauge.read.tables.spark_frame import (
    Partition,
    plain_errors,
    raw_batches,
    wanted_columns,
)
from fairgauge.spark.listing import BLOCK, FILE
from fairgauge.spark.parquet_files import UNDECIDING
from fairgauge.spark.text_files import LINES, TextReader, by_file
from fairgauge.spark.typed import (
    DECISIONS,
    LABELS,
    PLACE,
    SENT,
    SUBJECTS,
    Batches,
    Job,
    TableFacts,
    TableRows,
)

_KAFKA_COLUMNS = {"topic", "partition", "offset", "timestamp", "value"}
_ROW_FACTS = SENT, PLACE, UNDECIDING
_NAMES = Path("the decisions"), Path("the labels"), Path("the subjects")
_Reader = Callable[[Batches], Iterator[TableRows]]
_T = TypeVar("_T")


class Input(NamedTuple):
    """A frame, and what turns its Arrow batches into typed rows."""

    frame: DataFrame
    read: Callable[[Batches], Batches]
    has_subjects: bool


def as_inputs(job: Job, *frames: DataFrame | None) -> list[Input]:
    """Check the frames of decisions, labels and subject records. It passes over each table once."""
    return [_input(job, number, frame) for number, frame in enumerate(frames) if frame is not None]


def is_from_kafka(frame: DataFrame) -> bool:
    return {*frame.columns} >= _KAFKA_COLUMNS


def _input(job: Job, number: int, frame: DataFrame) -> Input:
    if not isinstance(frame, DataFrame):
        raise InputError(f"the events must be a Spark frame, not {type(frame).__name__}")
    if is_from_kafka(frame):
        return _messages(job, frame)
    if LINES in frame.columns:
        optional = [p for m in job.models.values() for p in (*m.outcome_paths, m.fields.label_time)]
        frame, read = (
            by_file(frame),
            TextReader(RecordReader(job.models).paths, job.file_options, optional),
        )
        return _table(job, number, (frame, read), (frame, read), [])
    columns = [name for name in frame.columns if name not in (FILE, BLOCK, *_ROW_FACTS)]
    whole = _frame_reader(job, frame, job.paths)
    surveyed = _frame_reader(job, frame, _surveyed_paths(job, frame))
    return _table(job, number, whole, surveyed, columns)


def _messages(job: Job, frame: DataFrame) -> Input:
    if job.config.kafka is None:
        raise InputError("to read Kafka, list the topics under `kafka` in the configuration")
    headers = frame["headers"] if "headers" in frame.columns else sql.array()
    stamp = sql.unix_millis("timestamp")
    return Input(frame.select("topic", "offset", stamp, "value", headers), job.read_messages, True)


def _frame_reader(job: Job, frame: DataFrame, paths: Collection[str]) -> tuple[DataFrame, _Reader]:
    """The frame cut down to the columns that hold these paths, and a reader of its batches."""
    wanted, names = wanted_columns(frame, paths_and_facts := [*paths, *_ROW_FACTS])
    deciding = top_names(job.model.deciding_paths)

    def read(batches: Batches) -> Iterator[TableRows]:
        for raw in raw_batches(batches, names, paths_and_facts):
            sent, place, undeciding = (_whole_numbers(raw, name) for name in _ROW_FACTS)
            if undeciding.any():
                raw.has_key.update({path: raw.has(path) & (undeciding == 0) for path in deciding})
            yield TableRows(raw, sent, place)

    return wanted, read


def _whole_numbers(raw: RawBatch, name: str) -> Ints:
    column = raw.columns.pop(name, pa.nulls(len(raw), pa.int64()))
    return np.asarray(pa.array(column).fill_null(0), np.int64)


def _surveyed_paths(job: Job, frame: DataFrame) -> set[str]:
    """The paths whose spelling must be surveyed.

    Spark's own times have no spelling, and fetching a column is most of a pass's cost.
    """
    survey = _new_survey(job, DECISIONS, None)
    kinds = TimestampType, TimestampNTZType
    typed = {loose(field.name) for field in frame.schema if isinstance(field.dataType, kinds)}
    spelt_times = {path for path in survey.times if loose(path) not in typed}
    return {*spelt_times, *survey.numbers, *survey.coded.values()}


def _new_survey(job: Job, number: int, delimiter: str | None) -> EventSurvey:
    table = Partition([], _NAMES[number], delimiter)
    return EventSurvey(table, {job.model_name: job.model}, [job.model_name], job.file_options)


@dataclass
class _TaskSurvey:
    """What one task has seen of a table."""

    first_part: str
    survey: EventSurvey
    numbers: NumberSurvey
    columns: dict[str, None]


def _table(
    job: Job,
    number: int,
    whole: tuple[DataFrame, _Reader],
    surveyed: tuple[DataFrame, _Reader],
    columns: list[str],
) -> Input:
    """Check and survey a table. Text files have no `columns` until they have been read.

    `whole` reads all that the model needs, and `surveyed` only what the survey does.
    """
    if columns:
        _check_columns(job, number, ColumnNames(columns))
    task_surveys = sorted(
        _each_task(*surveyed, partial(_survey, job, number)), key=attrgetter("first_part")
    )
    table = ColumnNames([*dict.fromkeys(chain(columns, *(task.columns for task in task_surveys)))])
    has_ids = not table.columns or _check_columns(job, number, table)

    survey = task_surveys[0].survey if task_surveys else _new_survey(job, number, None)
    for task in task_surveys[1:]:
        survey.add(task.survey)
    spellings, numbers = survey.settle(), [task.numbers for task in task_surveys]
    if spellings.rewrites(survey.numbers):
        numbers = _each_task(*surveyed, lambda rows: survey.survey_numbers(r.raw for r in rows))
    all_numbers = survey.survey_numbers([])
    for of_task in numbers:
        all_numbers.add(of_task)
    survey.check_numbers(all_numbers)

    read_names = {loose(name) for name in top_names(RecordReader(job.models).paths)}
    has_others = any(loose(name) not in read_names for name in table.columns)
    facts = TableFacts(number, spellings, has_ids, has_others, number == SUBJECTS)
    frame, read = whole
    has_subjects = table.has(job.model.fields.subject)
    return Input(frame, lambda batches: job.read_table(facts, read(batches)), has_subjects)


def _survey(job: Job, number: int, all_rows: Iterator[TableRows]) -> _TaskSurvey:
    first = next(all_rows)
    survey, columns = _new_survey(job, number, first.delimiter), dict[str, None]()

    def surveyed_batches() -> Iterator[RawBatch]:
        for rows in chain([first], all_rows):
            survey.see(rows.raw)
            columns.update(dict.fromkeys(rows.columns))
            yield rows.raw

    return _TaskSurvey(first.raw.part, survey, survey.survey_numbers(surveyed_batches()), columns)


def _each_task(
    frame: DataFrame, read: _Reader, work: Callable[[Iterator[TableRows]], _T]
) -> list[_T]:
    """The work's result for each task that has rows."""

    def on(batches: Batches) -> Batches:
        all_rows = read(batches)
        if (first := next(all_rows, None)) is not None:
            result = pickle.dumps(work(chain([first], all_rows)))
            yield pa.record_batch({"result": pa.array([result])})

    if not frame.columns:
        return []
    with plain_errors():
        return [pickle.loads(row.result) for row in frame.mapInArrow(on, "result binary").collect()]


def _check_columns(job: Job, number: int, table: ColumnNames) -> bool:
    """Refuse a table that lacks what it needs, and return whether it has ids."""
    if number == LABELS:
        require_labels(table, job.model)
        return True
    if number == DECISIONS:
        require_whole_decisions(table, job.model)
    return check_event_columns(
        table,
        {job.model_name: job.model},
        job.model_name,
        has_stated_time=False,
        is_of_subjects=number == SUBJECTS,
    ).has_ids
