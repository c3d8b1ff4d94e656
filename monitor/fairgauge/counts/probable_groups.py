"""Arranges the sums of a grouping in which one attribute is given by probability.

A *block* is one combination of the grouping's other attributes. Its rows fall into *kinds*: first
those with probabilities, by their likeliest group, and then those whose group is certain.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from fairgauge.base.arrays import Floats, Ints
from fairgauge.base.groups import UNKNOWN, fold
from fairgauge.config.model import Model
from fairgauge.counts.cells import LEFT_OUT, Filter, GroupKey, reading_order
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import ALL_OUTCOMES, Source
from fairgauge.counts.probabilities import (
    CERTAIN,
    GROUP_COLUMNS,
    LIKELIEST,
    PIECE_WORTH,
    PRODUCT_DIVISOR,
    Term,
    split_terms,
)
from fairgauge.counts.score_bins import on_coarse_bins
from fairgauge.counts.statistics import OUTCOMES, POSITIVE, SIDES, Statistics
from fairgauge.counts.value_sums import SUMS, moments

Summed = Callable[[Source, Ints, int], Statistics]
"""Adds up a source, given each cell's slot and how many slots there are. The sums have some
leading axes, and then the slot."""


@dataclass(frozen=True)
class ProbableSums:
    """The sums from which groups by probability are estimated.

    After the leading axes, the arrays have the block, and then a kind or a group.
    """

    plain: Statistics
    """The sums of each kind of row, without weights."""
    people: Ints
    """The number of rows of each kind."""
    weighted: Statistics
    """Each group's sums of rows times probabilities. A value has its count, its total and zeros."""
    by_likeliest: Floats
    """The sums of the products of two groups' probabilities, by likeliest group and those two."""
    sizes: Floats
    """The sum of each group's probabilities."""
    order: Ints
    """The index of each column among all the blocks' groups."""
    is_stratified: bool
    """Whether the last of the leading axes is the stratum."""

    @property
    def everyone(self) -> Statistics:
        return self.plain.sum(axis=-2).sum(axis=-2)

    @property
    def weighted_everyone(self) -> Floats:
        return _additive(self.everyone)

    @property
    def blocks(self) -> Ints:
        """A number for each column, which differs between blocks, everyone, and periods."""
        *leading, count, groups = self.sizes.shape
        of_columns = np.append(self.order // groups, count)
        periods = leading[:-1] if self.is_stratified else leading
        first = (count + 1) * np.arange(prod(periods))
        return np.asarray(first.reshape(*periods, *[1] * (1 + self.is_stratified)) + of_columns)

    def products(self, weights: Floats) -> Floats:
        """The sums of the products of each two groups' probabilities, weighted by kind."""
        named, groups = self.by_likeliest.shape[-1], self.sizes.shape[-1]
        products = (weights * self.people)[..., named:, None] * np.eye(groups)
        products[..., :named, :named] += (weights[..., :named, None, None] * self.by_likeliest).sum(
            -3
        )
        return products

    def columns(self, by_group: Any, everyone: Any, trailing: int = 0) -> Any:
        """Turn the axes of block and group into that of the columns, with everyone last."""
        axis = by_group.ndim - 2 - trailing
        leading, rest = by_group.shape[:axis], by_group.shape[axis + 2 :]
        flat = by_group.reshape(*leading, prod(by_group.shape[axis : axis + 2]), *rest)
        last = np.expand_dims(np.broadcast_to(everyone, (*leading, *rest)), axis)
        return np.concatenate([flat.take(self.order, axis), last], axis)


class ProbableGrouping:
    """The groups of such a grouping, and the block and kind of each cell."""

    def __init__(self, counts: Counts, model: Model, by: Sequence[str], where: Filter) -> None:
        name, names = model.probable_attribute or "", [*model.probability_paths]
        self._counts, self._named = counts, len(names)
        blocks, self._block = counts.groups([other for other in by if other != name], where)
        pairs, pair = counts.groups([name, LIKELIEST], where)
        index, kinds = {fold(group): n for n, group in enumerate(names)}, []
        for recorded, likeliest in pairs:
            if recorded == UNKNOWN != likeliest:
                kinds.append(int(likeliest))
                continue
            if fold(recorded) not in index:  # A recorded group that has no probabilities.
                index[fold(recorded)] = len(names)
                names.append(recorded)
            kinds.append(self._named + index[fold(recorded)])
        self._kind = np.array([*kinds, LEFT_OUT], np.int64)[pair]
        self._shape, place = (len(blocks), len(names)), by.index(name)
        keys = [(*block[:place], group, *block[place:]) for block in blocks for group in names]
        order = sorted(range(len(keys)), key=lambda n: reading_order(keys[n]))
        self._order = np.array(order, np.int64)
        self.groups: list[GroupKey] = [keys[n] for n in order]

    def sums(self, source: Source, summed: Summed, is_stratified: bool = False) -> ProbableSums:
        (blocks, groups), named, kind = self._shape, self._named, self._kind
        estimated = (kind != LEFT_OUT) & (kind < named)

        def by_kind(source: Source, kept: Any, kinds: Any, count: int) -> Statistics:
            slots = np.where(kept, self._block * count + kinds, LEFT_OUT)
            sums = summed(source, slots, blocks * count)
            shape = *sums.values.shape[:-2], blocks, count, len(sums.names)
            return Statistics(sums.names, sums.values.reshape(shape))

        def times_probabilities(terms: Sequence[int], kinds: Any, count: int) -> Floats:
            """The sums of some terms times the probabilities, by kind, term and group."""
            source = Source("probabilities", GROUP_COLUMNS[:named], tuple(terms))
            values = by_kind(source, estimated, kinds, count).values
            return values.reshape(*values.shape[:-1], len(terms), named) / CERTAIN

        def weighted(source: Source) -> tuple[Statistics, Statistics]:
            """A source's plain sums by kind, and its weighted sums by group."""
            plain = by_kind(source, kind != LEFT_OUT, kind, named + groups)
            plain = on_coarse_bins(plain) if source.family == "scores" else plain
            terms, worth = _terms(self._counts, source, plain.names)
            by_group: Any = _additive(plain)[..., named:, :]  # The rows whose group is certain.
            by_term = times_probabilities(terms, 0, 1)[..., 0, :, :]
            by_group[..., :named, :] += by_term.swapaxes(-1, -2) @ worth
            return plain, Statistics(plain.names, by_group)

        plain, by_group = outcomes = weighted(ALL_OUTCOMES)
        if source != ALL_OUTCOMES:
            plain, by_group = weighted(source)
        terms = [Term.PROBABILITY.code(0, n) for n in range(named)]
        products = times_probabilities(terms, kind, named) * (PRODUCT_DIVISOR / CERTAIN)
        sizes = outcomes[1].values.sum(axis=-1)
        people = outcomes[0].total()
        return ProbableSums(plain, people, by_group, products, sizes, self._order, is_stratified)


def _additive(plain: Statistics) -> Floats:
    """The sums as floats, with a value's pieces joined into its total."""
    values = plain.values.astype(float)
    for first, name in enumerate(plain.names):
        if name[1] == SUMS[1]:
            of_series = slice(first - 1, first - 1 + len(SUMS))
            values[..., first + 1 : of_series.stop] = 0
            values[..., first] = moments(plain.values[..., of_series])[1]
    return values


def _terms(counts: Counts, source: Source, names: Sequence[Hashable]) -> tuple[list[int], Floats]:
    """The terms that a source's statistics are made of, and by term and name, their worth."""
    column = {name: n for n, name in enumerate(names)}
    entries = {Term.OUTCOME.code(): dict[Hashable, float]()}  # A source needs at least one key.
    for term, *parts in np.column_stack([counts.terms, *split_terms(counts.terms)]).tolist():
        adds = {name: worth for name, worth in _worth(source, *parts).items() if name in column}
        if adds:
            entries[term] = adds
    worth = np.zeros((len(entries), len(names)))
    for row, adds in enumerate(entries.values()):
        worth[row, [column[name] for name in adds]] = [*adds.values()]
    return [*entries], worth


def _worth(source: Source, kind: int, key: int, place: int) -> dict[Hashable, float]:
    """What one term adds to each of a source's statistics."""
    match source.family, kind:
        case "outcomes", Term.OUTCOME:
            return {OUTCOMES[place]: 1}
        case ("classes", Term.CLASS) | ("values", Term.COUNT):
            return {(key, "n"): 1}
        case "values", Term.PIECE:
            return {(key, SUMS[1]): PIECE_WORTH[place]}
        case "scores", Term.SCORE:
            outcome = OUTCOMES[place]
            labels = [n for n in (0, 1) if any(side[n] == outcome for side in SIDES.values())]
            columns = ["n", *(f"label_{n}" for n in labels)]
            if outcome in POSITIVE:
                columns += ["positive", *(f"positive_{n}" for n in labels)]
            return {(key, name): 1 for name in columns}
    return {}
