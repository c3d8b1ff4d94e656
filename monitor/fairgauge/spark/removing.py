"""Which typed rows stay out of the counts, because they were erased or retracted."""

from collections.abc import Collection
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from fairgauge.base.arrays import Bools, Ints
from fairgauge.base.arrow import from_numpy, is_valid, to_numpy
from fairgauge.base.groups import Cell
from fairgauge.counts.events import Loss
from fairgauge.counts.removals import NEVER, Removals
from fairgauge.spark.typed import Job

_CELL = msgspec.json.Decoder(Cell).decode
_RECORDS = msgspec.json.Decoder(list[tuple[int, int, list[tuple[str, str, int]]]]).decode
"""Reads a subject's records as `count_typed` joins them: each one's time, `sent` and attributes."""


class Removed(NamedTuple):
    """Which of some rows were erased or retracted."""

    rows: Bools
    erased_ids: dict[str, int]
    """Ids that have turned out to be an erased subject's, with the time of that erasure."""


def losses_in(rows: pa.RecordBatch) -> list[Loss]:
    """Typed rows of losses as `Loss`es. Those in the state of an earlier release have no cells."""
    names = ["id", "lost", "time", "number", "cell", "subject", "sent"]
    return [
        Loss(None, time / 1e6, part, id_, number, _CELL(cell or "[]"), subject=subject, sent=sent)
        for id_, part, time, number, cell, subject, sent in zip(
            *rows.select(names).to_pydict().values(), strict=True
        )
    ]


def subject_attributes(job: Job, events: pa.RecordBatch) -> dict[str, Cell]:
    """Each attribute's latest value, among the subject's records that were not erased."""
    named = events.select(["subject", "known"]).filter(events["known"].is_valid()).to_pydict()
    texts = dict(zip(*named.values(), strict=True))
    records = [(subject, *record) for subject, text in texts.items() for record in _RECORDS(text)]
    if not records:
        return {}
    subjects, times, sent, attributes = zip(*records, strict=True)
    # An event that is left, of an erased subject, shows that the subject has returned.
    is_erased = _erased_records(job, subjects, np.array(times), np.array(sent), texts)
    latest: dict[str, dict[str, str]] = {}
    for index in np.flatnonzero(~is_erased).tolist():
        values = latest.setdefault(subjects[index], {})
        values.update((name, value) for name, value, _ in attributes[index])
    return {subject: tuple(values.items()) for subject, values in latest.items()}


def names_erased(removals: Removals, rows: pa.RecordBatch) -> Bools:
    """Which rows have an id or a subject that was erased at some time."""
    is_named = np.zeros(len(rows), bool)
    if removals.ids:
        is_named |= removals.ids_erased_at(rows["id"].to_pylist()) != NEVER
    if removals.subjects:
        is_named |= removals.subjects_erased_at(rows["subject"].to_pylist()) != NEVER
    return is_named


def removed_from_shard(job: Job, rows: pa.RecordBatch, order: Ints, ids: Ints) -> Bools:
    """Which of a shard's events and losses were erased or retracted.

    They arrived in `order`, and `ids` numbers their ids, or is -1. Sifting goes row by row, so it
    is given only the ids that a removal could concern.
    """
    if not job.removals.version:
        return np.zeros(len(rows), bool)
    concerned, times = names_erased(job.removals, rows), to_numpy(rows["time"])
    for period in job.removals.retractions:
        concerned |= period.has_time(times)
    removed = np.zeros(len(rows), bool)
    if concerned.any():
        concerned |= np.isin(ids, ids[concerned & (ids >= 0)])
        chosen = order[concerned[order]]
        suspects = rows.take(from_numpy(chosen))
        removed[chosen] = _sift(job, job.removals, suspects, subject_attributes(job, suspects)).rows
    return removed


def erased_among(job: Job, rows: pa.RecordBatch) -> Removed:
    """Which of a state's rows and subject records were erased. No id may lack any of its rows."""
    is_record, erased = is_valid(rows["known"]), np.zeros(len(rows), bool)
    erasures = msgspec.structs.replace(job.removals, retractions=[])
    sifted = _sift(job, erasures, rows.filter(from_numpy(~is_record)), {})
    erased[~is_record] = sifted.rows
    returned = rows["subject"].filter(from_numpy(is_valid(rows["decision"]) & ~erased)).to_pylist()
    records = rows.filter(from_numpy(is_record))
    times, sent = to_numpy(records["time"]), to_numpy(records["sent"])
    erased[is_record] = _erased_records(
        job, records["subject"].to_pylist(), times, sent, {*returned}
    )
    return Removed(erased, sifted.erased_ids)


def _sift(
    job: Job, removals: Removals, rows: pa.RecordBatch, by_subject: dict[str, Cell]
) -> Removed:
    is_loss, times, sent = is_valid(rows["lost"]), to_numpy(rows["time"]), to_numpy(rows["sent"])
    is_timed = np.where(is_loss, times != sent, to_numpy(rows["timed"], False))
    earliest = from_numpy(_sent_at_the_earliest(job, times, sent, is_timed))
    rows = rows.set_column(rows.schema.get_field_index("sent"), "sent", earliest)
    losses = losses_in(rows.filter(from_numpy(is_loss)))
    sifted = removals.sift(rows.filter(from_numpy(~is_loss)), losses, by_subject)
    removed = np.zeros(len(rows), bool)
    removed[~is_loss], removed[is_loss] = sifted.events, sifted.losses
    return Removed(removed, sifted.erased_ids)


def _erased_records(
    job: Job, subjects: Collection[str], times: Ints, sent: Ints, returned: Collection[str]
) -> Bools:
    earliest = _sent_at_the_earliest(job, times, sent, times != sent)
    return job.removals.sift_records([*subjects], times, earliest, returned)


def _sent_at_the_earliest(job: Job, times: Ints, sent: Ints, is_timed: Bools) -> Ints:
    """Each row's `sent`. Of one without any, we know only that it came after its own time."""
    is_unknown = np.isin(sent, [0, *job.first_table_reads])
    return np.where(is_unknown, np.where(is_timed, times + 1, 0), sent)
