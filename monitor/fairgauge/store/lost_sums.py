"""Writes the sums of what was lost: by bucket and cell in `lost_sums`, and by day in `lost_days`.

With many attributes the first is as long as the damaged part of the log. The second says which of
its days are worth reading, and which have changed. Only these functions keep the two in step.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple, get_args

from fairgauge.base.times import DAY
from fairgauge.counts.losses import Cause
from fairgauge.store.backends.database import Connection, Parameters, to_json
from fairgauge.store.backends.migrations import DAY_OF_BUCKET

_LOST_DAYS = "lost_days (model, day, cause, part, n, waiting_rows)"
_ADD_TO_DAY = (
    "ON CONFLICT (model, day, cause, part) DO UPDATE SET n = lost_days.n + excluded.n, "
    "waiting_rows = lost_days.waiting_rows + excluded.waiting_rows, "
    "revision = lost_days.revision + 1"
)


class SumKey(NamedTuple):
    """The key of one of a model's rows in the table `lost_sums`."""

    bucket: int
    part: str
    cause: Cause
    cell: int


def of_causes(causes: Collection[Cause] = get_args(Cause)) -> str:
    """The SQL condition for some causes. The key of `lost_sums` finds no bucket without one."""
    return f"cause IN ({', '.join(map(repr, sorted(causes)))})"


def add_lost(
    connection: Connection,
    model_id: int,
    numbers: Mapping[SumKey, int],
    waiting: Mapping[SumKey, int] | None = None,
) -> None:
    """Add to the sums of what was lost. A negative number takes some back.

    `waiting` is the change in the number of events that are still stored without a decision.
    """
    waiting = waiting or {}
    changes = [(key, n, waiting.get(key, 0)) for key, n in numbers.items()]
    if not (changes := [(key, n, events) for key, n, events in changes if n or events]):
        return
    lost_by_day, waiting_by_day = Counter[tuple[int, Cause, str]](), Counter[object]()
    for key, n, events in changes:
        day = key.bucket // DAY * DAY, key.cause, key.part
        lost_by_day[day] += n
        waiting_by_day[day] += events
    with connection.at_commit():
        connection.insert(
            "lost_sums (model, bucket, part, cause, cell, n, waiting_rows)",
            "iittiii",
            [(model_id, *key, n, events) for key, n, events in changes],
            "ON CONFLICT (model, cause, bucket, part, cell) DO UPDATE SET "
            "n = lost_sums.n + excluded.n, "
            "waiting_rows = lost_sums.waiting_rows + excluded.waiting_rows",
        )
        by_day = [(model_id, *day, n, waiting_by_day[day]) for day, n in lost_by_day.items()]
        connection.insert(_LOST_DAYS, "iittii", by_day, _ADD_TO_DAY)
        if lowered := [key for key, n, _ in changes if n <= 0]:
            delete_lost(
                connection,
                f"model = ? AND {of_causes({key.cause for key in lowered})} AND n <= 0 "
                f"AND bucket IN ({connection.sql.values('?', 'i')})",
                (model_id, to_json(sorted({key.bucket for key in lowered}))),
            )


def delete_lost(connection: Connection, condition: str, values: Parameters) -> None:
    """Delete the rows of `lost_sums` that meet a condition, which should include `of_causes`."""
    connection.execute(
        f"INSERT INTO {_LOST_DAYS} SELECT model, {DAY_OF_BUCKET}, cause, part, -sum(n), "
        f"-sum(waiting_rows) FROM lost_sums WHERE {condition} AND (n <> 0 OR waiting_rows <> 0) "
        f"GROUP BY 1, 2, 3, 4 {_ADD_TO_DAY}",
        values,
    )
    connection.execute(f"DELETE FROM lost_sums WHERE {condition}", values)
