"""Each group's own figures, for whatever describes groups without judging them."""

from functools import cached_property

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.groups import is_known
from fairgauge.counts.cells import GroupKey
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import ALL_OUTCOMES, Source
from fairgauge.counts.statistics import Statistics
from fairgauge.measure.estimators import Estimator
from fairgauge.measure.protocol import Estimate, Metric
from fairgauge.policy.measurement.groups import Groups, GroupSums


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

    def statistics(self, source: Source) -> Statistics:
        """Each group's sums. Estimated ones are rounded, and may be negative."""
        sums = self._sums(source).statistics(self._estimator)[self._index]
        if not self.is_estimated:
            return sums
        return Statistics(sums.names, np.rint(sums.values).astype(np.int64))

    def estimate(self, metric: Metric) -> Estimate:
        return self._sums(metric.reads).estimate(metric, self._estimator)[self._index]

    def largest(self, least: int = 1) -> list[GroupKey]:
        """The named groups that have the most decisions, if that is at least `least`."""
        totals = self.people.sum(axis=tuple(range(self.people.ndim - 1))).tolist()
        sizes = {key: size for key, size in zip(self.groups, totals, strict=True) if is_known(key)}
        most = max([least, *sizes.values()])
        return [key for key, size in sizes.items() if size == most]

    def _sums(self, source: Source) -> GroupSums:
        if source not in self._sums_by_source:
            self._sums_by_source[source] = self._groups.sums(source, self._totals)
        return self._sums_by_source[source]

    def _totals(self, source: Source, slot_of_cell: Ints, slots: int) -> Statistics:
        return self._counts.by_slot(source, slot_of_cell, slots, *self._edges)
