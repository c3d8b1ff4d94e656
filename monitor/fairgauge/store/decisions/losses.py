"""Keeps what was lost: the sums by bucket and cell, and the ids under which it may yet arrive."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.counts.events import Loss
from fairgauge.counts.ledger import Ledger
from fairgauge.counts.losses import Cause
from fairgauge.counts.undecided import CAUSES
from fairgauge.store.backends.database import Connection, to_json
from fairgauge.store.decisions.assembly import Assembly
from fairgauge.store.decisions.cells import NO_CELL, Cells
from fairgauge.store.decisions.change import Decisions, undecided_sums, waiting_rows
from fairgauge.store.decisions.standing_losses import (
    LossKey,
    StandingLoss,
    part_and_cause,
    standing_losses,
)
from fairgauge.store.ledger import add_to_ledger


class SumKey(NamedTuple):
    """Of the table `lost_sums`."""

    bucket: int
    part: str
    cause: Cause
    cell: int


def add_lost(
    connection: Connection,
    model: int,
    numbers: Mapping[SumKey, int],
    waiting: Mapping[SumKey, int] | None = None,
) -> None:
    """A negative number takes some back."""
    waiting = waiting or {}
    rows = [(model, *key, n, waiting.get(key, 0)) for key, n in numbers.items()]
    if not (rows := [row for row in rows if any(row[-2:])]):
        return
    with connection.at_commit():
        connection.insert(
            "lost_sums (model, bucket, part, cause, cell, n, waiting_rows)",
            "iittiii",
            rows,
            "ON CONFLICT (model, bucket, part, cause, cell) DO UPDATE SET "
            "n = lost_sums.n + excluded.n, "
            "waiting_rows = lost_sums.waiting_rows + excluded.waiting_rows",
        )
        connection.execute(
            "DELETE FROM lost_sums "
            f"WHERE model = ? AND n <= 0 AND bucket IN ({connection.sql.values('?', 'i')})",
            (model, to_json(sorted({key.bucket for key in numbers}))),
        )


def add_undecided(connection: Connection, model: int, sums: Ints) -> None:
    """`sums` is a change in `undecided_sums`."""
    numbers, waiting = Counter[SumKey](), Counter[SumKey]()
    for bucket, kind, cell, ids, events in sums.tolist():
        key = SumKey(bucket, "decision", CAUSES[kind], cell)
        numbers[key] += ids
        waiting[key] += events
    add_lost(connection, model, numbers, waiting)


def abandon_waiting(
    connection: Connection, model: int, rows: Decisions, length: int, keep_cells: bool
) -> None:
    """Some rows are deleted. Whatever waited in them for a decision is lost for good."""
    events = int(waiting_rows(rows).sum())
    add_to_ledger(connection, model, Ledger(waiting=-events, lost=events))
    sums = undecided_sums(rows, length)
    gone, staying = sums * [1, 1, 1, -1, -1], sums * [1, 1, 1, 1, 0]
    if not keep_cells:
        staying[:, 2] = NO_CELL
    add_undecided(connection, model, np.concatenate([gone, staying]))


def record_losses(
    connection: Connection, cells: Cells, losses: Sequence[Loss], assembly: Assembly, now: float
) -> Ledger:
    """Count the new losses, and take back the earlier ones that this batch has made good."""
    model, sums = cells.model_id, Counter[SumKey]()
    lost_rows = 0
    for loss in losses:
        if loss.id is None:
            bucket, cell = assembly.bucket_at(loss.time), cells.id_of_lost(loss.cell)
            sums[SumKey(bucket, loss.part, "rejected", cell)] += loss.number
            lost_rows += loss.number if loss.whole_row else 0
    query = "SELECT 1 FROM losses WHERE model = ? LIMIT 1"
    if any(loss.id for loss in losses) or connection.execute(query, (model,)).fetchone():
        key_of = assembly.keys()
        before, stored_cells = _stored(connection, cells, key_of)
        after = standing_losses(before, losses, assembly)
        assembly.forget_undecided([id_ for id_, name in after if name == "decision"])
        old = {key: each for key, each in before.items() if after.get(key) != each}
        new = {key: each for key, each in after.items() if before.get(key) != each}
        new_cells = {key: cells.id_of_lost(each.cell) for key, each in new.items()}
        for standing, cell_ids, sign in ((old, stored_cells, -1), (new, new_cells, 1)):
            for key, each in standing.items():
                sums[SumKey(each.bucket, *part_and_cause(key[1]), cell_ids[key])] += (
                    sign * each.number
                )
                lost_rows += sign * each.number if each.whole_row else 0
        connection.executemany(
            "DELETE FROM losses WHERE model = ? AND id_key = ? AND part = ?",
            [(model, key_of[id_], name) for id_, name in old.keys() - new.keys()],
        )
        connection.insert(
            "losses (model, id_key, part, since, bucket, cell, number, whole_row)",
            "iitiiiii",
            [
                (model, key_of[key[0]], key[1], int(now), bucket, new_cells[key], n, int(whole_row))
                for key, (bucket, _, n, whole_row) in new.items()
            ],
            "ON CONFLICT (model, id_key, part) DO UPDATE SET "
            "bucket = excluded.bucket, cell = excluded.cell, whole_row = excluded.whole_row",
        )
    add_lost(connection, model, sums)
    claimed_rows = sum(loss.number for loss in losses if loss.whole_row)
    return Ledger(lost=lost_rows, repeats=claimed_rows - lost_rows)


def _stored(
    connection: Connection, cells: Cells, key_of: Mapping[str, int]
) -> tuple[dict[LossKey, StandingLoss], dict[LossKey, int]]:
    """The losses of some ids, and the ids of their cells."""
    found = connection.execute(
        "SELECT id_key, part, bucket, cell, number, whole_row FROM losses "
        f"WHERE model = ? AND id_key IN ({connection.sql.values('?', 'i')})",
        (cells.model_id, to_json(sorted(key_of.values()))),
    ).fetchall()
    id_of = {key: id_ for id_, key in key_of.items()} if found else {}
    losses = {
        (id_of[key], name): StandingLoss(bucket, cells.pairs_of(cell), number, bool(whole_row))
        for key, name, bucket, cell, number, whole_row in found
    }
    return losses, {(id_of[key], name): cell for key, name, _, cell, *_ in found}


def make_good(connection: Connection, model: int, found: Iterable[tuple[int, int]]) -> Ledger:
    """Take back decisions that were lost without an id, for those that a replay found.

    `found` has the bucket and the cell of each.
    """
    by_bucket: dict[int, Counter[int]] = {}
    for bucket, cell in found:
        by_bucket.setdefault(bucket, Counter())[cell] += 1
    named = (
        "SELECT coalesce(sum(number), 0) FROM losses WHERE model = :model AND bucket = :bucket "
        "AND part = 'decision' AND losses.cell = lost_sums.cell"
    )
    taken = Counter[SumKey]()
    for bucket, by_cell in by_bucket.items():
        nameless = connection.execute(
            f"SELECT cell, CAST(n - ({named}) AS BIGINT) FROM lost_sums WHERE model = :model "
            "AND bucket = :bucket AND part = 'decision' AND cause = 'rejected' ORDER BY cell",
            {"model": model, "bucket": bucket},
        ).fetchall()
        # A cell's own decisions come first. The rest may be those of any other.
        matched = {cell: max(min(n, by_cell[cell]), 0) for cell, n in nameless}
        left = by_cell.total() - sum(matched.values())
        for cell, n in nameless:
            more = max(min(n - matched[cell], left), 0)
            left -= more
            taken[SumKey(bucket, "decision", "rejected", cell)] -= matched[cell] + more
    add_lost(connection, model, taken)
    return Ledger(lost=taken.total(), repeats=-taken.total())


def retract_losses(
    connection: Connection, model: int, bucket: int, length: int, cells: list[int] | None
) -> None:
    """Clear what a bucket has lost in these cells, or in all."""
    values = {"model": model, "bucket": bucket, "cells": to_json(cells)}
    values |= {"start": bucket * 10**6, "end": (bucket + length) * 10**6}
    chosen = "model = :model"
    if cells is None:
        connection.execute(f"DELETE FROM holes WHERE {chosen} AND bucket = :bucket", values)
    else:
        chosen += f" AND cell IN ({connection.sql.values(':cells', 'i')})"
    connection.execute(f"DELETE FROM losses WHERE {chosen} AND bucket = :bucket", values)
    # Only a good body, or the retraction of the whole bucket, fills a hole.
    holes = "'refused', 'partial', 'overlap', 'kept_out'"
    spared = "" if cells is None else f" AND cause NOT IN ({holes})"
    sums = f"FROM lost_sums WHERE {chosen} AND bucket = :bucket{spared}"
    some_wait = connection.execute(f"SELECT 1 {sums} AND waiting_rows > 0", values).fetchall()
    connection.execute(f"DELETE {sums}", values)
    if some_wait:
        # The attributes stay, for a decision that may still come.
        connection.execute(
            f"UPDATE decisions SET undecided = NULL WHERE {chosen} AND waiting_since IS NOT NULL "
            "AND attributes_time >= :start AND attributes_time < :end",
            values,
        )


def erase_losses(connection: Connection, model: int, keys: Collection[int]) -> set[int]:
    """Remove some `id_keys` and their groups. The losses stay counted, so no guard is cleared.

    Returns the cells that they were in.
    """
    chosen = f"FROM losses WHERE model = ? AND id_key IN ({connection.sql.values('?', 'i')})"
    values, sums = (model, to_json(sorted(keys))), Counter[SumKey]()
    found = connection.execute(f"SELECT bucket, part, cell, number {chosen}", values).fetchall()
    for bucket, name, cell, number in found:
        sums[SumKey(bucket, *part_and_cause(name), cell)] -= number
        sums[SumKey(bucket, *part_and_cause(name), NO_CELL)] += number
    connection.execute(f"DELETE {chosen}", values)
    add_lost(connection, model, sums)
    return {key.cell for key in sums}


def withdraw_losses(connection: Connection, model: int, keys: Collection[int]) -> None:
    """Take back what was lost under some `id_keys`, whose decisions were retracted."""
    chosen = f"FROM losses WHERE model = ? AND id_key IN ({connection.sql.values('?', 'i')})"
    values, sums, lost_rows = (model, to_json(sorted(keys))), Counter[SumKey](), 0
    query = f"SELECT bucket, part, cell, number, whole_row {chosen}"
    for bucket, name, cell, number, whole_row in connection.execute(query, values).fetchall():
        sums[SumKey(bucket, *part_and_cause(name), cell)] -= number
        lost_rows += number if whole_row else 0
    connection.execute(f"DELETE {chosen}", values)
    add_lost(connection, model, sums)
    add_to_ledger(connection, model, Ledger(lost=-lost_rows, repeats=lost_rows))


def stop_awaiting_losses(connection: Connection, model: int, before: int, limit: int) -> bool:
    """Remove the keys of losses recorded before a time. Returns whether more may be left."""
    old = "FROM losses WHERE model = :model AND since < :before"
    deleted: int = connection.execute(
        f"DELETE {old} AND id_key IN (SELECT id_key {old} LIMIT :limit)",
        {"model": model, "before": before, "limit": limit},
    ).rowcount
    return deleted >= limit
