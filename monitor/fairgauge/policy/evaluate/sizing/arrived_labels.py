"""How many of everyone's labels have come. A window's latest decisions may still lack theirs."""

from fairgauge.counts.counts import Counts
from fairgauge.measure.protocol import Coverage
from fairgauge.measure.rates import Rate
from fairgauge.policy.evaluate.comparison import under
from fairgauge.policy.evaluate.sizing.traffic import UNDIVIDED, Traffic
from fairgauge.policy.measurement.measurement import Measurement


class ArrivedLabels:
    """The labels of the latest windows. Only these show the wait: earlier ones have filled up."""

    def __init__(self, measurement: Measurement, counts: Counts, traffic: Traffic) -> None:
        self._measurement = measurement.changed(**UNDIVIDED)
        self._counts, self._traffic = counts, traffic
        self._by_length: dict[int, list[Coverage]] = {}

    def missing_from_window(self) -> Coverage | None:
        """The first share of labels that is too low in the rule's own window, if any is."""
        rule = self._measurement.rule
        for coverage in self._coverage(rule.window):
            is_telling = coverage.among >= rule.min_group_size
            if is_telling and under(Rate(coverage.have, coverage.among), rule.min_label_coverage):
                return coverage
        return None

    def relative_share(self, window: int) -> float:
        """The share of a window that has labels, over the share of all the traffic that has."""
        in_traffic, in_window = self._share(self._traffic.length), self._share(window)
        if not in_traffic or in_window is None:
            return 1
        return in_window / in_traffic

    def _share(self, window: int) -> float | None:
        coverages = self._coverage(window)
        among = sum(int(coverage.among) for coverage in coverages)
        return sum(int(coverage.have) for coverage in coverages) / among if among else None

    def _coverage(self, window: int) -> list[Coverage]:
        measurement, length = self._measurement, min(window, self._traffic.length)
        if length not in self._by_length:
            edges = self._traffic.latest(length, measurement.rule.delay)
            table = measurement.tabulate(self._counts, (), edges)
            stored, sums = table.outcomes[0, 0, -1], table.statistics[0, 0, -1]
            self._by_length[length] = [
                coverage
                for metric in measurement.metrics
                for coverage in measurement.labels.coverage(
                    metric, metric.outcomes(stored, sums), sums
                )
            ]
        return self._by_length[length]
