"""A group's figure and its reference's, in any periods and segments."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Floats, Ints, over
from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.measure.protocol import Metric
from fairgauge.policy.evaluate.estimation import measure
from fairgauge.policy.evaluate.periods import Periods
from fairgauge.policy.evaluate.table import tabulate
from fairgauge.policy.spec.rules import Rule


class Figures(NamedTuple):
    """Arrays of one shape, whose last axis is the group and then its reference."""

    value: Floats
    variance: Floats
    size: Floats

    def at(self, *index: int | slice | Ints) -> "Figures":
        return Figures._make(own[index] for own in self)

    def without(self, part: "Figures") -> "Figures":
        size = self.size - part.size
        value = over(self.size * self.value - part.size * part.value, size)
        return Figures(value, over(self.size * self.variance, size), size)


@dataclass(frozen=True)
class Gap:
    rule: Rule
    model: Model
    metric: Metric
    counts: Counts
    segment: dict[str, str]
    group: dict[str, str]
    reference: dict[str, str] | None
    """Empty for everyone, and None for a limit on the value itself."""
    sign: int
    """1 if the breach is that the group lies too high, and otherwise -1."""
    design_effect: float = 1

    @property
    def weights(self) -> Floats:
        """On the two figures. Their weighted sum grows as the breach does."""
        return np.array([self.sign, -self.sign * (self.reference is not None)], float)

    def figures(
        self, starts: Ints, ends: Ints, each: str | None = None
    ) -> tuple[list[str], Figures]:
        """An attribute's values, and by those and period the figures. The first period is whole."""
        where = self.rule.where | {name: (value,) for name, value in self.segment.items()}
        if self.reference != {}:  # Other groups would only make the table large.
            named = self.group.keys() - {self.model.probable_attribute}
            where |= {n: (self.group[n], (self.reference or self.group)[n]) for n in named}
        own = {"where": where, "each": (each,) if each else (), "control_for": ()}
        rule = self.rule.model_copy(update=own)
        periods = Periods(starts[None], ends[None], [int(ends[0] - starts[0])], starts[:1])
        table = tabulate(self.counts, rule, self.model, self.metric.reads, (*self.group,), periods)
        estimate = measure(rule, table, self.metric).estimate
        low, high = estimate.bounds(1)
        columns = [
            table.group_index.get((*group.values(),)) if group else -1
            for group in (self.group, self.reference or {})
        ]
        size = estimate.size * 1.0
        arrays = np.nan_to_num(estimate.value), np.nan_to_num((high - low) ** 2 / 4), size
        value, variance, size = (a[..., [column or 0 for column in columns]] for a in arrays)
        size = size * [column is not None for column in columns]
        values = [segment[0] if segment else "" for segment in table.segments]
        return values, Figures(value, variance * self.design_effect, size)
