"""Reads a model's counts by just the attributes, and just the stretches, that a question needs."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Ints, places_in
from fairgauge.base.times import DAY, merged_periods, round_outward
from fairgauge.counts.cells import Attributes
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import KEYS, Family, no_rows
from fairgauge.counts.summing import Summing
from fairgauge.store.backends.database import Connection, Tables
from fairgauge.store.definitions import model_id
from fairgauge.store.derived.catalogue import Derived, Sums, derived_of, full_table, tables_for
from fairgauge.store.matrices import read_matrix
from fairgauge.store.narrowing import KnownCells, Reading, known_cells, read_narrowed
from fairgauge.store.running_sums import RunningSums
from fairgauge.store.stretches import Stretches, Wanted

Splits = dict[Attributes, Counts]
_IN_PERIOD = "buckets WHERE model = ? AND bucket >= ? AND bucket < ?"
_NO_MODEL = 0


class _Part(NamedTuple):
    """One family's sums by some attributes."""

    attributes: Attributes
    family: Family


class _Buckets(NamedTuple):
    """The buckets to read for one part, in order."""

    buckets: Ints
    in_whole_day: Bools
    dates: Ints
    """For each, the time under which its counts are summed."""


@dataclass
class _LastRead:
    """What `SplitReader.current` last read of one model, for one asker."""

    sums: dict[_Part, RunningSums] = field(default_factory=dict)
    answer: tuple[object, Splits] = field(default_factory=lambda: (None, {}))
    """The question with the state of the buckets, and its answer."""


class SplitReader(Tables):
    """The part of the store that answers from the derived sums, or else from the full cells.

    The buckets between two neighbouring edges of what is wanted, or `cuts`, are summed and dated by
    the first of them.
    """

    def read(self, model: str, wanted: Collection[Wanted], cuts: Collection[int] = ()) -> Splits:
        """The counts by each set of attributes."""
        with self._database.read() as connection:
            stored_id = model_id(connection, model) or _NO_MODEL
            known = known_cells(self._database, stored_id)
            asked = {
                part: _Buckets(each.buckets, each.in_whole_day, each.stretch_of)
                for part, each in _stretches(connection, stored_id, wanted, cuts).items()
            }
            return _as_counts(_read(connection, stored_id, known, asked), known, {})

    def current(
        self, model: str, wanted: Collection[Wanted], cuts: Collection[int], asker: Hashable
    ) -> Splits:
        """The same, for one who asks again and again. Only what has changed since is read."""
        with self._database.read() as connection:
            stored_id = model_id(connection, model) or _NO_MODEL
            known = known_cells(self._database, stored_id)
            # Threads may overwrite each other here, but each checks the stamps in its own view.
            by_asker = self._database.remembered(self, dict[Hashable, _LastRead])
            last = by_asker.setdefault((stored_id, asker), _LastRead())
            question = {*wanted}, {*cuts}, _revisions(connection, stored_id, wanted)
            last_question, last_answer = last.answer
            if question == last_question:
                return last_answer
            stretches, running, asked = _stretches(connection, stored_id, wanted, cuts), {}, {}
            for part, each in stretches.items():
                empty = RunningSums(len(KEYS[part.family]), no_rows(part.family))
                running[part] = last.sums.get(part, empty)
                is_due = np.isin(each.piece_of, running[part].changed(each.stamps))
                columns = each.buckets, each.in_whole_day, each.piece_of
                asked[part] = _Buckets._make(column[is_due] for column in columns)
            totals = {}
            for part, rows in _read(connection, stored_id, known, asked).items():
                each = stretches[part]
                last.sums[part] = sums = running[part].updated(
                    each.stamps, each.stretch_of_piece, rows
                )
                # Each grouping adds them up a column at a time.
                totals[part] = sums.totals.copy(order="F")
        answer = _as_counts(totals, known, last_answer)
        last.answer = question, answer
        return answer


def _days_touched(model: int, wanted: Iterable[Wanted]) -> list[tuple[int, int, int]]:
    periods = {each.period for each in wanted}
    days = (round_outward(start, end, DAY) for start, end in periods if start < end)
    return [(model, *period) for period in merged_periods(days)]


def _revisions(connection: Connection, model: int, wanted: Iterable[Wanted]) -> list[object]:
    """Numbers that rise whenever any of the wanted counts change."""
    query = f"SELECT sum(revision) FROM {_IN_PERIOD}"
    return [connection.execute(query, days).fetchone() for days in _days_touched(model, wanted)]


def _stretches(
    connection: Connection, model: int, wanted: Collection[Wanted], cuts: Collection[int]
) -> dict[_Part, Stretches]:
    stored = read_matrix(
        connection, _IN_PERIOD, ("bucket", "revision"), _days_touched(model, wanted)
    )
    stored = stored[stored[:, 0].argsort()]
    by_part = defaultdict[_Part, list[Wanted]](list)
    for each in wanted:
        by_part[_Part(each.attributes, each.family)].append(each)
    stretches, by_periods = {}, dict[object, Stretches]()
    for part, of_part in by_part.items():
        if (periods := frozenset((each.period, each.step) for each in of_part)) not in by_periods:
            by_periods[periods] = Stretches(stored, of_part, cuts)
        stretches[part] = by_periods[periods]
    return stretches


def _readings(
    stored: Sequence[Derived], model: int, part: _Part, asked: _Buckets
) -> Iterator[Reading[_Part]]:
    """The shortest tables that hold some buckets: by day, by bucket, or else the full cells."""
    left = np.ones(len(asked.buckets), bool)
    for by_day in (True, False):
        chosen = np.flatnonzero(left & asked.in_whole_day if by_day else left)
        times = asked.buckets[chosen] // DAY * DAY if by_day else asked.buckets[chosen]
        for table, is_held in tables_for(stored, Sums(part.family, part.attributes, by_day), times):
            left[chosen[is_held]] = False
            yield Reading(part, table, part.attributes, np.unique(times[is_held]))
    yield Reading(part, full_table(part.family, model), part.attributes, asked.buckets[left])


def _read(
    connection: Connection, model: int, known: KnownCells, asked: Mapping[_Part, _Buckets]
) -> dict[_Part, Ints]:
    """Each part's sums in the order of their dates. Their cells are indexes in `known`."""
    stored = derived_of(connection, model)
    readings = [each for item in asked.items() for each in _readings(stored, model, *item)]
    sums = {part: Summing(part.family) for part in asked}
    for reading, rows in read_narrowed(connection, known, readings):
        buckets, _, dates = asked[reading.key]
        # A day's sums are stored under its first second, and so find its first bucket.
        sums[reading.key].add(dates[places_in(buckets, rows[:, 0])], rows)
    return {part: summing.rows() for part, summing in sums.items()}


def _as_counts(sums: Mapping[_Part, Ints], known: KnownCells, earlier: Splits) -> Splits:
    """Counts from rows whose cells are indexes in `known`. It takes the rows over."""
    by_attributes = defaultdict[Attributes, dict[Family, Ints]](dict)
    for (attributes, family), rows in sums.items():
        by_attributes[attributes][family] = rows
    splits = {}
    for attributes, by_family in by_attributes.items():
        counts = Counts.from_indexes(by_family, known.cells(attributes), attributes)
        # The cells seldom change, and while they do not, neither do the groups that they are in.
        if (last := earlier.get(attributes)) and last.cells == counts.cells:
            counts = last.with_rows({family: counts.rows(family) for family in KEYS})
        splits[attributes] = counts
    return splits
