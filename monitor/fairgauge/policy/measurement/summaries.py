"""Each group's counts and every figure of it, as `/v1/groups`, audits and reports give them."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import contains
from typing import Any, NamedTuple, NotRequired, TypedDict, cast

import numpy as np

from fairgauge.base.groups import UNKNOWN, fold
from fairgauge.config.model import Model
from fairgauge.counts.cells import Filter, GroupKey
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import ALL_OUTCOMES, Family
from fairgauge.counts.statistics import LABELLED, POSITIVE, Statistics
from fairgauge.measure.auc import AUC, is_blurred
from fairgauge.measure.estimators import Estimator
from fairgauge.measure.protocol import Estimate, Metric
from fairgauge.measure.rates import ClassRate, rates
from fairgauge.measure.values import (
    MEAN,
    MEAN_ABSOLUTE_ERROR,
    MEAN_ERROR,
    MEAN_EXPOSURE,
    scores_misfit,
)
from fairgauge.policy.measurement.figures import GroupFigures
from fairgauge.policy.measurement.measurement import Measurement

_ERRORS = MEAN_ERROR, MEAN_ABSOLUTE_ERROR


class NumberSummary(TypedDict):
    """A group's figures for one value, or for the score. None is undefined."""

    count: int
    mean: float | None
    sd: float | None
    actuals: NotRequired[int]
    mean_error: NotRequired[float | None]
    mean_absolute_error: NotRequired[float | None]
    auc: NotRequired[float | None]


class Weighting(NamedTuple):
    """What the weights of a group's rows come to."""

    weight: str
    """Their column."""
    weight_share: float
    effective_size: float


@dataclass(frozen=True)
class RateSummary:
    """A group's decisions of yes or no, or those of one class against the rest."""

    counts: Mapping[str, int]
    """As `describe_counts` names them."""
    rates: Mapping[str, float | None]
    """By the metric's name. None is undefined."""
    intervals: Mapping[str, list[float] | None]
    """The 95% interval of each rate."""


@dataclass(frozen=True)
class GroupSummary(RateSummary):
    """All that is known of one group in one period."""

    group: dict[str, str]
    values: Mapping[str, NumberSummary]
    scores: NumberSummary | None
    classes: Mapping[str, RateSummary]
    has_ranks: bool
    exposure: float | None
    estimator: Estimator | None
    """How the figures were estimated, if the group is given by probability."""
    recorded: int
    """For such a group: how many of its decisions name it for certain."""
    weighting: Weighting | None = None
    """Set if its rates and means are weighted. Its counts are of rows all the same."""

    def as_json(self, intervals: bool = False) -> dict[str, object]:
        """The published form, whose keys depend on the kind of model."""
        record: dict[str, object] = {"group": self.group, **self.counts, **self.rates}
        if intervals:
            record["intervals"] = self.intervals
        if self.estimator:
            record |= {"estimator": self.estimator, "recorded": self.recorded}
        if self.weighting:
            record |= self.weighting._asdict()
        if self.values:
            record["values"] = self.values
        if self.scores:
            record["scores"] = self.scores
        if self.has_ranks:
            record["exposure"] = self.exposure
        if self.classes:
            record["classes"] = {
                name: {**summary.counts, **summary.rates} for name, summary in self.classes.items()
            }
        return record


def summarize_groups(
    measurement: Measurement, counts: Counts, by: Sequence[str]
) -> list[GroupSummary]:
    """A summary of each group that has someone in the counts."""
    counts = measurement.split(counts, by)
    model, figures = measurement.model, measurement.figures(counts, by)
    of_decisions = _rate_summaries(figures.statistics(ALL_OUTCOMES), model, figures.estimate)
    of_values = {name: _value_summaries(figures, model, name) for name in model.values}
    has_scores = len(counts.scores) > 0 and len(counts.values) > 0
    of_scores = _score_summaries(figures, model) if has_scores else None
    of_classes = _class_summaries(figures, model) if model.classes else {}
    exposures = figures.estimate(MEAN_EXPOSURE).value if model.rank else None
    recorded = Counter[GroupKey]()
    if figures.is_estimated:
        recorded = _recorded_sizes(counts, by, model, measurement.rule.where)
    weightings = _weightings(figures)
    return [
        GroupSummary(
            **vars(of_decisions[index]),
            group=dict(zip(by, key, strict=True)),
            values={name: summaries[index] for name, summaries in of_values.items()},
            scores=None if of_scores is None else of_scores[index],
            classes={name: summaries[index] for name, summaries in of_classes.items()},
            has_ranks=exposures is not None,
            exposure=None if exposures is None else defined(exposures[index]),
            estimator=measurement.rule.estimator if figures.is_estimated else None,
            recorded=recorded[*map(fold, key)],
            weighting=weightings[index] if weightings else None,
        )
        for index, key in enumerate(figures.groups)
    ]


def _weightings(figures: GroupFigures) -> list[Weighting]:
    if figures.weight is None or figures.weights is None:
        return []
    shares = figures.weights / figures.weights.sum()
    return [
        Weighting(figures.weight, *of_group)
        for of_group in zip(shares.tolist(), figures.effective_sizes.tolist(), strict=True)
    ]


