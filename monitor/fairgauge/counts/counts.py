"""One model's counts. This is the only module that knows how their rows are laid out."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from fairgauge.base.arrays import Ints
from fairgauge.base.groups import Cell
from fairgauge.counts.cells import Filter, Grouper, GroupKey
from fairgauge.counts.score_bins import NO_SCORE, bins_in_order
from fairgauge.counts.signs import Signs
from fairgauge.counts.statistics import OUTCOMES, Statistics
from fairgauge.counts.sums import merge_rows, sum_periods

Family = Literal["outcomes", "scores"]
"""The statistics that are kept: the six outcomes, and the histogram of scores."""
KEYS: dict[Family, tuple[str, ...]] = {
    "outcomes": ("bucket", "cell"),
    "scores": ("bucket", "cell", "bin"),
}
COLUMNS: dict[Family, tuple[str, ...]] = {
    "outcomes": (*KEYS["outcomes"], *OUTCOMES),
    "scores": (*KEYS["scores"], "n"),
}
"""The names under which the store and bundles hold the rows."""
TABLES: dict[Family, str] = {"outcomes": "counts", "scores": "scores"}
MISSING = -1
"""A decision or a label that has not arrived."""

_BUCKET, _CELL, _BIN = range(3)


def no_rows(family: Family) -> Ints:
    return np.zeros((0, len(COLUMNS[family])), np.int64)


@dataclass(frozen=True)
class Counts:
    """Statistics by time bucket and cell. A bucket is known by its first second.

    `outcomes` and `scores` are rows of COLUMNS, in which a cell is an index in `cells`. They are
    for saving and loading; everything else asks the methods, which answer by name.
    """

    cells: list[Cell] = field(default_factory=list)
    outcomes: Ints = field(default_factory=lambda: no_rows("outcomes"))
    scores: Ints = field(default_factory=lambda: no_rows("scores"))
    signs: Signs = field(default_factory=Signs)
    _grouper: Grouper = field(default_factory=lambda: Grouper([]), compare=False, repr=False)

    def __post_init__(self) -> None:
        # `replace` hands the grouper on with what it remembers, which holds only for its own cells.
        if self._grouper.cells is not self.cells:
            object.__setattr__(self, "_grouper", Grouper(self.cells))

    @classmethod
    def from_columns(
        cls,
        cells: Sequence[Cell],
        *,
        cell: ArrayLike,
        decision: ArrayLike,
        label: ArrayLike = MISSING,
        score_bin: ArrayLike = NO_SCORE,
        bucket: ArrayLike = 0,
        n: ArrayLike = 1,
    ) -> "Counts":
        """Count a batch. Each column has one whole number for each row, or one for all of them.

        `cell` is an index in `cells`, and `decision` and `label` are 0, 1 or MISSING. A row stands
        for `n` decisions, and a negative `n` takes them out. A score counts without a decision too.
        """
        given = (np.asarray(c, np.int64) for c in (bucket, cell, decision, label, score_bin, n))
        bucket, cell, decision, label, score_bin, n = np.broadcast_arrays(*given)
        outcomes = np.zeros((len(n), len(COLUMNS["outcomes"])), np.int64)
        outcomes[:, _BUCKET], outcomes[:, _CELL] = bucket, cell
        outcome = 3 * (decision == 1) + np.where(label == MISSING, 2, label)
        outcomes[np.arange(len(n)), _CELL + 1 + outcome] = n * (decision != MISSING)
        scores = np.column_stack([bucket, cell, score_bin, n])[score_bin != NO_SCORE]
        return cls(list(cells), outcomes, scores)._merged()

    @classmethod
    def from_stored(
        cls, outcomes: Ints, scores: Ints, look_up: Callable[[list[int]], list[Cell]]
    ) -> "Counts":
        """From rows that name their cells by id. It takes the rows over and changes them."""
        ids = np.union1d(outcomes[:, _CELL], scores[:, _CELL])
        for rows in (outcomes, scores):
            rows[:, _CELL] = np.searchsorted(ids, rows[:, _CELL])
        return cls(look_up(ids.tolist()), outcomes, scores)

    def _merged(self) -> "Counts":
        outcomes, scores = (merge_rows(self.rows(family), len(KEYS[family])) for family in KEYS)
        return replace(self, outcomes=outcomes, scores=scores)

    def __add__(self, other: "Counts") -> "Counts":
        return self._plus(other, 1)

    def __sub__(self, other: "Counts") -> "Counts":
        return self._plus(other, -1)

    def _plus(self, other: "Counts", sign: int) -> "Counts":
        cells = list(dict.fromkeys(self.cells + other.cells))
        index = {cell: number for number, cell in enumerate(cells)}
        parts: dict[Family, list[Ints]] = {family: [] for family in KEYS}
        for counts, factor in ((self, 1), (other, sign)):
            for family, keys in KEYS.items():
                rows = counts.rows(family).copy()
                rows[:, _CELL] = np.take([index[cell] for cell in counts.cells], rows[:, _CELL])
                rows[:, len(keys) :] *= factor
                parts[family].append(rows)
        outcomes, scores = map(np.concatenate, parts.values())
        return Counts(cells, outcomes, scores, self.signs)._merged()

    def rows(self, family: Family) -> Ints:
        return self.outcomes if family == "outcomes" else self.scores

    @property
    def buckets(self) -> Ints:
        """The bucket of each row of `statistics`."""
        return self.outcomes[:, _BUCKET]

    @property
    def statistics(self) -> Statistics:
        """The outcomes, with one row for each bucket and cell."""
        return Statistics(OUTCOMES, self.outcomes[:, _CELL + 1 :])

    def with_statistics(self, statistics: Statistics) -> "Counts":
        keys = self.outcomes[:, : _CELL + 1]
        return replace(self, outcomes=np.hstack([keys, statistics.values]))

    def between(self, start: float, end: float) -> "Counts":
        outcomes, scores = (
            rows[(start <= rows[:, _BUCKET]) & (rows[:, _BUCKET] < end)]
            for rows in (self.outcomes, self.scores)
        )
        return replace(self, outcomes=outcomes, scores=scores)

    def names(self, family: Family) -> tuple[Hashable, ...]:
        """The outcomes, or the score bins that occur, from the lowest scores up."""
        return OUTCOMES if family == "outcomes" else bins_in_order(self.scores[:, _BIN])

    def groups(self, by: Sequence[str], where: Filter | None = None) -> tuple[list[GroupKey], Ints]:
        return self._grouper.groups(tuple(by), where or {})

    def by_group(self, by: Sequence[str]) -> tuple[list[GroupKey], Statistics]:
        """The groups that have someone in them, and their outcomes over all time."""
        groups, index = self.groups(by)
        sums = np.zeros((len(groups), len(OUTCOMES)), np.int64)
        np.add.at(sums, index[self.outcomes[:, _CELL]], self.statistics.values)
        present = np.flatnonzero(sums.any(axis=1))
        return [groups[number] for number in present], Statistics(OUTCOMES, sums[present])

    def by_period(
        self, by: Sequence[str], starts: Ints, ends: Ints
    ) -> tuple[list[GroupKey], Statistics]:
        """The groups, and their outcomes with the axes of `starts` and then the group."""
        groups, index = self.groups(by)
        return groups, self.by_slot("outcomes", index, len(groups), starts, ends)

    def by_slot(
        self, family: Family, slots: Ints, slot_count: int, starts: Ints, ends: Ints
    ) -> Statistics:
        """Sums with the axes of `starts` and then the slot, given the slot that each cell is in."""
        rows, names = self.rows(family), self.names(family)
        slots, values = slots[rows[:, _CELL]], rows[:, len(KEYS[family]) :]
        shape = *starts.shape, slot_count, len(names)
        if family == "scores":
            by_number = np.argsort(bins := np.array(names, np.int64))
            slots = (
                slots * len(bins) + by_number[bins.searchsorted(rows[:, _BIN], sorter=by_number)]
            )
            slot_count *= len(bins)
        sums = sum_periods(rows[:, _BUCKET], slots, values, slot_count, starts, ends)
        return Statistics(names, sums.reshape(shape))
