"""Commits a batch: rows, counts, rejected events and offsets in one transaction."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

import msgspec
import numpy as np
import pyarrow as pa

from fairgauge.base.errors import StoreError
from fairgauge.config.model import Model
from fairgauge.counts.events import (
    Batch,
    Checkpoint,
    OffsetMove,
    Receipt,
    Repair,
    StaleOffsetError,
)
from fairgauge.store.backends.database import Connection, Database, Scope
from fairgauge.store.clock import not_before_confirmed
from fairgauge.store.decisions.cells import Cells
from fairgauge.store.decisions.first_loads import date_by_first_load
from fairgauge.store.decisions.keeping_out import KeepingOut, NeedsAllRowsError
from fairgauge.store.decisions.longer_copies import join_longer_copies
from fairgauge.store.decisions.model_batch import ModelBatch
from fairgauge.store.decisions.rows import id_keys
from fairgauge.store.decisions.subjects import store_subjects
from fairgauge.store.definitions import recorded_model_id
from fairgauge.store.health import add_to_totals, record_rejections
from fairgauge.store.ledger import record_unconfigured
from fairgauge.store.scrubbing import scrub

_LARGE_BATCH = 10_000
Receipts = defaultdict[str, Receipt]
"""By source."""


class Intake:
    def __init__(self, database: Database, models: Mapping[str, Model]) -> None:
        self._database, self._models = database, models

    def commit(self, batch: Batch, now: float, repair: Repair | None = None) -> Receipt:
        """When this returns the batch is on disk. When it raises, none of it is."""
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
        """Several batches in one transaction."""
        # A subject record changes rows that cannot be named beforehand.
        if self._database.backend.shared and not any(batch.subjects for batch in batches):
            with suppress(NeedsAllRowsError):
                return self._commit(batches, now, repair, "keys")
        return self._commit(batches, now, repair, "rows")

    def _commit(
        self, batches: Sequence[Batch], now: float, repair: Repair | None, scope: Scope
    ) -> Receipts:
        whole, receipts, news, barred = Batch(), Receipts(Receipt), set[int](), set[int]()
        for batch in batches:
            whole.extend(batch)
        join_longer_copies(whole, self._database)
        date_by_first_load(whole, self.first_loaded_at)
        # A replay has met its bad messages before.
        is_replay, own = repair is not None and repair.kind == "replay", self._by_model(whole)
        with self._database.write(scope) as connection:
            now = not_before_confirmed(connection, now)
            # An erasure holds all the rows' lock, so it comes wholly before this or wholly after.
            keeping_out = KeepingOut(connection, self._models, repair, now, scope == "rows")
            keeping_out.sift(whole, own, receipts)
            for rejection in whole.rejections:
                receipts[rejection.source].rejections.append(rejection)
            # The memory is lent to the transaction, and comes back only if that commits.
            remembered = self._database.remembered(self, dict[str, Cells])
            cells = dict(remembered)
            remembered.clear()
            parts = []
            for name, batch in own.items():
                if name not in cells:
                    cells[name] = Cells(recorded_model_id(connection, name), self._models[name])
                changed, outranked = store_subjects(
                    connection, name, cells[name].model_id, whole.subjects, repair, now
                )
                news, barred = news | changed, barred | outranked
                subjects = {whole.subjects[n].subject: whole.subjects[n].sent for n in changed}
                part = ModelBatch(connection, name, self._models[name], cells[name], repair, now)
                parts.append(part.prepare(batch, subjects, receipts))
            partitions = id_keys(0, (str(move.partition) for move in whole.offsets))
            connection.lock_keys(np.concatenate([partitions, *(p.keys for p in parts)]).tolist())
            _advance(connection, whole.offsets)
            for part in parts:
                part.apply(receipts)
            for index, record in enumerate(whole.subjects):
                receipts[record.source].accepted += index in news
                receipts[record.source].duplicates += index not in news
                receipts[record.source].conflicts += index in barred
            add_to_totals(connection, "", {"subject": len(whole.subjects)}, now)
            rejections = [each for receipt in receipts.values() for each in receipt.rejections]
            record_rejections(connection, [] if is_replay else rejections, now)
            record_unconfigured(connection, [] if is_replay else whole.unconfigured, now)
            connection.commit()
            remembered.update(cells)
        if keeping_out.has_erased:
            with suppress(StoreError):  # The batch is on disk, and must be answered as such.
                scrub(self._database)
        return receipts

    def _by_model(self, whole: Batch) -> dict[str, Batch]:
        own: defaultdict[str, Batch] = defaultdict(Batch)
        own |= {name: Batch() for record in whole.subjects for name in record.attributes}
        for events in whole.events:
            own[events.model].events.append(events)
        for loss in whole.losses:
            for name in self._models if loss.model is None else [loss.model]:
                own[name].losses.append(loss)
        for model, rows in whole.arrived:
            for name in self._models if model is None else [model]:
                own[name].arrived.append((name, rows))
        return own

    def first_loaded_at(self, file_digest: str, now: float) -> float:
        """When a file with this content was first loaded, which is now if it never was."""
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


def _advance(connection: Connection, moves: list[OffsetMove]) -> None:
    """Compare and set, which fences off a reader that has lost its partition."""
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
    (found,) = connection.execute(f"SELECT {columns} FROM offsets").fetchone()
    return {(topic, part): Checkpoint(*at) for topic, part, *at in msgspec.json.decode(found)}
