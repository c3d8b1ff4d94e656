"""How many decisions were counted under other settings than a model's present ones.

A decision counted under the model's first settings carries no mark, so a model that never changes
pays nothing. Any other has the `counting_stamp` of its settings, and is summed in `by_settings`.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from fairgauge.base.times import Period
from fairgauge.config.model import Model
from fairgauge.counts.statistics import OUTCOMES
from fairgauge.store.backends.database import Connection, Tables

_MODEL_KEYS = ("threshold", "decision_values", "label_values", "missing_scores")


def counting_settings(definition: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that change how an event is counted, and that may change in a store."""
    settings = {key: definition.get(key) for key in _MODEL_KEYS}
    settings |= {f"rank.{key}": definition.get("rank", {}).get(key) for key in ("top", "first")}
    for name, value in definition.get("values", {}).items():
        settings |= {f"values.{name}.{key}": value.get(key) for key in ("missing", "range")}
    for name, attribute in definition.get("attributes", {}).items():
        settings |= {
            f"attributes.{name}.{key}": attribute.get(key) for key in ("aliases", "missing")
        }
    return {key: value for key, value in settings.items() if value is not None}


def counting_stamp(definition: Mapping[str, Any]) -> int:
    """Stores hold these numbers, so they never change."""
    text = json.dumps(counting_settings(definition), sort_keys=True)
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:4])


def stamp_of(model: Model) -> int:
    return counting_stamp(model.model_dump(mode="json", exclude_defaults=True))


def add_by_settings(connection: Connection, model: int, rows: Iterable[Sequence[int]]) -> None:
    """Rows of bucket, cell, stamp and a change in their number of decisions."""
    connection.insert(
        "by_settings (model, bucket, cell, stamp, n)",
        "iiiii",
        [(model, *row) for row in rows],
        "ON CONFLICT (model, bucket, cell, stamp) DO UPDATE SET n = by_settings.n + excluded.n",
    )


class SettingsUsed(Tables):
    def outdated(self, name: str, model: Model, periods: Collection[Period]) -> Counter[int]:
        """By the stamp of their settings: the periods' decisions that were counted under others."""
        numbers, present = Counter[int](), stamp_of(model)
        inside = " OR ".join(["FALSE", *["bucket >= ? AND bucket < ?"] * len(periods)])
        within = f"WHERE model = ? AND ({inside})"
        with self._database.read() as connection:
            query = "SELECT id, first_stamp FROM models WHERE name = ? AND first_stamp IS NOT NULL"
            if (row := connection.execute(query, (name,)).fetchone()) is None:
                return numbers
            stored, first = row
            values = [stored, *(edge for period in periods for edge in period)]
            query = f"SELECT stamp, sum(n) FROM by_settings {within} GROUP BY stamp"
            numbers.update({stamp: int(n) for stamp, n in connection.execute(query, values)})
            if present != first:
                query = f"SELECT coalesce(sum({' + '.join(OUTCOMES)}), 0) FROM counts {within}"
                numbers[first] = (
                    int(connection.execute(query, values).fetchone()[0]) - numbers.total()
                )
        del numbers[present]
        return +numbers
