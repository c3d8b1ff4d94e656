"""Each model's ledger, and the rows that came for models that are not configured."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.groups import Cell
from fairgauge.base.times import DAY, Period
from fairgauge.counts.feed_health import as_series
from fairgauge.counts.ledger import Ledger
from fairgauge.counts.losses import Cause, LostSum
from fairgauge.counts.statistics import OUTCOMES
from fairgauge.counts.undecided import CAUSES, are_lost, complete_from, have_outwaited
from fairgauge.store.backends.database import Connection, Tables

DECIDED = 0
"""The kind that stands for all decisions in the table `joins`."""
SLOW = 100
"""Added to a kind in `joins`, this stands for that kind's rows that waited for over a day."""
OTHER_MODELS = "(others)"
_MOST_NAMES, _NAME_LENGTH = 50, 100
_NAMES_KEPT_FOR = 30 * DAY
_DECODE_CELL = msgspec.json.Decoder(Cell).decode
_T = TypeVar("_T")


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


def _really_lost(
    connection: Connection, model_id: int | None, rows: Iterable[tuple[Cause, int, _T]], now: float
) -> Iterator[_T]:
    """The items that are lost, which is all but attributes that merely came ahead.

    Each of the `rows` has a cause, a bucket and the item.
    """
    by_cause: defaultdict[Cause, list[tuple[int, _T]]] = defaultdict(list)
    for cause, bucket, item in rows:
        by_cause[cause].append((bucket, item))
    query = "SELECT day, n FROM joins WHERE model = ? AND kind = ?"
    for kind, cause in CAUSES.items():
        if items := by_cause.pop(cause, None):
            joined, slow, decided = (
                as_series(connection.execute(query, (model_id, stored_kind)).fetchall())
                for stored_kind in (int(kind), SLOW + kind, DECIDED)
            )
            times = np.array([bucket for bucket, _ in items])
            lost = are_lost(cause, times, joined, decided, now)
            if (outwaited := have_outwaited(times, slow, decided, now) & ~lost).any():
                lost |= outwaited & (times >= _complete_from(connection, model_id, cause, joined))
            yield from (item for (_, item), is_lost in zip(items, lost, strict=True) if is_lost)
    yield from (item for items in by_cause.values() for _, item in items)


def _complete_from(
    connection: Connection, model_id: int | None, cause: Cause, joined: Ints
) -> float:
    """Call `complete_from` with the stored counts only: retention removes losses before joins."""
    filled = f"model = ? AND {' + '.join(OUTCOMES)} > 0"
    query = f"SELECT bucket FROM counts WHERE {filled} ORDER BY bucket LIMIT 1"
    if (first := connection.execute(query, (model_id,)).fetchone()) is None:
        return np.inf
    unjoined = connection.execute(
        "SELECT bucket, CAST(sum(n) AS BIGINT) FROM lost_sums WHERE model = ? AND cause = ? "
        "GROUP BY bucket",
        (model_id, cause),
    ).fetchall()
    return complete_from(joined, as_series(unjoined), first[0])


def lost_sums(
    connection: Connection, model_id: int | None, period: Period, now: float
) -> list[LostSum]:
    """What a model has lost in a period, without the attributes that may yet be joined."""
    sums = connection.execute(
        "SELECT cause, bucket, part, pairs, n FROM lost_sums LEFT JOIN cells ON cells.id = cell "
        "WHERE lost_sums.model = ? AND bucket >= ? AND bucket < ? AND n > 0 "
        "ORDER BY bucket, part, cause, cell",
        (model_id, *period),
    ).fetchall()
    cells = {text: _DECODE_CELL(text or "[]") for text in {row[3] for row in sums}}
    rows = (
        (cause, bucket, LostSum(bucket, part, cells[text], n, cause))
        for cause, bucket, part, text, n in sums
    )
    return [*_really_lost(connection, model_id, rows, now)]


class Ledgers(Tables):
    """The part of the store that reads the ledgers."""

    def by_model(self, now: float) -> defaultdict[str, Ledger]:
        """Each model's ledger since the store was made.

        Attributes whose decision seems lost count as lost, not as waiting.
        """
        ledgers = defaultdict[str, Ledger](Ledger)
        undecided: defaultdict[int, list[tuple[Cause, int, int]]] = defaultdict(list)
        with self._database.read() as connection:
            for model, cause, bucket, rows in connection.execute(
                "SELECT model, cause, bucket, CAST(sum(waiting_rows) AS BIGINT) FROM lost_sums "
                "WHERE waiting_rows > 0 GROUP BY model, cause, bucket"
            ).fetchall():
                undecided[model].append((cause, bucket, rows))
            for model, name, *entries in connection.execute(
                f"SELECT id, name, {', '.join(f'ledger.{entry}' for entry in Ledger._fields)} "
                "FROM ledger JOIN models ON id = model"
            ).fetchall():
                lost = sum(_really_lost(connection, model, undecided[model], now))
                ledgers[name] = Ledger(*entries).plus(Ledger(waiting=-lost, lost=lost))
        return ledgers

    def unconfigured(self, configured: Iterable[str], now: float) -> list[Unconfigured]:
        """The unknown models that rows have named in the last month, the largest first."""
        query = "SELECT name, n, last_at FROM unconfigured WHERE last_at >= ? ORDER BY n DESC, name"
        rows, names = self._database.rows(query, (now - _NAMES_KEPT_FOR,)), set(configured)
        return [Unconfigured(*row) for row in rows if row[0] not in names]
