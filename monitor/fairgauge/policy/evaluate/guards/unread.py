"""Is it current? The guards on what Kafka, a table or a folder holds and nobody has read yet."""

from collections.abc import Iterator

import numpy as np

from fairgauge.base.arrays import Bools
from fairgauge.base.times import format_duration
from fairgauge.counts.feed_health import UNNAMED_SOURCE, Lag
from fairgauge.measure.unlabelled import silence_ends
from fairgauge.policy.evaluate.guards.trips import Inspection, Trip
from fairgauge.policy.evaluate.wording import format_moment

_WHAT_TO_DO = {
    "unserved": "no running service polls it, so run `fairgauge serve` or `ingest --source`",
    "failing": "its polls fail, and the status says why",
    "polled": "wait for the service to read on",
}


def lag(inspection: Inspection) -> Iterator[Trip]:
    """Trip while a reader is more than `max_lag` further behind than is usual for it."""
    reads_outcomes = _reads_outcomes(inspection)
    for reader in inspection.counts.feed_health.lags:
        has_brought_what_is_read = reads_outcomes or not reader.has_only_outcomes
        # Only a whole load shows that a source holds nothing but outcomes.
        if has_brought_what_is_read or not reader.is_loaded:
            # The part that comes first is no sample: it may be one region's, or one outcome's.
            is_partial = reader.has_brought_rows and (reader.is_midway or not reader.is_loaded)
            why = _why_behind(reader, inspection.rule.max_lag)
            behind = _behind(inspection, reader)
            yield _trip(behind, why, voids_breach=is_partial and has_brought_what_is_read)


def labels_assumed_unread(inspection: Inspection) -> Iterator[Trip]:
    """Void the figures in which `unlabelled` stands in for outcomes that may just be unread.

    Labels are assumed as of the present, so the present lag counts, whatever time is judged.
    """
    model = inspection.model
    if model.unlabelled is None or not _reads_outcomes(inspection):
        return
    start, end = inspection.window
    for reader in inspection.counts.feed_health.lags:
        read_until = reader.caught_up_at or 0
        if (
            reader.is_midway
            or reader.known_at - read_until > reader.usual + inspection.rule.max_lag
        ):
            first, last = silence_ends(model, read_until), silence_ends(model, reader.known_at)
            why = f"`unlabelled` would fill in for outcomes that {_name(reader)} may still hold"
            yield _trip(np.maximum(start, first) < np.minimum(end, last), why, voids_breach=True)


def _name(reader: Lag) -> str:
    if reader.source == UNNAMED_SOURCE:
        return "a source without `model`"
    return f"source {reader.source}" if reader.source else "Kafka"


def _trip(times: Bools, why: str, voids_breach: bool) -> Trip:
    return Trip(times[:, None], lambda *_: why, voids_breach)


def _reads_outcomes(inspection: Inspection) -> bool:
    """Whether the rule reads labels or actuals: its window's, or older ones to estimate from."""
    needs_labels = any(comparison.metric.needs_labels_on for comparison in inspection.comparisons)
    return needs_labels or bool(inspection.rule.estimate_labels)


def _behind(inspection: Inspection, reader: Lag) -> Bools:
    """Whether, at each time, a reader lacks more than it may."""
    if reader.caught_up_at is None or reader.is_midway:
        return np.ones(len(inspection.times), bool)
    lags = np.minimum(inspection.times, reader.known_at) - reader.caught_up_at
    behind: Bools = lags > reader.usual + inspection.rule.max_lag
    return behind


def _why_behind(reader: Lag, max_lag: float) -> str:
    limit = f"max_lag is {format_duration(max_lag)}"
    if reader.source is None:
        why = f"the Kafka reader is behind or cut off ({limit})"
        if reader.caught_up_at is None:
            why += "; if that lasts, check that no other store uses its `kafka.group_id`"
        return why
    if reader.caught_up_at is None:
        how_far = "has not been read to its end yet"
    elif reader.is_midway:
        how_far = "is part-way through a load"
    else:
        how_far = f"has been read only up to {format_moment(int(reader.caught_up_at))} ({limit})"
    what_next = _WHAT_TO_DO[reader.polls]
    if reader.source == UNNAMED_SOURCE:
        what_next = "it may feed any model, and the status of all models says which source it is"
    elif reader.polls == "polled" and reader.has_waiting_files:
        what_next = "files are waiting, and each is read once it and its job have stopped changing"
    return f"{_name(reader)} {how_far}: {what_next}"
