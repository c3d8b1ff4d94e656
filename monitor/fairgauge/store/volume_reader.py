"""Reads volumes back, with cells that hold only the attributes that rules have asked for."""

import math
import threading
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec
import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.groups import Cell, fold, spell
from fairgauge.base.times import DAY, Period
from fairgauge.config.model import Model
from fairgauge.config.sources import FOLDER_ORIGIN, TABLE_ORIGIN
from fairgauge.counts.cells import Attributes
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
from fairgauge.store.definitions import model_id
from fairgauge.store.derived.catalogue import Sums, derived_of, full_table, tables_for
from fairgauge.store.matrices import read_matrix
from fairgauge.store.narrowing import KnownCells, Reading, known_cells, read_narrowed
from fairgauge.store.takeovers import with_takeovers
from fairgauge.store.volumes import COUNTS, KAFKA

# Files and requests also bring backfills, which come all at once, and a few days now and then to
# mend an outage. Neither is expected again.
_DELIVERY_DAYS_FOR_A_FEED, _SHARE_FOR_A_FEED, _DAYS_FOR_A_SMALL_FEED = 3, 0.2, 14


@dataclass
class _Days:
    """Some rows of volumes as last read. Only the days that have changed are read again."""

    revisions: dict[int, int] = field(default_factory=dict)
    rows: Ints = field(default_factory=no_volumes)

    def changed(self, revisions: dict[int, int]) -> Ints:
        days = [day for day, revision in revisions.items() if self.revisions.get(day) != revision]
        return np.array(sorted(days), np.int64)

    def update(self, revisions: dict[int, int], read: list[Ints]) -> None:
        """`read` has the rows of the `changed` days."""
        if revisions != self.revisions:
            same = [day for day, last in self.revisions.items() if revisions.get(day) == last]
            # They lie in memory by column, as the guards of each grouping read them.
            kept = self.rows.T.compress(np.isin(self.rows[:, DAY_START], same), axis=1)
            columns = np.concatenate([kept, *(rows.T for rows in read)], axis=1)
            self.rows = columns.take(columns[DAY_START].argsort(kind="stable"), axis=1).T
            self.revisions = revisions


@dataclass
class _NamedCells:
    """Cells as today's settings would name them, so that a new alias ends no group."""

    model: Model
    attributes: Attributes
    cells: dict[Cell, int] = field(default_factory=dict)
    _index_of_stored: dict[int, int] = field(default_factory=dict)
    _spellings: dict[tuple[str, str], str] = field(default_factory=dict)

    def regrouped(self, rows: Ints, stored: Sequence[Cell]) -> Ints:
        """Rows whose streams are indexes in `stored`, with indexes in `cells` instead."""
        occurring, rows[:, STREAM] = np.unique(rows[:, STREAM], return_inverse=True)
        for index in occurring.tolist():
            if index not in self._index_of_stored:
                named = self._named(dict(stored[index]))
                self._index_of_stored[index] = self.cells.setdefault(named, len(self.cells))
        indexes = [self._index_of_stored[index] for index in occurring.tolist()]
        return regrouped(rows, np.array(indexes, np.int64))

    def _named(self, values: dict[str, str]) -> Cell:
        if (probable := self.model.probable_attribute) and LIKELIEST in values:
            values.setdefault(probable, [*self.model.probability_paths][int(values[LIKELIEST])])
        pairs = []
        for name in sorted(self.attributes & values.keys() & self.model.attributes.keys()):
            spec, value = self.model.attributes[name], values[name]
            aliases = {fold(spell(alias)): spell(group) for alias, group in spec.aliases.items()}
            value = aliases.get(fold(value), value)
            if fold(value) not in map(fold, spec.missing_values):
                pairs.append((name, self._spellings.setdefault((name, fold(value)), value)))
        return tuple(pairs)


