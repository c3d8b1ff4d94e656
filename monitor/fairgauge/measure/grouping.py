"""Groups with their counts and rates, as the API and the reports give them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fairgauge.base.groups import is_known
from fairgauge.config.model import SCORE, Model
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import Family
from fairgauge.counts.statistics import LABELLED, POSITIVE, Statistics
from fairgauge.measure.auc import AUC, is_blurred
from fairgauge.measure.protocol import Metric
from fairgauge.measure.rates import rates
from fairgauge.measure.values import (
    MEAN,
    MEAN_ABSOLUTE_ERROR,
    MEAN_ERROR,
    MEAN_EXPOSURE,
    scores_misfit,
)


def describe_counts(outcomes: Statistics) -> dict[str, int]:
    """One group's outcomes under their public names."""
    named = outcomes.as_dict()
    return {
        "size": sum(named.values()),
        "selected": sum(named[name] for name in POSITIVE),
        "labelled": sum(named[name] for name in LABELLED),
        **{name: named[name] for name in LABELLED},
    }


def describe_groups(
    counts: Counts, by: Sequence[str], model: Model, intervals: bool = False
) -> list[dict[str, Any]]:
    """Each group's counts and every figure, which is None where it is undefined."""
    groups, sums = counts.by_group(by)
    described = [
        {"group": dict(zip(by, group, strict=True)), **own}
        for group, own in zip(groups, _describe_rates(sums, model, intervals), strict=True)
    ]
    for key, figures in _other_figures(counts, by, model):
        for group, own in zip(described, figures, strict=True):
            (group.setdefault(key[0], {}) if key[1:] else group)[key[-1]] = own
    return described


def _describe_rates(sums: Statistics, model: Model, intervals: bool) -> list[dict[str, Any]]:
    described: list[dict[str, Any]] = [describe_counts(sums[n]) for n in range(len(sums.values))]
    ranges: list[dict[str, list[float] | None]] = [{} for _ in described]
    for metric in rates(model.favourable):
        rate = metric.estimate(sums, sums.sum(axis=0, keepdims=True))
        for row, (value, *ends) in enumerate(
            np.column_stack([rate.value, *rate.bounds()]).tolist()
        ):
            described[row][metric.name] = defined(value)
            ranges[row][metric.name] = None if defined(value) is None else ends
    if intervals:
        return [group | {"intervals": own} for group, own in zip(described, ranges, strict=True)]
    return described


def _other_figures(
    counts: Counts, by: Sequence[str], model: Model
) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    """What only some models have: the path of its key, and its figures by group."""

    def estimate(metric: Metric, of: str | None = None, model: Model = model) -> Any:
        (metric,) = metric.for_model(model, of, ())
        sums = counts.by_group(by, metric.reads)[1]
        return metric.estimate(sums, sums)

    def numbers(of: str, model: Model, has_actual: bool) -> dict[str, Any]:
        mean = estimate(MEAN, of, model)
        sd = np.sqrt(mean.squares / np.where(mean.size > 1, mean.size - 1, np.nan))
        figures = {"count": mean.size, "mean": mean.value, "sd": sd}
        for metric in (MEAN_ERROR, MEAN_ABSOLUTE_ERROR) if has_actual else ():
            error = estimate(metric, of, model)
            figures |= {"actuals": error.size, metric.name: error.value}
        return figures

    for name in model.values:
        yield ("values", name), _by_group(numbers(name, model, name in model.actual_paths))
    if len(counts.scores) and len(counts.values):
        figures = numbers(SCORE, Model(), not scores_misfit(model))
        if not scores_misfit(model):
            blurred = is_blurred(counts.by_group(by, AUC.reads)[1])
            figures["auc"] = np.where(blurred, np.nan, estimate(AUC).value)
        yield ("scores",), _by_group(figures)
    if model.rank:
        yield ("exposure",), [*map(defined, estimate(MEAN_EXPOSURE).value)]
    for metric in rates("positive")[0].for_model(model, None, ()) if model.classes else ():
        outcomes = metric.outcomes(counts.by_group(by)[1], counts.by_group(by, metric.reads)[1])
        yield ("classes", *metric.classes), _describe_rates(outcomes, model, False)


def _by_group(figures: Mapping[str, Any]) -> list[dict[str, float | None]]:
    rows = zip(*(column.tolist() for column in figures.values()), strict=True)
    return [
        {name: n if math.isfinite(n) else None for name, n in zip(figures, row, strict=True)}
        for row in rows
    ]


def largest_groups(counts: Counts, by: Sequence[str], least: int = 1) -> list[dict[str, str]]:
    """The named groups that have the most decisions, if that is at least `least`."""
    groups, sums = counts.by_group(by)
    sizes = {group: n for group, n in zip(groups, sums.total(), strict=True) if is_known(group)}
    most = max([least, *sizes.values()])
    return [dict(zip(by, group, strict=True)) for group, n in sizes.items() if n == most]


def defined(number: float) -> float | None:
    """A float that JSON can hold, or None."""
    return float(number) if math.isfinite(number) else None


def families_described(model: Model, scores: bool = False) -> set[Family]:
    """What `describe_groups` reads."""
    wanted: dict[Family, object] = {
        "outcomes": True,
        "scores": scores,
        "classes": model.classes,
        "values": scores or model.values or model.rank,
    }
    return {family for family, is_wanted in wanted.items() if is_wanted}
