"""Keeps finished counts. A source's bucket replaces what it sent before, and only moves forward.

`pushed_update.py` decides about each bucket, which is stored as in `sent_bucket.py`. One that is
refused or held back leaves a hole: see `holes.py`.
"""

from collections import Counter
from collections.abc import Mapping

from fairgauge.base.limits import MAX_SECONDS_AHEAD
from fairgauge.config.model import Model
from fairgauge.counts.ledger import Ledger
from fairgauge.counts.pushed import Push, PushedBucket, RefusedPush
from fairgauge.store.backends.database import Connection, Database
from fairgauge.store.cell_ids import NO_CELL
from fairgauge.store.clock import not_before_confirmed
from fairgauge.store.decisions.cells import Cells
from fairgauge.store.definitions import recorded_model_id
from fairgauge.store.holes import Holes
from fairgauge.store.ledger import add_to_ledger
from fairgauge.store.pushed_tables import (
    StoredSource,
    sent_by,
    source_rows,
    stored_name,
)
from fairgauge.store.pushed_update import BucketUpdate, Taken
from fairgauge.store.sent_bucket import SentBucket


class Pushed:
    """The part of the store that takes finished counts, and knows how far each source has come."""

    def __init__(self, database: Database, models: Mapping[str, Model]) -> None:
        self._database, self._models = database, models

    def take(self, push: Push, bucket: PushedBucket, author: str, now: float) -> Taken:
        """Take one bucket of a body, in a transaction of its own."""
        with self._database.write("rows") as connection:
            now, model = not_before_confirmed(connection, now), self._models[push.model]
            return BucketUpdate(connection, model, push, bucket, author, now).apply()

    def lose_kept_out(self, push: Push, bucket: PushedBucket, now: float) -> None:
        """Count as lost a bucket that stayed out before the rest of its body showed a resend."""
        with self._database.write("rows") as connection:
            BucketUpdate(
                connection, self._models[push.model], push, bucket, "", now
            ).lose_kept_out()

    def latest_bucket(self, model: str, source: str) -> int | None:
        """The start of the latest bucket that a source has sent."""
        with self._database.read() as connection:
            stored_id = recorded_model_id(connection, model)
            name = stored_name(connection, stored_id, source)
            query = "SELECT max(bucket) FROM pushed WHERE model = ? AND source = ?"
            latest: int | None = connection.execute(query, (stored_id, name)).fetchone()[0]
            return latest

    def refuse(self, refused: RefusedPush) -> None:
        """Keep what each bucket would have added as a hole, until its source sends a good body."""
        with self._database.write("rows") as connection:
            stored_id = recorded_model_id(connection, refused.model)
            cells = Cells(stored_id, self._models[refused.model])
            cells.refresh(connection)
            usual = _usual_size(connection, stored_id, refused.source)
            for start, by_cell, is_whole in refused.holes:
                hole = Counter[int]()
                for cell, n in by_cell.items():
                    hole[cells.id_of_lost(cell)] += n
                if not is_whole:  # Not all of it could be read, so it may be of the usual size.
                    hole[NO_CELL] += max(usual, 1, hole.total()) - hole.total()
                size = hole.total()
                if sent := sent_by(connection, stored_id, start, refused.source):
                    hole = Counter({NO_CELL: size - sum(earlier.size for earlier in sent.values())})
                add_to_ledger(connection, stored_id, Ledger(arrived=size, repeats=size))
                holes = Holes(connection, stored_id, start, refused.source)
                holes.open("refused", +hole, refused.as_of)

    def reach(self, push: Push, now: float) -> None:
        """Record how far a body's source has counted. Call it once the buckets are in.

        The time only rises: an old body may come again.
        """
        with self._database.write() as connection:
            stored_id, as_of = recorded_model_id(connection, push.model), min(push.as_of(now), now)
            rows = source_rows(connection, stored_id, push.source)
            source, *other_spellings = rows or [StoredSource(push.source, push.until, None)]
            source = _advanced(source, push.until, as_of, now)
            for row in (source, *(other._replace(until=None) for other in other_spellings)):
                connection.execute(
                    "INSERT INTO sources (model, source, until, finished_at) VALUES (?, ?, ?, ?) "
                    "ON CONFLICT (model, source) DO UPDATE "
                    "SET until = excluded.until, finished_at = excluded.finished_at",
                    (stored_id, *row),
                )


def _advanced(source: StoredSource, until: float | None, as_of: float, now: float) -> StoredSource:
    """A source's row after a body that reaches `until`, or with None says that it has finished.

    A stored time that is later than the body's stands, unless it came from a clock that was ahead.
    """
    latest_credible = now + MAX_SECONDS_AHEAD
    if until is None:
        return source._replace(until=None, finished_at=as_of)
    if source.until is None:
        has_finished_since = as_of < (source.finished_at or 0) <= latest_credible
        return source if has_finished_since else source._replace(until=until, finished_at=None)
    is_further = until < source.until <= latest_credible
    return source if is_further else source._replace(until=until)


def _usual_size(connection: Connection, model_id: int, source: str) -> int:
    """The most decisions in one of a source's latest buckets, or in any source's if it is empty."""
    name = stored_name(connection, model_id, source)
    query = "SELECT body FROM pushed WHERE model = ? AND ? IN (source, '') ORDER BY bucket DESC"
    latest = connection.execute(f"{query} LIMIT 3", (model_id, name)).fetchall()
    return max((SentBucket.decode(text).size for (text,) in latest), default=0)
