"""Commits a batch: rows, counts, rejected events and offsets in one transaction."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import chain, product

import msgspec
import numpy as np
import pyarrow as pa

from fairgauge.base.arrow import from_numpy
from fairgauge.base.errors import StoreError
from fairgauge.config.model import Model
from fairgauge.counts.events import (
    Batch,
    Checkpoint,
    Events,
    OffsetMove,
    Receipt,
    Repair,
    StaleOffsetError,
    SubjectRecord,
)
from fairgauge.counts.removals import digests_of
from fairgauge.store.backends.database import Connection, Database, Scope
from fairgauge.store.clock import not_before_confirmed
from fairgauge.store.decisions.cells import Cells
from fairgauge.store.decisions.first_loads import date_by_first_load
from fairgauge.store.decisions.keeping_out import KeepingOut, NeedsAllRowsError
from fairgauge.store.decisions.longer_copies import join_longer_copies
from fairgauge.store.decisions.model_batch import ModelBatch
from fairgauge.store.decisions.receipts import add_shared_to_receipts, add_to_receipts
from fairgauge.store.decisions.rows import id_keys
from fairgauge.store.decisions.sharing import find_spare_ids, without_spare
from fairgauge.store.decisions.subjects import StoredSubjects, store_subjects
from fairgauge.store.definitions import recorded_model_id
from fairgauge.store.health import add_to_totals, record_rejections
from fairgauge.store.ledger import record_unconfigured
from fairgauge.store.scrubbing import scrub
from fairgauge.store.source_feeds import record_feeds
from fairgauge.store.source_marks import move_marks

_LARGE_BATCH = 10_000
Receipts = defaultdict[str, Receipt]
"""The receipt of each source."""


class Intake:
    """The way into the store for batches of events, and the keeper of Kafka's offsets."""

    def __init__(self, database: Database, models: Mapping[str, Model]) -> None:
        self._database, self._models = database, models
        self.receipt_listeners: list[Callable[[Receipt], None]] = []
        """Each is given every receipt, for a command whose batches a poller commits."""

    def commit(self, batch: Batch, now: float, repair: Repair | None = None) -> Receipt:
        """Store a batch. When this returns the batch is on disk; when it raises, none of it is."""
        total = Receipt()
        for receipt in self.commit_together([batch], now, repair).values():
            total.add(receipt)
        if batch.size >= _LARGE_BATCH:
            # SQLite's cached pages come to lie between the freed arrays, which pins their memory.
            pa.system_memory_pool().release_unused()
        return total

    def commit_together(
        self, batches: Sequence[Batch], now: float, repair: Repair | None = None
    ) -> Receipts:
        """Store several batches in one transaction."""
        # A subject record changes rows that cannot be named beforehand, and what a shared row does
        # depends on other models' rows.
        needs_all_rows = any(
            batch.subjects or any(rows.ids for rows in batch.shared) for batch in batches
        )
        if self._database.backend.shared and not needs_all_rows:
            with suppress(NeedsAllRowsError):
                return self._commit(batches, now, repair, "keys")
        return self._commit(batches, now, repair, "rows")

    def _commit(
        self, batches: Sequence[Batch], now: float, repair: Repair | None, scope: Scope
    ) -> Receipts:
        whole, receipts = Batch(), Receipts(Receipt)
        for batch in batches:
            whole.extend(batch)
        join_longer_copies(whole, self._database)
        date_by_first_load(whole, self.first_loaded_at)
        by_model = self._by_model(whole)
        with self._database.write(scope) as connection:
            now = not_before_confirmed(connection, now)
            # An erasure holds all the rows' lock, so it comes wholly before this or wholly after.
            keeping_out = KeepingOut(connection, self._models, repair, now, scope == "rows")
            keeping_out.sift(whole, by_model, receipts)
            spare = find_spare_ids(
                connection, self._models, whole.shared, by_model, keeping_out, now
            )
            by_model |= {name: Batch() for name in spare if name not in by_model}
            if whole.shared:
                whole.rejections = without_spare(whole.rejections, spare)
            for rejection in whole.rejections:
                receipts[rejection.source].rejections.append(rejection)
            # The memory is lent to the transaction, and comes back only if that commits.
            remembered = self._database.remembered(self, dict[str, Cells])
            cells = dict(remembered)
            remembered.clear()
            model_batches, subject_results = [], []
            for name, batch in by_model.items():
                model = self._models[name]
                if name not in cells:
                    cells[name] = Cells(recorded_model_id(connection, name), model)
                result = store_subjects(
                    connection, name, cells[name].model_id, whole.subjects, repair, now
                )
                subject_results.append(result)
                changed = [whole.subjects[index] for index in result.changed]
                sent_at = {record.subject: record.sent for record in changed}
                model_batch = ModelBatch(connection, name, model, cells[name], repair, now)
                model_batches.append(
                    model_batch.prepare(batch, sent_at, receipts, spare.get(name, set()))
                )
            _lock(connection, whole.offsets, model_batches)
            _advance(connection, whole.offsets)
            move_marks(connection, whole.marks)
            record_feeds(connection, whole)
            results = [*filter(None, [model_batch.apply() for model_batch in model_batches])]
            (add_shared_to_receipts if whole.shared else add_to_receipts)(results, receipts)
            _acknowledge_subjects(whole.subjects, subject_results, receipts)
            add_to_totals(connection, "", {"subject": len(whole.subjects)}, now)
            if repair is None or repair.kind != "replay":  # A replay has met these before.
                rejections = chain.from_iterable(r.rejections for r in receipts.values())
                record_rejections(connection, [*rejections], now)
                record_unconfigured(connection, whole.unconfigured, now)
            connection.commit()
            remembered.update(cells)
        if keeping_out.has_erased:
            with suppress(StoreError):  # The batch is on disk, and must be answered as such.
                scrub(self._database)
        for listener, receipt in product(self.receipt_listeners, receipts.values()):
            listener(receipt)
        return receipts

    def _by_model(self, whole: Batch) -> dict[str, Batch]:
        """Each model's share of a batch. What names no model goes to every model.

        A model's events are in one piece, with the further column `id_digest`.
        """
        by_model: defaultdict[str, Batch] = defaultdict(Batch)
        by_model |= {name: Batch() for record in whole.subjects for name in record.attributes}
        for events in whole.events:
            by_model[events.model].events.append(events)
        for batch in by_model.values():
            if batch.events:
                batch.events = [_joined_with_digests(batch.events)]
        for loss in whole.losses:
            for name in self._models if loss.model is None else [loss.model]:
                by_model[name].losses.append(loss)
        for model, rows in whole.arrived:
            for name in self._models if model is None else [model]:
                by_model[name].arrived.append((name, rows))
        return by_model

    def first_loaded_at(self, file_digest: str, now: float) -> float:
        """The time of the first load of a file with this content. For a new file, it is now."""
        insert = "INSERT INTO files VALUES (?, ?) ON CONFLICT DO NOTHING"
        self._database.change(insert, (file_digest, now))
        query = "SELECT first_loaded_at FROM files WHERE digest = ?"
        return min(float(self._database.rows(query, (file_digest,))[0][0]), now)

    def checkpoints(self) -> dict[tuple[str, int], Checkpoint]:
        """How far each (topic, partition) has been read."""
        with self._database.read() as connection:
            return _checkpoints(connection)

    def keep_partitions(self, topic: str, count: int) -> None:
        """Forget the partitions that a recreated topic no longer has."""
        self._database.change("DELETE FROM offsets WHERE topic = ? AND part >= ?", (topic, count))


