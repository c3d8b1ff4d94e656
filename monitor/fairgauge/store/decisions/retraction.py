"""Takes a period's decisions out of the rows and the counts, a little at a time."""

from collections.abc import Iterator

import msgspec

from fairgauge.base.arrow import from_texts
from fairgauge.base.groups import Cell
from fairgauge.base.times import Period
from fairgauge.counts.cells import Filter, Grouper
from fairgauge.counts.counts import Counts
from fairgauge.counts.events import Repair
from fairgauge.counts.families import KEYS, TABLES
from fairgauge.counts.statistics import OUTCOMES
from fairgauge.store.backends.database import Connection, Tables, to_json
from fairgauge.store.counts import stored_rows
from fairgauge.store.decisions.cells import free_slots
from fairgauge.store.decisions.change import Change, emptied
from fairgauge.store.decisions.losses import retract_losses
from fairgauge.store.decisions.rows import Rows
from fairgauge.store.definitions import model_id
from fairgauge.store.pushed import forget_pushed
from fairgauge.store.repairs import record_repair
from fairgauge.store.volumes import add_volumes

_ROWS_AT_ONCE = 8000
# Clearing a bucket takes about as long as so many rows.
_ROWS_A_BUCKET = 200


class Retraction(Tables):
    def by_bucket(self, model: str, period: Period, where: Filter) -> dict[int, int]:
        """How many decisions it would take out."""
        with self._database.read() as connection:
            stored = model_id(connection, model)
            rows = connection.execute(
                f"SELECT bucket, sum({' + '.join(OUTCOMES)}) FROM counts "
                "WHERE model = :model AND bucket >= :start AND bucket < :end "
                f"AND {_in_cells(connection)} GROUP BY bucket ORDER BY bucket",
                {"model": stored, "start": period[0], "end": period[1]}
                | {"cells": to_json(_cells(connection, stored, where))},
            )
            return {bucket: int(n) for bucket, n in rows}

    def steps(
        self, model: str, period: Period, where: Filter, length: int, repair: Repair, now: float
    ) -> Iterator[int]:
        """Each is a transaction, and gives the number of decisions that it took out."""
        waiting = [*self.by_bucket(model, period, where)]
        with self._database.read() as connection:
            stored = model_id(connection, model)
            # A bucket may hold nothing but what was lost.
            lost = connection.execute(
                "SELECT DISTINCT bucket FROM lost_sums WHERE model = :model AND bucket >= :start "
                f"AND bucket < :end AND {_in_cells(connection) if where else 'TRUE'}",
                {"model": stored, "start": period[0], "end": period[1]}
                | {"cells": to_json(_cells(connection, stored, where))},
            )
            waiting = sorted({*waiting, *(bucket for (bucket,) in lost)})
        while waiting:
            with self._database.write("rows") as connection:
                stored, work, taken, first = model_id(connection, model), 0, 0, waiting[0]
                assert stored is not None
                cells, changes = _cells(connection, stored, where), []
                while waiting and work < _ROWS_AT_ONCE:
                    last = waiting[0]
                    rows, change = _take_rows(connection, stored, last, cells, now)
                    changes.append(change)
                    taken, work = taken + rows, work + rows + _ROWS_A_BUCKET
                    if rows < _ROWS_AT_ONCE:
                        retract_losses(connection, stored, last, length, cells if where else None)
                        change = _clear(connection, stored, waiting.pop(0), cells, where, now)
                        taken -= int(change.statistics.total().sum())
                        changes.append(change)
                if taken or not where:
                    span = first, last + length
                    record_repair(connection, repair, model, taken, span, now, changes)
            yield taken
        if stored is not None:
            with self._database.write("rows") as connection:
                free_slots(connection, stored, _cells(connection, stored, where))


def _in_cells(connection: Connection) -> str:
    return f"cell IN ({connection.sql.values(':cells', 'i')})"


def _cells(connection: Connection, model: int | None, where: Filter) -> list[int]:
    rows = connection.execute("SELECT id, pairs FROM cells WHERE model = ?", (model,)).fetchall()
    cells = [msgspec.json.decode(pairs, type=Cell) for _, pairs in rows]
    index = Grouper(cells).groups((), where)[1]
    return [id_ for (id_, _), group in zip(rows, index.tolist(), strict=True) if group >= 0]


def _take_rows(
    connection: Connection, model: int, bucket: int, cells: list[int], now: float
) -> tuple[int, Counts]:
    """Remove some of a bucket's rows. Returns how many, and the change to the sums."""
    found = connection.execute(
        "SELECT id FROM decisions WHERE model = :model AND bucket = :bucket "
        f"AND {_in_cells(connection)} LIMIT {_ROWS_AT_ONCE}",
        {"model": model, "bucket": bucket, "cells": to_json(cells)},
    ).fetchall()
    if not found:
        return 0, Counts()
    table = Rows(connection, model)
    rows = table.fetch(from_texts([id_ for (id_,) in found]))
    table.apply(change := Change(rows, emptied(rows)), now)
    return len(found), change.counts()


def _clear(
    connection: Connection, model: int, bucket: int, cells: list[int], where: Filter, now: float
) -> Counts:
    """Remove the counts that no row stands for, and let the bucket take those decisions again.

    Returns the change to the sums.
    """
    own, values = "model = :model AND bucket = :bucket", {"model": model, "bucket": bucket}
    chosen, cell_values = f"{own} AND {_in_cells(connection)}", values | {"cells": to_json(cells)}
    removed = stored_rows(connection, chosen, cell_values)
    for family, keys in KEYS.items():
        removed.rows(family)[:, len(keys) :] *= -1
    for table in (*TABLES.values(), "by_settings"):
        connection.execute(f"DELETE FROM {table} WHERE {chosen}", cell_values)
    add_volumes(connection, model, removed, now)
    forget_pushed(connection, model, bucket, cells if where else None)
    if where:
        # The other groups' ids are gone, so those must not be taken a second time.
        connection.execute(
            f"INSERT INTO reopened SELECT model, bucket, :groups FROM buckets WHERE {own} "
            f"AND (sealed > 0 OR EXISTS (SELECT 1 FROM reopened WHERE {own}))",
            values | {"groups": to_json(where)},
        )
    else:
        connection.execute(f"DELETE FROM reopened WHERE {own}", values)
    connection.execute(
        f"UPDATE buckets SET sealed = 0, revision = revision + 1, last_arrival = :now WHERE {own}",
        values | {"now": now},
    )
    return removed
