"""Tells a retry of retracted events from a corrected resend. Both arrive after the retraction.

A file says by its first load whether it is new. Anything else is compared with what was retracted.
"""

from collections import defaultdict
from collections.abc import Mapping
from functools import reduce
from itertools import compress

import numpy as np
import pyarrow as pa

from fairgauge.base.arrays import Bools
from fairgauge.base.arrow import from_texts, is_valid, to_numpy
from fairgauge.counts.decisions import MISSING
from fairgauge.counts.events import FILE_SOURCE, cells_of_events
from fairgauge.counts.ledger import Ledger
from fairgauge.counts.removals import RetractedPeriod, Sifted, name_digests
from fairgauge.store.backends.database import Connection
from fairgauge.store.decisions.assembly import buckets_of
from fairgauge.store.decisions.cells import Cells
from fairgauge.store.decisions.change import Change, Decisions, emptied, waiting_rows
from fairgauge.store.decisions.fingerprints import (
    Fingerprint,
    fingerprints_of_events,
    fingerprints_of_rows,
)
from fairgauge.store.decisions.losses import add_undecided, withdraw_losses
from fairgauge.store.decisions.retracted_ids import (
    RefusedRepeat,
    RetractedId,
    lose_refusals,
    remember_ids,
    resent_retractions,
    set_refusals,
)
from fairgauge.store.decisions.rows import DecisionTable, id_keys
from fairgauge.store.ledger import add_to_ledger
from fairgauge.store.removals import new_keys
from fairgauge.store.volumes import KAFKA


