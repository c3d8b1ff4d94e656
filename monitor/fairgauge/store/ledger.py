"""Each model's ledger, and the rows that came for models that are not configured."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.times import DAY
from fairgauge.counts.feed_health import as_series
from fairgauge.counts.ledger import Ledger
from fairgauge.counts.losses import Cause
from fairgauge.store.backends.database import Connection, Tables
from fairgauge.store.really_lost import lost_until

OTHER_MODELS = "(others)"
_MOST_NAMES, _NAME_LENGTH = 50, 100
_NAMES_KEPT_FOR = 30 * DAY


class Unconfigured(NamedTuple):
    """The rows that named one model which the configuration lacks."""

    model: str
    rows: int
    last_at: float


def add_to_ledger(connection: Connection, model_id: int, change: Ledger) -> None:
    if any(change):
        sums = ", ".join(f"{name} = ledger.{name} + excluded.{name}" for name in Ledger._fields)
        with connection.at_commit():
            connection.execute(
                f"INSERT INTO ledger VALUES (?, ?, ?, ?, ?, ?) "
                f"ON CONFLICT (model) DO UPDATE SET {sums}",
                (model_id, *change),
            )


def add_joins(connection: Connection, model_id: int, sums: Ints) -> None:
    """Add rows of day, kind and number to the table `joins`."""
    with connection.at_commit():
        connection.insert(
            "joins (model, day, kind, n)",
            "iiii",
            [(model_id, *row) for row in sums.tolist()],
            "ON CONFLICT (model, day, kind) DO UPDATE SET n = joins.n + excluded.n",
        )


def record_unconfigured(
    connection: Connection, names: Sequence[tuple[str, int]], now: float
) -> None:
    """Count rows by the unknown model that they named.

    The first names are kept apart, until they have not been seen for a month.
    """
    if not names:
        return
    connection.lock_sums()
    connection.execute("DELETE FROM unconfigured WHERE last_at < ?", (now - _NAMES_KEPT_FOR,))
    listed = {name for (name,) in connection.execute("SELECT name FROM unconfigured")}
    listed.add(OTHER_MODELS)
    rows = Counter[str]()
    for name, n in names:
        shown = "".join(
            character if character.isprintable() else "?" for character in name[:_NAME_LENGTH]
        )
        if len(listed) <= _MOST_NAMES:
            listed.add(shown)
        rows[shown if shown in listed else OTHER_MODELS] += n
    connection.insert(
        "unconfigured (name, n, last_at)",
        "tir",
        [(name, n, now) for name, n in rows.items()],
        "ON CONFLICT (name) DO UPDATE "
        "SET n = unconfigured.n + excluded.n, last_at = excluded.last_at",
    )


def _waiting_in_vain(
    connection: Connection, model_id: int, cause: Cause, by_day: Ints, now: float
) -> int:
    """How many events wait for a decision that seems lost. `by_day` has rows of day and number."""
    days, events = by_day.T
    ends = lost_until(connection, model_id, cause, days, now)
    lost = int(events[ends == days + DAY].sum())
    for day, end in np.column_stack([days, ends])[(days < ends) & (ends < days + DAY)].tolist():
        (of_day,) = connection.execute(
            "SELECT coalesce(sum(waiting_rows), 0) FROM lost_sums "
            "WHERE model = ? AND cause = ? AND bucket >= ? AND bucket < ?",
            (model_id, cause, day, end),
        ).fetchone()
        lost += int(of_day)
    return lost


class Ledgers(Tables):
    """The part of the store that reads the ledgers."""

    def by_model(self, now: float) -> defaultdict[str, Ledger]:
        """Each model's ledger since the store was made.

        Attributes whose decision seems lost count as lost, not as waiting.
        """
        ledgers = defaultdict[str, Ledger](Ledger)
        waiting = defaultdict[tuple[int, Cause], list[list[int]]](list)
        lost_by_model = Counter[int]()
        with self._database.read() as connection:
            query = "SELECT model, cause, day, waiting_rows FROM lost_days WHERE waiting_rows > 0"
            for model, cause, *of_day in connection.execute(query).fetchall():
                waiting[model, cause].append(of_day)
            for (model, cause), by_day in waiting.items():
                series = as_series(by_day)
                lost_by_model[model] += _waiting_in_vain(connection, model, cause, series, now)
            for model, name, *entries in connection.execute(
                f"SELECT id, name, {', '.join(f'ledger.{entry}' for entry in Ledger._fields)} "
                "FROM ledger JOIN models ON id = model"
            ).fetchall():
                lost = lost_by_model[model]
                ledgers[name] = Ledger(*entries).plus(Ledger(waiting=-lost, lost=lost))
        return ledgers

    def unconfigured(self, configured: Iterable[str], now: float) -> list[Unconfigured]:
        """The unknown models that rows have named in the last month, the largest first."""
        query = "SELECT name, n, last_at FROM unconfigured WHERE last_at >= ? ORDER BY n DESC, name"
        rows, names = self._database.rows(query, (now - _NAMES_KEPT_FOR,)), set(configured)
        return [Unconfigured(*row) for row in rows if row[0] not in names]
