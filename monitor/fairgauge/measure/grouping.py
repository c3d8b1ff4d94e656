"""Groups with their counts and rates, as the API and the reports give them."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from fairgauge.base.groups import UNKNOWN, fold, is_known
from fairgauge.config.model import SCORE, Model
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import ALL_OUTCOMES, Family, Source
from fairgauge.counts.probable_groups import ProbableGrouping
from fairgauge.counts.statistics import LABELLED, POSITIVE, Statistics
from fairgauge.measure.auc import AUC, is_blurred
from fairgauge.measure.mixture import Estimator, Mixture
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


class _Grouped:
    """The groups that have someone in them, over all time."""

    def __init__(self, counts: Counts, by: Sequence[str], model: Model, estimator: Estimator):
        self._counts, self._by, self._estimator = counts, by, estimator
        self.is_estimated = model.probable_attribute in by
        if not self.is_estimated:
            self.groups = counts.by_group(by)[0]
            return
        grouping = ProbableGrouping(counts, model, by, {})
        self._mix = cache(lambda source: Mixture(grouping.sums(source, counts.ever_by_slot)))
        self._present = np.flatnonzero(self._mix(ALL_OUTCOMES).expected.total()[:-1])
        self.groups = [grouping.groups[n] for n in self._present]

    def statistics(self, source: Source) -> Statistics:
        if not self.is_estimated:
            return self._counts.by_group(self._by, source)[1]
        own = self._mix(source).statistics(self._estimator)[self._present]
        return Statistics(own.names, np.rint(own.values).astype(np.int64))

    def estimate(self, metric: Metric) -> Any:
        if self.is_estimated:
            return self._mix(metric.reads).estimate(metric, self._estimator)[self._present]
        own = self.statistics(metric.reads)
        return metric.estimate(own, own.sum(axis=0, keepdims=True))


def describe_groups(
    counts: Counts,
    by: Sequence[str],
    model: Model,
    intervals: bool = False,
    estimator: Estimator = "linear",
) -> list[dict[str, Any]]:
    """Each group's counts and every figure, which is None where it is undefined."""
    grouped = _Grouped(counts, by, model, estimator)
    outcomes, metrics = grouped.statistics(ALL_OUTCOMES), rates(model.favourable_side)
    figures = _describe_rates(outcomes, metrics, grouped.estimate if grouped.is_estimated else None)
    described = []
    for values, own in zip(grouped.groups, figures, strict=True):
        described.append({"group": dict(zip(by, values, strict=True)), **own})
    if grouped.is_estimated:
        keys, sums = counts.by_group(by)
        recorded = Counter[tuple[str, ...]]()
        for key, size in zip(keys, sums.total().tolist(), strict=True):
            if key[by.index(model.probable_attribute)] != UNKNOWN:
                recorded[*map(fold, key)] += size
        for values, group in zip(grouped.groups, described, strict=True):
            group |= {"estimator": estimator, "recorded": recorded[*map(fold, values)]}
    for key, column in _other_figures(grouped, counts, model):
        for group, own in zip(described, column, strict=True):
            (group.setdefault(key[0], {}) if key[1:] else group)[key[-1]] = own
    return described if intervals else [*map(_without_intervals, described)]


def _without_intervals(group: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in group.items() if key != "intervals"}


def _describe_rates(
    sums: Statistics, metrics: Sequence[Metric], estimate: Callable[[Metric], Any] | None = None
) -> list[dict[str, Any]]:
    described: list[dict[str, Any]] = [describe_counts(sums[n]) for n in range(len(sums.values))]
    ranges: list[dict[str, list[float] | None]] = [{} for _ in described]
    everyone = sums.sum(axis=0, keepdims=True)
    for metric in metrics:
        rate = estimate(metric) if estimate else metric.estimate(sums, everyone)
        figures = np.column_stack([rate.value, *rate.bounds()])
        for row, (value, *ends) in enumerate(figures.tolist()):
            described[row][metric.name] = defined(value)
            ranges[row][metric.name] = None if defined(value) is None else ends
    return [group | {"intervals": own} for group, own in zip(described, ranges, strict=True)]


def _other_figures(
    grouped: _Grouped, counts: Counts, model: Model
) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    """What only some models have: the path of its key, and its figures by group."""

    def estimate(metric: Metric, of: str | None = None, model: Model = model) -> Any:
        return grouped.estimate(*metric.for_model(model, of, ()))

    def numbers(of: str, model: Model, has_actual: bool) -> dict[str, Any]:
        mean = estimate(MEAN, of, model)
        has_spread = (mean.size > 1) & (not grouped.is_estimated)
        sd = np.sqrt(mean.squares / np.where(has_spread, mean.size - 1, np.nan))
        figures = {"count": mean.size, "mean": mean.value, "sd": sd}
        for metric in (MEAN_ERROR, MEAN_ABSOLUTE_ERROR) if has_actual else ():
            error = estimate(metric, of, model)
            figures |= {"actuals": error.size, metric.name: error.value}
        return figures

    for name in model.values:
        yield ("values", name), _by_group(numbers(name, model, name in model.actual_paths))
    if len(counts.scores) and len(counts.values):
        figures = numbers(SCORE, Model(), not scores_misfit(model))
        if not (scores_misfit(model) or grouped.is_estimated):
            blurred = is_blurred(grouped.statistics(AUC.reads))
            figures["auc"] = np.where(blurred, np.nan, estimate(AUC).value)
        yield ("scores",), _by_group(figures)
    if model.rank:
        yield ("exposure",), [*map(defined, estimate(MEAN_EXPOSURE).value)]
    for metric in rates("positive")[0].for_model(model, None, ()) if model.classes else ():
        outcomes = metric.outcomes(*map(grouped.statistics, (ALL_OUTCOMES, metric.reads)))
        outcomes.values.clip(0, out=outcomes.values)
        own = _describe_rates(outcomes, rates(model.favourable_side))
        if model.favourable_classes and metric.lower_is_better:  # People do not want this class.
            own = [figures | {"favourable_rate": None} for figures in own]
        yield ("classes", *metric.classes), [*map(_without_intervals, own)]


def _by_group(figures: Mapping[str, Any]) -> list[dict[str, float | None]]:
    rows = zip(*(column.tolist() for column in figures.values()), strict=True)
    return [
        {name: n if math.isfinite(n) else None for name, n in zip(figures, row, strict=True)}
        for row in rows
    ]


def largest_groups(
    counts: Counts, by: Sequence[str], model: Model, least: int = 1
) -> list[dict[str, str]]:
    """The named groups that have the most decisions, if that is at least `least`."""
    grouped = _Grouped(counts, by, model, "weighted")
    people = grouped.statistics(ALL_OUTCOMES).total()
    sizes = {group: n for group, n in zip(grouped.groups, people, strict=True) if is_known(group)}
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
        "probabilities": model.probable_attribute,
        "values": scores or model.values or model.rank,
    }
    return {family for family, is_wanted in wanted.items() if is_wanted}