@dataclass
class _CachedVolumes:
    """One model's volumes as last read."""

    model: Model
    model_id: int
    known: KnownCells
    by_cell: dict[Attributes, tuple[_NamedCells, _Days]] = field(default_factory=dict)
    sources: dict[str, int] = field(default_factory=dict)
    by_source: _Days = field(default_factory=_Days)

    def update_cells(
        self, connection: Connection, sets: Collection[Attributes], revisions: dict[int, int]
    ) -> None:
        changed, readings = {}, []
        for attributes in sets:
            if attributes not in self.by_cell:
                self.by_cell[attributes] = _NamedCells(self.model, attributes), _Days()
            if (days := self.by_cell[attributes][1]).revisions != revisions:
                changed[attributes] = days.changed(revisions)
        stored = derived_of(connection, self.model_id) if changed else []
        for attributes, times in changed.items():
            left = np.ones(len(times), bool)
            for table, is_held in tables_for(stored, Sums("volumes", attributes, True), times):
                readings.append(Reading(attributes, table, attributes, times[is_held]))
                left &= ~is_held
            full = full_table("volumes", self.model_id)
            readings.append(Reading(attributes, full, attributes, times[left]))
        read: dict[Attributes, list[Ints]] = {attributes: [] for attributes in changed}
        for reading, rows in read_narrowed(connection, self.known, readings):
            named, cells = self.by_cell[reading.key][0], self.known.cells(reading.key)
            read[reading.key].append(named.regrouped(rows[rows[:, DECISIONS] > 0], cells))
        for attributes, pieces in read.items():
            self.by_cell[attributes][1].update(revisions, pieces)

    def update_sources(self, connection: Connection, revisions: dict[int, int]) -> None:
        if revisions == self.by_source.revisions:
            return
        query = (
            f"SELECT day, source, {', '.join(VOLUME_COLUMNS[2:])} FROM source_volumes "
            f"WHERE model = ? AND day IN ({connection.sql.values('?', 'i')}) AND n > 0"
        )
        asked = self.model_id, to_json(self.by_source.changed(revisions).tolist())
        rows = [
            (day, self.sources.setdefault(source, len(self.sources)), *sums)
            for day, source, *sums in connection.execute(query, asked).fetchall()
        ]
        read = merge_days(np.array(rows, np.int64).reshape(-1, len(VOLUME_COLUMNS)))
        self.by_source.update(revisions, [read])


class VolumeReader:
    """The part of the store that reads volumes."""

    def __init__(self, database: Database, models: Mapping[str, Model]) -> None:
        self._database, self._models = database, models
        self._lock = threading.Lock()

    def read(
        self,
        name: str,
        times: Period,
        sets: Collection[Attributes],
        configured: Collection[str],
        now: float,
    ) -> dict[Attributes, Volumes]:
        """What is needed to tell, at any of those times, whether a stream has stopped or thinned.

        It is given by each of some sets of attributes. Of topics and polled sources, only those
        whose names or origins are among the `configured` are expected to go on.
        """
        with self._database.read() as connection:
            if (stored_id := model_id(connection, name)) is None:
                return dict.fromkeys(sets, Volumes([], no_volumes()))
            revisions = _day_revisions(connection, stored_id, times)
            by_model = self._database.remembered(self, dict[str, _CachedVolumes])
            with self._lock:
                if (kept := by_model.get(name)) is None:
                    known = known_cells(self._database, stored_id)
                    kept = by_model[name] = _CachedVolumes(self._models[name], stored_id, known)
                kept.update_cells(connection, sets, revisions)
                kept.update_sources(connection, revisions)
                by_cell = {
                    attributes: ([*named.cells], days.rows)
                    for attributes, (named, days) in kept.by_cell.items()
                    if attributes in sets
                }
                sources, by_source = [*kept.sources], kept.by_source.rows
            sources, by_source = with_takeovers(
                connection, stored_id, configured, sources, by_source
            )
            if len(sources) > 1:
                sources, by_source = _going_on(
                    connection, stored_id, configured, sources, by_source
                )
            query = "SELECT newest_decision_at FROM models WHERE id = ?"
            (newest,) = connection.execute(query, (stored_id,)).fetchone()
            query = "SELECT at, attributes FROM accepted_levels WHERE model = ? AND at >= ?"
            accepted = [
                AcceptedLevel(at, tuple(msgspec.json.decode(names)))
                for at, names in connection.execute(query, (stored_id, min(revisions, default=0)))
            ]
        shared = Volumes([], no_volumes(), sources, by_source, newest or math.inf, now, accepted)
        return {attributes: shared.with_cells(*own) for attributes, own in by_cell.items()}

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
    connection: Connection,
    model_id: int,
    configured: Collection[str],
    sources: list[str],
    rows: Ints,
) -> tuple[list[str], Ints]:
    """The sources that are expected to go on, and their rows."""
    query = "SELECT source FROM sources WHERE model = ? AND until IS NULL"
    finished = {COUNTS + source for (source,) in connection.execute(query, (model_id,))}

    def goes_on(index: int, source: str) -> bool:
        if source.startswith(KAFKA):
            return source.removeprefix(KAFKA).rpartition("[")[0] in configured
        if source.startswith((TABLE_ORIGIN, FOLDER_ORIGIN)):
            return source in configured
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
