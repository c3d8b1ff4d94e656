"""Each group's own figures, for whatever describes groups without judging them."""

from functools import cached_property

import numpy as np

from fairgauge.base.arrays import Floats, Ints
from fairgauge.base.groups import is_known
from fairgauge.counts.cells import GroupKey
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import ALL_OUTCOMES, Source
from fairgauge.counts.statistics import OUTCOMES, Statistics
from fairgauge.measure.estimators import Estimator
from fairgauge.measure.protocol import Estimate, Metric
from fairgauge.measure.rates import RateMetric
from fairgauge.measure.weighted import parts_of
from fairgauge.policy.measurement.groups import Groups, GroupSums

_OF_ALL_ROWS = RateMetric("rows", "rows", "rows", hits=OUTCOMES, among=OUTCOMES)


class GroupFigures:
    """The groups that have someone in some periods, with their sums and figures.

    Arrays have the axes of `starts`, which may be none, and then the group. The figures are of the
    labels that have come, and are adjusted for nothing.
    """

    def __init__(
        self, counts: Counts, groups: Groups, estimator: Estimator, starts: Ints, ends: Ints
    ) -> None:
        self._counts, self._groups, self._estimator = counts, groups, estimator
        self._edges = starts.reshape(1, -1), ends.reshape(1, -1)
        self._sums_by_source: dict[Source, GroupSums] = {}
        people = self._sums(ALL_OUTCOMES).expected.total()[0, :, :-1]
        present = np.flatnonzero(people.any(axis=0))
        periods = np.arange(starts.size).reshape(*starts.shape, 1)
        self._index = 0, periods, present
        self.groups: list[GroupKey] = [groups.keys[column] for column in present]

    @property
    def is_estimated(self) -> bool:
        """Whether it is only estimated who is in which group."""
        return self._groups.is_estimated

    @cached_property
    def people(self) -> Ints:
        """How many decisions each group has, or is expected to have."""
        return self._sums(ALL_OUTCOMES).expected[self._index].total()

    @property
    def weight(self) -> str | None:
        """The column of the rows' weights, if they have any."""
        return self._groups.weight

    @cached_property
    def weights(self) -> Ints | None:
        """The sum of each group's weights, which need not be whole."""
        weights = self._sums(ALL_OUTCOMES).weights
        return None if weights is None else weights[self._index].total()

    @property
    def effective_sizes(self) -> Floats:
        """How many rows of equal weight, and of a known group, would say as much as each group."""
        return np.asarray(self.estimate(_OF_ALL_ROWS).effective)

    def statistics(self, source: Source) -> Statistics:
        """Each group's sums. Estimated ones are rounded, and may be negative."""
        sums = self._sums(source).statistics(self._estimator)[self._index]
        if not self.is_estimated:
            return sums
        return Statistics(sums.names, np.rint(sums.values).astype(np.int64))

    def estimate(self, metric: Metric) -> Estimate:
        return self._sums(metric.reads).estimate(metric, self._estimator)[self._index]

    def largest(self, least: int = 1) -> list[GroupKey]:
        """The named groups with the most decisions, or weight, of those with `least` decisions."""
        periods = tuple(range(self.people.ndim - 1))
        rows = totals = self.people.sum(axis=periods)
        if self.weights is not None:
            totals = parts_of(self.weights.sum(axis=periods), self.weights.sum())
        sizes = {
            key: size
            for key, size, has_enough in zip(self.groups, totals, rows >= least, strict=True)
            if has_enough and is_known(key)
        }
        most = max(sizes.values(), default=0)
        return [key for key, size in sizes.items() if size == most]

    def _sums(self, source: Source) -> GroupSums:
        if source not in self._sums_by_source:
            self._sums_by_source[source] = self._groups.sums(source, self._totals)
        return self._sums_by_source[source]

    def _totals(self, source: Source, slot_of_cell: Ints, slots: int) -> Statistics:
        return self._counts.by_slot(source, slot_of_cell, slots, *self._edges)
