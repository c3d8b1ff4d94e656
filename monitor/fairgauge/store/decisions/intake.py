"""Commits a batch: rows, counts, rejected events and offsets in one transaction."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np
import pyarrow as pa

from fairgauge.base.arrow import from_numpy, from_texts, to_codes, to_numpy
from fairgauge.base.times import format_time
from fairgauge.config.model import Model
from fairgauge.counts.events import (
    FILE_SOURCE,
    Batch,
    Checkpoint,
    Loss,
    OffsetMove,
    Receipt,
    Rejection,
    StaleOffsetError,
)
from fairgauge.store.backends.database import Connection, Database
from fairgauge.store.clock import not_before_confirmed
from fairgauge.store.decisions.assembly import Assembly, buckets_of
from fairgauge.store.decisions.cells import Cells
from fairgauge.store.decisions.rows import LABEL_COLUMNS, Rows
from fairgauge.store.decisions.signs import record_label_arrivals, record_losses
from fairgauge.store.decisions.subjects import attributes_of, store_subjects
from fairgauge.store.definitions import model_id
from fairgauge.store.health import add_to_totals, record_rejections

_LARGE_BATCH = 10_000
Receipts = defaultdict[str, Receipt]
"""By source."""


class Intake:
    def __init__(self, database: Database, models: Mapping[str, Model]) -> None:
        self._database, self._models = database, models
        self._cells: dict[str, Cells] = {}

    def commit(self, batch: Batch, now: float) -> Receipt:
        """When this returns the batch is on disk. When it raises, none of it is."""
        total = Receipt()
        for receipt in self.commit_together([batch], now).values():
            total.add(receipt)
        if batch.size >= _LARGE_BATCH:
            # SQLite's cached pages come to lie between the freed arrays, which pins their memory.
            pa.system_memory_pool().release_unused()
        return total

    def commit_together(self, batches: Sequence[Batch], now: float) -> Receipts:
        """Several batches in one transaction."""
        whole, receipts, news = Batch(), Receipts(Receipt), set[int]()
        for batch in batches:
            whole.extend(batch)
        for rejection in whole.rejections:
            receipts[rejection.source].rejections.append(rejection)
        own: defaultdict[str, Batch] = defaultdict(Batch)
        own |= {name: Batch() for record in whole.subjects for name in record.attributes}
        for events in whole.events:
            own[events.model].events.append(events)
        for loss in whole.losses:
            for name in self._models if loss.model is None else [loss.model]:
                own[name].losses.append(loss)
        with self._database.write() as connection:
            now = not_before_confirmed(connection, now)
            # The memory is lent to the transaction, and comes back only if that commits.
            cells, self._cells = self._cells, {}
            _advance(connection, whole.offsets)
            for name, batch in own.items():
                if name not in cells:
                    stored_id = model_id(connection, name)
                    assert stored_id is not None, "the model's definition must be recorded first"
                    cells[name] = Cells(stored_id, self._models[name])
                cells[name].refresh(connection)
                changed = store_subjects(connection, name, cells[name].model_id, whole.subjects)
                news |= changed
                subjects = {whole.subjects[index].subject for index in changed}
                self._apply(connection, name, cells[name], batch, subjects, receipts, now)
            for index, record in enumerate(whole.subjects):
                receipts[record.source].accepted += index in news
                receipts[record.source].duplicates += index not in news
            add_to_totals(connection, "", {"subject": len(whole.subjects)}, now)
            rejections = [each for receipt in receipts.values() for each in receipt.rejections]
            record_rejections(connection, rejections, now)
            connection.commit()
            self._cells = cells
        return receipts

    def _apply(
        self,
        connection: Connection,
        name: str,
        cells: Cells,
        batch: Batch,
        changed_subjects: set[str],
        receipts: Receipts,
        now: float,
    ) -> None:
        """Fetch the rows that one model's part of a batch names, and write how they change."""
        stored_id, bucket, events = cells.model_id, self._models[name].bucket, None
        table = Rows(connection, stored_id)
        if batch.events:
            events = pa.concat_batches([each.columns for each in batch.events])
            events = _without_expired(name, events, bucket, table, receipts, batch.losses)
        lost_ids = [loss.id for loss in batch.losses if loss.id]
        others = from_texts(lost_ids + table.ids_of_subjects(changed_subjects))
        ids = pa.concat_arrays([others] if events is None else [others, events["id"]])
        coded = ids.dictionary_encode()
        assembly = Assembly(table.fetch(coded.dictionary), cells, bucket)
        if events is not None:
            changed, conflicts = assembly.apply(events, to_numpy(coded.indices)[len(others) :], now)
            results = {"accepted": changed, "duplicate": ~changed, "conflict": conflicts}
            add_to_totals(connection, name, {key: int(v.sum()) for key, v in results.items()}, now)
            sources, codes = to_codes(events["source"])
            sums = [np.bincount(codes[v], None, len(sources)).tolist() for v in results.values()]
            for source, *numbers in zip(sources[:-1], *sums, strict=False):
                receipts[source].add(Receipt(*numbers))
            connection.execute("UPDATE models SET last_event_at = ? WHERE id = ?", (now, stored_id))
        assembly.fill(attributes_of(connection, stored_id, assembly.subjects()))
        table.apply(change := assembly.settle(), now)
        record_losses(connection, stored_id, batch.losses, assembly, now)
        labels = int(change.differs_in(LABEL_COLUMNS).sum())
        record_label_arrivals(connection, stored_id, labels, now)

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
    connection.insert(
        "offsets (topic, part, next, mark)",
        "tiii",
        [(*partition, *stored[partition]) for partition in moved],
        "ON CONFLICT (topic, part) DO UPDATE SET next = excluded.next, mark = excluded.mark",
    )


def _checkpoints(connection: Connection) -> dict[tuple[str, int], Checkpoint]:
    columns = connection.sql.as_json(["topic", "part", "next", "mark"])
    (found,) = connection.execute(f"SELECT {columns} FROM offsets").fetchone()
    return {(topic, part): Checkpoint(*at) for topic, part, *at in msgspec.json.decode(found)}


def _without_expired(
    model: str,
    events: pa.RecordBatch,
    length: int,
    table: Rows,
    receipts: Receipts,
    losses: list[Loss],
) -> pa.RecordBatch:
    """Reject decisions for sealed buckets. Those in files are no loss: files get loaded again."""
    buckets = buckets_of(events, length)
    if not (sealed := table.sealed_among(np.unique(buckets).tolist())):
        return events
    expired = np.isin(buckets, sealed)
    late = events.filter(from_numpy(expired)).select(["source", "position", "id"]).to_pydict()
    for source, position, id_, start in zip(*late.values(), buckets[expired].tolist(), strict=True):
        when = format_time(start)
        reason = f"expired: the bucket of {when} is sealed and takes no more decisions"
        receipts[source].rejections.append(Rejection(source, position, reason, kind="expired"))
        if not source.startswith(FILE_SOURCE):
            losses.append(Loss(model, start, id=id_))
    return events.filter(from_numpy(~expired))
