"""The comparisons that read an audit's rows one by one, which `Measurement.bind` may be given."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from fairgauge.base.arrays import Floats, Ints, combinations
from fairgauge.base.groups import Cell
from fairgauge.counts.cells import LEFT_OUT, Grouper
from fairgauge.counts.counts import Counts
from fairgauge.counts.decisions import DecisionColumns
from fairgauge.measure.protocol import Estimate, Metric
from fairgauge.measure.rates import RateMetric
from fairgauge.policy.measurement.pairs import Pairs
from fairgauge.policy.measurement.refusals import Refusal
from fairgauge.policy.measurement.table import CountTable
from fairgauge.policy.spec.rules import Rule


class ByRows(ABC):
    """Some counted rows, and the kind of `Pairs` that is made from them."""

    def concerns(self, rule: Rule) -> bool:
        """Whether a rule is measured this way. The others are measured from the counts alone."""
        return bool(rule.limits)

    @abstractmethod
    def refusals(self, rule: Rule) -> Iterator[Refusal]:
        """Why a rule that it concerns cannot be measured this way."""

    @abstractmethod
    def pairs(self, rule: Rule, whole: Estimate, table: CountTable, metric: Metric) -> Pairs:
        """The comparison in a table of these rows' counts. `whole` is each group's own figure."""


def row_slots(cells: Sequence[Cell], rule: Rule, table: CountTable) -> Ints:
    """Each cell's place among all the segments' columns. One of no named group is LEFT_OUT."""
    keys, key_of_cell = Grouper(cells).groups((*rule.each, *table.by), rule.where)
    slots, width = np.full(len(keys) + 1, LEFT_OUT), len(rule.each)
    for index, key in enumerate(keys):
        segment = table.segment_index.get(key[:width])
        column = table.group_index.get(key[width:])
        if segment is not None and column is not None and table.known[column]:
            slots[index] = segment * (len(table.groups) + 1) + column
    return slots[key_of_cell]


def row_numbers(rows: DecisionColumns, metric: Metric) -> Floats:
    """What each row adds to a rate or a mean, or NaN if it is not among those measured."""
    numbers = np.full(len(rows.n), np.nan)
    if not isinstance(metric, RateMetric):
        for key, which, of_series in rows.series():
            if key == metric.reads.keys[-1]:
                numbers[which] = of_series
        return numbers
    examples, kind = combinations([rows.decision, rows.label], len(numbers))
    one_of_each = Counts.from_columns(
        [(("kind", f"{index:06}"),) for index in range(len(examples))],
        cell=np.arange(len(examples)),
        decision=rows.decision[examples],
        label=rows.label[examples],
    )
    sums = one_of_each.by_group(["kind"], metric.reads)[1]
    return metric.estimate(sums, sums).value[kind]
