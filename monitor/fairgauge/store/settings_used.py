"""How many decisions were counted under other settings than a model's present ones.

A decision counted under the model's first settings carries no mark, so a model that never changes
pays nothing. Any other has the `counting_stamp` of its settings, and is summed in `by_settings`.
Only a retraction needs its cells: questions read `by_settings_totals`.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from fairgauge.base.times import Period, merged_periods
from fairgauge.config.definition import Definition, OnChange, counting_settings, define
from fairgauge.config.model import Model
from fairgauge.store.backends.database import Connection, Tables, to_json


def counting_stamp(definition: Definition) -> int:
    """A number for the settings that may change how a stored model's events are counted.

    Stores hold these numbers, so they never change.
    """
    text = json.dumps(counting_settings(definition, OnChange.STAMP), sort_keys=True)
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:4])


def stamp_of(model: Model) -> int:
    return counting_stamp(define(model))


def add_by_settings(connection: Connection, model: int, rows: Sequence[Sequence[int]]) -> None:
    """Add rows of bucket, cell, stamp and a change in their number of decisions."""
    connection.insert(
        "by_settings (model, bucket, cell, stamp, n)",
        "iiiii",
        [(model, *row) for row in rows],
        "ON CONFLICT (model, bucket, cell, stamp) DO UPDATE SET n = by_settings.n + excluded.n",
    )
    totals = Counter[tuple[int, int]]()
    for bucket, _, stamp, n in rows:
        totals[bucket, stamp] += n
    connection.insert(
        "by_settings_totals (model, bucket, stamp, n)",
        "iiii",
        [(model, *key, n) for key, n in totals.items() if n],
        "ON CONFLICT (model, bucket, stamp) DO UPDATE SET n = by_settings_totals.n + excluded.n",
    )


def clear_by_settings(connection: Connection, model: int, bucket: int, cells: list[int]) -> None:
    """Take out all that some cells of a bucket hold."""
    listed = connection.sql.values("?", "i")
    chosen = f"FROM by_settings WHERE model = ? AND bucket = ? AND cell IN ({listed})"
    values = model, bucket, to_json(cells)
    taken = connection.execute(f"SELECT bucket, cell, stamp, -n {chosen}", values).fetchall()
    add_by_settings(connection, model, taken)
    connection.execute(f"DELETE {chosen}", values)


class SettingsUsed(Tables):
    """The numbers of decisions by the settings that they were counted under."""

    def outdated(
        self,
        name: str,
        model: Model,
        periods: Collection[Period],
        count_decisions: Callable[[], int],
    ) -> Counter[int]:
        """The periods' decisions that were counted under other settings, by their stamps.

        `count_decisions` gives the number of all their decisions, which is seldom needed.
        """
        by_stamp, present_stamp = Counter[int](), stamp_of(model)
        with self._database.read() as connection:
            query = "SELECT id, first_stamp FROM models WHERE name = ? AND first_stamp IS NOT NULL"
            if (row := connection.execute(query, (name,)).fetchone()) is None:
                return by_stamp
            model_id, first_stamp = row
            query = (
                "SELECT stamp, sum(n) FROM by_settings_totals "
                "WHERE model = ? AND bucket >= ? AND bucket < ? GROUP BY stamp"
            )
            for period in merged_periods(periods):
                for stamp, n in connection.execute(query, (model_id, *period)).fetchall():
                    by_stamp[stamp] += int(n)
            if present_stamp != first_stamp:
                by_stamp[first_stamp] = count_decisions() - by_stamp.total()
        del by_stamp[present_stamp]
        return +by_stamp
