"""The kind of group whose rows each have a weight, and the rules that weights do not serve."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairgauge.base.arrays import Floats
from fairgauge.config.model import Model
from fairgauge.counts.cells import GroupKey
from fairgauge.counts.families import Source
from fairgauge.counts.probable_groups import Summed
from fairgauge.counts.statistics import Statistics
from fairgauge.counts.value_sums import SUMS
from fairgauge.counts.weights import MOMENTS, WeightedCounts, of_weights
from fairgauge.measure.estimators import Estimator
from fairgauge.measure.metrics import METRICS
from fairgauge.measure.protocol import Estimate, Metric
from fairgauge.measure.rates import RateMetric
from fairgauge.measure.weighted import Moments, weighted_mean, weighted_rate
from fairgauge.policy.measurement.groups import RecordedGroups, RecordedSums
from fairgauge.policy.measurement.refusals import Refusal
from fairgauge.policy.spec.rules import Rule


@dataclass(frozen=True)
class WeightedSums(RecordedSums):
    """The counts of rows, and beside them the sums of their weights, which make the figures."""

    moments: Floats
    """After the column, by outcome, class or series, and then by the names in MOMENTS."""
    origin: float
    """What was taken off the numbers of the last series."""

    def _as_counted(self, moment: str) -> Statistics:
        """Sums of weights where the counts have their numbers of rows, and 0 elsewhere."""
        sums: Any = np.zeros(self.counted.values.shape)
        is_of_values = len(self.counted.names) > self.moments.shape[-2]
        sums[..., :: len(SUMS) if is_of_values else 1] = self.moments[..., MOMENTS.index(moment)]
        return Statistics(self.counted.names, sums)

    @property
    def weights(self) -> Statistics:
        return self._as_counted("w")

    def estimate(self, metric: Metric, estimator: Estimator) -> Estimate:
        rows = super().estimate(metric, estimator).size
        if isinstance(metric, RateMetric):
            sums = map(self._as_counted, ("w", "ww"))
            return weighted_rate(rows, *(metric.estimate(s, s[..., -1:, :]) for s in sums))
        moments = np.moveaxis(self.moments[..., -1, :], -1, 0)
        return weighted_mean(rows, Moments(*moments[:3]), Moments(*moments[3:]), self.origin)

    def without_last_period(self) -> "WeightedSums":
        return WeightedSums(self.counted[:, :-1], self.moments[:, :-1], self.origin)


class WeightedGroups(RecordedGroups):
    """Recorded groups in a sample whose rows stand for unequal numbers of people."""

    def __init__(self, counts: WeightedCounts, rule: Rule, model: Model, by: GroupKey) -> None:
        super().__init__(counts, rule, model, by)
        self.weight, self._origins = counts.weight, counts.origins

    def sums(self, source: Source, totals: Summed, by_stratum: bool = False) -> WeightedSums:
        assert source.family != "scores", "`weight_refusals` keeps such rules away"
        moments: Any = totals(of_weights(source), self._group_of_cell, len(self.keys) + 1).values
        moments[..., -1, :] = moments.sum(axis=-2)
        keys = moments.shape[-1] // len(MOMENTS)
        return WeightedSums(
            super().sums(source, totals).counted,
            moments.reshape(*moments.shape[:-1], keys, len(MOMENTS)),
            self._origins.get(source.keys[-1], 0) if source.family == "values" else 0,
        )

    def counts_needed(self, statistics: int) -> int:
        return statistics * (1 + len(MOMENTS))


def weight_refusals(rule: Rule) -> Iterator[Refusal]:
    """Why a rule cannot be measured on weighted rows."""
    if not METRICS["positive"][rule.metrics[0]].is_linear:
        yield Refusal("metric", f"{rule.metric} is no rate or mean, and has no test under weights")
