"""Keeps what was lost: what to add to its sums, and the ids under which it may yet arrive."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.counts.events import Loss
from fairgauge.counts.ledger import Ledger
from fairgauge.counts.undecided import CAUSES
from fairgauge.store.backends.database import Connection, to_json
from fairgauge.store.cell_ids import NO_CELL
from fairgauge.store.decisions.assembly import Assembly
from fairgauge.store.decisions.cells import Cells
from fairgauge.store.decisions.change import Decisions, undecided_sums, waiting_rows
from fairgauge.store.decisions.standing_losses import (
    LossKey,
    StandingLoss,
    part_and_cause,
    standing_losses,
)
from fairgauge.store.ledger import add_to_ledger
from fairgauge.store.lost_sums import SumKey, add_lost, delete_lost, of_causes


class StoredLoss(NamedTuple):
    """One of a model's rows in the table `losses`: a loss that may yet be made good."""

    id_key: int
    name: str
    """The part, or the kind of conflict: see `standing_losses.py`."""
    bucket: int
    cell: int
    number: int
    whole_row: int

    @property
    def sum_key(self) -> SumKey:
        return SumKey(self.bucket, *part_and_cause(self.name), self.cell)


def stored_losses(connection: Connection, model_id: int, keys: Iterable[int]) -> list[StoredLoss]:
    """The losses that are recorded under some `id_keys`."""
    rows = connection.execute(
        "SELECT id_key, part, bucket, cell, number, whole_row FROM losses "
        f"WHERE model = ? AND id_key IN ({connection.sql.values('?', 'i')})",
        (model_id, to_json(sorted(keys))),
    ).fetchall()
    return [StoredLoss(*row) for row in rows]


def _delete_losses(connection: Connection, model_id: int, keys: Iterable[tuple[int, str]]) -> None:
    """Delete the losses with these pairs of `id_key` and name. Their sums stay."""
    delete = "DELETE FROM losses WHERE model = ? AND id_key = ? AND part = ?"
    connection.executemany(delete, [(model_id, *key) for key in keys])


def add_undecided(connection: Connection, model_id: int, sums: Ints) -> None:
    """Add a change in `undecided_sums` to the sums of what was lost."""
    numbers, waiting = Counter[SumKey](), Counter[SumKey]()
    for bucket, kind, cell, ids, events in sums.tolist():
        key = SumKey(bucket, "decision", CAUSES[kind], cell)
        numbers[key] += ids
        waiting[key] += events
    add_lost(connection, model_id, numbers, waiting)


def abandon_waiting(
    connection: Connection, model_id: int, rows: Decisions, bucket_seconds: int, keep_cells: bool
) -> None:
    """Count as lost for good whatever waited for a decision in rows that are being deleted."""
    events = int(waiting_rows(rows).sum())
    add_to_ledger(connection, model_id, Ledger(waiting=-events, lost=events))
    sums = undecided_sums(rows, bucket_seconds)
    # The ids stay in the sums, but none of their events waits any more.
    gone, staying = sums * [1, 1, 1, -1, -1], sums * [1, 1, 1, 1, 0]
    if not keep_cells:
        staying[:, 2] = NO_CELL
    add_undecided(connection, model_id, np.concatenate([gone, staying]))


def record_losses(
    connection: Connection,
    cells: Cells,
    losses: Sequence[Loss],
    assembly: Assembly,
    now: float,
    spare: Collection[str],
) -> Ledger:
    """Count the new losses, and take back the earlier ones that this batch has made good.

    Returns the change to the ledger, in which a loss that was known already is a repeat.
    """
    sums, lost_rows = Counter[SumKey](), 0
    for loss in losses:
        if loss.id is None:
            bucket, cell = assembly.bucket_at(loss.time), cells.id_of_lost(loss.cell)
            sums[SumKey(bucket, loss.part, "rejected", cell)] += loss.number
            lost_rows += loss.number if loss.whole_row else 0
    if any(loss.id for loss in losses) or _has_stored_losses(connection, cells.model_id):
        sums_by_id, rows_by_id = _update_stored_losses(
            connection, cells, losses, assembly, now, spare
        )
        sums.update(sums_by_id)
        lost_rows += rows_by_id
    add_lost(connection, cells.model_id, sums)
    claimed_rows = sum(loss.number for loss in losses if loss.whole_row)
    return Ledger(lost=lost_rows, repeats=claimed_rows - lost_rows)


