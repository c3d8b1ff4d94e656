"""One model's part of a batch: fetches the rows that it names, and writes how they change."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import pyarrow as pa

from fairgauge.base.arrays import Bools, Ints
from fairgauge.base.arrow import from_numpy, from_texts, to_codes, to_numpy
from fairgauge.base.groups import MODEL_VERSION, UNKNOWN, fold
from fairgauge.base.times import DAY, format_time
from fairgauge.config.model import Model
from fairgauge.counts.cells import Filter
from fairgauge.counts.decisions import MISSING
from fairgauge.counts.events import (
    FILE_SOURCE,
    Batch,
    Loss,
    Receipt,
    Rejection,
    Repair,
    attribute_part,
    cells_of_events,
)
from fairgauge.counts.ledger import Ledger
from fairgauge.counts.sums import sum_by_key
from fairgauge.store.backends.database import Connection
from fairgauge.store.decisions.assembly import NOT_NOW, Assembly, buckets_of
from fairgauge.store.decisions.cells import Cells
from fairgauge.store.decisions.change import NULL, Change, exist, waiting_rows
from fairgauge.store.decisions.fingerprints import note_given_up
from fairgauge.store.decisions.losses import add_undecided, make_good, record_losses
from fairgauge.store.decisions.regrouped import retract_regrouped
from fairgauge.store.decisions.rows import Rows, id_keys
from fairgauge.store.decisions.signs import record_label_arrivals
from fairgauge.store.decisions.standing_losses import conflict_losses
from fairgauge.store.decisions.subjects import attributes_of
from fairgauge.store.decisions.traces import record_lost_subjects
from fairgauge.store.health import add_to_totals
from fairgauge.store.ledger import DECIDED, SLOW, add_joins, add_to_ledger
from fairgauge.store.pushed import barring_sources
from fairgauge.store.repairs import hourly, record_repair
from fairgauge.store.volumes import add_event_sources


class ModelBatch:
    """For one transaction. Between `prepare` and `apply`, the caller locks its `keys`."""

    def __init__(
        self,
        connection: Connection,
        name: str,
        model: Model,
        cells: Cells,
        repair: Repair | None,
        now: float,
    ) -> None:
        self._connection, self._name, self._bucket = connection, name, model.bucket
        self._cells, self._repair, self._now = cells, repair, now
        self._table = Rows(connection, cells.model_id)

    def prepare(
        self, batch: Batch, subjects: Mapping[str, int], receipts: Mapping[str, Receipt]
    ) -> Self:
        """`subjects` are those whose records have just changed, with when these were sent."""
        self._subjects, self._events = subjects, None
        self._open_account(batch)
        if batch.events:
            events = pa.concat_batches([each.columns for each in batch.events])
            events = self._without_expired(events, receipts)
            self._events = self._without_overlap(events, receipts)
        lost_ids = [loss.id for loss in self._losses if loss.id]
        others = from_texts(lost_ids + self._table.ids_of_subjects(set(subjects)))
        ids = [others] if self._events is None else [others, self._events["id"]]
        coded = pa.concat_arrays(ids).dictionary_encode()
        self._ids, self._rows = coded.dictionary, to_numpy(coded.indices)[len(others) :]
        self.keys = id_keys(self._cells.model_id, self._ids.to_pylist())
        return self

    def _open_account(self, batch: Batch) -> None:
        """Whatever arrived, and is neither an event nor a known loss, is lost."""
        events = sum(len(each.columns) for each in batch.events)
        explained = events + sum(loss.number for loss in batch.losses if loss.whole_row)
        arrived = max(sum(rows for _, rows in batch.arrived), explained)
        self._ledger, self._losses = Ledger(arrived), [*batch.losses]
        if arrived > explained:
            self._losses.append(Loss(self._name, self._now, number=arrived - explained))
        if self._repair and self._repair.kind == "replay":
            # It has met its bad messages before, and without ids they would be lost twice.
            again = [loss for loss in self._losses if loss.id is None]
            self._enter(Ledger(repeats=sum(loss.number for loss in again if loss.whole_row)))
            self._losses = [loss for loss in self._losses if loss.id is not None]

    def _enter(self, change: Ledger) -> None:
        self._ledger = self._ledger.plus(change)

    def apply(self, receipts: Mapping[str, Receipt]) -> None:
        connection, stored_id, now = self._connection, self._cells.model_id, self._now
        self._cells.refresh(connection)
        stored = self._table.fetch(self._ids, self.keys)
        undated_until = self._table.undated_until() if exist(stored).any() else NULL
        assembly = Assembly(stored, self._cells, self._bucket, undated_until)
        changed = conflicts = np.zeros(0, bool)
        if self._events is not None:
            changed, conflicts = assembly.apply(self._events, self._rows, now, self._repair)
        afresh = self._subjects if self._repair else ()
        assembly.fill(attributes_of(connection, stored_id, assembly.subjects()), afresh)
        change, repaired = assembly.settle(), assembly.superseded | assembly.corrected
        unchanged = np.zeros_like(repaired)
        if is_repair := repaired.any() or self._repair:
            unchanged = ~change.in_substance()
            repaired = repaired & ~unchanged & (change.before["decision"] != MISSING)
        if self._events is not None:
            changed &= ~unchanged[self._rows]
            self._account_for(self._events, changed, assembly, change)
        self._enter(record_losses(connection, self._cells, self._losses, assembly, now))
        record_lost_subjects(connection, self._cells, self._losses, self._bucket, now)
        change.after["counted_under"][assembly.decided_by != NOT_NOW] = self._cells.counted_under
        note_given_up(change, self._cells.pairs_of)
        self._table.apply(change, now)
        add_undecided(connection, stored_id, change.undecided(self._bucket))

        if is_repair:
            self._record_repair(change, repaired, ~unchanged)
        labels = change.differs_in(["label", "label_time"]) & ~assembly.superseded
        record_label_arrivals(connection, stored_id, int(labels.sum()), now)
        if self._events is not None:
            self._record_sources(self._events, change)
            self._record_joins(assembly, change)
            self._count(self._events, changed, conflicts, changed & repaired[self._rows], receipts)
        add_to_ledger(connection, stored_id, self._ledger)
        if not (self._repair and (self._repair.kind == "replace" or self._repair.restores)):
            sent = self._when_regrouped(assembly, change)
            retract_regrouped(connection, self._name, self._bucket, self._cells, change, sent, now)

    def _when_regrouped(self, assembly: Assembly, change: Change) -> Ints:
        """By row: when what has just given its decision a group was sent, or NULL.

        A decision that brings its own attributes has been sifted already.
        """
        before, after = change.before, change.after
        of_record = np.full(len(after["id"]), NULL)
        if self._subjects:
            of_record[:] = [self._subjects.get(subject, NULL) for subject in after["subject"]]
        sent = np.maximum(after["attributes_sent"], of_record)
        is_new = before["decision"] == MISSING
        if self._events is not None and self._subjects:
            rows = np.flatnonzero(is_new & (assembly.decided_by != NOT_NOW))
            decided = to_numpy(self._events["sent"])[assembly.decided_by[rows]]
            sent[rows] = np.maximum(sent[rows], decided)
        is_regrouped = np.where(is_new, of_record != NULL, before["cell"] != after["cell"])
        return np.where(is_regrouped & (after["decision"] != MISSING), sent, NULL)

    def _account_for(
        self, events: pa.RecordBatch, changed: Bools, assembly: Assembly, change: Change
    ) -> None:
        """Each event is lost to a conflict, is a repeat, waits, or is counted."""
        stands = np.ones(len(events), bool)
        for index, losses in conflict_losses(assembly, events).items():
            stands[index] = False
            subject = events["subject"][index].as_py()
            self._losses += [loss._replace(subject=subject) for loss in losses]
        waited = waiting_rows(change.before)
        pending = waited + np.bincount(self._rows[stands & changed], minlength=len(waited))
        is_decided = change.after["decision"] != MISSING
        change.after["waiting_rows"][:] = np.where(is_decided, NULL, pending)
        self._enter(
            Ledger(
                counted=int(pending[is_decided].sum()),
                repeats=int((stands & ~changed).sum()),
                waiting=int(pending[~is_decided].sum() - waited.sum()),
            )
        )

    def _record_joins(self, assembly: Assembly, change: Change) -> None:
        """What shows whether the model habitually sends attributes ahead of their decisions."""
        is_new = (change.before["decision"] == MISSING) & (change.after["decision"] != MISSING)
        if is_new.any():
            times, kinds, rows = assembly.joined.T
            since = change.before["waiting_since"][rows]
            is_slow = (since != NULL) & (since < self._now - DAY)
            times, kinds = np.append(times, times[is_slow]), np.append(kinds, SLOW + kinds[is_slow])
            days = np.append(change.after["bucket"][is_new], times // 10**6) // DAY * DAY
            kinds = np.append(np.full(is_new.sum(), DECIDED), kinds)
            sums = sum_by_key([days, kinds], [np.ones_like(days)])
            add_joins(self._connection, self._cells.model_id, sums)

    def _record_sources(self, events: pa.RecordBatch, change: Change) -> None:
        """Credit each new decision to the source of the first event that put it in its bucket."""
        buckets = buckets_of(events, self._bucket)
        before, after = (rows["bucket"][self._rows] for rows in (change.before, change.after))
        placed = np.flatnonzero((buckets != NULL) & (buckets == after) & (before != after))
        placed = placed[np.unique(self._rows[placed], return_index=True)[1]]
        bringing = events.select(["source", "time"]).take(from_numpy(placed))
        add_event_sources(
            self._connection, self._cells.model_id, bringing, after[placed], self._now
        )

    def _count(
        self,
        events: pa.RecordBatch,
        changed: Bools,
        conflicts: Bools,
        replaced: Bools,
        receipts: Mapping[str, Receipt],
    ) -> None:
        results = {"accepted": changed, "duplicate": ~changed, "conflict": conflicts}
        totals = {key: int(own.sum()) for key, own in results.items()}
        add_to_totals(self._connection, self._name, totals, self._now)
        sources, codes = to_codes(events["source"])
        kinds = *results.values(), replaced
        sums = [np.bincount(codes[own], None, len(sources)).tolist() for own in kinds]
        for source, *numbers in zip(sources[:-1], *sums, strict=False):
            receipts[source].add(Receipt(*numbers))
        with self._connection.at_commit():
            update = "UPDATE models SET last_event_at = ? WHERE id = ?"
            self._connection.execute(update, (self._now, self._cells.model_id))

    def _record_repair(self, change: Change, repaired: Bools, changed: Bools) -> None:
        """What a repair adds can end a breach as well as what it replaces, so both count."""
        repair = self._repair or Repair("revision", hourly("revision", "", self._now))
        rows = changed if self._repair else repaired
        buckets = np.append(change.before["bucket"][rows], change.after["bucket"][rows])
        if len(buckets := buckets[buckets != NULL]):
            period = int(buckets.min()), int(buckets.max()) + self._bucket
            decisions, sums = int(rows.sum()), [change.of_rows(rows).counts()]
            record_repair(self._connection, repair, self._name, decisions, period, self._now, sums)
        if repair.kind == "replay":
            found = (change.before["decision"] == MISSING) & (change.after["decision"] != MISSING)
            places = zip(
                *(change.after[n][found].tolist() for n in ("bucket", "cell")), strict=True
            )
            self._enter(make_good(self._connection, self._cells.model_id, places))

    def _without_expired(
        self, events: pa.RecordBatch, receipts: Mapping[str, Receipt]
    ) -> pa.RecordBatch:
        """Reject decisions for sealed buckets. A file's are no loss: files get loaded again."""
        buckets = buckets_of(events, self._bucket)
        if not (closed := self._table.closed_among(np.unique(buckets).tolist())):
            return events
        expired = np.isin(buckets, [*closed])
        for bucket, filters in closed.items():
            for where in filters:
                expired &= ~((buckets == bucket) & _matching(events, where))
        late, starts = events.filter(from_numpy(expired)), buckets[expired].tolist()
        places = late.select(["source", "position", "id", "subject"]).to_pydict().values()
        for source, position, id_, subject, start, cell in zip(
            *places, starts, cells_of_events(late), strict=True
        ):
            when = format_time(start)
            reason = f"expired: the bucket of {when} is sealed and takes no more decisions"
            receipts[source].rejections.append(Rejection(source, position, reason, kind="expired"))
            if source.startswith(FILE_SOURCE) or self._repair:
                self._enter(Ledger(repeats=1))
            else:
                self._losses.append(Loss(self._name, start, id=id_, cell=cell, subject=subject))
        return events.filter(from_numpy(~expired))

    def _without_overlap(
        self, events: pa.RecordBatch, receipts: Mapping[str, Receipt]
    ) -> pa.RecordBatch:
        """Reject decisions for buckets of finished counts, which may hold them already."""
        buckets = buckets_of(events, self._bucket)
        stored_id, starts = self._cells.model_id, np.unique(buckets).tolist()
        if not (senders := barring_sources(self._connection, stored_id, starts)):
            return events
        is_barred = np.isin(buckets, [*senders])
        barred = events.filter(from_numpy(is_barred))
        places = barred.select(["source", "position", "id", "subject"]).to_pydict().values()
        for source, position, id_, subject, start, cell in zip(
            *places, buckets[is_barred].tolist(), cells_of_events(barred), strict=True
        ):
            reason = (
                f"the bucket of {format_time(start)} holds finished counts from {senders[start]}, "
                'so this may count twice; if it is another decision, send those with "adds": true'
            )
            receipts[source].rejections.append(Rejection(source, position, reason, kind="overlap"))
            self._losses.append(Loss(self._name, start, id=id_, cell=cell, subject=subject))
        return events.filter(from_numpy(~is_barred))


def _matching(events: pa.RecordBatch, where: Filter) -> Bools:
    found = np.ones(len(events), bool)
    for name, values in where.items():
        groups, codes = to_codes(events[name if name == MODEL_VERSION else attribute_part(name)])
        found &= np.isin([fold(group or UNKNOWN) for group in groups], [*map(fold, values)])[codes]
    return found
