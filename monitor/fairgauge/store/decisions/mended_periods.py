"""Retracted periods into which decisions have been sent again, and what they still lack.

A request or a file that repeats a retracted decision shows the store that it is missing. A table
sends only the rows that have changed, so its poller has to ask about the others.
"""

from collections.abc import Collection

import numpy as np
import pyarrow as pa

from fairgauge.base.arrow import from_numpy, is_valid, to_numpy
from fairgauge.counts.decisions import MISSING
from fairgauge.counts.events import cells_of_events
from fairgauge.counts.removals import digests_of, keys_of
from fairgauge.store.backends.database import Connection, Tables
from fairgauge.store.decisions.assembly import buckets_of
from fairgauge.store.decisions.retracted_ids import find_retracted
from fairgauge.store.decisions.rows import DecisionTable
from fairgauge.store.definitions import recorded_model_id
from fairgauge.store.removals import retracted_periods, stored_secrets


class MendedPeriods(Tables):
    """The part of the store that knows which retracted periods are being sent again."""

    def retractions(self, models: Collection[str]) -> set[str]:
        """The names of these models' retractions whose periods are."""
        rows = self._database.rows("SELECT model, name FROM retractions WHERE is_resent = 1")
        return {name for model, name in rows if model in models}

    def lacking(
        self, model: str, retractions: Collection[str], events: pa.RecordBatch, bucket_seconds: int
    ) -> pa.RecordBatch:
        """Those of some events whose decisions these retractions took out, and are still out."""
        with self._database.read() as connection:
            named = retracted_periods(connection, model).items()
            periods = [period for name, period in named if name in retractions]
            times, is_inside = to_numpy(events["time"]), np.zeros(len(events), bool)
            for period in periods:
                is_inside |= period.has_time(times)
            events = events.filter(from_numpy(is_inside & is_valid(events["decision"])))
            if not len(events):
                return events
            model_id, ids = recorded_model_id(connection, model), events["id"].to_pylist()
            rows = DecisionTable(connection, model_id).fetch(events["id"].unique())
            counted = set(rows["id"][rows["decision"] != MISSING].tolist())
            retracted = _retracted_among(connection, model, retractions, ids)
            query = "SELECT bucket FROM buckets WHERE model = ? AND sealed > 0"
            sealed = [bucket for (bucket,) in connection.execute(query, (model_id,))]
        # A sealed bucket has no ids, so nobody can tell what it lacks, and a retraction that
        # reopens one knows its decisions only by their groups.
        is_lacking = ~np.isin(buckets_of(events, bucket_seconds), sealed)
        is_lacking &= np.array([id_ not in counted for id_ in ids])
        was_taken = np.array([id_ in retracted for id_ in ids])
        times, cells = to_numpy(events["time"]), cells_of_events(events)
        for period in periods:
            has_cell = {cell: period.has_cell(dict(cell)) for cell in set(cells)}
            is_of_group = np.array([has_cell[cell] for cell in cells])
            was_taken |= is_of_group & period.has_time(times) & (times <= period.at)
        return events.filter(from_numpy(is_lacking & was_taken))


def _retracted_among(
    connection: Connection, model: str, retractions: Collection[str], ids: list[str]
) -> set[str]:
    digests, id_of = digests_of(ids), dict[int, str]()
    for secret in stored_secrets(connection):
        id_of.update(zip(keys_of(secret, digests).tolist(), ids, strict=True))
    entries = find_retracted(connection, model, id_of)
    return {id_of[entry.key] for entry in entries if entry.retraction in retractions}
