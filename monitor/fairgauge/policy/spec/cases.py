"""The file of a policy's tests: counts, and the verdicts that its author expects of them."""

import math
from bisect import bisect
from itertools import accumulate, pairwise
from typing import Annotated, Self

from pydantic import Field, FiniteFloat, model_validator

from fairgauge.base.limits import MAX_MAGNITUDE
from fairgauge.config.documents import KeyedError, Name, Names, Seconds, Section
from fairgauge.config.model import (
    Rank,
    Value,
    Wanted,
)
from fairgauge.counts.decisions import MISSING
from fairgauge.policy.evaluate.verdict import Status
from fairgauge.policy.spec.rules import Group

Count = Annotated[int, Field(ge=0, le=10**12)]


Amount = Annotated[FiniteFloat, Field(ge=-MAX_MAGNITUDE / 2, le=MAX_MAGNITUDE / 2)]
Spread = Annotated[Amount, Field(ge=0)]
FewerCount = Annotated[int, Field(ge=0, le=10**9)]


class ValueCounts(Section):
    """One group's figures for one value."""

    count: FewerCount
    mean: Amount
    sd: Spread = 0
    actuals: FewerCount | None = None
    """How many have their actual. By default all, if there is a `mean_error`."""
    mean_error: Amount | None = None
    error_sd: Spread = 0
    """The errors lie this far to each side of their mean."""

    def rows(self) -> list[tuple[float, float, int]]:
        """Values and actuals that have these figures, each with its number of people."""
        with_actual = self.count if self.actuals is None else self.actuals
        if self.mean_error is None:
            with_actual = 0
        values = _around(self.mean, self.sd, self.count)
        errors = _around(self.mean_error or 0, self.error_sd, with_actual)
        errors.append((math.nan, self.count - with_actual))
        # Line the people up, and cut the line wherever the value or the error changes.
        value_ends, error_ends = ([*accumulate(n for _, n in runs)] for runs in (values, errors))
        rows = []
        for first, last in pairwise(sorted({0, *value_ends, *error_ends})):
            value, _ = values[bisect(value_ends, first)]
            error, _ = errors[bisect(error_ends, first)]
            rows.append((value, value - error, last - first))
        return rows

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if (self.actuals or 0) > self.count:
            raise KeyedError("actuals", "must not be more than `count`")
        return self


def _around(mean: float, sd: float, count: int) -> list[tuple[float, int]]:
    """Numbers with this mean and sd: half above, half below, and any odd one in the middle."""
    half = count // 2
    reach = sd * math.sqrt((count - 1) / (2 * half)) if half else 0
    return [(mean - reach, half), (mean, count % 2), (mean + reach, half)]


class GroupCounts(Section):
    """One group's decisions. The names are those of /v1/groups."""

    group: Group = {}
    probabilities: dict[Name, Annotated[float, Field(ge=0, le=1)]] = {}
    """What each of these people has for the groups of the file's `probable` attribute."""
    size: Count | None = None
    """All decisions. By default, those that the other keys account for."""
    selected: Count | None = None
    """Positive decisions. By default, tp + fp."""
    tp: Count = 0
    fp: Count = 0
    tn: Count = 0
    fn: Count = 0
    scores: dict[FiniteFloat, FewerCount] = {}
    """How many decisions had each score, and no label."""
    labelled_scores: dict[FiniteFloat, tuple[FewerCount, FewerCount]] = {}
    """For each score, how many had the label 0 and how many the label 1."""
    values: dict[Name, ValueCounts] = {}
    classes: dict[Name, Count | dict[Name, Count]] = {}
    """How many were put in each class: a number, or numbers by their label."""
    ranks: dict[Annotated[int, Field(ge=1, le=10**9)], FewerCount] = {}
    """How many had each rank."""
    age: Seconds | None = None
    """How long before the window's end they were made. By default, at its start."""

    @property
    def outcomes(self) -> dict[tuple[int, int], int]:
        """The number of people for each decision and label."""
        selected = self.tp + self.fp if self.selected is None else self.selected
        least = max(selected + self.tn + self.fn, sum(self.scores.values()))
        if self.size is None and not (self.classes or self.ranks or self.labelled_scores):
            least = max([least, *(value.count for value in self.values.values())])
        negative = (least if self.size is None else self.size) - selected
        labelled = {(0, 0): self.tn, (0, 1): self.fn, (1, 0): self.fp, (1, 1): self.tp}
        unlabelled = negative - self.tn - self.fn, selected - self.tp - self.fp
        return labelled | {(0, MISSING): unlabelled[0], (1, MISSING): unlabelled[1]}

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if self.probabilities and abs(sum(self.probabilities.values()) - 1) > 1e-6:
            raise KeyedError("probabilities", "must add up to 1")
        if self.outcomes[1, MISSING] < 0:
            raise KeyedError("selected", "must be at least tp + fp")
        if self.outcomes[0, MISSING] < 0:
            raise KeyedError("size", "must be at least selected + tn + fn")
        return self


class Expectation(Section):
    """The verdict that a test expects for one group."""

    group: Group = {}
    """The group's values, with those of its segment if the rule has `each`."""
    metric: Name | None = None
    classes: Names = Field((), alias="class")
    """For a rule that judges each class in turn. By default, all of them."""
    status: Status
    reason: str | None = None
    """Words that the reason of an `unknown` must hold."""


class Case(Section):
    """One test of one rule."""

    name: Name
    rule: Name
    counts: tuple[GroupCounts, ...]
    baseline: tuple[GroupCounts, ...] = ()
    learning: tuple[GroupCounts, ...] = ()
    """For `estimate_labels`: the period to learn from."""
    expect: Annotated[tuple[Expectation, ...], Field(min_length=1)]


class PolicyTests(Section):
    """The tests of one policy, with the settings of the model that they imagine."""

    policy: Name
    """The policy file, from this file's folder."""
    favourable: Wanted | None = None
    """As in a model's settings. By default, that of the configured models."""
    bucket: Annotated[Seconds, Field(gt=0)] = 3600
    probable: Name = "race"
    """The attribute that any `probabilities` are of."""
    values: dict[Name, Value] = {}
    """This and the next three are as in a model's settings."""
    classes: Names = ()
    rank: Rank | None = None
    threshold: FiniteFloat | None = None
    tests: Annotated[tuple[Case, ...], Field(min_length=1)]
