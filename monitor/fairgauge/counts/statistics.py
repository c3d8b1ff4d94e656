"""Named statistics that add and subtract."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairgauge.base.arrays import Ints

# A decision has one of six outcomes: a cell of the confusion matrix, or no label yet.
NEGATIVE = ("tn", "fn", "unlabelled_negative")
POSITIVE = ("fp", "tp", "unlabelled_positive")
OUTCOMES = NEGATIVE + POSITIVE
LABELLED = ("tp", "fp", "tn", "fn")
SIDES = {"negative": NEGATIVE, "positive": POSITIVE}
"""For each decision, its outcomes with the label 0, with the label 1 and with none."""


@dataclass(frozen=True, slots=True, eq=False)
class Statistics:
    """Sums under names, such as the six outcomes or the bins of a histogram.

    Each name has an array, and all of these have the same axes, such as period and group.
    Indexing and `sum` work on those axes.
    """

    names: tuple[Any, ...]
    values: Ints
    """Those axes, and last one that follows `names`."""

    def __getitem__(self, index: Any) -> "Statistics":
        return Statistics(self.names, self.values[index])

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(self.names, self.values + other.values)

    def __sub__(self, other: "Statistics") -> "Statistics":
        return Statistics(self.names, self.values - other.values)

    def sum(self, axis: int, keepdims: bool = False) -> "Statistics":
        return Statistics(self.names, self.values.sum(axis=axis, keepdims=keepdims))

    def total(self, names: Iterable[Hashable] | None = None) -> Ints:
        """Some of the statistics added together, or all of them."""
        if names is None:
            return self.values @ np.ones(len(self.names), np.int64)
        first, *others = (self.values[..., self.names.index(name)] for name in names)
        return sum(others, first)

    def moved(self, source: str, target: str, amount: Ints) -> "Statistics":
        """With an amount taken from one statistic and given to another."""
        values = self.values.copy()
        values[..., self.names.index(source)] -= amount
        values[..., self.names.index(target)] += amount
        return Statistics(self.names, values)

    def as_dict(self, *index: int) -> dict[Any, int]:
        """The numbers by name, at an index that leaves no axis."""
        return dict(zip(self.names, self.values[index].tolist(), strict=True))


NO_OUTCOMES = Statistics(OUTCOMES, np.zeros(len(OUTCOMES), np.int64))
