"""Reads each source whole, or only what is new in it, and says of each row when it was sent."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql

from fairgauge.base.errors import InputError
from fairgauge.read.raw import top_names
from fairgauge.read.tables.header import match_columns
from fairgauge.read.tables.spark_frame import SPARK_FRAME
from fairgauge.read.tables.table import FileOptions
from fairgauge.spark.listing import BLOCK, FILE, File
from fairgauge.spark.sources import ChangingTable, FileSource, open_source
from fairgauge.spark.state_record import FileStamp, StateRecord
from fairgauge.spark.topics import TOPIC, ReadingGap, new_messages
from fairgauge.spark.typed import DECISIONS, PLACE, SENT, Job


class _FileToRead(NamedTuple):
    """A file that this run reads. Such files sort in the order in which they count as sent."""

    earliest: int
    """When it counts as sent, unless that is the time of the file before it."""
    modified: int
    input: int
    """Its source's place among the sources."""
    path: str


class News(NamedTuple):
    """What a run with a state has to read. Inputs go by their places among the sources."""

    frames: list[DataFrame | None]
    """Each input's new files or messages, if it has any."""
    tables: dict[int, DataFrame]
    gaps: list[ReadingGap]
    gone: list[int]
    """When each file of decisions was sent that has been counted, and is no longer there."""


def read_whole(
    session: SparkSession, job: Job, sources: Sequence[str | None]
) -> list[DataFrame | None]:
    """Each source's frame, for a run without a state. A file was sent when it was last modified."""
    frames: list[DataFrame | None] = [None] * len(sources)
    folders, files = {}, []
    for number, source in enumerate(sources):
        if source is None:
            continue
        if source.startswith(TOPIC):
            raise InputError("Kafka forgets old messages, so reading it needs --state")
        opened = open_source(session, source)
        if isinstance(opened, ChangingTable):
            frames[number] = with_row_hashes(job, opened.frame)
        elif number == DECISIONS and not opened.files:
            raise InputError(f"{source}: holds no files")
        else:
            folders[number] = opened
            files += [_FileToRead(f.modified, f.modified, number, f.path) for f in opened.files]
    _refuse_unused(job.file_options, folders.values(), has_tables=True)
    for number, frame in _read_files(job, folders, _sending_times(job, files)).items():
        frames[number] = frame
    return frames


def read_news(
    session: SparkSession, job: Job, sources: Sequence[str | None], record: StateRecord
) -> News:
    """What is new in the sources, for a run with a state. It notes in `record` how far it read."""
    news, folders, files = News([None] * len(sources), {}, [], []), {}, []
    for number, source in enumerate(sources):
        if source is None:
            continue
        if source.startswith(TOPIC):
            # One topic given twice is read once: the second time there is nothing new.
            messages = new_messages(session, job.config, source, record.topics.get(source), job.now)
            news.frames[number], record.topics[source] = messages.frame, messages.progress
            news.gaps.extend(messages.gaps)
        elif isinstance(opened := open_source(session, source), ChangingTable):
            news.tables[number] = with_row_hashes(job, opened.frame)
        else:
            folders[number] = opened
            files += _new_files(job, number, source, opened.files, record)
    _refuse_unused(job.file_options, folders.values(), has_tables=bool(folders or news.tables))
    sent_at = _sending_times(job, files)
    for number, folder in folders.items():
        stamps = {file.path: FileStamp(file.size, file.modified) for file in folder.files}
        record.files.setdefault(sources[number] or "", {}).update(stamps)
    if DECISIONS in folders:
        listed = {file.path for file in folders[DECISIONS].files}
        news.gone.extend(sent for path, sent in record.files_sent.items() if path not in listed)
        record.files_sent.update(sent_at.get(DECISIONS, {}))
    for number, frame in _read_files(job, folders, sent_at).items():
        news.frames[number] = frame
    return news


