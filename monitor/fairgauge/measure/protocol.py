"""What the evaluator asks of a metric. It knows metrics only through these two classes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, ClassVar, Self

import numpy as np

from fairgauge.base.arrays import Bools, Floats
from fairgauge.counts.counts import Family
from fairgauge.counts.statistics import Statistics

Z_95 = 1.959963984540054


@dataclass(frozen=True)
class Estimate(ABC):
    """A metric's value, `total / size`, for many groups and periods at once.

    The fields are arrays of one shape, or numbers. A subclass adds any sums that its test needs.
    """

    total: Any
    size: Any

    @property
    def value(self) -> Floats:
        """NaN where there is nobody to measure: such a value is undefined, not 0."""
        value: Floats = self.total / np.where(self.size > 0, self.size, np.nan)
        return value

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*[sums[index] for sums in vars(self).values()])

    def item(self, *index: int) -> Self:
        """One estimate in Python's own numbers, which cannot overflow."""
        return type(self)(*[sums.item(index) for sums in vars(self).values()])

    def without(self, part: Self) -> Self:
        """The estimate for the people who are left when some are taken away."""
        return type(self)(*[sums - getattr(part, name) for name, sums in vars(self).items()])

    def mirrored(self, where: Bools) -> Self:
        """Turned round where asked, so that the gap between two estimates changes its sign."""
        return replace(self, total=np.where(where, -self.total, self.total))

    @abstractmethod
    def bounds(self, z: float = Z_95) -> tuple[Floats, Floats]:
        """The confidence interval that reaches `z` standard errors to each side."""

    @staticmethod
    @abstractmethod
    def z_score(terms: Sequence[tuple[float | Floats, Any]], bound: float) -> Floats:
        """By how many standard errors a weighted sum of independent estimates is above a bound.

        Every limit has this form. A ratio under 0.8 is `0.8 * reference - group > 0`, a floor is
        `-group > -floor`, and drift is a difference of two gaps.
        """

    @staticmethod
    def exceeds(terms: Sequence[tuple[Fraction, Any]], bound: Fraction) -> Bools:
        """Whether such a sum is above the bound at all."""
        return np.asarray(sum(float(weight) * each.value for weight, each in terms) > float(bound))


@dataclass(frozen=True)
class Metric(ABC):
    name: str
    title: str
    unit: str
    """What an estimate's size counts, in words such as "positive labels"."""
    needs_labels_on: tuple[str, ...] = ()
    """The decisions, "positive" or "negative", that must mostly have their labels."""
    lower_is_better: bool = False
    of_everyone: bool = False
    """The size is that of all groups together, so the groups' estimates are not independent."""
    has_reference: bool = True
    """Whether it makes sense to compare one group with another."""

    reads: ClassVar[Family] = "outcomes"
    is_distance: ClassVar[bool] = False
    """It has no value in one period, but says how far a group has moved from the baseline."""
    is_count: ClassVar[bool] = False
    """Whether an estimate's total is a number of people, which a verdict gives as its `count`."""
    tests_per_estimate: ClassVar[int] = 1
    """More than 1 if the data choose what is tested, which gives chance more room."""

    @abstractmethod
    def estimate(self, own: Statistics, everyone: Statistics) -> Estimate:
        """From the statistics that it reads, of some groups and of all of them together."""

    def against_baseline(self, statistics: Statistics) -> tuple[Estimate, Estimate]:
        """The estimates in each span and, once for each span, in the baseline.

        The axes are row, period and column. The last period is the baseline and the last column
        is everyone.
        """
        both = self.estimate(statistics, statistics[:, :, -1:])
        return both[:, :-1], both[:, [-1] * (both.size.shape[1] - 1)]

    def middle_half(self, own: Statistics) -> tuple[float, float] | None:
        """For a distance: where one group's figures lay in one period."""
        return None
