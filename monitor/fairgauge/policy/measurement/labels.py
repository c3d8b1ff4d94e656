"""The kinds of label: counted as they came, or estimated from scores before they come."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fairgauge.base.arrays import Floats, Ints, over
from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import ALL_OUTCOMES, DECIDED_SCORES, Family, Source
from fairgauge.counts.statistics import SIDES, Statistics
from fairgauge.measure.correlated import Correlated
from fairgauge.measure.label_estimates import MOST_UNLEARNT, Histograms, LabelEstimate, Scores
from fairgauge.measure.metrics import title
from fairgauge.measure.protocol import Coverage, Doubt, Estimate, Metric
from fairgauge.measure.rates import RateMetric
from fairgauge.policy.measurement.groups import GroupSums
from fairgauge.policy.measurement.periods import Periods, learning_periods
from fairgauge.policy.measurement.table import CountTable, Learning, TableSums
from fairgauge.policy.spec.rules import Rule

_LEARNING_SHARE = 4  # With its checks, `estimate_labels` reads this many times as many periods.


class ByStratum(NamedTuple):
    """Each group's figure in each stratum."""

    estimate: Estimate
    """By row, period, column and stratum."""
    unnamed: Ints
    """How much of the group's size is in no stratum that has a name, by row, period and column."""


class Estimates(NamedTuple):
    """A metric's figures in a table, by row, period and column."""

    whole: Estimate
    by_stratum: ByStratum | None
    doubts: list[Doubt]


@dataclass(frozen=True)
class Labels(ABC):
    """The source of a rule's labels. Each subclass is one way."""

    rule: Rule
    model: Model

    is_estimated: ClassVar[bool] = False
    families: ClassVar[tuple[Family, ...]] = ()
    """The sums that it needs besides the metric's."""

    @property
    def table_key(self) -> Hashable:
        """The settings that make its tables differ from another rule's."""
        return None

    def titled(self, metric: Metric) -> Metric:
        """The metric under the title that its figures carry."""
        return metric

    def more_statistics(self, counts: Counts) -> int:
        """How many statistics it adds to each column of a table."""
        return 0

    def learning(
        self, periods: Periods, read: Callable[[Source, Periods], TableSums]
    ) -> Learning | None:
        """The sums that it reads besides the metric's."""
        return None

    @abstractmethod
    def estimates(self, table: CountTable, metric: Metric) -> Estimates: ...

    @abstractmethod
    def coverage(
        self, metric: Metric, outcomes: Statistics, statistics: Statistics
    ) -> Iterator[Coverage]:
        """The shares of a group's decisions that must reach `min_label_coverage`."""


class CountedLabels(Labels):
    """The labels that have come. A metric that needs none is counted in the same way."""

    def estimates(self, table: CountTable, metric: Metric) -> Estimates:
        whole = table.sums.whole.estimate(metric, self.rule.estimator)
        if table.sums.by_stratum is None:
            return Estimates(whole, None, [])
        by_stratum = _stratum_last(table.sums.by_stratum.estimate(metric, self.rule.estimator))
        return Estimates(whole, ByStratum(by_stratum, whole.size - by_stratum.size.sum(-1)), [])

    def coverage(
        self, metric: Metric, outcomes: Statistics, statistics: Statistics
    ) -> Iterator[Coverage]:
        return metric.label_coverage(outcomes, statistics)


