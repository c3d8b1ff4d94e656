"""Tells the service of the rows that `send` holds back, so that they count as lost there."""

import msgspec
import numpy as np

from fairgauge.read.columns import NO_TIME
from fairgauge.read.events.loss_reports import LOST_KEY, LossReport
from fairgauge.read.events.model_reader import Origin, past_times
from fairgauge.read.raw import RawBatch, Record

_LONGEST_VALUE = 1000
"""In bytes. No longer one could be read, and it may be why the row was too large."""


def as_report(record: Record, report: LossReport) -> bytes:
    """The event for a lost row. It keeps the row's values, which show the service whose it was."""
    encode = msgspec.json.encode
    kept = {
        key: value if len(encode(value)) <= _LONGEST_VALUE else None
        for key, value in record.items()
    }
    return encode(kept | {LOST_KEY: report})


def nearest_times(raw: RawBatch, path: str, origin: Origin) -> list[float | None]:
    """Each row's time in seconds, or else the next row's, as `ingest` dates a loss."""
    times = past_times("time", raw, path, origin)[0]
    if not len(dated := np.flatnonzero(times != NO_TIME)):
        return [None] * len(raw)
    nearest = dated.take(np.searchsorted(dated, np.arange(len(raw))), mode="clip")
    return list((times[nearest] / 1e6).tolist())