class Resends:
    """The judge of one model's events that a retraction may concern.

    `rows` are the stored rows of their ids.
    """

    def __init__(
        self,
        model: str,
        bucket_seconds: int,
        periods: Mapping[str, RetractedPeriod],
        retracted: Mapping[str, list[RetractedId]],
        cells: Cells,
        rows: Decisions,
    ) -> None:
        self._model, self._bucket_seconds, self._periods = model, bucket_seconds, periods
        self._retracted, self._cells, self._rows = retracted, cells, rows
        self._refusals: list[tuple[RetractedId, RefusedRepeat | None]] = []
        self._resent: set[str] = set()
        """The retractions whose periods this batch sends again."""

    @property
    def has_news(self) -> bool:
        """Whether `record` has refusals or resent periods to write."""
        return bool(self._refusals or self._resent)

    def sift(self, events: pa.RecordBatch, is_out: Bools, is_deliberate: bool) -> Bools:
        """Which events stay out, given those that do so already.

        `is_deliberate` says that the batch is a repair which replaces or restores.
        """
        if not self._periods:
            return is_out
        ids, decides = events["id"].to_pylist(), is_valid(events["decision"])
        is_from_file = _are_from_files(events) & (not is_deliberate)
        is_streamed = ~is_from_file & ~is_out & (not is_deliberate)
        if self._retracted and is_streamed.any():
            is_out = is_out | self._retries(events, is_streamed)
        stored = set(self._rows["id"][self._rows["decision"] != MISSING].tolist())
        is_new = decides & ~is_out & np.array([id_ not in stored for id_ in ids], bool)
        for id_ in compress(ids, is_new):
            refused = (entry for entry in self._retracted.get(id_, ()) if entry.is_refused)
            self._refusals += [(entry, None) for entry in refused]
        self._note_resent(events, is_new & is_streamed)
        if self._retracted and is_from_file.any():
            self._note_files(events, is_from_file & decides, is_out, stored)
        return is_out

    def _note_files(
        self, events: pa.RecordBatch, chosen: Bools, is_out: Bools, stored: set[str]
    ) -> None:
        """Note the periods that files send again, and the rows of files that stay out.

        Of several files that mend a period, the unchanged ones stay out and must be missed. One
        that shares an id with what has been loaded since is only an old copy of that.
        """
        ids, digests, sources = events.select(["id", "file", "source"]).to_pydict().values()
        files = [digest or source for digest, source in zip(digests, sources, strict=True)]
        judged = [n for n in np.flatnonzero(chosen).tolist() if ids[n] in self._retracted]
        loading = {ids[n] for n in judged if not is_out[n]} - stored
        self._resent |= {self._latest_retraction(id_).retraction for id_ in loading}
        old_copies = {files[n] for n in judged if ids[n] in stored or ids[n] in loading}
        self._note_refused(events, [n for n in judged if is_out[n] and files[n] not in old_copies])

    def _retries(self, events: pa.RecordBatch, is_streamed: Bools) -> Bools:
        """Which of the streamed events only repeat what was retracted."""
        ids, sources = events["id"].to_pylist(), events["source"].to_pylist()
        offered = fingerprints_of_events(events, self._bucket_seconds)
        decides = is_valid(events["decision"])
        is_decided = self._rows["decision"] != MISSING
        decided = {name: column[is_decided] for name, column in self._rows.items()}
        stored = dict(
            zip(decided["id"], fingerprints_of_rows(decided, self._cells.pairs_of), strict=True)
        )
        judged = [n for n in np.flatnonzero(is_streamed).tolist() if ids[n] in self._retracted]
        beside: defaultdict[tuple[str, str], set[int]] = defaultdict(set)
        for index in judged:
            beside[ids[index], sources[index]].update(offered[index].parts.values())
        corrections = {
            n
            for n in judged
            if self._corrects(ids[n], sources[n], offered[n], beside[ids[n], sources[n]])
        }
        corrected = {ids[n] for n in corrections if decides[n]}
        # A request is tried again whole, so one that corrects a decision is no retry.
        correcting = {sources[n] for n in corrections if decides[n] or ids[n] not in stored}
        is_retry, refused = np.zeros(len(events), bool), []
        for index in sorted(set(judged) - corrections):
            id_ = ids[index]
            if id_ in stored:
                is_retry[index] = decides[index] and offered[index].corrects(stored[id_])
            elif id_ in corrected:
                is_retry[index] = decides[index]
            elif sources[index] not in correcting:
                is_retry[index] = True
                if decides[index]:
                    refused.append(index)
        self._note_refused(events, refused)
        return is_retry

    def _corrects(self, id_: str, source: str, offered: Fingerprint, beside: set[int]) -> bool:
        """Whether an event differs from all that was retracted under its id.

        Where no fingerprint was kept, a request may be a retry, but a Kafka record's stamp shows
        that it is new.
        """
        return all(
            source.startswith(KAFKA)
            if entry.fingerprint is None
            else offered.corrects(entry.fingerprint, beside)
            for entry in self._retracted[id_]
        )

    def _latest_retraction(self, id_: str) -> RetractedId:
        return max(self._retracted[id_], key=lambda entry: self._periods[entry.retraction].at)

    def _note_refused(self, events: pa.RecordBatch, indexes: list[int]) -> None:
        if not indexes:
            return
        refused = events.take(indexes)
        ids = refused["id"].to_pylist()
        keys = id_keys(self._cells.model_id, ids)
        buckets = buckets_of(refused, self._bucket_seconds)
        for id_, key, bucket, cell in zip(
            ids, keys.tolist(), buckets.tolist(), cells_of_events(refused), strict=True
        ):
            self._refusals.append((self._latest_retraction(id_), RefusedRepeat(key, bucket, cell)))

    def _note_resent(self, events: pa.RecordBatch, is_new: Bools) -> None:
        """Note the retractions whose periods these new decisions send again.

        A decision under a retracted id shows that, and so does any old decision of the period.
        """
        new = events.take(np.flatnonzero(is_new))
        ids, times = new["id"].to_pylist(), to_numpy(new["time"])
        self._resent = {
            self._latest_retraction(id_).retraction for id_ in ids if id_ in self._retracted
        }
        for name, period in self._periods.items():
            is_inside = period.has_time(times) & (times <= period.at) & to_numpy(new["timed"])
            if name not in self._resent and is_inside.any():
                cells = set(cells_of_events(new.take(np.flatnonzero(is_inside))))
                if any(period.has_cell(dict(cell)) for cell in cells):
                    self._resent.add(name)

    def record(
        self, connection: Connection, events: pa.RecordBatch | None, sifted: Sifted, now: float
    ) -> None:
        """Write what `sift` has learnt. It needs all the rows' lock."""
        if sifted.retracted_ids:
            self._retract_found(connection, events, sifted, now)
        set_refusals(connection, self._model, self._refusals)
        resent_before = resent_retractions(connection, self._model)
        refusing = {entry.retraction for entry, refusal in self._refusals if refusal}
        for retraction in sorted((self._resent - resent_before) | (refusing & resent_before)):
            lose_refusals(connection, self._model, retraction, self._cells, now)

    def _retract_found(
        self, connection: Connection, events: pa.RecordBatch | None, sifted: Sifted, now: float
    ) -> None:
        """Remember ids that the store had not yet met, and remove the parts that wait for them."""
        ids, names = [*sifted.retracted_ids], {p.at: name for name, p in self._periods.items()}
        parts: dict[str, list[Fingerprint]] = {id_: [] for id_ in ids}
        subject_of: dict[str, str | None] = dict.fromkeys(ids)
        if events is not None:
            gone = events.take(np.flatnonzero(sifted.events))
            named = gone.select(["id", "subject"]).to_pydict().values()
            for id_, subject, fingerprint in zip(
                *named, fingerprints_of_events(gone, self._bucket_seconds), strict=True
            ):
                if id_ in parts:
                    parts[id_].append(fingerprint)
                    subject_of[id_] = subject_of[id_] or subject
        keys = new_keys(connection, name_digests(ids))
        remembered = [
            RetractedId(
                key, names[period.at], reduce(Fingerprint.joined, parts[id_], Fingerprint({}))
            )
            for key, (id_, period) in zip(keys, sifted.retracted_ids.items(), strict=True)
        ]
        subjects = dict(zip(keys, subject_of.values(), strict=True))
        remember_ids(connection, self._model, remembered, subjects, now)

        model = self._cells.model_id
        table = DecisionTable(connection, model)
        rows = table.fetch(from_texts(ids))
        table.apply(change := Change(rows, emptied(rows)), now)
        add_undecided(connection, model, change.undecided(self._bucket_seconds))
        waited = int(waiting_rows(rows).sum())
        add_to_ledger(connection, model, Ledger(waiting=-waited, repeats=waited))
        withdraw_losses(connection, model, rows["id_key"].tolist())


def _are_from_files(events: pa.RecordBatch) -> Bools:
    is_loaded = [source.startswith(FILE_SOURCE) for source in events["source"].to_pylist()]
    is_from_file: Bools = np.array(is_loaded, bool) | is_valid(events["file"])
    return is_from_file
