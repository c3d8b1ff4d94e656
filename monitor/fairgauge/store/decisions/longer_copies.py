"""Joins a file without ids that comes through a topic to an earlier one that began alike.

`send` cannot ask a topic what it holds, and forgets what it sent when it runs in a new container.
It then names the file by its digest and its head. The rows go under the ids of the first file that
had that head, so a longer copy adds only its new rows, and an edited one brings conflicts.
"""

from collections.abc import Mapping

import pyarrow as pa

from fairgauge.base.arrow import from_texts
from fairgauge.counts.events import Batch, Events, Loss
from fairgauge.store.backends.database import Connection, Database


def join_longer_copies(batch: Batch, database: Database) -> None:
    """Give a batch's rows from longer copies, in place, the ids of their first copy."""
    names = {loss.file for loss in batch.losses}
    for _, columns in batch.events:
        if columns["file"].null_count < len(columns):
            names.update(columns["file"].unique().to_pylist())
    if not (files := sorted(filter(None, names))):
        return
    with database.write() as connection:
        firsts = {file: _first_copy(connection, file) for file in files}
    if firsts := {file: first for file, first in firsts.items() if file != first}:
        batch.events = [Events(model, _joined(events, firsts)) for model, events in batch.events]
        batch.losses = [_joined_loss(loss, firsts) for loss in batch.losses]


def _first_copy(connection: Connection, file: str) -> str:
    """The digest of the first file that began as this one does. `file` is "digest head"."""
    digest, _, head = file.partition(" ")
    insert = "INSERT INTO first_copies VALUES (?, ?) ON CONFLICT DO NOTHING"
    was_loaded = connection.execute("SELECT 1 FROM files WHERE digest = ?", (digest,)).fetchone()
    if head:
        connection.execute(insert, (head, digest))
    if head and not was_loaded:
        connection.execute(insert, (digest, _recorded_first_copy(connection, head)))
    return _recorded_first_copy(connection, digest) or digest


def _recorded_first_copy(connection: Connection, name: str) -> str | None:
    row = connection.execute("SELECT digest FROM first_copies WHERE name = ?", (name,)).fetchone()
    return row[0] if row else None


def _joined_id(id_: str | None, file: str | None, firsts: Mapping[str, str]) -> str | None:
    """A made-up id, moved from its file's digest to that of the first copy. Other ids stay."""
    digest, _, number = (id_ or "").partition(":")
    if file and file in firsts and file.partition(" ")[0] == digest:
        return f"{firsts[file]}:{number}"
    return id_


def _joined(events: pa.RecordBatch, firsts: Mapping[str, str]) -> pa.RecordBatch:
    ids, files = events["id"].to_pylist(), events["file"].to_pylist()
    columns = {
        "id": [_joined_id(id_, file, firsts) for id_, file in zip(ids, files, strict=True)],
        "file": [firsts.get(file, file) for file in files],
    }
    for name, texts in columns.items():
        events = events.set_column(events.schema.get_field_index(name), name, from_texts(texts))
    return events


def _joined_loss(loss: Loss, firsts: Mapping[str, str]) -> Loss:
    if loss.file is None or loss.file not in firsts:
        return loss
    return loss._replace(id=_joined_id(loss.id, loss.file, firsts), file=firsts[loss.file])
