"""The kinds of comparison: a group against its reference as they are, or within strata."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints, over
from fairgauge.measure.mean import Mean
from fairgauge.measure.protocol import Doubt, Estimate
from fairgauge.measure.rates import Rate
from fairgauge.measure.strata import (
    above_their_strata,
    adjusted,
    common_weights,
    shared_size,
    stratum_weights,
)
from fairgauge.policy.measurement.labels import Estimates
from fairgauge.policy.spec.rules import Rule

LEAST_SHARED = 0.25
"""A comparison that leaves out more of a group than this allows does not speak for it."""


class Pair(NamedTuple):
    """A group's estimate and its reference's, in one period."""

    group: Estimate
    reference: Estimate


class Parts(NamedTuple):
    """A pair's figures, split between a table's rows: by row, period, and group or reference.

    The rows' values, weighted by their sizes, average to the pair's figure.
    """

    value: Floats
    expected: Floats
    """The value that the adjustment alone would lead one to expect, or 0 without one."""
    variance: Floats
    size: Floats


class Pairs(ABC):
    """How a group is set beside another. Each subclass is one kind of comparison.

    Indexes are of the table's rows, periods and columns, and are broadcast together.
    """

    is_adjusted: ClassVar[bool] = False
    """Whether a group's figure depends on whom it is compared with."""
    terms: tuple[str, ...] = ()
    """The columns that a regression adjusts for."""

    def __init__(self, rule: Rule, estimates: Estimates, repeats: Floats) -> None:
        self._whole = estimates.whole

    @staticmethod
    def strata(rule: Rule) -> tuple[str, ...]:
        """The attributes by which a table must be split for it."""
        return ()

    @property
    def work_per_pair(self) -> int:
        """How many estimates go into one figure, which says how many pairs fit in memory."""
        return 1

    @staticmethod
    def other_side(group: Estimate, reference: Estimate) -> Estimate:
        """Whom a group is set against, given the estimate of its reference's column."""
        return reference

    def doubts(self) -> Iterator[Doubt]:
        """The groups that have nobody to be set against, by row, period and column."""
        return iter(())

    def _side_by_side(self, estimate: Estimate, group: int, other: int) -> Estimate:
        """An estimate whose columns are only a group and whom it is set against."""
        of_group = estimate[:, :, group]
        of_other = self.other_side(of_group, estimate[:, :, other])
        fields = zip(vars(of_group).values(), vars(of_other).values(), strict=True)
        return type(estimate)(*(np.stack(both, axis=2) for both in fields))

    @abstractmethod
    def pair(self, row: Ints, period: Ints, group: Ints, other: Ints) -> Pair:
        """The figures of some groups and of their references."""

    def with_baseline(self, row: Ints, span: Ints, group: Ints, other: Ints) -> tuple[Pair, Pair]:
        """The same in a span, and in the baseline that it is held against."""
        baseline = np.full_like(span, -1)
        return self.pair(row, span, group, other), self.pair(row, baseline, group, other)

    @abstractmethod
    def parts(self, group: int, other: int) -> Parts:
        """One pair's figures, where the table's rows together hold the people who are compared."""

    def share_enough(self, row: Any, period: Any, group: Any, other: Any) -> Bools:
        """Whether two groups have enough in common to be compared."""
        return np.ones(np.broadcast(row, period, group, other).shape, bool)

    def are_identical(self, row: Ints, group: Ints, other: Ints) -> Bools:
        """Whether two groups are so surely treated alike that an `ok` needs no interval."""
        return np.zeros(len(row), bool)

    def standings(self, period: int) -> Estimate:
        """A figure that puts the groups in order, to pick the best, by row and column."""
        return self._whole[:, period]

    @property
    def widespread(self) -> Bools:
        """Whether most people can be compared with it, as with a reference, by row and column."""
        return np.ones(self._whole.size[:, 0].shape, bool)


class PlainPairs(Pairs):
    """Each group's own figure, whoever the other is."""

    def pair(self, row: Ints, period: Ints, group: Ints, other: Ints) -> Pair:
        of_group = self._whole[row, period, group]
        return Pair(of_group, self.other_side(of_group, self._whole[row, period, other]))

    def parts(self, group: int, other: int) -> Parts:
        estimate = self._side_by_side(self._whole, group, other)
        low, high = estimate.bounds(1)
        variance = np.nan_to_num((high - low) ** 2 / 4)
        value = np.nan_to_num(estimate.value)
        return Parts(value, np.zeros_like(value), variance, estimate.size * 1.0)