def families_summarized(model: Model, scores: bool = False) -> set[Family]:
    """The sums that `summarize_groups` reads."""
    wanted: dict[Family, object] = {
        "outcomes": True,
        "scores": scores,
        "classes": model.classes,
        "probabilities": model.probable_attribute,
        "values": scores or model.values or model.rank,
    }
    return {family for family, is_wanted in wanted.items() if is_wanted}


def describe_counts(outcomes: Statistics) -> dict[str, int]:
    """One group's outcomes under their public names."""
    named = outcomes.as_dict()
    return {
        "size": sum(named.values()),
        "selected": sum(named[name] for name in POSITIVE),
        "labelled": sum(named[name] for name in LABELLED),
        **{name: named[name] for name in LABELLED},
    }


def defined(number: float) -> float | None:
    """A float that JSON can hold, or None."""
    return float(number) if math.isfinite(number) else None


def _rate_summaries(
    outcomes: Statistics, model: Model, estimate: Callable[[Metric], Estimate]
) -> list[RateSummary]:
    groups = range(len(outcomes.values))
    values: list[dict[str, float | None]] = [{} for _ in groups]
    intervals: list[dict[str, list[float] | None]] = [{} for _ in groups]
    for metric in rates(model.favourable_side):
        rate = estimate(metric)
        by_group = np.column_stack([rate.value, *rate.bounds()]).tolist()
        for group, (value, *ends) in enumerate(by_group):
            values[group][metric.name] = defined(value)
            intervals[group][metric.name] = ends if math.isfinite(value) else None
    return [RateSummary(describe_counts(outcomes[n]), values[n], intervals[n]) for n in groups]


def _class_summaries(figures: GroupFigures, model: Model) -> dict[str, list[RateSummary]]:
    """The rates of that class against the rest, by class and group."""
    selection_rates = rates("positive")[0].for_model(model, None, ())
    return {metric.classes[0]: _of_class(figures, model, metric) for metric in selection_rates}


def _of_class(figures: GroupFigures, model: Model, selection_rate: Metric) -> list[RateSummary]:
    outcomes = selection_rate.outcomes(
        figures.statistics(ALL_OUTCOMES), figures.statistics(selection_rate.reads)
    )
    outcomes.values.clip(0, out=outcomes.values)
    everyone = outcomes.sum(axis=0, keepdims=True)

    def estimate(rate: Metric) -> Estimate:
        if figures.weight and isinstance(selection_rate, ClassRate):
            return figures.estimate(ClassRate(**vars(rate), codes=selection_rate.codes))
        return rate.estimate(outcomes, everyone)

    summaries = _rate_summaries(outcomes, model, estimate)
    is_unwanted = model.favourable_classes and selection_rate.lower_is_better
    if not is_unwanted:
        return summaries
    return [
        RateSummary(summary.counts, {**summary.rates, "favourable_rate": None}, summary.intervals)
        for summary in summaries
    ]


def _value_summaries(figures: GroupFigures, model: Model, name: str) -> list[NumberSummary]:
    metrics = (MEAN, *_ERRORS) if name in model.actual_paths else (MEAN,)
    mean, *errors = (metric.for_model(model, name, ())[0] for metric in metrics)
    return _by_group(_number_columns(figures, mean, errors))


def _score_summaries(figures: GroupFigures, model: Model) -> list[NumberSummary]:
    if scores_misfit(model):
        return _by_group(_number_columns(figures, MEAN, ()))
    columns = _number_columns(figures, MEAN, _ERRORS)
    if not (figures.is_estimated or figures.weight):
        blurred = is_blurred(figures.statistics(AUC.reads))
        columns["auc"] = np.where(blurred, np.nan, figures.estimate(AUC).value)
    return _by_group(columns)


def _number_columns(
    figures: GroupFigures, of_mean: Metric, of_errors: Sequence[Metric]
) -> dict[str, np.ndarray]:
    """The keys of a `NumberSummary`, each with every group's figure."""
    mean: Any = figures.estimate(of_mean)
    has_spread = (mean.size > 1) & (not figures.is_estimated)
    sd = np.sqrt(mean.squares / np.where(has_spread, mean.size - 1, np.nan))
    columns = {"count": mean.size, "mean": mean.value, "sd": sd}
    for metric in of_errors:
        error = figures.estimate(metric)
        columns |= {"actuals": error.size, metric.name: error.value}
    return columns


def _by_group(columns: Mapping[str, np.ndarray]) -> list[NumberSummary]:
    summaries = []
    for row in zip(*(column.tolist() for column in columns.values()), strict=True):
        numbers = (number if math.isfinite(number) else None for number in row)
        summaries.append(cast(NumberSummary, dict(zip(columns, numbers, strict=True))))
    return summaries


def _recorded_sizes(
    counts: Counts, by: Sequence[str], model: Model, where: Filter
) -> Counter[GroupKey]:
    """The decisions that name the attribute which the others only estimate, by folded group."""
    keys, outcomes = counts.by_group((*by, *where))
    wanted = [{*map(fold, values)} for values in where.values()]
    place, sizes = by.index(model.probable_attribute), Counter[GroupKey]()
    for key, size in zip(keys, outcomes.total().tolist(), strict=True):
        group, narrowed_by = [*map(fold, key[: len(by)])], map(fold, key[len(by) :])
        if key[place] != UNKNOWN and all(map(contains, wanted, narrowed_by)):
            sizes[*group] += size
    return sizes
