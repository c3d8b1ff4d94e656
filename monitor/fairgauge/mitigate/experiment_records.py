"""An experiment as it is written to results.json, and its trials as they are to trial.json.

An `interval` is the two ends of a 95% range. None is a figure that could not be measured.
"""

from collections.abc import Mapping
from typing import Literal, NotRequired, TypedDict, cast, final

from fairgauge.config.model import Favourable
from fairgauge.policy.evaluate.records import VerdictRecord
from fairgauge.policy.evaluate.verdict import Status

JudgedPart = Literal["validation", "test"]
"""The rows on which a model is measured. Only the validation rows may guide a choice."""


class WidestGap(TypedDict):
    """The gap in one metric from the lowest group to the highest, among those that are judged."""

    by: list[str]
    metric: str
    difference: float | None
    interval: list[float] | None
    lowest: dict[str, str] | None
    highest: dict[str, str] | None
    not_judged: list[dict[str, str]]


class TrialFigures(TypedDict):
    """A model's rates on one part of the rows, and its gaps by the attribute being corrected."""

    accuracy: float
    selection_rate: float
    tpr: float
    fpr: float
    precision: float | None
    npv: float | None
    selection_rate_difference: float | None
    tpr_difference: float | None
    fpr_difference: float | None
    precision_difference: float | None
    npv_difference: float | None
    equalized_odds_difference: float | None
    intervals: dict[str, list[float] | None]
    """By the keys above."""
    gaps: list[WidestGap]
    """The gaps by every grouping that is judged."""
    status: Status | None
    """The worst under the policy. None without one."""
    excess: float | None
    """How far the model is past the policy's limits, added up over the findings."""


def gap_in(figures: TrialFigures, metric: str) -> float | None:
    """The widest gap in a metric, by the attribute being corrected."""
    return cast(Mapping[str, float | None], figures)[f"{metric}_difference"]


def gap_interval(figures: TrialFigures, metric: str) -> list[float] | None:
    return figures["intervals"][f"{metric}_difference"]


class TrialSetup(TypedDict):
    """What was tried, whether it worked or not."""

    id: str
    method: str
    stage: str
    needs_attribute: bool
    warning: str | None
    parameters: dict[str, object]
    distributions: NotRequired[dict[str, str]]
    """Optuna's range of each parameter. Only trial.json has them, for a run that resumes."""
    messages: list[str]


@final
class FinishedTrial(TrialSetup):
    """A trial that gave a model."""

    validation: TrialFigures
    test: TrialFigures


@final
class FailedTrial(TrialSetup):
    """A trial whose method raised an error."""

    error: str


TrialRecord = FinishedTrial | FailedTrial


class GapChange(TypedDict):
    """One gap on the test rows, under the plain model and under the chosen one."""

    by: list[str]
    metric: str
    before: float | None
    before_interval: list[float] | None
    after: float | None
    after_interval: list[float] | None
    wider: bool
    ranges_overlap: bool


class Cost(TypedDict):
    """What the chosen model gives up against the most accurate plain one, on the test rows."""

    accuracy: float
    interval: list[float]
    gaps: list[GapChange]


Objection = Literal["gap_not_smaller", "less_accurate", "levels_down", "another_group_worse_off"]
"""Why a model is no alternative to the champion."""
OnTest = Literal["confirmed", "unconfirmed", "not_upheld"]
"""What the test rows make of an alternative that the validation rows listed."""


class GroupChange(TypedDict):
    """A group's rate of favourable decisions, under the champion and under an alternative."""

    group: dict[str, str]
    metric: str
    """It says among whom: everyone for `selection_rate`, and one label for `tpr` or `fpr`."""
    before: float
    after: float
    interval: list[float]
    """Of the change."""


class Setback(TypedDict):
    """What a group loses under an alternative: ground `to` another group, or else its own rate."""

    group: dict[str, str]
    to: dict[str, str] | None
    metric: str
    loss: float
    interval: list[float]


class Alternative(TypedDict):
    """A trial that the validation rows list, beside the champion on the test rows."""

    id: str
    on_test: OnTest
    objection: Objection | None
    """Why it is not upheld."""
    accuracy_change: float
    accuracy_change_interval: list[float]
    groups: list[GroupChange]
    setbacks: list[Setback]


class ChampionRecord(TypedDict):
    """The model in use, measured on the trials' own rows, and the alternatives to it."""

    column: str
    tolerance: float
    validation: TrialFigures
    test: TrialFigures
    behind: dict[str, str] | None
    """The group that it puts furthest behind. None if it has no gap that can be measured."""
    alternatives: list[Alternative]
    set_aside: dict[str, Objection]
    """Each other trial, by its id."""
    not_compared: list[dict[str, str]]


class JudgingPolicy(TypedDict):
    """A policy that the trials were judged by."""

    policy: str
    version: str


class Conclusion(TypedDict):
    """Which trials an experiment picked out, each by its id, and all that it ran."""

    baseline: str | None
    chosen: str | None
    chosen_without_attribute: str | None
    nearest: str | None
    cost: Cost | None
    accuracy_of_guessing: float
    verdicts: dict[JudgedPart, list[VerdictRecord]]
    """The findings of the chosen trial, or else of the nearest."""
    frontier: list[str]
    trials: list[FinishedTrial]
    failures: list[FailedTrial]
    champion: NotRequired[ChampionRecord]


class ExperimentRecord(Conclusion):
    """A whole experiment. `Experiment` fills in its `summary` and `warnings`."""

    source: str
    label: str
    attribute: list[str]
    goal: str
    size: str
    seed: int
    favourable: Favourable | None
    policies: list[JudgingPolicy]
    rows: dict[str, int]
    features: list[str]
    notes: list[str]
    audit_command: str | None
    summary: list[str]
    warnings: list[str]
