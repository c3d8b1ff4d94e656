"""Commits a batch: rows, counts, rejected events and offsets in one transaction."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, groupby
from operator import attrgetter

import msgspec

from fairgauge.schema.events import (
    Batch,
    Checkpoint,
    Event,
    Loss,
    OffsetMove,
    Receipt,
    StaleOffsetError,
)
from fairgauge.schema.model import Model
from fairgauge.store.assembly import Assembly, buckets_of
from fairgauge.store.cells import Cells
from fairgauge.store.clock import not_before_confirmed
from fairgauge.store.database import Connection, Database
from fairgauge.store.definitions import model_id
from fairgauge.store.health import record_rejections, tally
from fairgauge.store.rows import Rows
from fairgauge.store.signs import record_label_arrivals, record_losses
from fairgauge.store.subjects import attributes_of, store_subjects


class Intake:
    def __init__(self, database: Database, models: Mapping[str, Model]) -> None:
        self._database, self._models = database, models
        self._cells: dict[str, Cells] = {}

    def commit(self, batch: Batch, now: float) -> Receipt:
        """When this returns the batch is on disk. When it raises, none of it is."""
        return self.commit_together([batch], now)[0]

    def commit_together(self, batches: Sequence[Batch], now: float) -> list[Receipt]:
        """Several batches in one transaction, each with a receipt of its own."""
        records = [record for batch in batches for record in batch.subjects]
        by_model: dict[str, dict[int, list[Event]]] = defaultdict(dict)
        by_model |= {name: {} for record in records for name in record.attributes}
        for place, batch in enumerate(batches):
            for name, events in groupby(batch.events, attrgetter("model")):
                by_model[name].setdefault(place, []).extend(events)
        losses: defaultdict[str, list[Loss]] = defaultdict(list)
        for loss in chain.from_iterable(batch.losses for batch in batches):
            for name in self._models if loss.model is None else [loss.model]:
                losses[name].append(loss)
                by_model.setdefault(name, {})
        receipts, news = [Receipt(rejections=list(batch.rejections)) for batch in batches], set()
        with self._database.write() as connection:
            now = not_before_confirmed(connection, now)
            # The memory is lent to the transaction, and comes back only if that commits.
            cells, self._cells = self._cells, {}
            _advance(connection, [move for batch in batches for move in batch.offsets])
            for name, parts in by_model.items():
                if name not in cells:
                    stored_id = model_id(connection, name)
                    assert stored_id is not None, "the model's definition must be recorded first"
                    cells[name] = Cells(stored_id, self._models[name])
                changed = store_subjects(connection, name, cells[name].model_id, records)
                news |= changed
                subjects = {records[place].subject for place in changed}
                model, total = self._models[name], Receipt()
                applied = _apply(connection, cells[name], model, parts, losses[name], subjects, now)
                for place, own in applied:
                    receipts[place].add(own)
                    total.add(own)
                results = {"accepted": total.accepted, "duplicate": total.duplicates}
                tally(connection, name, results | {"conflict": total.conflicts}, now)
            owners = (receipts[n] for n, batch in enumerate(batches) for _ in batch.subjects)
            for place, receipt in enumerate(owners):
                receipt.accepted += place in news
                receipt.duplicates += place not in news
            tally(connection, "", {"subject": len(records)}, now)
            record_rejections(connection, [r for each in receipts for r in each.rejections], now)
            connection.commit()
            self._cells = cells
        return receipts

    def first_loaded_at(self, file_digest: str, now: float) -> float:
        """When a file with this content was first loaded, which is now if it never was."""
        with self._database.write() as connection:
            connection.execute(
                "INSERT INTO files VALUES (?, ?) ON CONFLICT DO NOTHING", (file_digest, now)
            )
            query = "SELECT first_loaded_at FROM files WHERE digest = ?"
            return min(float(connection.execute(query, (file_digest,)).fetchone()[0]), now)

    def checkpoints(self) -> dict[tuple[str, int], Checkpoint]:
        """How far each (topic, partition) has been read."""
        with self._database.read() as connection:
            return _checkpoints(connection)

    def keep_partitions(self, topic: str, count: int) -> None:
        """Forget the partitions that a recreated topic no longer has."""
        with self._database.write() as connection:
            connection.execute("DELETE FROM offsets WHERE topic = ? AND part >= ?", (topic, count))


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


def _apply(
    connection: Connection,
    cells: Cells,
    model: Model,
    parts: Mapping[int, list[Event]],
    losses: list[Loss],
    changed_subjects: set[str],
    now: float,
) -> list[tuple[int, Receipt]]:
    """One model's events, by the place of their batch."""
    cells.refresh(connection)
    stored_id, events = cells.model_id, list(chain.from_iterable(parts.values()))
    rows = Rows(connection, stored_id)
    of_subjects = rows.of_subjects(changed_subjects)
    named = rows.with_ids([event.id for event in events] + [each.id for each in losses if each.id])
    sealed = rows.sealed_among(buckets_of(events, model.bucket))

    assembly = Assembly(named + of_subjects, cells, model.bucket, now)
    receipts = [(place, assembly.apply(part, sealed)) for place, part in parts.items()]
    assembly.fill(attributes_of(connection, stored_id, assembly.subjects()))
    rows.save(changes := assembly.settle(), now)
    record_losses(connection, stored_id, losses + assembly.too_late, assembly, rows.keys, now)
    record_label_arrivals(connection, stored_id, len(changes.labelled), now)
    if events:
        connection.execute("UPDATE models SET last_event_at = ? WHERE id = ?", (now, stored_id))
    return receipts
