"""The sums of an audit's weights, and the counts that carry them. No store holds these."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import product

import numpy as np

from fairgauge.base.arrays import Floats, Ints, combinations
from fairgauge.base.groups import Cell
from fairgauge.counts.cells import LEFT_OUT
from fairgauge.counts.counts import Counts
from fairgauge.counts.decisions import DecisionColumns
from fairgauge.counts.families import Family, Source
from fairgauge.counts.losses import LossBreakdown, LostSum, sum_losses
from fairgauge.counts.statistics import OUTCOMES

MOMENTS = ("w", "wx", "wxx", "ww", "wwx", "wwxx")
"""The sums of the weight w and of its square, each times 1, a value x, and its square."""
_UNITS = 10**15
"""Lost weights are whole numbers, in units of which all the weights together have so many."""


def of_weights(source: Source) -> Source:
    """The source that gives the MOMENTS of each of another's outcomes, classes or series."""
    return source._replace(columns=MOMENTS)


class WeightSums:
    """The MOMENTS of some rows, by family, key and cell. Those of a table's pieces add up."""

    def __init__(self) -> None:
        self.moments: dict[tuple[Family, int, Cell], Floats] = {}
        self.origins: dict[int, float] = {}
        """What is taken off each series' numbers, so that the spread of 1e9 +- 1 is not lost."""
        self.lost = defaultdict[tuple[str, Cell], float](float)
        """The weight of the rows that lost a part, by that part and by cell."""

    @classmethod
    def of(cls, cells: Sequence[Cell], rows: DecisionColumns, weights: Floats) -> "WeightSums":
        sums, everyone = cls(), np.arange(len(weights))

        def enter(family: Family, which: Ints, keys: Ints, x: Floats | float = 0) -> None:
            cell, weight = rows.cell[which], weights[which]
            examples, index = combinations([keys, cell], len(which))
            terms = (rows.n[which] * weight**a * x**b for a, b in product((1, 2), (0, 1, 2)))
            moments = np.column_stack([np.bincount(index, term) for term in terms])
            for example, of_kind in zip(examples.tolist(), moments, strict=True):
                sums.moments[family, keys.item(example), cells[cell[example]]] = of_kind

        enter("outcomes", everyone, rows.outcome_indexes())
        enter("classes", *rows.class_pairs())
        for key, which, numbers in rows.series():
            origin = sums.origins[key] = float(np.median(numbers))
            enter("values", which, np.full(len(which), key), numbers - origin)
        return sums

    def add(self, other: "WeightSums", new_name: Callable[[Cell], Cell] = tuple) -> None:
        """Add other rows' sums, with any new names for their cells."""
        self.origins = other.origins | self.origins
        for (family, key, cell), moments in other.moments.items():
            if family == "values":
                moments = _moved(moments, other.origins[key] - self.origins[key])
            place = family, key, new_name(cell)
            self.moments[place] = self.moments.get(place, 0) + moments
        for (part, cell), weight in other.lost.items():
            self.lost[part, new_name(cell)] += weight


def _moved(moments: Floats, by: float) -> Floats:
    """The moments after a number is added to every x."""
    weight, total, squares = moments.reshape(2, 3).T
    moved = weight, total + by * weight, squares + 2 * by * total + by**2 * weight
    return np.column_stack(moved).ravel()


@dataclass(frozen=True)
class WeightedCounts(Counts):
    """The counts of a file's rows, which also answer for the sources of `of_weights`."""

    weight: str = ""
    """The column of weights."""
    moments: Mapping[Family, tuple[Ints, Ints, Floats]] = field(default_factory=dict)
    """Each family's cells, keys and MOMENTS."""
    origins: Mapping[int, float] = field(default_factory=dict)
    lost_unit: float = 1
    """The weight that 1 stands for in the next two."""
    lost_in_all: Mapping[str, int] = field(default_factory=dict)
    """By part."""
    lost_by_cell: LossBreakdown = field(default_factory=LossBreakdown)

    @classmethod
    def of(cls, counts: Counts, weight: str, sums: WeightSums) -> "WeightedCounts":
        """The counts with the weights of the same rows, whose cells must be named alike."""
        index = {cell: number for number, cell in enumerate(counts.cells)}
        entries = defaultdict[Family, list[tuple[int, int, Floats]]](list)
        for (family, key, cell), moments in sums.moments.items():
            entries[family].append((index[cell], key, moments))
        by_family = {}
        for family, of_family in entries.items():
            cells, keys, moments = map(np.array, zip(*of_family, strict=True))
            by_family[family] = cells, keys, moments
        counted = sum(moments[0] for _, _, moments in entries["outcomes"])
        unit = (counted + sum(sums.lost.values()) or 1) / _UNITS
        lost, by_cell = sum_losses(
            LostSum(0, part, cell, round(amount / unit))
            for (part, cell), amount in sums.lost.items()
        )
        return cls(
            **{each.name: getattr(counts, each.name) for each in fields(Counts)},
            weight=weight,
            moments=by_family,
            origins=sums.origins,
            lost_unit=unit,
            lost_in_all={part: int(series[:, 1].sum()) for part, series in lost.items()},
            lost_by_cell=by_cell,
        )

    def _keys(self, source: Source) -> tuple[int, ...]:
        return (*range(len(OUTCOMES)),) if source.family == "outcomes" else super()._keys(source)

    def names(self, source: Source) -> tuple[Hashable, ...]:
        if source.columns != MOMENTS:
            return super().names(source)
        return tuple(product(self._keys(source), MOMENTS))

    def _entries(self, source: Source, slots: Ints) -> tuple[Ints, Ints, Ints, int, Ints]:
        if source.columns != MOMENTS:
            return super()._entries(source, slots)
        nobody = np.zeros(0, np.int64)
        none = nobody, nobody, np.zeros((0, len(MOMENTS)))
        cells, keys, moments = self.moments.get(source.family, none)
        place_of = {key: place for place, key in enumerate(self._keys(source))}
        places = np.array([place_of.get(key, LEFT_OUT) for key in keys.tolist()], np.int64)
        slots = np.where(places == LEFT_OUT, LEFT_OUT, slots[cells])
        return np.zeros_like(cells), slots, places, len(place_of), moments  # type: ignore[return-value]
