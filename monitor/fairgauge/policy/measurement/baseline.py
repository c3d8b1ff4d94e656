"""The kinds of baseline: what a rule holds today's figures against, besides its limits."""

from typing import ClassVar

from fairgauge.counts.statistics import Statistics
from fairgauge.measure.protocol import Estimate, Metric


class Baseline:
    """No baseline: the window's figures are held against the limits themselves."""

    periods: ClassVar[tuple[int, ...]] = (0,)
    """The indexes of the table's periods that every verdict needs: the window, and any baseline."""

    def now_and_before(
        self, metric: Metric, statistics: Statistics, estimate: Estimate
    ) -> tuple[Estimate, Estimate | None]:
        """Split every period's estimate into each span's and, for each span, the baseline's."""
        return estimate, None


class EarlierPeriod(Baseline):
    """The baseline of drift, which is the table's last period."""

    periods = (0, -1)

    def now_and_before(
        self, metric: Metric, statistics: Statistics, estimate: Estimate
    ) -> tuple[Estimate, Estimate]:
        return metric.against_baseline(statistics, estimate)