def _joined_with_digests(pieces: Sequence[Events]) -> Events:
    """One model's events, with the digests that both the index of ids and the removals go by."""
    events = pa.concat_batches([piece.columns for piece in pieces])
    digests = from_numpy(digests_of(events["id"].to_pylist()))
    return Events(pieces[0].model, events.append_column("id_digest", digests))


def _lock(connection: Connection, moves: list[OffsetMove], model_batches: list[ModelBatch]) -> None:
    """Lock the partitions and the ids of a batch, all at once so that they are taken in order."""
    partition_keys = id_keys(0, (str(move.partition) for move in moves))
    keys = [partition_keys, *(model_batch.keys for model_batch in model_batches)]
    connection.lock_keys(np.concatenate(keys).tolist())


def _acknowledge_subjects(
    records: Sequence[SubjectRecord], results: Sequence[StoredSubjects], receipts: Receipts
) -> None:
    """Enter subject records in their receipts. One that is news to any model is accepted."""
    changed = {index for result in results for index in result.changed}
    barred = {index for result in results for index in result.barred}
    for index, record in enumerate(records):
        receipt = receipts[record.source]
        if index in changed:
            receipt.accepted += 1
        else:
            receipt.duplicates += 1
        if index in barred:
            receipt.conflicts += 1


def _advance(connection: Connection, moves: list[OffsetMove]) -> None:
    """Move offsets by compare and set, which fences off a reader that has lost its partition."""
    if not moves:
        return
    stored, moved = _checkpoints(connection), set()
    for partition, before, after in moves:
        if stored.get(partition) != before:
            raise StaleOffsetError("another reader has advanced {}[{}]".format(*partition))
        stored[partition] = after
        moved.add(partition)
    with connection.at_commit():
        connection.insert(
            "offsets (topic, part, next, mark)",
            "tiii",
            [(*partition, *stored[partition]) for partition in sorted(moved)],
            "ON CONFLICT (topic, part) DO UPDATE SET next = excluded.next, mark = excluded.mark",
        )


def _checkpoints(connection: Connection) -> dict[tuple[str, int], Checkpoint]:
    columns = connection.sql.as_json(["topic", "part", "next", "mark"])
    (text,) = connection.execute(f"SELECT {columns} FROM offsets").fetchone()
    return {(topic, part): Checkpoint(*at) for topic, part, *at in msgspec.json.decode(text)}
