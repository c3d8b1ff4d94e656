"""A group's figure and its reference's, as their rule measures them, in any periods."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Floats, Ints, over
from fairgauge.base.times import Period
from fairgauge.counts.cells import Attributes
from fairgauge.counts.counts import Counts
from fairgauge.measure.protocol import Metric
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.periods import Periods, learning_periods
from fairgauge.policy.measurement.refusals import MAX_TABLE_COUNTS

_GROUP_OF_EVERYONE = -1


class GapFigures(NamedTuple):
    """A pair's `Parts`: arrays of one shape, whose last axis is the group and its reference."""

    value: Floats
    expected: Floats
    variance: Floats
    size: Floats

    def at(self, *index: int | slice | Ints) -> "GapFigures":
        return GapFigures._make(array[index] for array in self)

    def without(self, part: "GapFigures") -> "GapFigures":
        size = self.size - part.size
        value = over(self.size * self.value - part.size * part.value, size)
        expected = over(self.size * self.expected - part.size * part.expected, size)
        return GapFigures(value, expected, over(self.size * self.variance, size), size)


@dataclass(frozen=True)
class Gap:
    """The gap that one verdict is about."""

    measurement: Measurement
    metric: Metric
    segment: dict[str, str]
    group: dict[str, str]
    reference: dict[str, str] | None
    """Empty for everyone, and None for a limit on the value itself."""
    sign: int
    """1 if the breach is that the group lies too high, and otherwise -1."""
    design_effect: float = 1
    counts: Counts = field(default_factory=Counts)
    """Those that have been read for the question in hand."""

    @property
    def weights(self) -> Floats:
        """The weights of the two figures, whose weighted sum grows as the breach does."""
        return np.array([self.sign, 0 if self.reference is None else -self.sign], float)

    @property
    def bucket(self) -> int:
        return self.measurement.model.bucket

    @property
    def is_adjusted(self) -> bool:
        """Whether the two figures are like for like, so that neither means much by itself."""
        return self.measurement.pairs.is_adjusted

    @property
    def attributes(self) -> Attributes:
        """The attributes that its rule reads for it."""
        return self.measurement.rule.attributes_in(self.group)

    def learnt_from(self, whole: Period) -> list[Period]:
        """The period that estimated labels learn from, for figures within another. Or none."""
        rule, model = self.measurement.rule, self.measurement.model
        if not rule.estimate_labels:
            return []
        periods = learning_periods(rule, model, self._periods(*np.array(whole)[:, None]))
        return [(periods.starts.item(0, 1), periods.ends.item(0, 1))]

    @property
    def other_attributes(self) -> list[str]:
        """The attributes by which the gap can be split: recorded ones that it does not fix."""
        measurement = self.measurement
        fixed = {*self.group, *self.segment, *measurement.pairs.strata(measurement.rule)}
        recorded = measurement.recorded_attributes(measurement.model.dimensions)
        return [name for name in recorded if name not in fixed]

    def figures(
        self, starts: Ints, ends: Ints, each: str | None = None
    ) -> tuple[list[str], GapFigures]:
        """An attribute's values, and by those and period the figures. The first period is whole."""
        measurement = self._narrowed(each)
        table_size = max(measurement.table_size(self.counts, (*self.group,)), 1)
        at_once, batches = max(MAX_TABLE_COUNTS // table_size, 1), []
        for first in range(0, len(starts), at_once):
            # What estimated labels learn from depends on the first period, so each batch has it.
            periods = np.r_[0, first : min(first + at_once, len(starts))]
            values, figures = self._figures(measurement, starts[periods], ends[periods])
            batches.append(np.array(figures)[:, :, 1:])
        return values, GapFigures(*np.concatenate(batches, axis=2))

    def _narrowed(self, each: str | None) -> Measurement:
        """The measurement of the verdict's segment alone, split by an attribute if one is given."""
        measurement = self.measurement
        where = measurement.rule.where | {name: (value,) for name, value in self.segment.items()}
        if self.reference != {}:  # Other groups would only make the table large.
            other = self.reference or self.group
            for name in measurement.recorded_attributes([*self.group]):
                where[name] = self.group[name], other[name]
        return measurement.changed(where=where, each=(each,) if each else ())

    def _periods(self, starts: Ints, ends: Ints) -> Periods:
        spans, delay = [int(ends[0] - starts[0])], self.measurement.rule.delay
        return Periods(starts[None], ends[None], spans, starts[:1], delay=delay)

    def _figures(
        self, measurement: Measurement, starts: Ints, ends: Ints
    ) -> tuple[list[str], GapFigures]:
        table = measurement.tabulate(self.counts, (*self.group,), self._periods(starts, ends))
        columns = [
            table.group_index.get((*group.values(),)) if group else _GROUP_OF_EVERYONE
            for group in (self.group, self.reference or {})
        ]
        pairs = measurement.measure(table, self.metric).pairs
        value, expected, variance, size = pairs.parts(*(column or 0 for column in columns))
        size = np.where([column is None for column in columns], 0, size)
        values = [segment[0] if segment else "" for segment in table.segments]
        return values, GapFigures(value, expected, variance * self.design_effect, size)
