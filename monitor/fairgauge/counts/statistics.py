"""Named statistics that add and subtract."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairgauge.base.arrays import Ints, of_columns

# A yes or a no has one of six outcomes: a cell of the confusion matrix, or no label yet.
NEGATIVE = ("tn", "fn", "unlabelled_negative")
POSITIVE = ("fp", "tp", "unlabelled_positive")
DECIDED = NEGATIVE + POSITIVE
# One that is not a yes or a no, such as a class or a price, is only counted as a person.
OUTCOMES = (*DECIDED, "undecided")
LABELLED = ("tp", "fp", "tn", "fn")
SIDES = {"negative": NEGATIVE, "positive": POSITIVE}
"""Each decision's outcomes, with the label 0, with the label 1 and with none."""


@dataclass(frozen=True, slots=True, eq=False)
class Statistics:
    """Sums under names, such as the outcomes or the bins of a histogram.

    Each name has an array, and all of these have the same axes, such as period and group.
    Indexing and `sum` work on those axes.
    """

    names: tuple[Any, ...]
    values: Ints
    """The sums, on those axes and a last one that follows `names`."""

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

    def column(self, column: str) -> "Statistics":
        """One column, named by its keys, of statistics whose names are a key and a column."""
        places = [index for index, (_, name) in enumerate(self.names) if name == column]
        keys = tuple(self.names[index][0] for index in places)
        return Statistics(keys, of_columns(self.values, places))

    def moved(self, source: str, target: str, amount: Ints) -> "Statistics":
        """The statistics with an amount taken from one and given to another."""
        values = self.values.copy()
        values[..., self.names.index(source)] -= amount
        values[..., self.names.index(target)] += amount
        return Statistics(self.names, values)

    def as_dict(self, *index: int) -> dict[Any, int]:
        """The numbers by name, at an index that leaves no axis."""
        return dict(zip(self.names, self.values[index].tolist(), strict=True))


NO_OUTCOMES = Statistics(OUTCOMES, np.zeros(len(OUTCOMES), np.int64))