class EstimatedLabels(Labels):
    """Labels that are foreseen from scores, by what the scores meant in a learning period.

    Under `control_for` each stratum learns by itself, since one score may mean more in one stratum
    than in another.
    """

    is_estimated = True
    families = ("scores",)

    @property
    def table_key(self) -> Hashable:
        return self.rule.estimate_labels, self.rule.delay

    def titled(self, metric: Metric) -> Metric:
        return replace(metric, title=title(metric.name, estimated=True))

    def more_statistics(self, counts: Counts) -> int:
        return _LEARNING_SHARE * len(counts.names(DECIDED_SCORES))

    def learning(self, periods: Periods, read: Callable[[Source, Periods], TableSums]) -> Learning:
        periods = learning_periods(self.rule, self.model, periods)
        return Learning(periods, read(ALL_OUTCOMES, periods), read(DECIDED_SCORES, periods))

    def coverage(
        self, metric: Metric, outcomes: Statistics, statistics: Statistics
    ) -> Iterator[Coverage]:
        """Nothing, since an estimate needs no labels of its own window."""
        return iter(())

    def estimates(self, table: CountTable, metric: Metric) -> Estimates:
        learning, rule = table.learning, self.rule
        assert learning is not None and isinstance(metric, RateMetric)
        histograms = self._histograms(table, learning.outcomes.whole, learning.scores.whole)
        labels = LabelEstimate(histograms, metric)
        whole = labels.estimate()
        doubts = [*labels.doubts(rule.min_group_size, float(rule.min_label_coverage))]
        if learning.outcomes.by_stratum is None or learning.scores.by_stratum is None:
            return Estimates(whole, None, doubts)

        histograms = self._histograms(
            table, learning.outcomes.by_stratum, learning.scores.by_stratum
        )
        people = histograms.decisions[:, : histograms.judged_periods].sum(axis=-1)
        by_stratum, stratum_doubts = self._in_each_stratum(histograms, metric, people)
        # Estimated sizes need not add up, so the unnamed are found among the decisions.
        unnamed_share = 1 - over(people.sum(axis=2), table.people)
        unnamed = np.rint(whole.size * unnamed_share.clip(0, 1)).astype(np.int64)
        return Estimates(whole, ByStratum(by_stratum, unnamed), doubts + stratum_doubts)

    def _histograms(self, table: CountTable, outcomes: GroupSums, scores: GroupSums) -> Histograms:
        by_side = [outcomes.expected.total(side) for side in SIDES.values()]
        uncertainty = scores.uncertainty(self.rule.estimator)
        estimated = expected = Scores.of(scores.statistics(self.rule.estimator))
        if table.has_estimated_groups:
            expected = Scores.of(scores.statistics("weighted"))
        return Histograms(
            estimated,
            expected,
            np.stack(by_side, axis=-1).astype(float),
            table.people.shape[1],
            uncertainty.noise,
            np.broadcast_to(uncertainty.blocks, uncertainty.information.shape),
            uncertainty.information,
            is_mixed=table.has_estimated_groups,
        )

    def _in_each_stratum(
        self, histograms: Histograms, metric: RateMetric, people: Floats
    ) -> tuple[Estimate, list[Doubt]]:
        """Estimate each stratum as a row of its own. `people` has the stratum's axis too."""
        rows, periods, strata, columns = people.shape

        def from_rows(array: Any) -> Any:
            return array.reshape(rows, strata, *array.shape[1:]).swapaxes(1, 2)

        labels = LabelEstimate(_strata_as_rows(histograms), metric)
        estimate = Correlated(*map(from_rows, vars(labels.estimate()).values()))
        # What makes two groups err together is the same in every stratum.
        blocks = histograms.blocks[:, :periods, :1]
        estimate = replace(estimate, block=np.broadcast_to(blocks, people.shape))

        # A thin stratum only adds noise, which the test allows for, so no least size is asked.
        doubts = labels.doubts(1, float(self.rule.min_label_coverage))
        shape = rows * strata, periods, columns
        by_stratum = [Doubt(from_rows(np.broadcast_to(where, shape)), why) for where, why in doubts]
        return _stratum_last(estimate), _doubts_of_groups(by_stratum, people, self.rule.control_for)


def _strata_as_rows(histograms: Histograms) -> Histograms:
    """Turn the axes row, period, stratum and so on into a row for each row and stratum."""

    def as_rows(array: Any) -> Any:
        rows, periods, strata, *others = array.shape
        return array.swapaxes(1, 2).reshape(rows * strata, periods, *others)

    return replace(
        histograms,
        scores=Scores._make(map(as_rows, histograms.scores)),
        expected=Scores._make(map(as_rows, histograms.expected)),
        decisions=as_rows(histograms.decisions),
        noise=as_rows(histograms.noise),
        blocks=as_rows(histograms.blocks),
        information=as_rows(histograms.information),
    )


def _doubts_of_groups(
    by_stratum: Sequence[Doubt], people: Floats, control: Sequence[str]
) -> list[Doubt]:
    """A group is in doubt where too many of its people are in strata that are."""
    doubted = np.array([(people * where).sum(axis=2) for where, _ in by_stratum])
    in_any = (people * np.any([where for where, _ in by_stratum], axis=0)).sum(axis=2)
    too_many = in_any > MOST_UNLEARNT * people.sum(axis=2)
    scope = f"each {' and '.join(control)} is learnt by itself, and in some"
    return [
        Doubt(too_many & (doubted.argmax(axis=0) == index), f"{scope} {why.split(' (')[0]}")
        for index, (_, why) in enumerate(by_stratum)
    ]


def _stratum_last(estimate: Estimate) -> Estimate:
    """Turn the axes row, period, stratum and column into row, period, column and stratum."""
    return type(estimate)(*(sums.swapaxes(2, 3) for sums in vars(estimate).values()))
