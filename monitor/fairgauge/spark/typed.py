"""Runs the service's reader on the executors, and gives one kind of row for all that it finds.

A row is an event, a loss (it has `lost`) or a subject record (it has `known` and no id).
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from pyspark import TaskContext

from fairgauge.base.arrays import Ints
from fairgauge.base.arrow import TEXT, to_numpy
from fairgauge.config.model import Model
from fairgauge.config.service import Config
from fairgauge.counts.events import Batch
from fairgauge.counts.removals import Removals
from fairgauge.read.events.model_reader import Arrivals, Origin
from fairgauge.read.events.records import RecordReader
from fairgauge.read.events.topics import topic_readers
from fairgauge.read.faults import Faults
from fairgauge.read.parts import PartReader
from fairgauge.read.raw import RawBatch
from fairgauge.read.tables.spark_frame import enlarged
from fairgauge.read.tables.survey import Spellings
from fairgauge.read.tables.table import FileOptions

Batches = Iterator[pa.RecordBatch]
_FIXED_COLUMNS = {
    "id": TEXT, "subject": TEXT, "time": pa.int64(), "timed": pa.bool_(), "label_time": pa.int64(),
    "revision": TEXT, "run": pa.int64(), "position": pa.int64(),
    "sent": pa.int64(), "place": pa.int64(), "file": TEXT,
    "lost": TEXT, "number": pa.int64(), "known": TEXT, "undecided": pa.int8(), "cell": TEXT,
}  # fmt: skip
"""The typed columns that every model has. A state stores them under these names.

`known` holds a subject's attributes as JSON, `lost` the part that a loss is of, and `number` how
many were lost.
"""
DECISIONS, LABELS, SUBJECTS = range(3)
"""The number of each input, which is its place among the sources."""
INPUT_SHIFT = 56
"""A row's `position` has the number of its input above this bit, and its task above bit 32."""
SENT, PLACE = "fairgauge sent", "fairgauge place"
"""Columns that a frame of events may have, for the typed columns `sent` and `place`."""
MADE_UP_ID = r"^spark \d+:\d+$"
"""The id of a row in a table without ids. The same row may get another at the next run."""


class TableRows(NamedTuple):
    """Some rows of a table, as an executor has read them."""

    raw: RawBatch
    sent: Ints
    """In microseconds since the epoch, or 0 where that is not known."""
    place: Ints
    """Orders the rows that were sent together."""
    columns: Sequence[str] = ()
    """For a text file: all the columns that it has."""
    delimiter: str | None = None


class TableFacts(NamedTuple):
    """What holds for the whole of a table, which no executor can tell from its own share."""

    number: int
    """DECISIONS, LABELS or SUBJECTS."""
    spellings: Spellings
    has_ids: bool
    has_other_columns: bool
    is_of_subjects: bool


