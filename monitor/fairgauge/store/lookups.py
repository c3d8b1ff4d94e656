"""What the store can tell about rows that never reached it, for an estimate of their loss."""

import statistics
from collections.abc import Collection

from fairgauge.base.arrow import from_texts
from fairgauge.store.backends.database import Tables
from fairgauge.store.decisions.change import NULL
from fairgauge.store.decisions.rows import DecisionTable
from fairgauge.store.definitions import model_id

_DAYS_SAMPLED = 7


class Lookups(Tables):
    """Two small questions about a model's decisions."""

    def usual_day(self, model: str) -> int:
        """The median number of decisions on the latest days that had any."""
        days = self._database.rows(
            "SELECT CAST(sum(n) AS BIGINT) FROM source_volumes "
            "WHERE model = (SELECT id FROM models WHERE name = ?) GROUP BY day "
            f"ORDER BY day DESC LIMIT {_DAYS_SAMPLED}",
            (model,),
        )
        return int(statistics.median([n for (n,) in days] or [0]))

    def buckets_of(self, model: str, ids: Collection[str]) -> list[int]:
        """The buckets of those of some ids that have a decision."""
        with self._database.read() as connection:
            if not ids or (stored_id := model_id(connection, model)) is None:
                return []
            rows = DecisionTable(connection, stored_id).fetch(from_texts([*set(ids)]))
        return [bucket for bucket in rows["bucket"].tolist() if bucket != NULL]
