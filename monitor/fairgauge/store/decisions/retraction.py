"""Takes a period's decisions out of the rows and the counts, a little at a time."""

from collections.abc import Iterator

import msgspec

from fairgauge.base.arrow import from_texts
from fairgauge.base.times import Period
from fairgauge.counts.cells import Filter, Grouper
from fairgauge.counts.counts import Counts
from fairgauge.counts.events import Repair
from fairgauge.counts.families import KEYS, TABLES
from fairgauge.counts.removals import RetractedPeriod
from fairgauge.counts.statistics import OUTCOMES
from fairgauge.store.backends.database import Connection, Database, to_json
from fairgauge.store.cell_ids import CellIds
from fairgauge.store.clock import not_before_confirmed
from fairgauge.store.counts import stored_rows
from fairgauge.store.decisions.cells import free_slots, stored_cells
from fairgauge.store.decisions.change import Change, emptied
from fairgauge.store.decisions.losses import retract_losses
from fairgauge.store.decisions.retracted_ids import forget_resends, remember_rows
from fairgauge.store.decisions.rows import DecisionTable
from fairgauge.store.definitions import model_id
from fairgauge.store.derived.adding import renew_volumes, writer_for
from fairgauge.store.erased_text import is_stand_in
from fairgauge.store.lost_sums import of_causes
from fairgauge.store.pushed_tables import forget_pushed
from fairgauge.store.removal_file import RemovalEntry, RemovalFile, RetractedKeys, first_loads
from fairgauge.store.removals import Removal, add_removal
from fairgauge.store.repairs import record_repair
from fairgauge.store.settings_used import clear_by_settings
from fairgauge.store.volumes import add_volumes, drop_emptied_hours

_ROWS_AT_ONCE = 4000
# Clearing a bucket takes about as long as so many rows.
_ROWS_A_BUCKET = 100


class Retraction:
    """The part of the store that takes back a period's decisions, of all groups or of some."""

    def __init__(self, database: Database, file: RemovalFile) -> None:
        self._database, self._file = database, file

    def values_of(self, model: str, attribute: str) -> set[str]:
        """Every value that the store has seen of an attribute, as it is shown."""
        with self._database.read() as connection:
            cells = stored_cells(connection, model_id(connection, model)).values()
        values = {value for pairs in cells for name, value in pairs if name == attribute}
        return {value for value in values if not is_stand_in(value)}

    def by_bucket(self, model: str, period: Period, where: Filter) -> dict[int, int]:
        """How many decisions a retraction would take out of each bucket."""
        with self._database.read() as connection:
            stored_id = model_id(connection, model)
            rows = connection.execute(
                f"SELECT bucket, sum({' + '.join(OUTCOMES)}) FROM counts "
                "WHERE model = :model AND bucket >= :start AND bucket < :end "
                f"AND {_in_cells(connection)} GROUP BY bucket ORDER BY bucket",
                {"model": stored_id, "start": period[0], "end": period[1]}
                | {"cells": to_json(_matching_cells(connection, stored_id, where))},
            )
            return {bucket: int(n) for bucket, n in rows}

    def steps(
        self,
        model: str,
        period: Period,
        where: Filter,
        bucket_seconds: int,
        repair: Repair,
        now: float,
    ) -> Iterator[int]:
        """Retract a period, a transaction at a time. Each yields how many decisions it took."""
        with self._database.write("rows") as connection:
            at = round(not_before_confirmed(connection, now) * 1e6)
        groups = {name: [*values] for name, values in where.items()}
        removal = Removal.of(repair, model, at, RetractedPeriod(*period, groups, at))
        yield from self.carry_out(removal, bucket_seconds, now)

    def carry_out(self, removal: Removal, bucket_seconds: int, now: float) -> Iterator[int]:
        """Carry out a new or restored retraction, in the same steps.

        It goes on the record first, so that nothing old comes in behind its steps.
        """
        assert removal.period is not None
        with self._database.write("rows") as connection:
            begun = msgspec.structs.replace(removal, is_done=False)
            add_removal(connection, begun)
            forget_resends(connection, removal.model, removal.period)
            self._file.append(
                connection, RemovalEntry(removals=[begun], files=first_loads(connection))
            )
        yield from self._steps(removal, bucket_seconds, now)
        period, repair = (removal.period.start, removal.period.end), removal.repair
        with self._database.write("rows") as connection:
            query = "SELECT 1 FROM repairs WHERE name = ?"
            if not connection.execute(query, (repair.name,)).fetchone():
                # It found nothing, but it keeps out what is still on its way.
                record_repair(connection, repair, removal.model, 0, period, now, [])
            done = msgspec.structs.replace(removal, is_done=True)
            add_removal(connection, done)
            self._file.append(connection, RemovalEntry(removals=[done]))

    def _steps(self, removal: Removal, bucket_seconds: int, now: float) -> Iterator[int]:
        assert removal.period is not None
        model, where = removal.model, removal.period.where
        period = removal.period.start, removal.period.end
        counted = self.by_bucket(model, period, where)
        with self._database.read() as connection:
            stored_id = model_id(connection, model)
            # A bucket may hold nothing but what was lost.
            lost = _buckets_with_losses(connection, stored_id, period, where)
        buckets_left = sorted({*counted, *lost})
        while buckets_left:
            with self._database.write("rows") as connection:
                taken = self._step(connection, removal, buckets_left, bucket_seconds, now)
            yield taken
        if stored_id is not None:
            with self._database.write("rows") as connection:
                free_slots(connection, stored_id, _matching_cells(connection, stored_id, where))

    def _step(
        self,
        connection: Connection,
        removal: Removal,
        buckets_left: list[int],
        bucket_seconds: int,
        now: float,
    ) -> int:
        """Do one transaction's work on the first of `buckets_left`, and drop those it finishes.

        Returns the number of decisions that it took out.
        """
        model, stored_id = removal.model, model_id(connection, removal.model)
        assert stored_id is not None
        assert removal.period is not None
        where = removal.period.where
        cells = _matching_cells(connection, stored_id, where)
        first, work, taken, changes = buckets_left[0], 0, 0, []
        finished: list[int] = []
        while buckets_left and work < _ROWS_AT_ONCE:
            bucket = buckets_left[0]
            gone = _take_rows(connection, stored_id, bucket, cells, now)
            changes.append(gone.counts())
            if rows := len(gone.before["id"]):
                keys = remember_rows(connection, model, removal.name, gone.before, now)
                entry = RemovalEntry(retracted=[RetractedKeys(model, removal.name, keys)])
                self._file.append(connection, entry)
            taken += rows
            work += rows + _ROWS_A_BUCKET
            if rows < _ROWS_AT_ONCE:  # The bucket has no rows left.
                lost_cells = cells if where else None
                retract_losses(connection, stored_id, bucket, bucket_seconds, lost_cells)
                cleared = _clear_bucket(connection, stored_id, bucket, cells, where, now)
                taken -= int(cleared.statistics.total().sum())  # A change, and so negative.
                changes.append(cleared)
                finished.append(buckets_left.pop(0))
        emptied_buckets = {start for change in changes for start in change.buckets.tolist()}
        drop_emptied_hours(connection, stored_id, emptied_buckets)
        renew_volumes(connection, stored_id, finished)
        if taken or not where:
            span = first, bucket + bucket_seconds
            record_repair(connection, removal.repair, model, taken, span, now, changes)
        return taken


