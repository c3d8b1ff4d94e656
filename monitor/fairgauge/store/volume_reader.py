"""Reads volumes back, with cells that hold only the attributes that rules have asked for."""

import math
import threading
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import msgspec
import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.groups import Cell, fold, spell
from fairgauge.base.times import DAY, Period
from fairgauge.config.model import Model
from fairgauge.counts.probabilities import LIKELIEST
from fairgauge.counts.statistics import OUTCOMES
from fairgauge.counts.volumes import (
    ARRIVED,
    DAY_START,
    DECISIONS,
    MEMORY,
    STREAM,
    VOLUME_COLUMNS,
    AcceptedLevel,
    Volumes,
    merge_days,
    no_volumes,
    regrouped,
)
from fairgauge.store.backends.database import Connection, Database, to_json
from fairgauge.store.counts import read_matrix
from fairgauge.store.definitions import model_id
from fairgauge.store.volumes import COUNTS, KAFKA

# Files and requests also bring backfills, which come all at once, and a few days now and then to
# mend an outage. Neither is expected again.
_DELIVERY_DAYS_FOR_A_FEED, _SHARE_FOR_A_FEED, _DAYS_FOR_A_SMALL_FEED = 3, 0.2, 14
_DAYS_AT_ONCE = 31


@dataclass
class _CachedVolumes:
    """One model's volumes as last read. Only the days that have changed are read again."""

    model: Model
    attributes: frozenset[str]
    revisions: dict[int, int] = field(default_factory=dict)
    by_cell: Ints = field(default_factory=no_volumes)
    by_source: Ints = field(default_factory=no_volumes)
    cells: dict[Cell, int] = field(default_factory=dict)
    sources: dict[str, int] = field(default_factory=dict)
    cell_of_id: dict[int, int] = field(default_factory=dict)
    spellings: dict[tuple[str, str], str] = field(default_factory=dict)

    def update(self, connection: Connection, model_id: int, revisions: dict[int, int]) -> None:
        same = [day for day, revision in revisions.items() if self.revisions.get(day) == revision]
        changed = sorted(revisions.keys() - same)
        if not changed and len(same) == len(self.revisions):
            return
        by_cell = [self.by_cell[np.isin(self.by_cell[:, DAY_START], same)]]
        by_source = [self.by_source[np.isin(self.by_source[:, DAY_START], same)]]
        for first in range(0, len(changed), _DAYS_AT_ONCE):
            asked = model_id, to_json(changed[first : first + _DAYS_AT_ONCE])
            by_cell.append(self._read_cells(connection, asked))
            by_source.append(self._read_sources(connection, asked))
        self.by_cell, self.by_source = _in_order(by_cell), _in_order(by_source)
        self.revisions = revisions

    def _read_cells(self, connection: Connection, asked: tuple[int, str]) -> Ints:
        sql, columns = connection.sql, ("day", "cell", *VOLUME_COLUMNS[2:])
        rows = read_matrix(connection, f"volumes {_on_days(connection)}", columns, [asked])
        ids, rows[:, STREAM] = np.unique(rows[:, STREAM], return_inverse=True)
        if new := [id_ for id_ in ids.tolist() if id_ not in self.cell_of_id]:
            query = f"SELECT id, pairs FROM cells WHERE id IN ({sql.values('?', 'i')})"
            for id_, pairs in connection.execute(query, (to_json(new),)).fetchall():
                cell = self._narrowed(dict(msgspec.json.decode(pairs, type=Cell)))
                self.cell_of_id[id_] = self.cells.setdefault(cell, len(self.cells))
        return regrouped(rows, np.array([self.cell_of_id[id_] for id_ in ids.tolist()], np.int64))

    def _read_sources(self, connection: Connection, asked: tuple[int, str]) -> Ints:
        columns = ", ".join(("day", "source", *VOLUME_COLUMNS[2:]))
        query = f"SELECT {columns} FROM source_volumes {_on_days(connection)}"
        rows = [
            (day, self.sources.setdefault(source, len(self.sources)), *sums)
            for day, source, *sums in connection.execute(query, asked).fetchall()
        ]
        return merge_days(np.array(rows, np.int64).reshape(-1, len(VOLUME_COLUMNS)))

    def _narrowed(self, values: dict[str, str]) -> Cell:
        """A cell as today's settings would name it, so that a new alias ends no group."""
        if (probable := self.model.probable_attribute) and LIKELIEST in values:
            values.setdefault(probable, [*self.model.probability_paths][int(values[LIKELIEST])])
        pairs = []
        for name in sorted(self.attributes & values.keys() & self.model.attributes.keys()):
            spec, value = self.model.attributes[name], values[name]
            aliases = {fold(spell(alias)): spell(group) for alias, group in spec.aliases.items()}
            value = aliases.get(fold(value), value)
            if fold(value) not in map(fold, spec.missing_values):
                pairs.append((name, self.spellings.setdefault((name, fold(value)), value)))
        return tuple(pairs)


