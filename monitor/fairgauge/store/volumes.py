"""Keeps each day's volume by cell and by source. They commit with the counts that they follow."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fairgauge.base.arrays import Ints
from fairgauge.base.arrow import to_codes, to_numpy
from fairgauge.base.times import DAY, HOUR
from fairgauge.counts.counts import Counts
from fairgauge.counts.events import FILE_SOURCE
from fairgauge.counts.origins import polled_origin
from fairgauge.counts.statistics import OUTCOMES
from fairgauge.counts.volumes import DAY_START, MEMORY, VOLUME_COLUMNS, AcceptedLevel, by_day
from fairgauge.store.backends.database import Connection, to_json
from fairgauge.store.derived.adding import DerivedWriter, add_volume
from fairgauge.store.matrices import owned_by
from fairgauge.store.takeovers import add_samples, blank_samples

KAFKA, COUNTS, FILES, HTTP = "kafka:", "counts:", "files", "http"
"""What the names of sources are, or start with."""
_SUMS = ", ".join(VOLUME_COLUMNS[2:])


def _lasting_source(source: str) -> str:
    """The source of an event, without what differs from one file or request to the next."""
    if source.startswith(KAFKA):
        return source
    if origin := polled_origin(source):
        return origin
    return FILES if source.startswith(FILE_SOURCE) else HTTP


def add_volumes(
    connection: Connection, model_id: int, change: Counts, derived: DerivedWriter, now: float
) -> None:
    """Add a change of the counts to the cells' volumes. Its cells must be given as stored ids."""
    cells, decisions = change.outcomes[:, 1], change.statistics.total()
    rows = by_day(change.buckets, cells, decisions, int(now))
    _add(connection, "volumes", "cell", owned_by(model_id, rows))
    derived.add("volumes", rows)
    connection.insert(
        "volume_days (model, day)",
        "ii",
        [(model_id, day) for day in np.unique(rows[:, DAY_START]).tolist()],
        "ON CONFLICT (model, day) DO UPDATE SET revision = volume_days.revision + 1",
    )


def add_event_sources(
    connection: Connection, model_id: int, events: pa.RecordBatch, buckets: Ints, now: float
) -> None:
    """Add events that brought a new decision, in these buckets, to their sources' volumes."""
    if len(events):
        names, codes = to_codes(events["source"])
        sources, index = np.unique([*map(_lasting_source, names[:-1])], return_inverse=True)
        rows = by_day(buckets, index[codes], np.ones(len(buckets), np.int64), int(now))
        newest = int(to_numpy(events["time"]).max()) / 10**6
        _add_sources(connection, model_id, sources.tolist(), rows, newest)
        digests = to_numpy(events["id_digest"])
        for number, source in enumerate(sources.tolist()):
            if not source.startswith(KAFKA):  # A topic ends by leaving the configuration.
                is_own = index[codes] == number
                add_samples(connection, model_id, source, buckets[is_own], digests[is_own])


def add_counts_source(
    connection: Connection, model_id: int, source: str, change: Counts, end: int, now: float
) -> None:
    """Add to a source of finished counts its change to a bucket, which ends at `end`."""
    decisions = change.statistics.total()
    if (decisions > 0).any():
        rows = by_day(change.buckets, np.zeros_like(decisions), decisions, int(now))
        _add_sources(connection, model_id, [COUNTS + source], rows, min(end, now))


def _add_sources(
    connection: Connection, model_id: int, sources: Sequence[str], rows: Ints, newest: float
) -> None:
    """Add rows to the sources' volumes. The stream of each row is an index in `sources`."""
    named = [(model_id, day, sources[index], *sums) for day, index, *sums in rows.tolist()]
    with connection.at_commit():
        _add(connection, "source_volumes", "source", np.array(named, object))
        connection.execute(
            f"UPDATE models SET newest_decision_at = {connection.sql.greatest}"
            "(coalesce(newest_decision_at, 0), ?) WHERE id = ?",
            (newest, model_id),
        )


def _add(connection: Connection, table: str, stream: str, rows: NDArray[Any]) -> None:
    connection.insert_matrix(
        f"{table} (model, day, {stream}, {_SUMS})",
        "iitiii" if stream == "source" else "iiiiii",
        rows,
        f"ON CONFLICT (model, day, {stream}) DO UPDATE SET {add_volume(table)}",
    )


def drop_emptied_hours(connection: Connection, model_id: int, buckets: Iterable[int]) -> None:
    """Take out of the sources' volumes the hours that a retraction of these buckets has emptied.

    A row does not say which source it came from, but an empty hour has nothing from any.
    """
    for day in sorted({bucket // DAY * DAY for bucket in buckets}):
        filled = connection.execute(
            "SELECT bucket FROM buckets WHERE model = ? AND bucket >= ? AND bucket < ? AND EXISTS "
            "(SELECT 1 FROM counts WHERE counts.model = buckets.model "
            f"AND counts.bucket = buckets.bucket AND {' + '.join(OUTCOMES)} > 0)",
            (model_id, day, day + DAY),
        )
        hours = sum({1 << (bucket - day) // HOUR for (bucket,) in filled})
        of_day = "WHERE model = ? AND day = ?"
        connection.execute(
            f"UPDATE source_volumes SET hours = hours & ? {of_day}", (hours, model_id, day)
        )
        connection.execute(f"DELETE FROM source_volumes {of_day} AND hours = 0", (model_id, day))


def accept_level(connection: Connection, model_id: int, level: AcceptedLevel) -> None:
    query = "INSERT INTO accepted_levels VALUES (?, ?, ?)"
    connection.execute(query, (model_id, level.at, to_json(level.attributes)))


def forget_volumes(connection: Connection, model_id: int, counts_kept_from: int) -> None:
    """Delete old volumes. They stay longer than the counts, because they show what is usual."""
    blank_samples(connection, model_id, counts_kept_from)
    before = counts_kept_from - MEMORY - DAY
    for table in ("volumes", "source_volumes", "volume_days", "feed_samples"):
        connection.execute(f"DELETE FROM {table} WHERE model = ? AND day < ?", (model_id, before))
    connection.execute(
        "DELETE FROM derived_volumes "
        "WHERE derived IN (SELECT id FROM derived WHERE model = ?) AND day < ?",
        (model_id, before),
    )
    connection.execute("DELETE FROM accepted_levels WHERE model = ? AND at < ?", (model_id, before))
