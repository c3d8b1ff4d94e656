"""How a metric is measured in a table: counted, or estimated where groups or labels are unknown."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fairgauge.base.arrays import Floats
from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.counts.statistics import SIDES, Statistics
from fairgauge.counts.sums import sum_series
from fairgauge.measure.label_estimates import Histograms, LabelEstimate, Scores
from fairgauge.measure.mixture import LEAST_INFORMATION
from fairgauge.measure.protocol import Coverage, Doubt, Estimate, Metric
from fairgauge.measure.rates import RateMetric
from fairgauge.policy.evaluate.periods import rescoring_step
from fairgauge.policy.evaluate.table import CountTable
from fairgauge.policy.spec.rules import Rule

_ROUNDING = 1e-4


class Measured(NamedTuple):
    """Arrays are by row, period and column."""

    estimate: Estimate
    by_stratum: Estimate | None
    """With the stratum as one more axis."""
    doubts: list[Doubt]


def measure(rule: Rule, table: CountTable, metric: Metric) -> Measured:
    statistics, by_stratum, doubts = table.statistics, None, list[Doubt]()
    if table.mixture:
        why = "the probabilities say too little about who is in this group"
        doubts.append(Doubt(table.mixture.information < LEAST_INFORMATION, why))
    estimate: Estimate
    if table.scores:
        assert isinstance(metric, RateMetric)
        labels = LabelEstimate(_histograms(rule, table, table.scores), metric)
        estimate = labels.estimate()
        doubts += labels.doubts(rule.min_group_size, float(rule.min_label_coverage))
    elif table.mixture:
        estimate = table.mixture.estimate(metric, rule.estimator)
    else:
        estimate = metric.estimate(statistics, statistics[:, :, -1:])
    if table.mixture and not metric.is_mean:
        why = (
            "its estimate lies outside 0 to 1: the probabilities do not fit these people, or say "
            "too little about them"
        )
        doubts.append(Doubt(np.abs(estimate.value - 0.5) > 0.5 + _ROUNDING, why))
    if table.mixture_by_stratum:
        own = table.mixture_by_stratum.estimate(metric, rule.estimator)
        by_stratum = type(own)(*(sums.swapaxes(2, 3) for sums in vars(own).values()))
    elif table.by_stratum:
        by_stratum = metric.estimate(table.by_stratum, table.by_stratum[:, :, -1:])
    doubts += metric.doubts(statistics, estimate, rule.min_ratio is not None)
    shape = estimate.size.shape
    return Measured(
        estimate, by_stratum, [Doubt(np.broadcast_to(w, shape), why) for w, why in doubts]
    )


def label_coverage(
    rule: Rule, metric: Metric, outcomes: Statistics, own: Statistics
) -> Iterator[Coverage]:
    """An estimate needs no labels of its own window."""
    return iter(()) if rule.estimate_labels else metric.label_coverage(outcomes, own)


def _histograms(rule: Rule, table: CountTable, scores: CountTable) -> Histograms:
    decisions = np.stack([scores.outcomes.total(own) for own in SIDES.values()], -1).astype(float)
    shape, periods = decisions.shape[:3], table.people.shape[1]
    if (mixture := scores.mixture) is None:
        own, blocks = Scores.of(scores.statistics), np.arange(np.prod(shape)).reshape(shape)
        return Histograms(
            own, own, decisions, periods, np.ones((*shape, 1)), blocks, np.ones(shape)
        )
    return Histograms(
        Scores.of(mixture.statistics(rule.estimator)),
        Scores.of(mixture.statistics("weighted")),
        decisions,
        periods,
        mixture.unit_noise(rule.estimator),
        mixture.sums.blocks,
        mixture.information,
        is_mixed=True,
    )


def times_judged(counts: Counts, model: Model, table: CountTable) -> Floats | None:
    """By row and period: how often a model with `rescored_every` has judged each person."""
    if model.rescored_every is None:
        return None
    step, starts, ends = rescoring_step(model), table.periods.starts, table.periods.ends
    buckets = np.unique(counts.buckets[counts.statistics.total() > 0])
    # A round is a step with decisions in it. It counts for a period that holds any of them.
    opens = np.column_stack([buckets, np.diff(buckets // step, prepend=-(2**62)) != 0])
    first: Any = np.append(opens[:, 1], 1)[buckets.searchsorted(starts)]
    rounds = sum_series(opens, starts, ends) + 1 - first
    times = np.maximum(np.minimum(rounds * step, ends - starts) / model.rescored_every, 1)
    return np.asarray(times.repeat(len(table.segments), axis=0))