class PairsWithinStrata(Pairs):
    """The comparison of `control_for`: two groups' figures, averaged over the strata they share."""

    is_adjusted = True

    def __init__(self, rule: Rule, estimates: Estimates, repeats: Floats) -> None:
        super().__init__(rule, estimates, repeats)
        assert estimates.by_stratum is not None
        self._by_stratum, self._unnamed = estimates.by_stratum
        self._repeats, self._least_size = repeats, max(1, rule.min_group_size)
        whole = estimates.whole
        self._sd = whole.sd if isinstance(whole, Mean) else np.zeros(whole.size.shape)

    @staticmethod
    def strata(rule: Rule) -> tuple[str, ...]:
        return rule.control_for

    @property
    def work_per_pair(self) -> int:
        return max(1, int(self._by_stratum.size.shape[-1]))

    def pair(self, row: Ints, period: Ints, group: Ints, other: Ints) -> Pair:
        of_group, of_other, of_everyone = (
            self._by_stratum[row, period, column] for column in (group, other, -1)
        )
        of_other = self.other_side(of_group, of_other)
        return Pair(*adjusted(of_group, of_other, of_everyone, self._sd[row, period, -1]))

    def parts(self, group: int, other: int) -> Parts:
        """A person is expected to have the reference's figure in that person's stratum.

        So a row does not stand out merely because its people are in other strata.
        """
        estimate = self._side_by_side(self._by_stratum, group, other)
        sizes = estimate.size.sum(axis=0)
        means = over(estimate.total.sum(axis=0), sizes)
        weights = stratum_weights(sizes[:, :1], sizes[:, 1:])
        weight_of_person = over(weights, sizes)
        share = (weight_of_person * estimate.size).sum(axis=-1)
        value = over((weight_of_person * estimate.total).sum(axis=-1), share)
        expected = over((weight_of_person * estimate.size * means[:, 1:]).sum(axis=-1), share)
        variance = (weight_of_person**2 * self._variances_of_totals(group, other)).sum(axis=-1)
        compared = shared_size(sizes, sizes[:, ::-1])
        return Parts(value, expected, over(variance, share**2), share * compared)

    def _variances_of_totals(self, group: int, other: int) -> Floats:
        """The variance of each total, by row, period, group or reference, and stratum."""
        estimate: Any = self._side_by_side(self._by_stratum, group, other)
        if estimate.is_correlated:
            return np.asarray(estimate.error_variance * estimate.size**2.0)
        everyone: Any = self._by_stratum[:, :, -1:]
        pooled = over(everyone.squares.sum(axis=0), np.maximum(everyone.size - 1, 0).sum(axis=0))
        if isinstance(estimate, Mean):  # A thin stratum has usually missed the tail.
            return np.asarray(np.maximum(estimate.squares, pooled * estimate.size))
        # The squares about a stratum's own rate lack one person's variance.
        return np.asarray(estimate.squares + pooled * (estimate.size > 0))

    def share_enough(self, row: Any, period: Any, group: Any, other: Any) -> Bools:
        sizes = [self._by_stratum.effective[row, period, column] for column in (group, other)]
        fewer = np.minimum(shared_size(*sizes), shared_size(*sizes[::-1]))
        are_enough = fewer >= self._least_size * self._repeats[row, period]
        compared, _ = self.shared(row, period, group, other)
        speak_for_group = compared >= LEAST_SHARED * self._whole.size[row, period, group]
        return np.asarray(are_enough & speak_for_group)

    def standings(self, period: int) -> Estimate:
        estimate = self._by_stratum[:, period]
        return above_their_strata(estimate, estimate[:, -1:])

    @property
    def widespread(self) -> Bools:
        sizes = self._by_stratum.size[:, 0]
        return np.asarray(2 * shared_size(sizes[:, -1:], sizes) > sizes[:, -1:].sum(axis=-1))

    def shared(self, row: Any, period: Any, group: Any, other: Any) -> tuple[Ints, Ints]:
        """How many of each of two groups are in strata that they share."""
        of_group, of_other = (self._by_stratum.size[row, period, n] for n in (group, other))
        return shared_size(of_group, of_other), shared_size(of_other, of_group)

    def beside_others(self, period: int) -> Ints:
        """How many of a group are in strata that hold anyone else, by row and column."""
        sizes = self._by_stratum.size[:, period]
        return shared_size(sizes, sizes[:, :-1].sum(axis=1, keepdims=True) - sizes)

    def unnamed(self, period: int) -> Ints:
        """How many of a group are in no stratum, by row and column."""
        return self._unnamed[:, period]

    @property
    def unnamed_share(self) -> Floats:
        """The share of the window that is in no stratum, by row."""
        return Rate(self._unnamed[:, 0, -1], self._whole.size[:, 0, -1]).value


class PairsWithinCommonStrata(PairsWithinStrata):
    """`control_for` across two versions, which are both averaged over one mix of strata.

    With a mix of its own, a version that serves a stratum with a wide gap would seem to cause it.
    """

    def with_baseline(self, row: Ints, span: Ints, group: Ints, other: Ints) -> tuple[Pair, Pair]:
        weights = common_weights(*self._effective_sizes(row, span, group, other))

        def pair(period: Ints) -> Pair:
            estimates = (self._by_stratum[row, period, column] for column in (group, other, -1))
            of_group, of_other, of_everyone = estimates
            sd = self._sd[row, period, -1]
            return Pair(*adjusted(of_group, of_other, of_everyone, sd, weights))

        return pair(span), pair(np.full_like(span, -1))

    def _effective_sizes(self, row: Any, span: Any, group: Any, other: Any) -> list[Any]:
        """Both groups' sizes by stratum, under the new version and then under the previous one."""
        effective = self._by_stratum.effective
        sizes = (effective[row, period, n] for period in (span, -1) for n in (group, other))
        return [*np.broadcast_arrays(*sizes)]

    def share_enough(self, row: Any, period: Any, group: Any, other: Any) -> Bools:
        sizes = self._effective_sizes(row, period, group, other)
        are_shared = np.all([size > 0 for size in sizes], axis=0)
        fewest = np.min([shared_size(size, are_shared) for size in sizes], axis=0)
        are_enough = fewest >= self._least_size * self._repeats[row, period]
        return np.asarray(super().share_enough(row, period, group, other) & are_enough)

    def shared(self, row: Any, period: Any, group: Any, other: Any) -> tuple[Ints, Ints]:
        """How many are in strata in which the previous version has served both groups too."""
        sizes = self._by_stratum.size
        are_served = (sizes[row, -1, group] > 0) & (sizes[row, -1, other] > 0)
        of_group, of_other = (sizes[row, period, n] * are_served for n in (group, other))
        return shared_size(of_group, of_other), shared_size(of_other, of_group)
