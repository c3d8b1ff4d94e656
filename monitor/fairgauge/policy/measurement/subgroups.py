"""The groups of a search, which overlap: each intersection of some attributes, in each segment."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from math import comb, prod
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Ints, sorted_combinations
from fairgauge.base.groups import Cell, fold, is_known
from fairgauge.counts.cells import LEFT_OUT, Grouper
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import Source
from fairgauge.counts.statistics import Statistics
from fairgauge.measure.mean import Mean
from fairgauge.measure.protocol import Metric
from fairgauge.measure.strata import adjusted
from fairgauge.policy.measurement.pairs import Pair
from fairgauge.policy.measurement.refusals import MAX_TABLE_COUNTS, TableTooLargeError
from fairgauge.policy.spec.rules import Rule

MAX_SUBGROUPS = 50_000
MAX_ATTRIBUTE_SETS = 500
"""Of at most `depth` attributes. Each takes a pass over the cells."""
MAX_CELL_PASSES = 10_000_000
"""The cells times the sets of attributes."""
_ANY = -1
"""The code of an attribute on which a subgroup has no condition, or of a value without a name."""
_EVERYONE, _NOBODY = -1, -1
"""The last group in the sums, and their last stratum, which is empty."""


class Subgroup(NamedTuple):
    """One candidate of a search: its conditions on `within`, and on the attributes of `by`."""

    segment: Cell
    group: Cell


class Layer(NamedTuple):
    """The sums of the subgroups whose segments fix the same attributes.

    Their axes are time, period, subgroup and stratum.
    """

    of_subgroup: Statistics
    of_segment: Statistics

    def without(self, part: "Layer", times: Ints, subgroups: Bools) -> "Layer":
        """Some times and subgroups, less a `part` that is of just those times."""
        index = slice(None), slice(None), subgroups
        both = zip(self, part, strict=True)
        return Layer(*(whole[index][times] - taken[index] for whole, taken in both))

    def against_the_rest(self, metric: Metric) -> Pair:
        """Each subgroup's figure and its rest's, averaged over the strata that they share."""
        group, everyone = (metric.estimate(each, self.of_segment) for each in self)
        pooled = self.of_segment.sum(axis=3)
        of_segment = metric.estimate(pooled, pooled)
        sd = of_segment.sd if isinstance(of_segment, Mean) else 0.0
        return Pair(*adjusted(group, everyone.without(group), everyone, sd))


class _Grouping(NamedTuple):
    """How cells add up to the groups of one set of attributes, in each stratum."""

    cells: Ints
    """Those that have all its attributes, in the order of their groups and strata."""
    group: Ints
    stratum: Ints


class Subgroups:
    """The subgroups that a rule searches in some counts. Each is known by an index.

    Raises `TableTooLargeError` as soon as they are past a limit, before anything is added up.
    """

    def __init__(self, counts: Counts, rule: Rule, by: Sequence[str], source: Source) -> None:
        """`by` are the attributes to intersect, and `source` the sums that will be added up."""
        assert rule.search is not None
        self._counts, self._rule, self._depth = counts, rule, rule.search.depth
        self._names, self._by_count = (*by, *rule.search.within), len(by)
        self._refuse_too_many_passes()
        coded = [_coded(counts, rule, name) for name in (*self._names, *rule.control_for)]
        self._values = [values for values, _ in coded]
        codes = np.column_stack([of_cell for _, of_cell in coded])
        self._codes, strata_codes = codes[:, : len(self._names)], codes[:, len(by) :]

        is_kept = counts.groups((), rule.where)[1] != LEFT_OUT
        self._cells = np.flatnonzero(is_kept & (strata_codes != _ANY).all(axis=1))
        examples, stratum = _distinct_rows(strata_codes[self._cells])
        self._strata = strata_codes[self._cells[examples]]
        self._groupings: list[_Grouping] = []
        self._groups = self._find_groups(stratum)
        self._layers: list[tuple[Ints, Ints]] = []
        """For each layer: each subgroup's group, and its segment's strata."""
        self._conditions = np.concatenate([*self._find_layers()])
        """By subgroup and attribute: the code of the value that it asks for, or _ANY."""
        sums = [len(self._groups) * len(self._strata), *(strata.size for _, strata in self._layers)]
        statistics = len(counts.names(source))
        self._refuse_too_many(len(self), max(sums) * statistics)
        self.table_size = (max(sums) + len(counts.cells)) * statistics
        """How many counts it takes for one time and period."""

    def __len__(self) -> int:
        return len(self._conditions)

    def _refuse_too_many_passes(self) -> None:
        names, cells = len(self._names), len(self._counts.cells)
        sets = sum(comb(names, size) for size in range(1, self._depth + 1))
        if sets > MAX_ATTRIBUTE_SETS:
            what = f"{names} attributes make {sets:,} sets of at most {self._depth}"
            raise _too_large(f"{what}, and the limit is {MAX_ATTRIBUTE_SETS:,}")
        if sets * cells > MAX_CELL_PASSES:
            what = f"{cells:,} combinations of values would be added up in {sets:,} ways"
            raise _too_large(f"{what}, and the limit is {MAX_CELL_PASSES:,} in all")

    def _refuse_too_many(self, subgroups: int, sums: int = 0) -> None:
        if subgroups <= MAX_SUBGROUPS and sums <= MAX_TABLE_COUNTS:
            return
        what = f"it has more than the limit of {MAX_SUBGROUPS:,} subgroups"
        if subgroups <= MAX_SUBGROUPS:
            what = f"its subgroups need more than the limit of {MAX_TABLE_COUNTS:,} counts"
        names = *self._names, *self._rule.control_for
        most, name = max(zip(map(len, self._values), names, strict=True))
        raise _too_large(f"{what}, since {name} has {most:,} values")

    def _find_groups(self, stratum: Ints) -> Ints:
        """The intersections that occur, whatever the segment: their conditions. Last, everyone."""
        groups, count, of_cells = [], 0, np.asfortranarray(self._codes[self._cells])
        sizes = range(1, self._depth + 1)
        sets = [[*each] for size in sizes for each in combinations(range(self._by_count), size)]
        for columns in (*sets, []):
            codes = of_cells[:, columns]
            named = np.flatnonzero((codes != _ANY).all(axis=1))
            examples, group = _distinct_rows(codes[named])
            conditions = np.full((len(examples) if columns else 1, len(self._names)), _ANY)
            conditions[: len(examples), columns] = codes[named[examples]]
            order = (group * len(self._strata) + stratum[named]).argsort()
            cells = named[order]
            self._groupings.append(
                _Grouping(self._cells[cells], count + group[order], stratum[cells])
            )
            groups.append(conditions)
            count += len(conditions)
            self._refuse_too_many(count - 1, count * len(self._strata))
        return np.concatenate(groups)

    def _find_layers(self) -> Iterator[Ints]:
        """Put each group in each segment in which it occurs, and give those conditions."""
        within, count = range(len(self._names) - self._by_count), 0
        _, group, stratum = map(np.concatenate, zip(*self._groupings, strict=True))
        starts = _run_starts(group * len(self._strata) + stratum)
        group, stratum = group[starts], stratum[starts]
        sizes = (self._groups != _ANY).sum(axis=1)[group]
        for fixed in (each for size in range(self._depth) for each in combinations(within, size)):
            examples, segment = _distinct_rows(self._strata[:, fixed])
            fits = (sizes > 0) & (sizes + len(fixed) <= self._depth)
            pairs = np.column_stack([segment[stratum[fits]], group[fits]])
            of_segment, of_group = pairs[_distinct_rows(pairs)[0]].T
            strata = _strata_by_segment(segment, len(examples))
            count += len(of_group)
            self._refuse_too_many(count, len(of_group) * strata.shape[1])
            self._layers.append((of_group, strata[of_segment]))
            conditions = self._groups[of_group]
            for column in fixed:
                conditions[:, self._by_count + column] = self._strata[examples[of_segment], column]
            yield conditions

    def of_cells(self, source: Source, starts: Ints, ends: Ints) -> Statistics:
        """A source's sums by time, period and cell."""
        cells = len(self._counts.cells)
        return self._counts.by_slot(source, np.arange(cells), cells, starts, ends)

    def layers(self, of_cells: Statistics, kept: Bools | None = None) -> Iterator[Layer]:
        """Add up all cells, or those `kept`, for each subgroup in order."""
        *edges, cell_count, statistics = of_cells.values.shape
        by_cell = np.moveaxis(of_cells.values, 2, 0).reshape(cell_count, prod(edges) * statistics)
        # Several statistics are usually 0 throughout, and so are the cells of other periods.
        is_used, is_added = np.asarray(by_cell.any(axis=0)), np.asarray(by_cell.any(axis=1))
        if kept is not None:
            is_added &= kept
        by_cell = by_cell.compress(is_used, axis=1)
        width, columns = len(self._strata) + 1, np.flatnonzero(is_used)
        sums = np.zeros((len(self._groups) * width, len(is_used)), np.int64)
        for cells, group, stratum in self._groupings:
            if len(index := np.flatnonzero(is_added[cells])):
                places = group[index] * width + stratum[index]
                starts = _run_starts(places)
                of_runs = np.add.reduceat(by_cell.take(cells[index], axis=0), starts)
                sums[places[starts, None], columns] = of_runs
        sums = sums.reshape(len(self._groups), width, *edges, statistics)
        for group, strata in self._layers:
            both = sums[group[:, None], strata], sums[_EVERYONE].take(strata, axis=0)
            yield Layer(*(Statistics(of_cells.names, s.transpose(2, 3, 0, 1, 4)) for s in both))

    def totals(self, cells: Sequence[Cell], numbers: Ints) -> Ints:
        """Add up numbers by time and any other cells, such as those of losses, by subgroup."""
        grouper, columns = Grouper(cells), []
        for name, values in zip(self._names, self._values, strict=False):
            code_of = {fold(value): code for code, value in enumerate(values)}
            keys, key_of_cell = grouper.groups((name,), self._rule.where)
            codes = [*(code_of.get(fold(value), _ANY) for (value,) in keys), _ANY]
            columns.append(np.array(codes)[key_of_cell])
        totals, is_fixed = np.zeros((len(self), len(numbers)), np.int64), self._conditions != _ANY
        examples, kind = _distinct_rows(is_fixed.astype(np.int64))
        for index, fixed in enumerate(is_fixed[examples]):
            alike = np.flatnonzero(kind == index)
            both = np.concatenate([self._conditions[alike], np.column_stack(columns)])
            slot = _distinct_rows(both[:, fixed])[1]
            sums = np.zeros((slot.max() + 1, len(numbers)), np.int64)
            np.add.at(sums, slot[len(alike) :], numbers.T)
            totals[alike] = sums[slot[: len(alike)]]
        return totals.T

    @property
    def condition_counts(self) -> Ints:
        return np.asarray((self._conditions != _ANY).sum(axis=1))

    def subgroup(self, index: int) -> Subgroup:
        pairs = [
            (self._names[column], self._values[column][code])
            for column, code in enumerate(self._conditions[index].tolist())
            if code != _ANY
        ]
        by = self._names[: self._by_count]
        segment = tuple(sorted(pair for pair in pairs if pair[0] not in by))
        return Subgroup(segment, tuple(sorted(pair for pair in pairs if pair[0] in by)))

    def wider(self, index: int) -> Ints:
        """The subgroups that have all of one's conditions but one."""
        others, conditions = self._conditions, self._conditions[index]
        holds_it = ((others == conditions) | (others == _ANY)).all(axis=1)
        return np.flatnonzero(holds_it & ((others != conditions).sum(axis=1) == 1))

    def cells_of(self, conditions: Mapping[str, str]) -> Bools:
        """Whether each cell meets some conditions."""
        meets = np.ones(len(self._counts.cells), bool)
        for name, value in conditions.items():
            column = self._names.index(name)
            is_value = [fold(other) == fold(value) for other in self._values[column]]
            meets &= np.array([*is_value, False])[self._codes[:, column]]
        return meets