def _on_days(connection: Connection) -> str:
    return f"WHERE model = ? AND day IN ({connection.sql.values('?', 'i')}) AND n > 0"


def _in_order(parts: list[Ints]) -> Ints:
    rows = np.concatenate(parts)
    return rows[np.argsort(rows[:, DAY_START], kind="stable")]


class VolumeReader:
    """The part of the store that reads volumes."""

    def __init__(self, database: Database, models: Mapping[str, Model]) -> None:
        self._database, self._models = database, models
        self._lock = threading.Lock()

    def read(
        self,
        name: str,
        times: Period,
        attributes: Collection[str],
        topics: Collection[str],
        now: float,
    ) -> Volumes:
        """What is needed to tell, at any of those times, whether a stream has stopped or thinned.

        A partition of a topic that is not among `topics` is not expected to go on.
        """
        with self._database.read() as connection:
            if (stored_id := model_id(connection, name)) is None:
                return Volumes([], no_volumes())
            revisions = _day_revisions(connection, stored_id, times)
            by_model = self._database.remembered(self, dict[str, _CachedVolumes])
            with self._lock:
                kept = by_model.get(name)
                if kept is None or not kept.attributes.issuperset(attributes):
                    wanted = frozenset(attributes).union(kept.attributes if kept else ())
                    kept = by_model[name] = _CachedVolumes(self._models[name], wanted)
                kept.update(connection, stored_id, revisions)
                cells, by_cell = [*kept.cells], kept.by_cell
                sources, by_source = [*kept.sources], kept.by_source
            if len(sources) > 1:
                sources, by_source = _going_on(connection, stored_id, topics, sources, by_source)
            query = "SELECT newest_decision_at FROM models WHERE id = ?"
            (newest,) = connection.execute(query, (stored_id,)).fetchone()
            query = "SELECT at, attributes FROM accepted_levels WHERE model = ? AND at >= ?"
            accepted = [
                AcceptedLevel(at, tuple(msgspec.json.decode(names)))
                for at, names in connection.execute(query, (stored_id, min(revisions, default=0)))
            ]
        return Volumes(cells, by_cell, sources, by_source, newest or math.inf, now, accepted)

    def newest_decisions(self) -> dict[str, float]:
        """The time of each model's newest decision.

        Where that one was taken out, or came in finished counts, it is the end of the newest
        bucket.
        """
        filled = f"model = models.id AND {' + '.join(OUTCOMES)} > 0"
        bucket = f"SELECT bucket FROM counts WHERE {filled} ORDER BY bucket DESC LIMIT 1"
        rows = self._database.rows(f"SELECT name, newest_decision_at, ({bucket}) FROM models")
        return {
            name: min(newest or math.inf, start + self._models[name].bucket)
            for name, newest, start in rows
            if name in self._models and start is not None
        }


def _day_revisions(connection: Connection, model_id: int, times: Period) -> dict[int, int]:
    """Each day's revision. The memory reaches back from the last day with decisions."""
    days = "volume_days WHERE model = :model"
    anchor = f"coalesce((SELECT max(day) FROM {days} AND day < :first), :first)"
    source = f"{days} AND day >= {anchor} - {MEMORY} AND day <= :last"
    asked = {"model": model_id, "first": times[0], "last": times[1]}
    rows = read_matrix(connection, source, ("day", "revision"), [asked])
    return dict(rows.tolist())


def _going_on(
    connection: Connection, model_id: int, topics: Collection[str], sources: list[str], rows: Ints
) -> tuple[list[str], Ints]:
    """The sources that are expected to go on, and their rows."""
    query = "SELECT source FROM sources WHERE model = ? AND until IS NULL"
    finished = {COUNTS + source for (source,) in connection.execute(query, (model_id,))}

    def goes_on(index: int, source: str) -> bool:
        if source.startswith(KAFKA):
            return source.removeprefix(KAFKA).rpartition("[")[0] in topics
        if source.startswith(COUNTS):
            return source not in finished
        delivered, days = rows[rows[:, STREAM] == index], rows[:, DAY_START]
        if len(np.unique(delivered[:, ARRIVED] // DAY)) < _DELIVERY_DAYS_FOR_A_FEED:
            return False
        meanwhile = (delivered[0, DAY_START] <= days) & (days <= delivered[-1, DAY_START])
        share = delivered[:, DECISIONS].sum() / rows[meanwhile, DECISIONS].sum()
        return bool(share >= _SHARE_FOR_A_FEED or len(delivered) >= _DAYS_FOR_A_SMALL_FEED)

    is_kept = np.array([goes_on(index, source) for index, source in enumerate(sources)])
    kept = [source for source, keep in zip(sources, is_kept, strict=True) if keep]
    return kept, regrouped(rows, np.where(is_kept, is_kept.cumsum() - 1, -1))
