"""Reads what the full counts say of a model's buckets, and their rows as they are stored."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.groups import MODEL_VERSION
from fairgauge.base.times import Period
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import COLUMNS, TABLES, Family
from fairgauge.counts.statistics import OUTCOMES
from fairgauge.store.backends.database import Connection, Parameters, Tables, to_json
from fairgauge.store.definitions import model_id
from fairgauge.store.matrices import read_cells, read_matrix

_IN_PERIOD = "WHERE model = ? AND bucket >= ? AND bucket < ?"
HAS_DECISIONS = f"{' + '.join(OUTCOMES)} > 0"
"""The condition on a row of `counts` that its decisions have not all been taken out."""


class CountReader(Tables):
    """The part of the store that knows which buckets and versions a model has."""

    def arrived_after(self, model: str, period: Period, time: float) -> bool:
        """Whether any of a period's decisions arrived after a time."""
        with self._database.read() as connection:
            # An arrival is stored as the next whole second.
            query = f"SELECT 1 FROM buckets {_IN_PERIOD} AND last_arrival > ? LIMIT 1"
            values = model_id(connection, model), *period, time + 1
            return connection.execute(query, values).fetchone() is not None

    def buckets_ever_filled(self, model: str, period: Period) -> Ints:
        """The buckets of a period that hold counts, or held some that were taken out, in order."""
        with self._database.read() as connection:
            values = model_id(connection, model), *period
            buckets = read_matrix(connection, f"buckets {_IN_PERIOD}", ["bucket"], [values])
        return np.sort(buckets[:, 0])

    def first_filled_bucket(self, model: str, period: Period) -> int | None:
        """The first bucket of a period that holds decisions."""
        query = f"SELECT bucket FROM counts {_IN_PERIOD} AND {HAS_DECISIONS} ORDER BY 1 LIMIT 1"
        with self._database.read() as connection:
            row = connection.execute(query, (model_id(connection, model), *period)).fetchone()
        return None if row is None else int(row[0])

    def rows_in(self, model: str, families: Iterable[Family], buckets: Ints) -> Ints:
        """How many rows of some families each of some buckets has in the full cells."""
        rows = dict.fromkeys(buckets.tolist(), 0)
        with self._database.read() as connection:
            values = model_id(connection, model), to_json([*rows])
            for family in families:
                for bucket, count in connection.execute(
                    f"SELECT bucket, count(*) FROM {TABLES[family]} WHERE model = ? "
                    f"AND {connection.sql.looked_up('bucket', '?')} GROUP BY bucket",
                    values,
                ):
                    rows[bucket] += count
        return np.array([*rows.values()], np.int64)

    def model_versions(self, model: str) -> list[str]:
        """Every version of a model that has made a decision."""
        with self._database.read() as connection:
            query = "SELECT shown FROM group_values WHERE model = ? AND attribute = ?"
            rows = connection.execute(query, (model_id(connection, model), MODEL_VERSION))
            return [version for (version,) in rows]

    def extent(self, model: str) -> tuple[int, int] | None:
        """The first and the last bucket that hold counts."""
        of_model = "FROM counts WHERE model = (SELECT id FROM models WHERE name = :name)"
        query = f"SELECT (SELECT min(bucket) {of_model}), (SELECT max(bucket) {of_model})"
        ((first, last),) = self._database.rows(query, {"name": model})
        return None if first is None else (first, last)


def stored_rows(connection: Connection, condition: str, values: Parameters) -> Counts:
    """Every family's rows that meet a condition, with their cells as stored ids."""
    return Counts().with_rows(
        {
            family: read_matrix(connection, f"{table} WHERE {condition}", COLUMNS[family], [values])
            for family, table in TABLES.items()
        }
    )


def with_cells(connection: Connection, rows: dict[Family, Ints]) -> Counts:
    """Counts from rows whose cells are stored ids."""
    return Counts.from_stored(rows, partial(read_cells, connection))