def _too_large(what: str) -> TableTooLargeError:
    fix = "search fewer attributes, put values in bins, or lower the depth"
    return TableTooLargeError(f"the search is too large: {what}; {fix}")


def _coded(counts: Counts, rule: Rule, name: str) -> tuple[list[str], Ints]:
    """An attribute's named values, and each cell's index among them, or _ANY."""
    keys, of_cell = counts.groups([name], rule.where)
    values = [key[0] for key in keys if is_known(key)]  # They come first.
    return values, np.where((of_cell == LEFT_OUT) | (of_cell >= len(values)), _ANY, of_cell)


def _distinct_rows(rows: Ints) -> tuple[Ints, Ints]:
    """The position of one row of each kind, in sorted order, and each row's kind."""
    if not rows.size:
        return np.zeros(min(len(rows), 1), np.int64), np.zeros(len(rows), np.int64)
    return sorted_combinations([*np.ascontiguousarray(rows.T)], len(rows))


def _run_starts(in_order: Ints) -> Ints:
    """Where each run of equal numbers starts. None is negative."""
    return np.flatnonzero(np.diff(in_order, prepend=-1))


def _strata_by_segment(segment_of_stratum: Ints, segments: int) -> Ints:
    """A row of strata for each segment, filled up with _NOBODY."""
    order = segment_of_stratum.argsort(kind="stable")
    segment = segment_of_stratum[order]
    place = np.arange(len(order)) - segment.searchsorted(segment)
    strata = np.full((segments, place.max(initial=0) + 1), _NOBODY)
    strata[segment, place] = order
    return strata