def _has_stored_losses(connection: Connection, model_id: int) -> bool:
    query = "SELECT 1 FROM losses WHERE model = ? LIMIT 1"
    return connection.execute(query, (model_id,)).fetchone() is not None


def _update_stored_losses(
    connection: Connection,
    cells: Cells,
    losses: Sequence[Loss],
    assembly: Assembly,
    now: float,
    spare: Collection[str],
) -> tuple[Counter[SumKey], int]:
    """Store the losses that now stand under the batch's ids.

    Returns the change to the sums, and to the number of lost rows.
    """
    model, key_of = cells.model_id, assembly.keys()
    before, old_cells = _standing_before(connection, cells, key_of)
    after = standing_losses(before, losses, assembly, spare)
    assembly.forget_undecided(
        [id_ for (id_, name), loss in after.items() if name == "decision" and loss.number]
    )
    old = {key: loss for key, loss in before.items() if after.get(key) != loss}
    new = {key: loss for key, loss in after.items() if before.get(key) != loss}
    new_cells = {key: cells.id_of_lost(loss.cell) for key, loss in new.items()}
    sums, lost_rows = Counter[SumKey](), 0
    for standing, cell_ids, sign in ((old, old_cells, -1), (new, new_cells, 1)):
        for key, loss in standing.items():
            sums[SumKey(loss.bucket, *part_and_cause(key[1]), cell_ids[key])] += sign * loss.number
            if loss.whole_row:
                lost_rows += sign * loss.number
    ended = old.keys() - new.keys()
    _delete_losses(connection, model, [(key_of[id_], name) for id_, name in ended])
    connection.insert(
        "losses (model, id_key, part, since, bucket, cell, number, whole_row)",
        "iitiiiii",
        [
            (model, key_of[id_], name, int(now), bucket, new_cells[id_, name], n, int(whole_row))
            for (id_, name), (bucket, _, n, whole_row) in new.items()
        ],
        "ON CONFLICT (model, id_key, part) DO UPDATE SET "
        "bucket = excluded.bucket, cell = excluded.cell, number = excluded.number, "
        "whole_row = excluded.whole_row",
    )
    return sums, lost_rows


def _standing_before(
    connection: Connection, cells: Cells, key_of: Mapping[str, int]
) -> tuple[dict[LossKey, StandingLoss], dict[LossKey, int]]:
    """The stored losses of some ids, and the ids of their cells."""
    if not (stored := stored_losses(connection, cells.model_id, key_of.values())):
        return {}, {}
    id_of = {key: id_ for id_, key in key_of.items()}
    losses = {
        (id_of[key], name): StandingLoss(bucket, cells.pairs_of(cell), number, bool(whole_row))
        for key, name, bucket, cell, number, whole_row in stored
    }
    return losses, {(id_of[loss.id_key], loss.name): loss.cell for loss in stored}