def _buckets_with_losses(
    connection: Connection, model_id: int | None, period: Period, where: Filter
) -> list[int]:
    rows = connection.execute(
        "SELECT DISTINCT bucket FROM lost_sums WHERE model = :model AND bucket >= :start "
        f"AND bucket < :end AND {of_causes()} AND {_in_cells(connection) if where else 'TRUE'}",
        {"model": model_id, "start": period[0], "end": period[1]}
        | {"cells": to_json(_matching_cells(connection, model_id, where))},
    )
    return [bucket for (bucket,) in rows]


def _in_cells(connection: Connection) -> str:
    return f"cell IN ({connection.sql.values(':cells', 'i')})"


def _matching_cells(connection: Connection, model_id: int | None, where: Filter) -> list[int]:
    cells = stored_cells(connection, model_id)
    index = Grouper([*cells.values()]).groups((), where)[1]
    return [id_ for id_, group in zip(cells, index.tolist(), strict=True) if group >= 0]


def _take_rows(
    connection: Connection, model_id: int, bucket: int, cells: list[int], now: float
) -> Change:
    """Remove some of a bucket's rows."""
    ids = connection.execute(
        "SELECT id FROM decisions WHERE model = :model AND bucket = :bucket "
        f"AND {_in_cells(connection)} LIMIT {_ROWS_AT_ONCE}",
        {"model": model_id, "bucket": bucket, "cells": to_json(cells)},
    ).fetchall()
    table = DecisionTable(connection, model_id)
    rows = table.fetch(from_texts([id_ for (id_,) in ids]))
    table.apply(change := Change(rows, emptied(rows)), now)
    return change


def _clear_bucket(
    connection: Connection, model_id: int, bucket: int, cells: list[int], where: Filter, now: float
) -> Counts:
    """Remove the counts that no row stands for, and let the bucket take those decisions again.

    Returns the change to the sums.
    """
    in_bucket, values = "model = :model AND bucket = :bucket", {"model": model_id, "bucket": bucket}
    chosen = f"{in_bucket} AND {_in_cells(connection)}"
    cell_values = values | {"cells": to_json(cells)}
    removed = stored_rows(connection, chosen, cell_values)
    for family, keys in KEYS.items():
        removed.rows(family)[:, len(keys) :] *= -1
    for table in TABLES.values():
        connection.execute(f"DELETE FROM {table} WHERE {chosen}", cell_values)
    clear_by_settings(connection, model_id, bucket, cells)
    derived = writer_for(connection, CellIds(model_id), removed)
    derived.add_counts(removed)
    add_volumes(connection, model_id, removed, derived, now)
    forget_pushed(connection, model_id, bucket, cells if where else None)
    if where:
        # The other groups' ids are gone, so those must not be taken a second time.
        connection.execute(
            f"INSERT INTO reopened SELECT model, bucket, :groups FROM buckets WHERE {in_bucket} "
            f"AND (sealed > 0 OR EXISTS (SELECT 1 FROM reopened WHERE {in_bucket}))",
            values | {"groups": to_json(where)},
        )
    else:
        connection.execute(f"DELETE FROM reopened WHERE {in_bucket}", values)
    connection.execute(
        "UPDATE buckets SET sealed = 0, revision = revision + 1, last_arrival = :now "
        f"WHERE {in_bucket}",
        values | {"now": now},
    )
    return removed
