"""Reads the stored counts back, for evaluations, reports and pages."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, chain, pairwise

import msgspec
import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.groups import MODEL_VERSION, Cell
from fairgauge.base.times import Period
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import COLUMNS, KEYS, SUMMED, TABLES, Family, no_rows
from fairgauge.store.backends.database import Connection, Parameters, Tables, to_json
from fairgauge.store.definitions import model_id
from fairgauge.store.running_sums import ByBucket, RunningSums

_DECODE_CELLS = msgspec.json.Decoder(list[tuple[int, str]]).decode
_DECODE_CELL = msgspec.json.Decoder(Cell).decode
_IN_PERIOD = "WHERE model = ? AND bucket >= ? AND bucket < ?"
_ONLY_OUTCOMES: tuple[Family, ...] = ("outcomes",)


@dataclass
class _LastRead:
    """What `CountReader.current` last read, by model."""

    sums: dict[tuple[str, Family], RunningSums] = field(default_factory=dict)
    cells: dict[str, Counts] = field(default_factory=dict)


class CountReader(Tables):
    """The part of the store that reads counts."""

    def by_bucket(
        self, model: str, periods: Iterable[Period], families: Iterable[Family] = _ONLY_OUTCOMES
    ) -> Counts:
        """The counts of every bucket in any of the periods."""
        with self._database.read() as connection:
            asked = [(model_id(connection, model), *period) for period in _merged(periods)]
            rows = {}
            for family in families:
                source = f"{TABLES[family]} {_IN_PERIOD}"
                rows[family] = read_matrix(connection, source, COLUMNS[family], asked)
            return with_cells(connection, rows)

    def summed(self, model: str, periods: list[Period], families: Iterable[Family]) -> Counts:
        """One row per period and cell, dated by its last bucket. Periods must not overlap."""
        with self._database.read() as connection:
            asked = [(model_id(connection, model), *period) for period in periods]
            rows = {
                f: read_matrix(connection, _summed_source(f), COLUMNS[f], asked) for f in families
            }
            return with_cells(connection, rows)

    def current(
        self, model: str, periods: list[Period], cuts: Iterable[int], families: Iterable[Family]
    ) -> Counts:
        """The counts of periods that are asked for again and again.

        Only buckets that have changed since the last call are read. Those between two neighbouring
        edges, of the periods or `cuts`, are summed and dated by the first of them.
        """
        edges = sorted({*cuts, *chain.from_iterable(periods)})
        with self._database.read() as connection:
            stored_id = model_id(connection, model)
            asked = [(stored_id, *period) for period in _merged(periods)]
            stamps = read_matrix(connection, f"buckets {_IN_PERIOD}", ("bucket", "revision"), asked)
            kept, sums = self._database.remembered(self, _LastRead), {}
            for family in families:
                empty = RunningSums(len(KEYS[family]), no_rows(family))
                read = partial(_in_buckets, connection, family, stored_id)
                # Threads may overwrite each other here, but each checks the stamps in its own view.
                running = kept.sums.get((model, family), empty).updated(stamps, edges, read)
                kept.sums[model, family], sums[family] = running, running.rows()
            counts = with_cells(connection, sums)
        # The cells seldom change, and while they do not, neither do the groups that they are in.
        if (last := kept.cells.get(model)) and last.cells == counts.cells:
            return last.with_rows({family: counts.rows(family) for family in sums})
        kept.cells[model] = counts.with_rows({family: no_rows(family) for family in sums})
        return counts

    def arrived_after(self, model: str, period: Period, time: float) -> bool:
        """Whether any of a period's decisions arrived after a time."""
        with self._database.read() as connection:
            # An arrival is stored as the next whole second.
            query = f"SELECT 1 FROM buckets {_IN_PERIOD} AND last_arrival > ? LIMIT 1"
            values = model_id(connection, model), *period, time + 1
            return connection.execute(query, values).fetchone() is not None

    def buckets_ever_filled(self, model: str, period: Period) -> list[int]:
        """The buckets of a period that hold counts, or held some that have been taken out."""
        with self._database.read() as connection:
            values = model_id(connection, model), *period
            rows = connection.execute(f"SELECT bucket FROM buckets {_IN_PERIOD}", values)
            return [bucket for (bucket,) in rows]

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


def _summed_source(family: Family) -> str:
    """A subquery that sums a family's rows over one period."""
    keys, sums = ", ".join(KEYS[family][1:]), ", ".join(f"sum({n}) AS {n}" for n in SUMMED[family])
    query = f"SELECT max(bucket) AS bucket, {keys}, {sums} FROM {TABLES[family]} {_IN_PERIOD}"
    return f"({query} GROUP BY {keys}) AS summed"


def _in_buckets(
    connection: Connection, family: Family, model_id: int | None, buckets: list[int]
) -> ByBucket:
    """Some buckets' rows, in the narrowest type that holds them, since they are kept for long."""
    columns, sql = COLUMNS[family][1:], connection.sql
    by_bucket = connection.execute(
        f"SELECT bucket, count(*), {sql.as_numbers(columns)} FROM {TABLES[family]} "
        f"WHERE model = ? AND bucket IN ({sql.values('?', 'i')}) GROUP BY bucket",
        (model_id, to_json(buckets)),
    ).fetchall()
    rows = _parse([text for _, _, text in by_bucket], columns)
    narrow = np.min_scalar_type(-1 - np.abs(rows).max(initial=0))
    edges = pairwise(accumulate((count for _, count, _ in by_bucket), initial=0))
    return {row[0]: rows[i:j].astype(narrow) for row, (i, j) in zip(by_bucket, edges, strict=True)}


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

    def look_up(ids: list[int]) -> list[Cell]:
        pairs, wanted = connection.sql.as_json(["id", "pairs"]), connection.sql.values("?", "i")
        query = f"SELECT {pairs} FROM cells WHERE id IN ({wanted})"
        text_of = dict(_DECODE_CELLS(connection.execute(query, (to_json(ids),)).fetchone()[0]))
        return [_DECODE_CELL(text_of[cell]) for cell in ids]

    return Counts.from_stored(rows, look_up)


def read_matrix(
    connection: Connection, source: str, columns: Sequence[str], parameters: Iterable[Parameters]
) -> Ints:
    """A query's integers. They come as one text, several times faster than row by row."""
    query = f"SELECT {connection.sql.as_numbers(columns)} FROM {source}"
    return _parse(
        [connection.execute(query, values).fetchone()[0] for values in parameters], columns
    )


def _parse(texts: list[str | None], columns: Sequence[str]) -> Ints:
    return np.fromstring(" ".join(filter(None, texts)), np.int64, sep=" ").reshape(-1, len(columns))


def _merged(periods: Iterable[Period]) -> list[Period]:
    """The same time as some periods cover, without overlaps and in order."""
    merged: list[Period] = []
    for start, end in sorted(periods):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged
