"""One model's counts, and their sums by group and period."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fairgauge.base.arrays import Ints, combinations, of_columns
from fairgauge.base.groups import MODEL_VERSION, Cell
from fairgauge.counts.cells import LEFT_OUT, Attributes, Filter, Grouper, GroupKey, narrowed
from fairgauge.counts.decisions import MISSING, DecisionColumns, ValueColumns
from fairgauge.counts.families import ALL_OUTCOMES, COLUMNS, KEYS, Family, Source, no_rows
from fairgauge.counts.feed_health import FeedHealth
from fairgauge.counts.probabilities import LIKELIEST
from fairgauge.counts.score_bins import NO_SCORE, bins_in_order, on_common_bins
from fairgauge.counts.statistics import OUTCOMES, Statistics
from fairgauge.counts.sums import merge_rows, sum_periods
from fairgauge.counts.volumes import Volumes

_BUCKET, _CELL, _KEY = range(3)
_EVER = np.array([-(2**62)]), np.array([2**62])


def split_key(attributes: Iterable[str]) -> Attributes:
    """What names the split by some attributes. Every split tells the model's versions apart."""
    return frozenset(attributes) - {MODEL_VERSION, LIKELIEST}


@dataclass(frozen=True)
class Counts:
    """Statistics by time bucket and cell. A bucket is known by its first second.

    Each family has rows of its COLUMNS, in which a cell is an index in `cells`. They are for saving
    and loading; everything else asks the methods, which answer by name.
    """

    cells: list[Cell] = field(default_factory=list)
    outcomes: Ints = field(default_factory=lambda: no_rows("outcomes"))
    scores: Ints = field(default_factory=lambda: no_rows("scores"))
    classes: Ints = field(default_factory=lambda: no_rows("classes"))
    values: Ints = field(default_factory=lambda: no_rows("values"))
    probabilities: Ints = field(default_factory=lambda: no_rows("probabilities"))
    feed_health: FeedHealth = field(default_factory=FeedHealth)
    volumes: Volumes | None = None
    """None where there is no feed that could stop, as in the audit of a file."""
    attributes: Attributes | None = None
    """The only attributes that its cells tell apart. None if they keep all that the model has."""
    splits: Mapping[Attributes, "Counts"] = field(default_factory=dict)
    """The same decisions by other attributes, each over the periods that are asked of it.

    A model with many attributes has nearly a cell for each decision. So its counts are read by none
    but the version, with a split for each grouping in question: see `split_by`.
    """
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
        score: ArrayLike = np.nan,
        score_bin: ArrayLike = NO_SCORE,
        values: Mapping[int, ValueColumns] | None = None,
        probabilities: Ints | None = None,
        bucket: ArrayLike = 0,
        n: ArrayLike = 1,
    ) -> "Counts":
        """Count a batch. Each column has one number for each row, or one for all of them.

        `cell` is an index in `cells`. `decision` and `label` are codes, and a row whose decision is
        MISSING adds only its score and its `values`, which go by their numbers. `score_bin` is for
        rows from format 1, which kept no score. A row stands for `n` decisions, and a negative `n`
        takes them out. `probabilities` are by row and group, as `unpack` gives them.
        """
        whole = (
            np.asarray(column, np.int64) for column in (bucket, cell, decision, label, score_bin, n)
        )
        columns: Any = np.broadcast_arrays(*whole, np.asarray(score, float))
        decisions = DecisionColumns._make([*columns, values or {}, probabilities])
        return cls(list(cells)).with_rows(decisions.sums())

    @classmethod
    def from_stored(
        cls, rows: Mapping[Family, Ints], look_up: Callable[[list[int]], list[Cell]]
    ) -> "Counts":
        """Counts from rows that name their cells by id. It takes the rows over and changes them."""
        ids = np.unique(np.concatenate([of_family[:, _CELL] for of_family in rows.values()]))
        for of_family in rows.values():
            of_family[:, _CELL] = np.searchsorted(ids, of_family[:, _CELL])
        return cls(look_up(ids.tolist())).with_rows(rows)

    @classmethod
    def from_indexes(
        cls, rows: Mapping[Family, Ints], cells: Sequence[Cell], attributes: Attributes
    ) -> "Counts":
        """Counts with only the cells that occur, in order. It takes the rows over."""
        is_used = np.zeros(len(cells), bool)
        for of_family in rows.values():
            is_used[of_family[:, _CELL]] = True
        used = sorted(np.flatnonzero(is_used).tolist(), key=cells.__getitem__)
        places = np.zeros(len(cells), np.int64)
        places[used] = np.arange(len(used))
        for of_family in rows.values():
            of_family[:, _CELL] = places[of_family[:, _CELL]]
        return cls([cells[index] for index in used], attributes=attributes).with_rows(rows)

    def split_by(self, attributes: Iterable[str]) -> "Counts":
        """The counts that tell some attributes apart. They must have been read for just these."""
        if self.splits and (key := split_key(attributes)):
            return self.splits[key]
        return self

    def everywhere(self, change: Callable[["Counts"], "Counts"]) -> "Counts":
        """The counts with the same change to themselves and to each of their splits."""
        splits = {key: change(split) for key, split in self.splits.items()}
        return replace(change(self), splits=splits) if splits else change(self)

    def rows(self, family: Family) -> Ints:
        rows: Ints = getattr(self, family)
        return rows

    def with_rows(self, rows: Mapping[Family, Ints]) -> "Counts":
        keywords: dict[str, Any] = dict(rows.items())
        return replace(self, **keywords)

    def __add__(self, other: "Counts") -> "Counts":
        return self.everywhere(lambda counts: counts._plus(other, 1))

    def __sub__(self, other: "Counts") -> "Counts":
        return self.everywhere(lambda counts: counts._plus(other, -1))

    def _plus(self, other: "Counts", sign: int) -> "Counts":
        if self.attributes is not None:
            other = replace(other, cells=[narrowed(cell, self.attributes) for cell in other.cells])
        cells = list(dict.fromkeys(self.cells + other.cells))
        index = {cell: number for number, cell in enumerate(cells)}
        parts: dict[Family, list[Ints]] = {family: [] for family in KEYS}
        for counts, factor in ((self, 1), (other, sign)):
            renumbered = np.array([index[cell] for cell in counts.cells], np.int64)
            for family, keys in KEYS.items():
                rows = counts.rows(family).copy()
                rows[:, _CELL] = renumbered[rows[:, _CELL]]
                rows[:, len(keys) :] *= factor
                parts[family].append(rows)
        merged = {f: merge_rows(np.concatenate(rows), len(KEYS[f])) for f, rows in parts.items()}
        return replace(self, cells=cells).with_rows(merged)

    @property
    def buckets(self) -> Ints:
        """The bucket of each row of `statistics`."""
        return self.outcomes[:, _BUCKET]

    @property
    def statistics(self) -> Statistics:
        """The outcomes, with one row for each bucket and cell."""
        return Statistics(OUTCOMES, self.outcomes[:, _CELL + 1 :])

    @cached_property
    def terms(self) -> Ints:
        """The terms that occur in the sums of probabilities."""
        return np.unique(self.probabilities[:, _KEY])

    def with_statistics(self, statistics: Statistics) -> "Counts":
        keys = self.outcomes[:, : _CELL + 1]
        return replace(self, outcomes=np.hstack([keys, statistics.values]))

    def between(self, start: float, end: float) -> "Counts":
        """The counts of the buckets that start in a period."""

        def within(rows: Ints) -> Ints:
            kept = np.flatnonzero((start <= rows[:, _BUCKET]) & (rows[:, _BUCKET] < end))
            if len(kept) and kept[-1] - kept[0] + 1 == len(kept):
                return rows[kept[0] : kept[-1] + 1]  # Rows that are in order need no copy.
            return rows.take(kept, axis=0)

        return self.everywhere(
            lambda counts: counts.with_rows({name: within(counts.rows(name)) for name in KEYS})
        )

    def _keys(self, source: Source) -> tuple[int, ...]:
        """The values of the source's third key, such as its score bins."""
        if source.keys and source.family != "scores":
            return source.keys
        keys = self._distinct_keys(source.family)[0]
        return bins_in_order(keys) if source.family == "scores" else tuple(keys.tolist())

    def _distinct_keys(self, family: Family) -> tuple[Ints, Ints]:
        """The values of a family's third key in order, and each row's index among them."""
        if family not in self._keys_found:
            keys = np.ascontiguousarray(self.rows(family)[:, _KEY])
            examples, index = combinations([keys], len(keys))
            order = keys[examples].argsort()
            self._keys_found[family] = keys[examples][order], order.argsort()[index]
        return self._keys_found[family]

    @cached_property
    def _keys_found(self) -> dict[Family, tuple[Ints, Ints]]:
        return {}

    def names(self, source: Source) -> tuple[Hashable, ...]:
        """The names of the source's statistics. Score bins come from the lowest scores up."""
        if source.family == "outcomes":
            return OUTCOMES
        return tuple(product(self._keys(source), source.columns))

    def groups(self, by: Sequence[str], where: Filter | None = None) -> tuple[list[GroupKey], Ints]:
        """The groups in reading order, and each cell's index among them, or LEFT_OUT."""
        where = where or {}
        if self.attributes is not None and not self.attributes.issuperset((*by, *where)):
            raise LookupError(f"the counts were not read by {', '.join((*by, *where))}")
        return self._grouper.groups(tuple(by), where)

    def by_group(
        self, by: Sequence[str], source: Source = ALL_OUTCOMES
    ) -> tuple[list[GroupKey], Statistics]:
        """The groups that have someone in them, and their statistics over all time."""
        groups, outcomes = self.by_period(by, *_EVER)
        present = np.flatnonzero(outcomes.total()[0])
        sums = outcomes if source == ALL_OUTCOMES else self.by_period(by, *_EVER, source)[1]
        if source.family == "scores":
            sums = on_common_bins(sums)
        return [groups[number] for number in present], sums[0, present]

    def by_period(
        self, by: Sequence[str], starts: Ints, ends: Ints, source: Source = ALL_OUTCOMES
    ) -> tuple[list[GroupKey], Statistics]:
        """The groups, and their statistics with the axes of `starts` and then the group."""
        groups, index = self.groups(by)
        return groups, self.by_slot(source, index, len(groups), starts, ends)

    def by_slot(
        self, source: Source, slots: Ints, slot_count: int, starts: Ints, ends: Ints
    ) -> Statistics:
        """Sums with the axes of `starts` and then the slot, given the slot that each cell is in."""
        buckets, slots, keys, key_count, values = self._entries(source, slots)
        places = np.where(slots < 0, -1, slots * key_count + keys)
        sums = sum_periods(buckets, places, values, slot_count * key_count, starts, ends)
        names = self.names(source)
        return Statistics(names, sums.reshape(*starts.shape, slot_count, len(names)))

    def by_bucket(self, source: Source, slots: Ints) -> tuple[Ints, Ints, Statistics]:
        """The pairs of a bucket and a slot that occur, in order, and the sums of each."""
        buckets, slots, keys, key_count, values = self._entries(source, slots)
        kept, span = slots >= 0, slots.max(initial=0) + 1
        pairs, index = np.unique(buckets[kept] * span + slots[kept], return_inverse=True)
        sums = np.zeros((len(pairs), key_count, values.shape[1]), np.int64)
        names = self.names(source)
        np.add.at(sums, (index, keys[kept]), values[kept])
        return pairs // span, pairs % span, Statistics(names, sums.reshape(len(pairs), len(names)))

    def _entries(self, source: Source, slots: Ints) -> tuple[Ints, Ints, Ints, int, Ints]:
        """The source's rows: buckets, slots, indexes among the keys, how many keys, and sums."""
        rows = self.rows(source.family)
        if source.family == "outcomes":
            first = np.zeros(len(rows), np.int64)
            return rows[:, _BUCKET], slots[rows[:, _CELL]], first, 1, rows[:, _CELL + 1 :]
        place_of = {key: place for place, key in enumerate(self._keys(source))}
        keys, of_row = self._distinct_keys(source.family)
        index = np.array([place_of.get(key, LEFT_OUT) for key in keys.tolist()], np.int64)[of_row]
        slots = np.where(index == LEFT_OUT, LEFT_OUT, slots[rows[:, _CELL]])
        columns = [*map(COLUMNS[source.family].index, source.columns)]
        return rows[:, _BUCKET], slots, index, len(place_of), of_columns(rows, columns)
