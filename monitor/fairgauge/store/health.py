"""The record of the feed and of the monitor itself: totals, rejections, evaluations and lag."""

import statistics
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from fairgauge.base.times import Period
from fairgauge.counts.events import Rejection
from fairgauge.counts.removals import name_digests
from fairgauge.store.backends.database import Connection, Tables, digest

REJECTIONS_KEPT = 100_000
"""A flood of bad messages must not fill the disk. Older ones stay in the totals."""
_SUBJECTS_SAMPLED = 50
CLOCK_SLACK = 60
"""A stored time that is further in the future than this came from a wrong clock."""


class Feed(NamedTuple):
    """The time at which a model's last event arrived, and how many rows wait for a decision."""

    last_event_at: float | None
    waiting: int


def add_to_totals(
    connection: Connection, model: str, results: Mapping[str, int], now: float
) -> None:
    """Add events by their result to a model's totals, and to those of this hour."""
    for result, n in results.items():
        if not n:
            continue
        with connection.at_commit():
            connection.execute(
                "INSERT INTO totals VALUES (?, ?, ?) "
                "ON CONFLICT (model, result) DO UPDATE SET n = totals.n + excluded.n",
                (model, result, n),
            )
            connection.execute(
                "INSERT INTO hourly_totals VALUES (?, ?, ?, ?) "
                "ON CONFLICT (hour, model, result) DO UPDATE SET n = hourly_totals.n + excluded.n",
                (int(now // 3600) * 3600, model, result, n),
            )


def record_rejections(connection: Connection, rejections: Sequence[Rejection], now: float) -> None:
    if not rejections:
        return
    with connection.at_commit():
        _list_rejections(connection, rejections, now)
    partial = sum(rejection.partial for rejection in rejections)
    results = {"rejected": len(rejections) - partial, "part_rejected": partial}
    add_to_totals(connection, "", results, now)


def _list_rejections(connection: Connection, rejections: Sequence[Rejection], now: float) -> None:
    connection.insert(
        "rejected (at, source, position, reason, partial, digest, model, id_digest, "
        "subject_digest)",
        "rtitittii",
        [_as_row(rejection, now) for rejection in rejections],
        "ON CONFLICT DO NOTHING",
    )
    connection.execute(
        "DELETE FROM rejected WHERE id <= (SELECT max(id) FROM rejected) - ?", (REJECTIONS_KEPT,)
    )


def _as_row(rejection: Rejection, now: float) -> tuple[str | float | None, ...]:
    """A row of `rejected`. An erasure finds it by its model and its id's and subject's digests."""
    # Only a file that is loaded again repeats itself. A name or an offset can be used anew.
    repeat_key = digest(f"{rejection.file_digest or now} {rejection.reason}")
    names = rejection.id, rejection.subject
    return (
        *(now, rejection.source, rejection.position, rejection.reason, int(rejection.partial)),
        *(repeat_key, rejection.model),
        *(name_digests([name])[0] if name else None for name in names),
    )


class Health(Tables):
    """The part of the store that knows how the feed and the monitor have been doing."""

    def totals(self) -> dict[tuple[str, str], int]:
        """Events by (model, result) since the store was made."""
        return {
            (model, result): n for model, result, n in self._database.rows("SELECT * FROM totals")
        }

    def feeds(self) -> dict[str, Feed]:
        rows = self._database.rows("SELECT name, last_event_at, waiting FROM models")
        return {name: Feed(*feed) for name, *feed in rows}

    def times_judged(self, model: str) -> float:
        """How many stored decisions the median subject has, among those of the latest decisions."""
        of_model = "model = (SELECT id FROM models WHERE name = :name)"
        latest = f"{of_model} AND bucket IS NOT NULL ORDER BY bucket DESC LIMIT {_SUBJECTS_SAMPLED}"
        same = f"SELECT 1 FROM decisions WHERE {of_model} AND subject = latest.subject LIMIT 1000"
        rows = self._database.rows(
            f"SELECT (SELECT count(*) FROM ({same}) AS same) "
            f"FROM (SELECT subject FROM decisions WHERE {latest}) AS latest "
            "WHERE subject IS NOT NULL",
            {"name": model},
        )
        return float(statistics.median([times for (times,) in rows] or [0]))

    def rejected(self, limit: int, source: str = "") -> list[tuple[float, Rejection]]:
        """The latest rejections, oldest first, from sources whose name holds `source`."""
        rows = self._database.rows(
            "SELECT at, source, position, reason, partial FROM rejected "
            f"WHERE {self._database.sql.position}(source, ?) > 0 ORDER BY id DESC LIMIT ?",
            (source, limit),
        )
        return [
            (at, Rejection(name, position, reason, bool(partial)))
            for at, name, position, reason, partial in reversed(rows)
        ]

    def totals_in(self, period: Period) -> dict[tuple[str, str], int]:
        """Events by (model, result), of those that arrived in the hours that a period touches."""
        hours = "hourly_totals WHERE hour + 3600 > ? AND hour < ?"
        query = f"SELECT model, result, CAST(sum(n) AS BIGINT) FROM {hours} GROUP BY model, result"
        return {(model, result): n for model, result, n in self._database.rows(query, period)}

    def reasons_in(self, period: Period, limit: int) -> list[tuple[str, int]]:
        """The commonest reasons among the listed rejections of a period."""
        query = "SELECT reason, count(*) FROM rejected WHERE at >= ? AND at < ? GROUP BY reason"
        return self._database.rows(f"{query} ORDER BY 2 DESC, 1 LIMIT ?", (*period, limit))

    def unmonitored(self, period: Period, longest_pause: float) -> list[tuple[float, float]]:
        """The stretches of a period, longer than the pause, in which nothing was evaluated."""
        query = "SELECT first, last FROM monitored WHERE last >= ? AND first < ? ORDER BY first"
        if not (runs := self._database.rows(query, period)):
            return [period]
        edges = [period[0], *(edge for run in runs for edge in run), period[1]]
        gaps = zip(edges[::2], edges[1::2], strict=True)
        return [(first, last) for first, last in gaps if last - first > longest_pause]

    def caught_up_at(self, topics: Collection[str]) -> float | None:
        """The last moment up to which everything in the topics is known to be counted."""
        rows = self._database.rows("SELECT topic, caught_up_at FROM offsets")
        times = [at for topic, at in rows if topic in topics]
        complete = None not in times and {topic for topic, _ in rows} >= set(topics)
        return min(times) if complete else None

    def record_caught_up(self, at: float, ends: Mapping[tuple[str, int], int]) -> None:
        """Note that partitions had these ends at a time, and have been read that far.

        That counts only while the store holds those offsets, which a lost commit can undo. The time
        only rises, unless the stored one came from a clock that was ahead.
        """
        with self._database.write() as connection:
            connection.executemany(
                "UPDATE offsets SET caught_up_at = ? "
                "WHERE topic = ? AND part = ? AND next >= ? "
                "AND coalesce(caught_up_at, 0) NOT BETWEEN ? AND ?",
                [
                    (at, *partition, end, at, at + CLOCK_SLACK)
                    for partition, end in sorted(ends.items())
                ],
            )

    def forget_caught_up(self, partitions: Collection[tuple[str, int]]) -> None:
        """Clear the time of partitions that nobody reads into this store."""
        query = "UPDATE offsets SET caught_up_at = NULL WHERE topic = ? AND part = ?"
        with self._database.write() as connection:
            connection.executemany(query, sorted(partitions))

    def is_monitored(self, now: float, longest_pause: float) -> bool:
        """Whether a service has evaluated so lately that it is probably running."""
        query = "SELECT 1 FROM monitored WHERE abs(last - ?) <= ?"
        return bool(self._database.rows(query, (now, longest_pause)))

    def record_evaluation(self, now: float, longest_pause: float) -> None:
        """Extend the latest run of evaluations, or start a new one after a longer pause."""
        with self._database.write() as connection:
            extended = connection.execute(
                f"UPDATE monitored SET last = {connection.sql.greatest}(last, :now) "
                "WHERE id = (SELECT max(id) FROM monitored) AND abs(last - :now) <= :pause",
                {"now": now, "pause": longest_pause},
            )
            # A time from a clock that was ahead would hide the reader's lag until it came.
            update = "UPDATE offsets SET caught_up_at = NULL WHERE caught_up_at > ?"
            connection.execute(update, (now + longest_pause,))
            if not extended.rowcount:
                connection.execute("INSERT INTO monitored (first, last) VALUES (?, ?)", (now, now))
