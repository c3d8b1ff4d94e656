"""The kinds of baseline: what a rule holds today's figures against, besides its limits."""

from typing import ClassVar

from fairgauge.config.model import Model
from fairgauge.counts.cells import GroupKey
from fairgauge.counts.counts import Counts
from fairgauge.counts.statistics import Statistics
from fairgauge.measure.protocol import Estimate, Metric
from fairgauge.policy.measurement.periods import Periods
from fairgauge.policy.measurement.rollouts import Rollouts
from fairgauge.policy.spec.rules import Rule


class Baseline:
    """No baseline: the window's figures are held against the limits themselves."""

    periods: ClassVar[tuple[int, ...]] = (0,)
    """The indexes of the table's periods that every verdict needs: the window, and any baseline."""

    def now_and_before(
        self, metric: Metric, statistics: Statistics, estimate: Estimate
    ) -> tuple[Estimate, Estimate | None]:
        """Split every period's estimate into each span's and, for each span, the baseline's."""
        return estimate, None

    def rollouts(
        self, counts: Counts, rule: Rule, model: Model, periods: Periods, segments: list[GroupKey]
    ) -> Rollouts | None:
        """Whose sums are each row's baseline. None where a row's sums are all its own."""
        return None


class _LastPeriod(Baseline):
    """A baseline whose sums a table holds as its last period."""

    periods = (0, -1)

    def now_and_before(
        self, metric: Metric, statistics: Statistics, estimate: Estimate
    ) -> tuple[Estimate, Estimate]:
        return metric.against_baseline(statistics, estimate)


class EarlierPeriod(_LastPeriod):
    """The baseline of drift: the same people's earlier decisions."""


class PreviousVersion(_LastPeriod):
    """The baseline of a canary: the same window, under the version that a row's is replacing."""

    def rollouts(
        self, counts: Counts, rule: Rule, model: Model, periods: Periods, segments: list[GroupKey]
    ) -> Rollouts:
        return Rollouts.of(counts, rule, model, periods, segments)


def baseline_of(rule: Rule) -> Baseline:
    if rule.compares_versions:
        return PreviousVersion()
    return EarlierPeriod() if rule.is_drift else Baseline()