@dataclass(frozen=True)
class Job:
    """What every executor is told."""

    config: Config
    model_name: str
    now: float
    file_options: FileOptions
    run: int = 0
    """Of two events that contradict each other, that of the earlier run came first."""
    removals: Removals = field(default_factory=Removals)
    first_table_reads: tuple[int, ...] = ()
    """Values of `sent` that, like 0, do not say when a row was sent."""

    @property
    def model(self) -> Model:
        return self.config.models[self.model_name]

    @property
    def models(self) -> Mapping[str, Model]:
        """All configured models. Events for the others are passed over, but are no mistake."""
        return self.config.models

    @cached_property
    def schema(self) -> pa.Schema:
        nothing = RawBatch(np.zeros(0, np.int64), {})
        parts = PartReader(self.model_name, self.model).read(nothing, Faults(0))
        return pa.schema(_FIXED_COLUMNS | {name: part.type for name, part in parts.items()})

    @cached_property
    def for_spark(self) -> pa.Schema:
        """The schema with types that Spark has, and with names that it does not read as paths."""
        return pa.schema(
            (name.encode().hex() if "." in name else name, pa.string() if _is_text(kind) else kind)
            for name, kind in zip(self.schema.names, self.schema.types, strict=True)
        )

    def to_spark(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = (
            column.cast(kind)
            for column, kind in zip(batch.columns, self.for_spark.types, strict=True)
        )
        return pa.record_batch([*columns], self.for_spark)

    def from_spark(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = [
            column.cast(TEXT).dictionary_encode()
            if pa.types.is_dictionary(kind)
            else column.cast(kind)
            for column, kind in zip(batch.columns, self.schema.types, strict=True)
        ]
        return pa.record_batch(columns, self.schema)

    def _rows(self, size: int, columns: Mapping[str, Any]) -> pa.RecordBatch:
        """Typed rows with these columns, and nulls in the others."""
        columns = {"run": np.full(size, self.run), **columns}
        arrays = [columns.get(column.name, pa.nulls(size, column.type)) for column in self.schema]
        return pa.record_batch(arrays, self.schema)

    def _typed(self, batch: Batch, first: int) -> Batches:
        """A batch as typed rows. Subject records, which have no positions, count from `first`."""
        for model, columns in batch.events:
            if model == self.model_name:
                yield self._rows(
                    len(columns), dict(zip(columns.schema.names, columns.columns, strict=True))
                )
        if losses := [loss for loss in batch.losses if loss.model in (None, self.model_name)]:
            fields = {
                "id": [loss.id for loss in losses],
                "subject": [loss.subject for loss in losses],
                "time": [round(loss.time * 1e6) for loss in losses],
                "sent": [loss.sent for loss in losses],
                "lost": [loss.part for loss in losses],
                "number": [loss.number for loss in losses],
                "cell": [msgspec.json.encode(loss.cell).decode() for loss in losses],
            }
            yield self._rows(len(losses), fields)
        if records := [record for record in batch.subjects if self.model_name in record.attributes]:
            triples = ([[*pair, r.time] for pair in r.attributes[self.model_name]] for r in records)
            fields = {
                "subject": [record.subject for record in records],
                "time": [record.time for record in records],
                "sent": [record.sent for record in records],
                "file": [record.file for record in records],
                "position": np.arange(first, first + len(records)),
                "known": [msgspec.json.encode(attributes).decode() for attributes in triples],
            }
            yield self._rows(len(records), fields)

    @property
    def paths(self) -> list[str]:
        return RecordReader({self.model_name: self.model}).paths

    def read_table(self, table: TableFacts, all_rows: Iterator[TableRows]) -> Batches:
        """The typed rows of one task's share of a table."""
        context, reader = TaskContext.get(), RecordReader({self.model_name: self.model})
        first = (table.number << INPUT_SHIFT) + ((context.partitionId() if context else 0) << 32)
        for rows in all_rows:
            if not len(rows.raw):
                continue
            positions = np.arange(first, first := first + len(rows.raw))
            raw = replace(table.spellings.standardize(rows.raw), positions=positions)
            origin = Origin(
                ["spark"],
                self.now,
                (self.model_name,),
                f"spark {self.run}",
                needs_time=True,
                subjects=table.is_of_subjects,
                has_other_columns=table.has_other_columns,
                stated_time=None if rows.sent.all() else self.now,
            )
            # A file system whose clock is ahead must not have the rows rejected as of the future.
            sent = np.minimum(rows.sent / 1e6, self.now)
            made_up = None if table.has_ids else positions
            batch = reader.read(Arrivals(raw, np.zeros(len(raw), np.int64), sent, made_up), origin)
            for typed in self._typed(batch, positions.item(0)):
                index = to_numpy(typed["position"], positions[0]) - positions[0]
                place = pa.array(rows.place[index])
                yield typed.set_column(self.schema.get_field_index("place"), "place", place)

    def read_messages(self, batches: Batches) -> Batches:
        """Typed rows from Spark's Kafka source: topic, offset, timestamp, value and headers."""
        assert self.config.kafka is not None
        readers = topic_readers(self.config.kafka, self.models)
        for batch in enlarged(batches, 20_000):
            by_topic: dict[str, list[Any]] = {}
            for topic, offset, stamp, value, headers in zip(
                *batch.to_pydict().values(), strict=True
            ):
                pairs = [(header["key"], header["value"]) for header in headers or ()]
                message = SimpleNamespace(
                    offset=offset, timestamp=stamp, value=value, headers=pairs
                )
                by_topic.setdefault(topic, []).append(message)
            for topic, messages in by_topic.items():
                events = readers[topic].read(messages, topic, self.now)
                yield from self._typed(events, messages[0].offset)


def _is_text(kind: pa.DataType) -> bool:
    return bool(kind == TEXT or pa.types.is_dictionary(kind))
