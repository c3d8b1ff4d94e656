"""The record of changes to what was already counted, and what each did to the sums."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from typing import Any

import msgspec
import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.errors import StoreError
from fairgauge.base.times import Period, format_time
from fairgauge.counts.counts import Counts
from fairgauge.counts.events import Repair, RepairRecord
from fairgauge.counts.families import COLUMNS, KEYS, Family
from fairgauge.counts.sums import merge_rows
from fairgauge.policy.alerts.corrections import RepairChange
from fairgauge.store.backends.database import Connection, Tables, to_json
from fairgauge.store.counts import with_cells

_DECODE_CHANGE = msgspec.json.Decoder(dict[Family, list[list[int]]]).decode
_RECORD = "id, started_at, kind, model, author, reason, source, decisions, first, last"
_HOUR = 3600
_ABANDONED_AFTER = 600
"""Seconds without a step, after which a repair's process is taken to have been killed."""
# Revisions and counts that are sent again announce no end. A burst of them is over after a short
# pause, and a source that never pauses must not hold alerts open for good.
_BURST_PAUSE, _LONGEST_BURST = 5, 600
_MANY_STEPS = 100


def record_repair(
    connection: Connection,
    repair: Repair,
    model: str,
    decisions: int,
    period: Period,
    now: float,
    changes: Iterable[Counts],
) -> None:
    """Record a step of a repair in that step's transaction, so that one cut off still shows.

    `changes` add up to what the step did to the sums. Their cells must be given as stored ids.
    """
    greatest, rows = connection.sql.greatest, dict[Family, list[list[int]]]()
    for change in changes:
        for family in KEYS:
            if len(change.rows(family)):
                rows.setdefault(family, []).extend(change.rows(family).tolist())
    identity = repair.kind, repair.name, repair.author, repair.reason, repair.source
    with connection.at_commit():
        connection.execute(
            "INSERT INTO repairs (kind, name, author, reason, source, model, started_at, at, "
            "busy_since, decisions, first, last, last_step) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, "
            "(SELECT coalesce(max(last_step), 0) + 1 FROM repairs)) "
            "ON CONFLICT (name, model) DO UPDATE SET at = excluded.at, "
            f"busy_since = CASE WHEN excluded.at - repairs.at < {_BURST_PAUSE} "
            "THEN repairs.busy_since ELSE excluded.at END, "
            "last_step = excluded.last_step, decisions = repairs.decisions + excluded.decisions, "
            f"first = -{greatest}(-repairs.first, -excluded.first), "
            f"last = {greatest}(repairs.last, excluded.last)",
            (*identity, model, now, now, now, decisions, *period),
        )
        if rows:
            # Only an alert needs it: one that is open, or that a running service is about to open.
            connection.execute(
                "INSERT INTO repair_steps SELECT last_step, id, model, ?, ?, ? FROM repairs "
                "WHERE name = ? AND model = ? "
                "AND (EXISTS (SELECT 1 FROM alerts WHERE resolved_at IS NULL) "
                "OR EXISTS (SELECT 1 FROM monitored WHERE monitored.last > ?))",
                (*period, to_json(rows), repair.name, model, now - _HOUR),
            )


def hourly(kind: str, source: str, now: float) -> str:
    """The name of a repair that goes on all the time, and so is recorded by the hour."""
    return f"{kind} {int(now // _HOUR)} {source}"


def _describe(row: Sequence[Any]) -> RepairRecord:
    id_, at, kind, model, author, reason, source, decisions, first, last = row
    return {
        "id": id_, "at": format_time(at), "kind": kind, "model": model, "by": author,
        "reason": reason, "source": source, "decisions": decisions,
        "from": format_time(first), "to": format_time(last),
    }  # fmt: skip


def _all_rows(changes: Sequence[dict[Family, list[list[int]]]]) -> dict[Family, Ints]:
    """The rows of several stored changes, one after another, for each family."""
    rows = {}
    for family, columns in COLUMNS.items():
        listed = [row for change in changes for row in change.get(family, ())]
        rows[family] = np.array(listed, np.int64).reshape(-1, len(columns))
    return rows