def _refuse_unused(options: FileOptions, folders: Collection[FileSource], has_tables: bool) -> None:
    """Refuse options that apply to no source, going by all their files and not only new ones."""
    if options != FileOptions() and not has_tables:
        raise InputError("--date-format, --decimal, --encoding and --real are not for topics")
    if options.encoding != FileOptions.encoding and all(folder.is_parquet for folder in folders):
        raise InputError("--encoding is for CSV and JSON files, and no source has any")


def _new_files(
    job: Job, number: int, source: str, listed: list[File], record: StateRecord
) -> list[_FileToRead]:
    """The files that the state has not read. Each counts as sent when a run first finds it.

    That holds only where the state has been watching. The files that it finds in a new source,
    and one that has merely been renamed, may be older than an erasure or a retraction.
    """
    counted = {path: stamp for stamps in record.files.values() for path, stamp in stamps.items()}
    counted_stamps, new_files = {*counted.values()}, []
    for file in listed:
        if file.path not in counted:
            is_news = source in record.files and FileStamp(*file[1:]) not in counted_stamps
            earliest = round(job.now * 1e6) if is_news else file.modified
            new_files.append(_FileToRead(earliest, file.modified, number, file.path))
        elif not counted[file.path].matches(file.size, file.modified):
            raise InputError(
                f"{file.path}: has changed since it was counted; add new files with revisions "
                "instead, or count everything afresh with a new --state"
            )
    return new_files


def _sending_times(job: Job, files: list[_FileToRead]) -> dict[int, dict[str, int]]:
    """The time at which each file counts as sent, by input and path.

    No two times are the same, so Spark's order of files decides nothing.
    """
    sent_at: dict[int, dict[str, int]] = {}
    # The run's own time marks the rows of a table that it reads for the first time.
    latest = round(job.now * 1e6) - 1
    for file in sorted(files, reverse=True):
        sent_at.setdefault(file.input, {})[file.path] = sent = min(file.earliest, latest)
        latest = sent - 1
    return sent_at


def _read_files(
    job: Job, folders: dict[int, FileSource], sent_at: dict[int, dict[str, int]]
) -> dict[int, DataFrame]:
    """The rows of the files in `sent_at`, as a frame for each input."""
    frames = {}
    for number, by_path in sent_at.items():
        folder = folders[number]
        chosen = [file for file in folder.files if file.path in by_path]
        frame = folder.read(chosen, top_names(job.model.deciding_paths))
        times = folder.session.createDataFrame(
            pa.table({FILE: [*by_path], SENT: [*by_path.values()]})
        )
        frames[number] = frame.join(sql.broadcast(times), FILE).withColumn(PLACE, frame[BLOCK])
    return frames


def with_row_hashes(job: Job, table: DataFrame) -> DataFrame:
    """A table with a hash of what the model reads in each row as PLACE: rows have no order.

    A decision whose label is filled in or corrected keeps its hash: it has not been sent anew.
    """
    model = job.model
    late = {*top_names([*model.outcome_paths, model.fields.label_time])}
    late -= {*top_names([*model.deciding_paths, *model.fields.id])}
    columns = {
        name: table[f"`{table.columns[index].replace('`', '``')}`"]
        for name, index in match_columns(SPARK_FRAME, table.columns, top_names(job.paths)).items()
    }
    deciding = [columns[name] for name in top_names(model.deciding_paths) if name in columns]
    is_decision = sql.lit(False)
    for column in deciding:
        is_decision |= column.isNotNull()
    lasting = {name: column for name, column in columns.items() if name not in late}
    return table.withColumn(PLACE, sql.when(is_decision, _hash(lasting)).otherwise(_hash(columns)))


def _hash(columns: dict[str, Column]) -> Column:
    """A hash of some columns. JSON leaves nulls out, so adding a column changes no hash."""
    named = (column.alias(name) for name, column in sorted(columns.items()))
    return sql.xxhash64(sql.to_json(sql.struct(*named), {"timeZone": "UTC"}))
