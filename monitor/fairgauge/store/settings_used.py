"""How many decisions were counted under other settings than a model's present ones.

A decision counted under the model's first settings carries no mark, so a model that never changes
pays nothing. Any other has the `counting_stamp` of its settings, and is summed in `by_settings`.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from fairgauge.base.times import Period
from fairgauge.config.definition import Definition, OnChange, counting_settings, define
from fairgauge.config.model import Model
from fairgauge.counts.statistics import OUTCOMES
from fairgauge.store.backends.database import Connection, Tables


def counting_stamp(definition: Definition) -> int:
    """A number for the settings that may change how a stored model's events are counted.

    Stores hold these numbers, so they never change.
    """
    text = json.dumps(counting_settings(definition, OnChange.STAMP), sort_keys=True)
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:4])


def stamp_of(model: Model) -> int:
    return counting_stamp(define(model))


def add_by_settings(connection: Connection, model: int, rows: Iterable[Sequence[int]]) -> None:
    """Add rows of bucket, cell, stamp and a change in their number of decisions."""
    connection.insert(
        "by_settings (model, bucket, cell, stamp, n)",
        "iiiii",
        [(model, *row) for row in rows],
        "ON CONFLICT (model, bucket, cell, stamp) DO UPDATE SET n = by_settings.n + excluded.n",
    )


class SettingsUsed(Tables):
    """The numbers of decisions by the settings that they were counted under."""

    def outdated(self, name: str, model: Model, periods: Collection[Period]) -> Counter[int]:
        """The periods' decisions that were counted under other settings, by their stamps."""
        by_stamp, present_stamp = Counter[int](), stamp_of(model)
        in_a_period = " OR ".join(["FALSE", *("bucket >= ? AND bucket < ?" for _ in periods)])
        within = f"WHERE model = ? AND ({in_a_period})"
        with self._database.read() as connection:
            query = "SELECT id, first_stamp FROM models WHERE name = ? AND first_stamp IS NOT NULL"
            if (row := connection.execute(query, (name,)).fetchone()) is None:
                return by_stamp
            model_id, first_stamp = row
            values = [model_id, *(edge for period in periods for edge in period)]
            query = f"SELECT stamp, sum(n) FROM by_settings {within} GROUP BY stamp"
            by_stamp.update({stamp: int(n) for stamp, n in connection.execute(query, values)})
            if present_stamp != first_stamp:
                query = f"SELECT coalesce(sum({' + '.join(OUTCOMES)}), 0) FROM counts {within}"
                (decisions,) = connection.execute(query, values).fetchone()
                by_stamp[first_stamp] = int(decisions) - by_stamp.total()
        del by_stamp[present_stamp]
        return +by_stamp