class Repairs(Tables):
    """The part of the store that reads the record of repairs, and tidies their steps."""

    def touching(self, period: Period, since: float = -1e18) -> list[RepairRecord]:
        """The repairs that changed some of a period's decisions, and had a step since a time."""
        query = (
            f"SELECT {_RECORD} FROM repairs WHERE last > ? AND first < ? AND at >= ? ORDER BY id"
        )
        return [_describe(row) for row in self._database.rows(query, (*period, since))]

    def unmeasured(self, model: str, period: Period, since: float) -> list[RepairRecord]:
        """A model's repairs from before steps were numbered, chosen as `touching` chooses."""
        query = (
            f"SELECT {_RECORD} FROM repairs WHERE last_step = 0 AND model = ? "
            "AND last > ? AND first < ? AND at >= ? ORDER BY id"
        )
        return [_describe(row) for row in self._database.rows(query, (model, *period, since))]

    def records(self, ids: Collection[int]) -> dict[int, RepairRecord]:
        query = f"SELECT {_RECORD} FROM repairs WHERE id IN ({self._database.sql.values('?', 'i')})"
        return {row[0]: _describe(row) for row in self._database.rows(query, (to_json([*ids]),))}

    def last_step(self) -> int:
        """The number of the latest step of any repair, or 0."""
        return int(self._database.rows("SELECT coalesce(max(last_step), 0) FROM repairs")[0][0])

    def steps(self, model: str, after: int) -> list[RepairChange]:
        """A model's kept steps with a higher number, in order. Their changes share their cells."""
        query = "SELECT number, repair, change FROM repair_steps WHERE model = ? AND number > ?"
        with self._database.read() as connection:
            steps = connection.execute(f"{query} ORDER BY number", (model, after)).fetchall()
            if not steps:
                return []
            changes = [_DECODE_CHANGE(text) for _, _, text in steps]
            together = with_cells(connection, _all_rows(changes))
        by_step = {}
        for family in KEYS:
            ends = np.cumsum([len(change.get(family, ())) for change in changes])
            by_step[family] = np.split(together.rows(family), ends[:-1])
        return [
            RepairChange(number, repair, together.with_rows({f: by_step[f][index] for f in KEYS}))
            for index, (number, repair, _) in enumerate(steps)
        ]

    def models_with_steps(self) -> list[str]:
        return [name for (name,) in self._database.rows("SELECT DISTINCT model FROM repair_steps")]

    def forget_steps(self, model: str, up_to: int, needed: Iterable[Period]) -> None:
        """Keep only the steps with a higher number that changed one of the needed periods."""
        periods = sorted(set(needed))
        is_needed = "".join(" OR (last > ? AND first < ?)" for _ in periods)
        self._database.change(
            f"DELETE FROM repair_steps WHERE model = ? AND (number <= ? OR NOT (false{is_needed}))",
            (model, up_to, *(edge for period in periods for edge in period)),
        )

    def join_steps(self, model: str, after_each: Collection[int]) -> None:
        """Add up a repair's many steps, so that a stream of revisions costs what its sums do.

        No sum reaches across one of the given steps, and those after the last stay as they are.
        """
        edges, kept = sorted(set(after_each)), "FROM repair_steps WHERE model = ? AND number <= ?"
        with self._database.write() as connection:
            for (repair,) in connection.execute(
                f"SELECT repair {kept} GROUP BY repair HAVING count(*) > ?",
                (model, edges[-1], _MANY_STEPS + len(edges)),
            ).fetchall():
                of_repair, values = f"{kept} AND repair = ?", (model, edges[-1], repair)
                query = f"SELECT number, first, last, change {of_repair} ORDER BY number"
                steps = connection.execute(query, values).fetchall()
                connection.execute(f"DELETE {of_repair}", values)
                for _, run in groupby(steps, lambda step: bisect_left(edges, step[0])):
                    numbers, firsts, lasts, texts = zip(*run, strict=True)
                    rows = _all_rows([*map(_DECODE_CHANGE, texts)])
                    sums = {f: merge_rows(rows[f], len(KEYS[f])).tolist() for f in rows}
                    connection.execute(
                        "INSERT INTO repair_steps VALUES (?, ?, ?, ?, ?, ?)",
                        (numbers[-1], repair, model, min(firsts), max(lasts), to_json(sums)),
                    )

    @contextmanager
    def making(self, repair: Repair) -> Iterator[Callable[[], object]]:
        """Mark a repair of many steps as under way. Call the function after each step."""
        database, now = self._database, self._database.sql.now
        database.change(f"DELETE FROM repairs_under_way WHERE at < {now} - {_ABANDONED_AFTER}")
        renew = (
            f"INSERT INTO repairs_under_way VALUES (?, {now}) "
            "ON CONFLICT (name) DO UPDATE SET at = excluded.at"
        )
        database.change(renew, (repair.name,))
        try:
            yield lambda: database.change(renew, (repair.name,))
        finally:
            with suppress(StoreError):  # The mark then lapses by itself.
                database.change("DELETE FROM repairs_under_way WHERE name = ?", (repair.name,))

    def under_way(self, now: float) -> set[int]:
        """The ids of the repairs whose counts are not yet final."""
        lively = f"SELECT name FROM repairs_under_way WHERE at >= {self._database.sql.now} - ?"
        rows = self._database.rows(
            f"SELECT id FROM repairs WHERE name IN ({lively}) "
            "OR (kind IN ('revision', 'counts') AND abs(at - ?) < ? AND busy_since > ?)",
            (_ABANDONED_AFTER, now, _BURST_PAUSE, now - _LONGEST_BURST),
        )
        return {id_ for (id_,) in rows}
