"""Which models each polled source has brought rows for. This commits with those rows."""

from typing import NamedTuple

import pyarrow as pa

from fairgauge.base.arrow import is_valid
from fairgauge.counts.events import Batch
from fairgauge.counts.origins import polled_origin
from fairgauge.counts.probabilities import PROBABILITIES
from fairgauge.store.backends.database import Connection, Tables

_NO_OUTCOMES = ("decision", "score", PROBABILITIES, "attributes.", "values.")
"""What the names of the parts that are neither a label nor an actual start with."""


class Feeding(NamedTuple):
    """What one source has brought one model."""

    only_outcomes: bool
    """Whether that was nothing but labels and actuals."""
    is_from_present_place: bool
    """Whether any of it came since the source was last pointed elsewhere."""


def record_feeds(connection: Connection, batch: Batch) -> None:
    """Note the models that a batch feeds. What a poller has read is never mixed with other rows."""
    feeds: dict[tuple[str, str], bool] = {}
    for model, events in batch.events:
        if len(events) and (key := _source_key(events["source"][0].as_py())):
            feeds[key, model] = feeds.get((key, model), True) and _has_only_outcomes(events)
    if batch.subjects and (key := _source_key(batch.subjects[0].source)):
        feeds |= {(key, model): False for record in batch.subjects for model in record.attributes}
    for (key, model), only_outcomes in sorted(feeds.items()):
        with connection.at_commit():
            connection.execute(
                "INSERT INTO source_feeds "
                "VALUES (?, ?, ?, (SELECT place FROM source_standings WHERE source = ?)) "
                "ON CONFLICT (source, model) DO UPDATE SET place = excluded.place, "
                "only_outcomes = source_feeds.only_outcomes * excluded.only_outcomes",
                (key, model, int(only_outcomes), key),
            )


def _source_key(event_source: str) -> str | None:
    origin = polled_origin(event_source)
    return origin.partition(":")[2] if origin else None


def _has_only_outcomes(events: pa.RecordBatch) -> bool:
    others = (name for name in events.schema.names if name.startswith(_NO_OUTCOMES))
    return not any(is_valid(events[name]).any() for name in others)


class SourceFeeds(Tables):
    """The part of the store that knows whom the sources feed.

    It forgets nothing, since a poller does not bring again what it has once read.
    """

    def by_source(self, model: str | None = None) -> dict[str, dict[str, Feeding]]:
        """What each source has brought, by its key and the model's name.

        Given a model, a source that has fed only others is there too, with nothing.
        """
        feeds: dict[str, dict[str, Feeding]] = {}
        query = (
            "SELECT source, model, only_outcomes, source_feeds.place = source_standings.place "
            "FROM source_feeds LEFT JOIN source_standings USING (source)"
        )
        with self._database.read():
            if model is not None:
                keys = self._database.rows("SELECT DISTINCT source FROM source_feeds")
                feeds, query = {key: {} for (key,) in keys}, f"{query} WHERE model = ?"
            for key, name, *flags in self._database.rows(query, () if model is None else (model,)):
                feeds.setdefault(key, {})[name] = Feeding(*map(bool, flags))
        return feeds
