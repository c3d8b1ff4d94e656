"""One model's part of a batch: fetches the rows that it names, and writes how they change."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, Self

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
    SEEN_BEFORE,
    Batch,
    Loss,
    Receipt,
    Rejection,
    Repair,
    attribute_part,
    cells_of_events,
)
from fairgauge.counts.ledger import Ledger
from fairgauge.counts.removals import digests_of
from fairgauge.counts.sums import sum_by_key
from fairgauge.store.backends.database import Connection
from fairgauge.store.decisions.assembly import NOT_NOW, Assembly, buckets_of
from fairgauge.store.decisions.cells import Cells
from fairgauge.store.decisions.change import NULL, Change, exist, waiting_rows
from fairgauge.store.decisions.escaped_ids import (
    has_escaped_names,
    stored_ids,
    stored_subjects,
    under_stored_names,
)
from fairgauge.store.decisions.fingerprints import note_given_up
from fairgauge.store.decisions.losses import add_undecided, make_good, record_losses
from fairgauge.store.decisions.personal_traces import record_lost_subjects
from fairgauge.store.decisions.receipts import EventResults
from fairgauge.store.decisions.regrouped import retract_regrouped
from fairgauge.store.decisions.rows import DecisionTable, keys_of_digests
from fairgauge.store.decisions.standing_losses import conflict_losses
from fairgauge.store.decisions.subjects import attributes_of
from fairgauge.store.feed_health import record_label_arrivals
from fairgauge.store.health import add_to_totals
from fairgauge.store.ledger import add_joins, add_to_ledger
from fairgauge.store.pushed_tables import barring_sources
from fairgauge.store.really_lost import DECIDED, SLOW
from fairgauge.store.repairs import hourly, record_repair
from fairgauge.store.takeovers import record_heir_of_events
from fairgauge.store.volumes import add_event_sources


class _BarredEvent(NamedTuple):
    """An event whose bucket does not take its decision."""

    source: str
    position: int
    bucket: int
    loss: Loss


class ModelBatch:
    """One model's share of a batch, for the length of one transaction.

    The caller calls `prepare`, locks the `keys` of the ids, and calls `apply`.
    """

    def __init__(
        self,
        connection: Connection,
        name: str,
        model: Model,
        cells: Cells,
        repair: Repair | None,
        now: float,
    ) -> None:
        self._connection, self._name, self._bucket_seconds = connection, name, model.bucket
        self._cells, self._repair, self._now = cells, repair, now
        self._table = DecisionTable(connection, cells.model_id, cells)
        self._losses: list[Loss] = []

    def prepare(
        self,
        batch: Batch,
        subjects: Mapping[str, int],
        receipts: Mapping[str, Receipt],
        spare: set[str],
    ) -> Self:
        """Reject the events whose buckets are closed, and work out the `keys` to lock.

        The batch is a share from `Intake`. `subjects` are those whose records have just changed,
        each with when its record was sent. `spare` are ids of other models: see `sharing.py`.
        """
        self._subjects, self._events, self._spare = subjects, None, spare
        self._open_account(batch)
        if batch.events:
            ((_, events),) = batch.events
            buckets = buckets_of(events, self._bucket_seconds)
            record_heir_of_events(self._connection, self._cells.model_id, events, buckets)
            events = self._without_expired(events, receipts)
            self._events = self._without_overlap(events, receipts)
        if has_escaped_names(self._connection, self._cells.model_id):
            self._use_stored_names()
        lost_ids = [loss.id for loss in self._losses if loss.id]
        other_ids = lost_ids + self._table.ids_of_subjects(set(self._subjects)) + sorted(spare)
        ids, digests = [from_texts(other_ids)], [digests_of(other_ids)]
        if self._events is not None:
            ids.append(self._events["id"])
            digests.append(to_numpy(self._events["id_digest"]))
        coded = pa.concat_arrays(ids).dictionary_encode()
        rows = to_numpy(coded.indices)
        self._ids, self._row_of_event = coded.dictionary, rows[len(other_ids) :]
        self._is_spare = np.zeros(len(self._ids), bool)
        self._is_spare[rows[len(other_ids) - len(spare) : len(other_ids)]] = True
        self.keys = np.empty(len(self._ids), np.int64)
        self.keys[rows] = keys_of_digests(self._cells.model_id, np.concatenate(digests))
        return self

    def _use_stored_names(self) -> None:
        """Give the events, losses and subjects the names that an older release stored."""
        model = self._connection, self._cells.model_id
        if self._events is not None:
            self._events = under_stored_names(*model, self._events)
        ids = stored_ids(*model, (loss.id for loss in self._losses))
        self._losses = [
            loss._replace(id=ids[loss.id]) if loss.id in ids else loss for loss in self._losses
        ]
        subjects = stored_subjects(*model, self._subjects)
        self._subjects = {subjects.get(name, name): at for name, at in self._subjects.items()}

    def _open_account(self, batch: Batch) -> None:
        """Start the ledger. Whatever arrived, and is neither an event nor a known loss, is lost."""
        events = sum(len(piece.columns) for piece in batch.events)
        explained = events + sum(loss.number for loss in batch.losses if loss.whole_row)
        arrived = max(sum(rows for _, rows in batch.arrived), explained)
        self._ledger, self._losses = Ledger(arrived), [*batch.losses]
        if arrived > explained:
            self._losses.append(Loss(self._name, self._now, number=arrived - explained))
        if self._repair and self._repair.kind == "replay":
            # A replay has met its bad messages before, and without ids they would be lost twice.
            without_id = [loss for loss in self._losses if loss.id is None]
            repeats = sum(loss.number for loss in without_id if loss.whole_row)
            self._add_to_ledger(Ledger(repeats=repeats))
            self._losses = [loss for loss in self._losses if loss.id is not None]

    def _add_to_ledger(self, change: Ledger) -> None:
        self._ledger = self._ledger.plus(change)

    def apply(self) -> EventResults | None:
        """Assemble and write the rows, with their losses, repairs, volumes and ledger."""
        connection, model_id, events = self._connection, self._cells.model_id, self._events
        assembly, changed, conflicts = self._assemble()
        change = assembly.settle()
        # `changed` and `conflicts` are by event; `repaired` and `rewritten` are by row.
        repaired = assembly.superseded | assembly.corrected
        is_repair = repaired.any() or self._repair is not None
        rewritten = np.ones_like(repaired)
        if is_repair:
            # A repair that only confirms a row has changed nothing.
            rewritten = change.in_substance()
            repaired &= rewritten & (change.before["decision"] != MISSING)
        if events is not None:
            changed &= rewritten[self._row_of_event]
            self._account_for(events, changed, assembly, change)
        if self._spare:
            self._set_aside(change)
        self._write(assembly, change)

        if is_repair:
            self._record_repair(change, repaired, rewritten)
        record_label_arrivals(connection, model_id, self._new_labels(assembly, change), self._now)
        results = None
        if events is not None:
            self._record_sources(events, change)
            self._record_joins(assembly, change)
            replaced = changed & repaired[self._row_of_event]
            is_own = ~self._is_spare[self._row_of_event]
            results = EventResults(events, is_own, changed, conflicts, replaced)
            self._add_to_totals(results)
        add_to_ledger(connection, model_id, self._ledger)
        self._retract_regrouped(assembly, change)
        return results

    def _set_aside(self, change: Change) -> None:
        """End the wait of the spare rows. In the ledger, their events become repeats."""
        stored = self._is_spare & exist(change.after)
        waited = int(waiting_rows(change.after)[stored].sum())
        self._add_to_ledger(Ledger(waiting=-waited, repeats=waited))
        change.after["waiting_rows"][stored] = 0
        change.after["undecided"][stored] = NULL

    def _new_labels(self, assembly: Assembly, change: Change) -> int:
        """How many labels have arrived. A spare one does only when this model decides its id."""
        before, after = change.before, change.after
        is_new = change.differs_in(["label", "label_time"]) & ~assembly.superseded & ~self._is_spare
        was_spare = (before["waiting_rows"] == 0) & (before["label"] != MISSING)
        return int((is_new | was_spare & (after["decision"] != MISSING)).sum())

    def _assemble(self) -> tuple[Assembly, Bools, Bools]:
        """Offer the events and the subjects' records to the stored rows.

        Returns the assembly, which events changed something, and which are in conflict.
        """
        self._cells.refresh(self._connection)
        stored = self._table.fetch(self._ids, self.keys)
        undated_until = self._table.undated_until() if exist(stored).any() else NULL
        assembly = Assembly(stored, self._cells, self._bucket_seconds, undated_until)
        changed = conflicts = np.zeros(0, bool)
        if self._events is not None:
            changed, conflicts = assembly.apply(
                self._events, self._row_of_event, self._now, self._repair
            )
        by_subject = attributes_of(self._connection, self._cells.model_id, assembly.subjects())
        assembly.fill(by_subject, afresh=self._subjects if self._repair else ())
        return assembly, changed, conflicts

    def _write(self, assembly: Assembly, change: Change) -> None:
        """Write the losses, the rows and the counts."""
        connection, cells, now = self._connection, self._cells, self._now
        losses = record_losses(connection, cells, self._losses, assembly, now, self._spare)
        self._add_to_ledger(losses)
        record_lost_subjects(connection, cells, self._losses, self._bucket_seconds, now)
        change.after["counted_under"][assembly.decided_by != NOT_NOW] = cells.counted_under
        note_given_up(change, cells.pairs_of)
        self._table.apply(change, now)
        add_undecided(connection, cells.model_id, change.undecided(self._bucket_seconds))

    def _retract_regrouped(self, assembly: Assembly, change: Change) -> None:
        """Take out rows that have just got a retracted group, unless a repair loads them."""
        if self._repair and (self._repair.kind == "replace" or self._repair.restores):
            return
        sent = self._when_regrouped(assembly, change)
        retract_regrouped(
            self._connection, self._name, self._bucket_seconds, self._cells, change, sent, self._now
        )

    def _when_regrouped(self, assembly: Assembly, change: Change) -> Ints:
        """The time at which whatever has just given each row its group was sent, or NULL.

        A decision that brings its own attributes has been sifted already.
        """
        before, after = change.before, change.after
        record_sent = np.full(len(after["id"]), NULL)
        if self._subjects:
            record_sent[:] = [self._subjects.get(subject, NULL) for subject in after["subject"]]
        sent = np.maximum(after["attributes_sent"], record_sent)
        is_new = before["decision"] == MISSING
        if self._events is not None and self._subjects:
            rows = np.flatnonzero(is_new & (assembly.decided_by != NOT_NOW))
            decision_sent = to_numpy(self._events["sent"])[assembly.decided_by[rows]]
            sent[rows] = np.maximum(sent[rows], decision_sent)
        is_regrouped = np.where(is_new, record_sent != NULL, before["cell"] != after["cell"])
        return np.where(is_regrouped & (after["decision"] != MISSING), sent, NULL)

    def _account_for(
        self, events: pa.RecordBatch, changed: Bools, assembly: Assembly, change: Change
    ) -> None:
        """Enter each event in the ledger: as lost to a conflict, a repeat, waiting or counted."""
        stands = np.ones(len(events), bool)
        for index, losses in conflict_losses(assembly, events).items():
            stands[index] = False
            subject = events["subject"][index].as_py()
            self._losses += [loss._replace(subject=subject) for loss in losses]
        waited = waiting_rows(change.before)
        pending = waited + np.bincount(self._row_of_event[stands & changed], minlength=len(waited))
        is_decided = change.after["decision"] != MISSING
        change.after["waiting_rows"][:] = np.where(is_decided, NULL, pending)
        self._add_to_ledger(
            Ledger(
                counted=int(pending[is_decided].sum()),
                repeats=int((stands & ~changed).sum()),
                waiting=int(pending[~is_decided].sum() - waited.sum()),
            )
        )

    def _record_joins(self, assembly: Assembly, change: Change) -> None:
        """Record what shows whether the model habitually sends attributes ahead of decisions."""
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
        buckets = buckets_of(events, self._bucket_seconds)
        before = change.before["bucket"][self._row_of_event]
        after = change.after["bucket"][self._row_of_event]
        placed = np.flatnonzero((buckets != NULL) & (buckets == after) & (before != after))
        placed = placed[np.unique(self._row_of_event[placed], return_index=True)[1]]
        bringing = events.select(["source", "time", "id_digest"]).take(from_numpy(placed))
        add_event_sources(
            self._connection, self._cells.model_id, bringing, after[placed], self._now
        )

    def _add_to_totals(self, results: EventResults) -> None:
        """Add what became of the events to the model's totals."""
        _, is_own, changed, conflicts, _ = results
        if not is_own.any():
            return
        kinds = {"accepted": changed, "duplicate": ~changed, "conflict": conflicts}
        totals = {key: int((which & is_own).sum()) for key, which in kinds.items()}
        add_to_totals(self._connection, self._name, totals, self._now)
        with self._connection.at_commit():
            update = "UPDATE models SET last_event_at = ? WHERE id = ?"
            self._connection.execute(update, (self._now, self._cells.model_id))

    def _record_repair(self, change: Change, repaired: Bools, changed: Bools) -> None:
        """Put the change on the record of repairs.

        What a repair adds can end a breach as well as what it replaces, so both count.
        """
        repair = self._repair or Repair("revision", hourly("revision", "", self._now))
        rows = changed if self._repair else repaired
        buckets = np.append(change.before["bucket"][rows], change.after["bucket"][rows])
        if len(buckets := buckets[buckets != NULL]):
            period = int(buckets.min()), int(buckets.max()) + self._bucket_seconds
            decisions, sums = int(rows.sum()), [change.of_rows(rows).counts()]
            record_repair(self._connection, repair, self._name, decisions, period, self._now, sums)
        if repair.kind == "replay":
            after = change.after
            is_new = (change.before["decision"] == MISSING) & (after["decision"] != MISSING)
            places = zip(
                after["bucket"][is_new].tolist(), after["cell"][is_new].tolist(), strict=True
            )
            self._add_to_ledger(make_good(self._connection, self._cells.model_id, places))

    def _without_expired(
        self, events: pa.RecordBatch, receipts: Mapping[str, Receipt]
    ) -> pa.RecordBatch:
        """Reject decisions for sealed buckets. A file's are no loss: files get loaded again."""
        buckets = buckets_of(events, self._bucket_seconds)
        if not (closed := self._table.closed_among(np.unique(buckets).tolist())):
            return events
        expired = np.isin(buckets, [*closed])
        for bucket, filters in closed.items():
            for where in filters:
                expired &= ~((buckets == bucket) & _matching(events, where))
        is_old = np.zeros(len(events), bool)
        if SEEN_BEFORE in events.schema.names:
            is_old = to_numpy(events[SEEN_BEFORE])
        barred = self._barred_events(events, expired, buckets)
        for (source, position, start, loss), was_seen in zip(barred, is_old[expired], strict=True):
            when = format_time(start)
            reason = f"expired: the bucket of {when} is sealed and takes no more decisions"
            receipts[source].rejections.append(Rejection(source, position, reason, kind="expired"))
            if source.startswith(FILE_SOURCE) or self._repair or was_seen:
                self._add_to_ledger(Ledger(repeats=1))
            else:
                self._losses.append(loss)
        return events.filter(from_numpy(~expired))

    def _without_overlap(
        self, events: pa.RecordBatch, receipts: Mapping[str, Receipt]
    ) -> pa.RecordBatch:
        """Reject decisions for buckets of finished counts, which may hold them already."""
        buckets = buckets_of(events, self._bucket_seconds)
        stored_id, starts = self._cells.model_id, np.unique(buckets).tolist()
        if not (senders := barring_sources(self._connection, stored_id, starts)):
            return events
        is_barred = np.isin(buckets, [*senders])
        for source, position, start, loss in self._barred_events(events, is_barred, buckets):
            reason = (
                f"the bucket of {format_time(start)} holds finished counts from {senders[start]}, "
                'so this may count twice; if it is another decision, send those with "adds": true'
            )
            receipts[source].rejections.append(Rejection(source, position, reason, kind="overlap"))
            self._losses.append(loss)
        return events.filter(from_numpy(~is_barred))

    def _barred_events(
        self, events: pa.RecordBatch, is_barred: Bools, buckets: Ints
    ) -> Iterator[_BarredEvent]:
        barred = events.filter(from_numpy(is_barred))
        columns = barred.select(["source", "position", "id", "subject"]).to_pydict().values()
        for source, position, id_, subject, start, cell in zip(
            *columns, buckets[is_barred].tolist(), cells_of_events(barred), strict=True
        ):
            loss = Loss(self._name, start, id=id_, cell=cell, subject=subject)
            yield _BarredEvent(source, position, start, loss)


def _matching(events: pa.RecordBatch, where: Filter) -> Bools:
    """Which events are in the groups that a filter names."""
    matches = np.ones(len(events), bool)
    for name, values in where.items():
        groups, codes = to_codes(events[name if name == MODEL_VERSION else attribute_part(name)])
        matches &= np.isin([fold(group or UNKNOWN) for group in groups], [*map(fold, values)])[
            codes
        ]
    return matches
