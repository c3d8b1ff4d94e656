"""How a grouping's groups fared in some real windows, spread over the recent traffic."""

from collections.abc import Sequence

import numpy as np

from fairgauge.base.arrays import Bools, Floats
from fairgauge.counts.cells import GroupKey
from fairgauge.counts.counts import Counts
from fairgauge.policy.evaluate import reasons
from fairgauge.policy.evaluate.comparison import Comparison
from fairgauge.policy.evaluate.judgement import Judgement
from fairgauge.policy.evaluate.sizing.traffic import Traffic
from fairgauge.policy.measurement.dependence import Dependence
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.periods import periods
from fairgauge.policy.measurement.refusals import MAX_TABLE_COUNTS
from fairgauge.policy.spec.rules import FixedPeriod, Rule

_WINDOWS = 12
_MOST_MISSED = 0.25


def have_verdicts(comparisons: Sequence[Comparison]) -> Bools:
    """Whether the counts allow a verdict, by metric, row and column."""
    return np.array([Judgement(comparison, None).judged for comparison in comparisons])


def _times(rule: Rule, traffic: Traffic) -> Floats:
    """Times at which the whole window lies in the traffic. The last window ends with it."""
    (start, last), bucket = traffic.period, traffic.model.bucket
    if isinstance(rule.baseline, FixedPeriod):
        start = max(start, int(-(-rule.baseline.end // bucket)) * bucket)
    first = start + rule.rolling_baseline + rule.window
    if first > last:
        return np.zeros(0)
    return np.unique(np.linspace(first, last, _WINDOWS) // bucket * bucket) + rule.delay


class PastWindows:
    """The verdicts that the counts allowed. Arrays are by metric, segment and column."""

    def __init__(
        self,
        measurement: Measurement,
        counts: Counts,
        traffic: Traffic,
        by: GroupKey,
        shape: tuple[int, ...],
        labels_in_time: float,
    ) -> None:
        """`labels_in_time` is the share of an earlier window's labels that it had when judged."""
        self._measurement, self._counts, self._by = measurement, counts, by
        times = _times(measurement.rule, traffic)
        discounts = np.where(times < times.max(initial=0), 1 / labels_in_time, 1)
        self.count = len(times)
        """How many windows were judged. The traffic may be too short for any."""
        self.judged, self._missed = np.zeros((2, *shape), np.int64)
        self.judged_last: Bools = np.zeros(shape, bool)
        self._comparisons: list[Comparison] = []
        at_once = max(1, MAX_TABLE_COUNTS // measurement.table_size(counts, by))
        for first in range(0, len(times), at_once):
            self._judge(times[first : first + at_once], discounts[first : first + at_once])

    def _judge(self, times: Floats, discounts: Floats) -> None:
        measurement, counts = self._measurement, self._counts
        edges = periods(measurement.rule, measurement.model, times)
        table = measurement.tabulate(counts, self._by, edges)
        repeats = measurement.dependence(counts, table, measurement.metrics[0]).repeats.copy()
        repeats[:, 0] *= discounts.repeat(len(table.segments))
        self._comparisons = [
            Comparison(measurement, table, metric, Dependence(repeats, None))
            for metric in measurement.metrics
        ]
        verdicts = have_verdicts(self._comparisons)
        for metric, comparison in enumerate(self._comparisons):
            judged = table.by_time(verdicts[metric])
            # A time when nothing is sound, as before the first labels, says nothing of sizes.
            is_sound = table.by_time(comparison.usable[:, 0, -1]).any(axis=1)
            missed = table.by_time(comparison.present) & ~judged
            self._missed[metric] += missed[is_sound].sum(axis=0)
            self.judged[metric] += judged.sum(axis=0)
            self.judged_last[metric] = judged[-1]

    @property
    def often_missed(self) -> Bools:
        """Whether a group had no verdict in many of the windows that held any of its decisions."""
        return np.asarray(self._missed > _MOST_MISSED * (self._missed + self.judged))

    def last_reason(self, metric: int, segment: int, column: int) -> str:
        """Why a group had no verdict in the last window."""
        comparison = self._comparisons[metric]
        row = comparison.table.row(len(comparison.table.periods.starts) - 1, segment)
        return reasons.of_group(comparison, row, column, judged=False)[0]
