"""The evaluator's comparison in a window of any length, foreseen from the recent traffic."""

from dataclasses import replace
from math import sqrt

import numpy as np

from fairgauge.base.arrays import Bools, over
from fairgauge.counts.cells import GroupKey
from fairgauge.counts.counts import Counts
from fairgauge.policy.evaluate.comparison import Comparison
from fairgauge.policy.evaluate.sizing.arrived_labels import ArrivedLabels
from fairgauge.policy.evaluate.sizing.past_windows import PastWindows, have_verdicts
from fairgauge.policy.evaluate.sizing.traffic import Traffic
from fairgauge.policy.measurement.dependence import Dependence
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.periods import Periods, periods
from fairgauge.policy.spec.rules import FixedPeriod, Rule

_NEXT_TO_NOTHING = 1e-9
_BORROWED_DECISIONS = 30
"""A small group's share of labels is taken with this many decisions at everyone's share."""


class Forecast:
    """One grouping, with all the traffic as its window. A row is a segment.

    The evaluator counts a person who was judged n times as 1/n at each. A window that holds 1/n
    of the traffic is foreseen by the same means, so whatever the evaluator holds against
    `min_group_size` shrinks or grows with it.
    """

    def __init__(
        self,
        measurement: Measurement,
        counts: Counts,
        traffic: Traffic,
        labels: ArrivedLabels,
        by: GroupKey,
    ) -> None:
        self.rule, self.traffic = measurement.rule, traffic
        self._measurement, self._counts, self._labels = measurement, counts, labels
        baseline = self.rule.baseline
        self.has_real_baseline = (
            isinstance(baseline, FixedPeriod) and baseline.end <= traffic.period[1]
        )
        """Whether a fixed baseline is over, so that its counts need no forecast."""
        self.table = table = measurement.tabulate(counts, by, self._periods())
        self._repeats = measurement.dependence(counts, table, measurement.metrics[0]).repeats
        self.present: Bools = table.known & table.known_rows[:, None] & (table.people[:, 0] > 0)

    def _periods(self) -> Periods:
        """All the traffic as the window, and again as any baseline that is not a real one."""
        edges = self.traffic.latest(self.traffic.length, self.rule.delay)
        if not self.rule.is_drift:
            return edges
        baseline = edges
        if self.has_real_baseline:
            baseline = periods(self.rule, self.traffic.model, np.zeros(1))
        starts = np.column_stack([edges.starts, baseline.starts[:, -1]])
        return replace(edges, starts=starts, ends=np.hstack([edges.ends, baseline.ends[:, -1:]]))

    def compare(self, rule: Rule, z: float) -> list[Comparison]:
        """Each metric's comparison, under the rule with any window and rolling baseline.

        A group must clear the least size by `z` standard errors in a quiet window. With a negative
        `z` it may fall so far short, in the busiest.
        """
        share = self.traffic.busiest_share if z < 0 else self.traffic.quiet_share
        in_window = share(rule.window) * self._labels.relative_share(rule.window)
        discounts = [self._discount(in_window, z)]
        if self.has_real_baseline:
            discounts.append(1)
        elif rule.is_drift:
            discounts.append(self._discount(share(_baseline_length(rule)), z))
        measurement, dependence = self._measurement, Dependence(self._repeats * discounts, None)
        return [
            Comparison(measurement, self.table, metric, dependence)
            for metric in measurement.metrics
        ]

    def _discount(self, share: float, z: float) -> float:
        """How many of the traffic's decisions count as one, in a window with a share of them.

        A count's square root has a standard error of a half, in the traffic and in the window.
        """
        least = max(1, self.rule.min_group_size)
        needed = max(sqrt(least) + z / 2 * sqrt(1 + share), 0) ** 2
        return max(needed / least / max(share, _NEXT_TO_NOTHING), _NEXT_TO_NOTHING)

    def can_count_on_verdicts(self, comparisons: list[Comparison], rule: Rule, z: float) -> Bools:
        """Who is judged in the answer of `compare`, and by `z` also has enough of its labels."""
        labelled = [self._stays_labelled(comparison, rule, z) for comparison in comparisons]
        return np.asarray(have_verdicts(comparisons) & labelled)

    def _stays_labelled(self, comparison: Comparison, rule: Rule, z: float) -> Bools:
        """Where some labels never come, chance can leave a small group with too few in a window."""
        stays, share = np.ones_like(self.present), self.traffic.usual_share(rule.window)
        sums = comparison.outcomes[:, 0], self.table.statistics[:, 0]
        for have, among, _ in self._measurement.labels.coverage(comparison.metric, *sums):
            borrowed = _BORROWED_DECISIONS * over(have[:, -1:], among[:, -1:])
            labelled = (have + borrowed) / (among + _BORROWED_DECISIONS)
            labelled = np.minimum(labelled * self._labels.relative_share(rule.window), 1)
            error = np.sqrt(over(labelled * (1 - labelled), among * share))
            least = float(rule.min_label_coverage)
            stays &= (among == 0) | (np.maximum(labelled - z * error, 0) >= least)
        return stays

    def usual_sizes(
        self, comparison: Comparison, row: int, column: int, in_baseline: bool
    ) -> tuple[float, float]:
        """A group's size in an average window or baseline, and the size that it counts for."""
        rule, period = self.rule, -1 if in_baseline else 0
        if not in_baseline:
            share = self.traffic.usual_share(rule.window) * self._labels.relative_share(rule.window)
        elif self.has_real_baseline:
            share = 1
        else:
            share = self.traffic.usual_share(_baseline_length(rule))
        share /= self._repeats.item(row, period)
        effective = (
            comparison.effective_sizes[row, period, column] * comparison.repeats[row, period]
        )
        return comparison.sizes.item(row, period, column) * share, float(effective) * share

    def past(self, rule: Rule) -> PastWindows:
        """The real windows of the rule with any window and rolling baseline."""
        measurement = self._measurement.changed(window=rule.window, baseline=rule.baseline)
        shape = len(measurement.metrics), *self.present.shape
        in_time = min(max(self._labels.relative_share(rule.window), _NEXT_TO_NOTHING), 1)
        return PastWindows(measurement, self._counts, self.traffic, self.table.by, shape, in_time)


def _baseline_length(rule: Rule) -> int:
    if isinstance(rule.baseline, FixedPeriod):
        return int(rule.baseline.end - rule.baseline.start)
    return rule.rolling_baseline
