"""Dates the rows that `send` took from a file as `ingest` would: by that file's first load."""

from collections.abc import Callable
from functools import cache

import numpy as np
import pyarrow as pa

from fairgauge.base.arrays import Ints
from fairgauge.base.arrow import from_numpy, to_codes, to_numpy
from fairgauge.counts.events import Batch, Events, SubjectRecord

_FirstLoad = Callable[[str], int]
"""A function from a file's digest to its first load, in microseconds since the epoch."""


def date_by_first_load(batch: Batch, first_loaded_at: Callable[[str, float], float]) -> None:
    """Set back, in place, when a batch's rows from files were sent.

    Otherwise an old file that is sent again would look newer than its corrections.
    `first_loaded_at` takes a digest and the time to record if the file is new.
    """
    arrivals: dict[str, int] = {}
    for file, sent in _arrivals(batch):
        arrivals[file] = min(sent, arrivals.get(file, sent))
    if not arrivals:
        return

    @cache
    def first_load(file: str) -> int:
        return round(first_loaded_at(file, arrivals[file] / 1e6) * 1e6)

    batch.events = [Events(model, _dated(columns, first_load)) for model, columns in batch.events]
    batch.subjects = [_dated_record(record, first_load) for record in batch.subjects]
    batch.losses = [
        loss._replace(sent=first_load(loss.file)) if loss.file else loss for loss in batch.losses
    ]


def _arrivals(batch: Batch) -> list[tuple[str, int]]:
    """Pairs of a file's digest and a time at which some of its rows arrived."""
    arrivals = [(record.file, record.sent) for record in batch.subjects if record.file]
    arrivals += [(loss.file, loss.sent) for loss in batch.losses if loss.file and loss.sent]
    for _, columns in batch.events:
        if columns["file"].null_count < len(columns):
            pairs = zip(columns["file"].to_pylist(), columns["sent"].to_pylist(), strict=True)
            arrivals += {(file, sent) for file, sent in pairs if file}
    return arrivals


def _dated(events: pa.RecordBatch, first_load: _FirstLoad) -> pa.RecordBatch:
    """The events as sent at their file's first load, which also dates those without a time."""
    files, codes = to_codes(events["file"].dictionary_encode())
    arrived = to_numpy(events["sent"])
    loads = np.array([first_load(file) if file else 0 for file in files])[codes]
    sent, untimed = np.where(loads > 0, loads, arrived), ~to_numpy(events["timed"])
    for name in ("time", "label_time"):
        times = to_numpy(events[name])
        events = _with_column(events, name, np.where(untimed & (times == arrived), sent, times))
    return _with_column(events, "sent", sent)


def _with_column(events: pa.RecordBatch, name: str, values: Ints) -> pa.RecordBatch:
    return events.set_column(events.schema.get_field_index(name), name, from_numpy(values))


def _dated_record(record: SubjectRecord, first_load: _FirstLoad) -> SubjectRecord:
    if not record.file:
        return record
    sent = first_load(record.file)
    return record._replace(time=sent if record.time == record.sent else record.time, sent=sent)