def make_good(
    connection: Connection, model_id: int, recovered: Iterable[tuple[int, int]]
) -> Ledger:
    """Take back decisions that were lost without an id, for those that a replay found.

    `recovered` has the bucket and the cell of each.
    """
    by_bucket: dict[int, Counter[int]] = {}
    for bucket, cell in recovered:
        by_bucket.setdefault(bucket, Counter())[cell] += 1
    lost_with_id = (
        "SELECT coalesce(sum(number), 0) FROM losses WHERE model = :model AND bucket = :bucket "
        "AND part = 'decision' AND losses.cell = lost_sums.cell"
    )
    taken = Counter[SumKey]()
    for bucket, by_cell in by_bucket.items():
        lost_without_id = connection.execute(
            f"SELECT cell, CAST(n - ({lost_with_id}) AS BIGINT) FROM lost_sums "
            "WHERE model = :model AND bucket = :bucket AND part = 'decision' "
            "AND cause = 'rejected' ORDER BY cell",
            {"model": model_id, "bucket": bucket},
        ).fetchall()
        # A cell's own decisions come first. The rest may be those of any other.
        matched = {cell: max(min(n, by_cell[cell]), 0) for cell, n in lost_without_id}
        left = by_cell.total() - sum(matched.values())
        for cell, n in lost_without_id:
            more = max(min(n - matched[cell], left), 0)
            left -= more
            taken[SumKey(bucket, "decision", "rejected", cell)] -= matched[cell] + more
    add_lost(connection, model_id, taken)
    return Ledger(lost=taken.total(), repeats=-taken.total())


def retract_losses(
    connection: Connection, model_id: int, bucket: int, bucket_seconds: int, cells: list[int] | None
) -> None:
    """Clear what a bucket has lost in these cells, or in all."""
    values = {"model": model_id, "bucket": bucket, "cells": to_json(cells)}
    values |= {"start": bucket * 10**6, "end": (bucket + bucket_seconds) * 10**6}
    chosen = "model = :model"
    if cells is None:
        connection.execute(f"DELETE FROM holes WHERE {chosen} AND bucket = :bucket", values)
    else:
        chosen += f" AND cell IN ({connection.sql.values(':cells', 'i')})"
    connection.execute(f"DELETE FROM losses WHERE {chosen} AND bucket = :bucket", values)
    # Only a good body, or the retraction of the whole bucket, fills a hole.
    holes = "'refused', 'partial', 'overlap', 'kept_out'"
    spared = "" if cells is None else f" AND cause NOT IN ({holes})"
    sums = f"{chosen} AND {of_causes()} AND bucket = :bucket{spared}"
    query = f"SELECT 1 FROM lost_sums WHERE {sums} AND waiting_rows > 0"
    some_wait = connection.execute(query, values).fetchall()
    delete_lost(connection, sums, values)
    if some_wait:
        # The attributes stay, for a decision that may still come.
        connection.execute(
            f"UPDATE decisions SET undecided = NULL WHERE {chosen} AND waiting_since IS NOT NULL "
            "AND attributes_time >= :start AND attributes_time < :end",
            values,
        )


def erase_losses(connection: Connection, model_id: int, keys: Collection[int]) -> set[int]:
    """Remove some `id_keys` and their groups. The losses stay counted, so no guard is cleared.

    Returns the cells that they were in.
    """
    losses, sums = stored_losses(connection, model_id, keys), Counter[SumKey]()
    for loss in losses:
        sums[loss.sum_key] -= loss.number
        sums[loss.sum_key._replace(cell=NO_CELL)] += loss.number
    _delete_losses(connection, model_id, [(loss.id_key, loss.name) for loss in losses])
    add_lost(connection, model_id, sums)
    return {key.cell for key in sums}


def withdraw_losses(connection: Connection, model_id: int, keys: Collection[int]) -> None:
    """Take back what was lost under some `id_keys`, whose decisions were retracted."""
    take_back_losses(connection, model_id, stored_losses(connection, model_id, keys))


def take_back_losses(connection: Connection, model_id: int, losses: Sequence[StoredLoss]) -> None:
    """Remove stored losses with their sums. In the ledger, their rows become repeats."""
    sums = Counter[SumKey]()
    for loss in losses:
        sums[loss.sum_key] -= loss.number
    lost_rows = sum(loss.number for loss in losses if loss.whole_row)
    _delete_losses(connection, model_id, [(loss.id_key, loss.name) for loss in losses])
    add_lost(connection, model_id, sums)
    add_to_ledger(connection, model_id, Ledger(lost=-lost_rows, repeats=lost_rows))
