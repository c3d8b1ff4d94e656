"""What the evaluator asks of a metric. It knows metrics only through these classes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.config.model import Model
from fairgauge.counts.families import ALL_OUTCOMES, Source
from fairgauge.counts.statistics import SIDES, Statistics

Z_95 = 1.959963984540054


@dataclass(frozen=True)
class Estimate(ABC):
    """A metric's value, `total / size`, for many groups and periods at once.

    The fields are arrays of one shape, or numbers. A subclass adds any sums that its test needs.
    """

    total: Any
    size: Any

    is_correlated: ClassVar[bool] = False
    """Whether two groups' estimates may err together."""

    @property
    def effective(self) -> Any:
        """The size that would say as much if everyone's group were known."""
        return self.size

    def correlation(self, other: Self) -> float:
        """The correlation of the errors of two single estimates."""
        return 0.0

    @property
    def value(self) -> Floats:
        """The metric's value. Where there is nobody to measure it is NaN: undefined, not 0."""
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
        """The estimate turned round where asked, so that a gap between two changes its sign."""
        return replace(self, total=np.where(where, -self.total, self.total))

    def standardized(self) -> Self:
        """The estimate in units of everyone's standard deviation, for a metric that `is_mean`."""
        raise NotImplementedError

    @abstractmethod
    def bounds(self, z: float | Floats = Z_95) -> tuple[Floats, Floats]:
        """The confidence interval that reaches `z` standard errors to each side."""

    @staticmethod
    @abstractmethod
    def z_score(terms: Sequence[tuple[float | Floats, Any]], bound: float) -> Floats:
        """The number of standard errors by which a weighted sum of estimates is above a bound.

        Every limit has this form. A ratio under 0.8 is `0.8 * reference - group > 0`, a floor is
        `-group > -floor`, and drift is a difference of two gaps.
        """

    @staticmethod
    def exceeds(terms: Sequence[tuple[Fraction, Any]], bound: Fraction) -> Bools:
        """Whether such a sum is above the bound at all."""
        weighted_sum = sum(float(weight) * estimate.value for weight, estimate in terms)
        return np.asarray(weighted_sum > float(bound))


class Coverage(NamedTuple):
    """How many of the people who should have something do have it."""

    have: Ints
    among: Ints
    words: str
    """What follows "20 of 100" in a reason."""


class Doubt(NamedTuple):
    """A reason not to judge some estimates, however many people they have."""

    where: Bools
    why: str


class Unstated(NamedTuple):
    """The `favourable` setting that a model lacks, and that says which way a metric is better."""

    value: str | None = None
    """The value that lacks the setting, or None if the model itself does."""
    classes: tuple[str, ...] = ()
    """The classes that it could name, if the model has any."""


@dataclass(frozen=True)
class Metric(ABC):
    """Something that a rule can measure, such as a rate or a mean.

    It says which sums it `reads`, and makes an `Estimate` of them. Its methods take those sums as
    `sums`, and the seven counts of decisions and labels as `outcomes`.
    """

    name: str
    title: str
    unit: str
    """What an estimate's size counts, in words such as "positive labels"."""
    needs_labels_on: tuple[str, ...] = ()
    """The decisions, "positive" or "negative", that must mostly have their labels."""
    lower_is_better: bool = False
    """What `best` and `adverse` go by. While `unstated`, it is only one of two readings."""
    errs_in_favour: bool = False
    """Whether its errors are favourable decisions, so that a group is better off with more."""
    says_who_is_worse_off: bool = True
    """Whether a gap in it is against one side, once it is known which way is better."""
    unstated: Unstated | None = None
    of_everyone: bool = False
    """Whether the size is that of all groups together, which makes their estimates dependent."""
    has_reference: bool = True
    """Whether it makes sense to compare one group with another."""
    has_ratio: bool = True
    """Whether it makes sense to divide one group's value by another's."""
    of: str | None = None
    """The value that it measures."""
    classes: tuple[str, ...] = ()
    """The classes that count as a positive decision or label."""
    recommendation: str | None = None
    """For a rate of overrides: what the model advised for the people of whom it is a share."""

    takes_of: ClassVar[bool] = False
    """Whether a rule must name a value with `of`."""
    is_mean: ClassVar[bool] = False
    """Whether it is the mean of some numbers, which have a standard deviation."""
    is_linear: ClassVar[bool] = True
    """Whether the value of several groups or strata together is the weighted mean of theirs."""
    is_distance: ClassVar[bool] = False
    """Whether it says how far a group has moved from the baseline, and nothing of one period."""
    is_count: ClassVar[bool] = False
    """Whether an estimate's total is a number of people, which a verdict gives as its `count`."""
    tests_per_estimate: ClassVar[int] = 1
    """More than 1 if the data choose what is tested, which gives chance more room."""

    @property
    def reads(self) -> Source:
        """The stored sums that it is made from."""
        return ALL_OUTCOMES

    @property
    def parts(self) -> list[str]:
        """What it needs of a decision besides the decision itself, named as in `Loss`."""
        parts = []
        if self.needs_labels_on:
            parts.append("label")
        if self.reads.family == "scores":
            parts.append("score")
        return parts

    def titled(self, of: str | None, classes: Sequence[str]) -> str:
        """The title under a rule with this `of` and `class`."""
        return self.title

    def for_model(self, model: Model, of: str | None, classes: Sequence[str]) -> list["Metric"]:
        """What a rule with this `of` and `class` judges in one model."""
        if model.has_direction or not self.says_who_is_worse_off:
            return [self]
        return [replace(self, unstated=Unstated(classes=model.classes))]

    def other_reading(self) -> "Metric":
        """What would be judged if people wanted the opposite of what this one takes them to."""
        return self

    def misfit(self, model: Model, of: str | None) -> str | None:
        """Why it has no sound meaning for a model, in words that follow the model's name."""
        return None

    def outcomes(self, stored: Statistics, sums: Statistics) -> Statistics:
        """The outcomes as it sees them: for a class, that class against the rest."""
        return stored

    def label_coverage(self, outcomes: Statistics, sums: Statistics) -> Iterator[Coverage]:
        """The shares that must reach `min_label_coverage`, or the group is not judged."""
        for side in self.needs_labels_on:
            have, among = outcomes.total(SIDES[side][:2]), outcomes.total(SIDES[side])
            yield Coverage(have, among, f"{side} decisions have a label")

    def completeness(self, outcomes: Statistics, sums: Statistics) -> Coverage | None:
        """How many people have what it measures, for the guard on missing values."""
        return None

    def doubts(self, sums: Statistics, estimate: Estimate, as_ratio: bool) -> Iterator[Doubt]:
        """The reasons, besides too few people or labels, not to judge some estimates."""
        return iter(())

    @abstractmethod
    def estimate(self, sums: Statistics, everyone: Statistics) -> Estimate:
        """Some groups' estimates, from their sums and those of all groups together."""

    def against_baseline(self, sums: Statistics, both: Estimate) -> tuple[Estimate, Estimate]:
        """The estimates in each span and, once for each span, in the baseline.

        The axes are row, period and column. The last period is the baseline and the last column
        is everyone. `both` is the estimate in every period.
        """
        return both[:, :-1], both[:, [-1] * (both.size.shape[1] - 1)]

    def middle_half(self, sums: Statistics) -> tuple[float, float] | None:
        """The range of the middle half of one group's scores, for a metric that `is_distance`."""
        return None
