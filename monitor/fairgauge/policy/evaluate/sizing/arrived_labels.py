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

    def missing_lately(self) -> Coverage | None:
        """The first share of labels that is too low in the rule's own window, if any is.

        Where that holds too few decisions to tell, it goes by as many of the latest as it takes.
        """
        length, least = self._measurement.rule.window, self._measurement.rule.min_group_size
        while length < self._traffic.length and self._coverage(length):
            if any(coverage.among >= least for coverage in self._coverage(length)):
                break
            length *= 2
        return self._missing_from(length)

    def missing_only_from_earlier(self) -> Coverage | None:
        """A share that is too low in all the traffic but not lately, as when labels began late."""
        return None if self.missing_lately() else self._missing_from(self._traffic.length)

    def _missing_from(self, length: int) -> Coverage | None:
        rule = self._measurement.rule
        for coverage in self._coverage(length):
            is_too_low = under(Rate(coverage.have, coverage.among), rule.min_label_coverage)
            if coverage.among >= rule.min_group_size and is_too_low:
                return coverage
        if self._share(self._traffic.length) == 0:
            return max(self._coverage(self._traffic.length), key=lambda each: int(each.among))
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
