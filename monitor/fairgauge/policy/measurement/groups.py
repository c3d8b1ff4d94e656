"""The kinds of group: recorded with each decision, or given by probability.

Those whose rows have weights are in `weighted_groups.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import ClassVar, NamedTuple

import numpy as np

from fairgauge.base.arrays import Floats, Ints
from fairgauge.config.model import Model
from fairgauge.counts.cells import GroupKey
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import Family, Source
from fairgauge.counts.probable_groups import ProbableGrouping, Summed
from fairgauge.counts.score_bins import on_common_bins
from fairgauge.counts.statistics import Statistics
from fairgauge.measure.estimators import Estimator
from fairgauge.measure.mixture import LEAST_INFORMATION, Mixture
from fairgauge.measure.protocol import Doubt, Estimate, Metric
from fairgauge.policy.spec.rules import Rule

_ROUNDING = 1e-4


class Uncertainty(NamedTuple):
    """What it costs, by column, not to know for sure who is in the group."""

    noise: Floats
    """With one more axis, and in units of the noise of a recorded group."""
    blocks: Ints
    """Columns in different blocks err independently."""
    information: Floats
    """The share of the group's people that would say as much if their group were recorded."""


class GroupSums(ABC):
    """One source's sums for each group. The last axis is the column: the groups, then everyone."""

    @property
    @abstractmethod
    def expected(self) -> Statistics:
        """The sums as whole numbers that are never negative, which say how many there are."""

    @abstractmethod
    def statistics(self, estimator: Estimator) -> Statistics:
        """The sums that each group would have. Estimated ones need not be whole, or positive."""

    @abstractmethod
    def estimate(self, metric: Metric, estimator: Estimator) -> Estimate:
        """Each group's figure, for a metric that reads these sums."""

    @abstractmethod
    def uncertainty(self, estimator: Estimator) -> Uncertainty: ...

    @property
    def weights(self) -> Statistics | None:
        """If rows have weights: their sums, where `expected` has its numbers of rows."""
        return None

    def without_last_period(self) -> "GroupSums | None":
        """The same sums for one period fewer, or None if they must be added up anew."""
        return None

    def doubts(self) -> Iterator[Doubt]:
        """The groups of which nothing can be said, whatever the metric."""
        return iter(())

    def doubts_of(self, metric: Metric, estimate: Estimate) -> Iterator[Doubt]:
        """The figures that show by themselves that the groups were wrongly estimated."""
        return iter(())


class Groups(ABC):
    """The groups of one grouping in some counts. Each subclass is one way to know them."""

    is_estimated: ClassVar[bool] = False
    families: ClassVar[tuple[Family, ...]] = ()
    """The sums that it needs besides the metric's."""
    keys: list[GroupKey]
    """Each group's values, in the order of the columns."""
    weight: str | None = None
    """The column of the rows' weights, if they have any."""

    @abstractmethod
    def __init__(self, counts: Counts, rule: Rule, model: Model, by: GroupKey) -> None: ...

    @abstractmethod
    def sums(self, source: Source, totals: Summed, by_stratum: bool = False) -> GroupSums:
        """Add up a source for each group. `by_stratum` says that `totals` has that axis."""

    def counts_needed(self, statistics: int) -> int:
        """How many numbers a column holds, for so many statistics."""
        return statistics


@dataclass(frozen=True)
class RecordedSums(GroupSums):
    """Plain counts, which every estimator leaves as they are."""

    counted: Statistics

    @property
    def expected(self) -> Statistics:
        return self.counted

    def statistics(self, estimator: Estimator) -> Statistics:
        return self.counted

    def estimate(self, metric: Metric, estimator: Estimator) -> Estimate:
        return metric.estimate(self.expected, self.expected[..., -1:, :])

    def uncertainty(self, estimator: Estimator) -> Uncertainty:
        shape = self.expected.values.shape[:-1]
        blocks = np.arange(prod(shape)).reshape(shape)
        return Uncertainty(np.ones((*shape, 1)), blocks, np.ones(shape))

    def without_last_period(self) -> "RecordedSums":
        return RecordedSums(self.expected[:, :-1])


class RecordedGroups(Groups):
    """Groups that each decision's attributes name."""

    def __init__(self, counts: Counts, rule: Rule, model: Model, by: GroupKey) -> None:
        self.keys, self._group_of_cell = counts.groups(by, rule.where)

    def sums(self, source: Source, totals: Summed, by_stratum: bool = False) -> RecordedSums:
        sums = totals(source, self._group_of_cell, len(self.keys) + 1)
        sums.values[..., -1, :] = sums.values.sum(axis=-2)
        return RecordedSums(on_common_bins(sums) if source.family == "scores" else sums)


class ProbableGroupSums(GroupSums):
    """Sums in which each decision counts towards every group, by its probabilities."""

    def __init__(self, mixture: Mixture) -> None:
        self._mixture = mixture

    @cached_property
    def expected(self) -> Statistics:
        return self._mixture.expected

    def statistics(self, estimator: Estimator) -> Statistics:
        return self._mixture.statistics(estimator)

    def estimate(self, metric: Metric, estimator: Estimator) -> Estimate:
        return self._mixture.estimate(metric, estimator)

    def uncertainty(self, estimator: Estimator) -> Uncertainty:
        mixture = self._mixture
        return Uncertainty(mixture.unit_noise(estimator), mixture.sums.blocks, mixture.information)

    def doubts(self) -> Iterator[Doubt]:
        why = "the probabilities say too little about who is in this group"
        yield Doubt(self._mixture.information < LEAST_INFORMATION, why)

    def doubts_of(self, metric: Metric, estimate: Estimate) -> Iterator[Doubt]:
        if not metric.is_mean:
            yield Doubt(
                np.abs(estimate.value - 0.5) > 0.5 + _ROUNDING,
                "its estimate lies outside 0 to 1: the probabilities do not fit these people, or "
                "say too little about them",
            )


class ProbableGroups(Groups):
    """Groups of a grouping in which one attribute is given by probability."""

    is_estimated = True
    families = ("probabilities",)

    def __init__(self, counts: Counts, rule: Rule, model: Model, by: GroupKey) -> None:
        self._grouping = ProbableGrouping(counts, model, by, rule.where)
        self._probabilities = len(model.probability_paths)
        self.keys = self._grouping.groups

    def sums(self, source: Source, totals: Summed, by_stratum: bool = False) -> ProbableGroupSums:
        return ProbableGroupSums(Mixture(self._grouping.sums(source, totals, by_stratum)))

    def counts_needed(self, statistics: int) -> int:
        return 3 * statistics + self._probabilities**2
