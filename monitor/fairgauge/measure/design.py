"""The columns of a regression: one for each group, then the terms, and then their splines.

A number is one column, and a term of categories has one for each but its first. A spline is linear
between knots at the number's quantiles, so it can follow a curve, a plateau or a steep step.

Source: fairgauge's own choice of knots, which builds on the usual dummy coding and linear splines.

>>> score = Term("score", np.array([1.0, 2, 3, 4]))
>>> channel = Term("channel", np.array([0, 1, 1, 2]), categories=3)
>>> design = Design(np.array([0, 0, 1, 1]), [score, channel], knots=1)
>>> design.names, design.linear_width
([None, None, 'score', 'channel', 'channel', 'score'], 5)
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fairgauge.base.arrays import Floats, Ints

LEAST_KNOTS, MOST_KNOTS = 2, 12
_COLLINEAR = 1e-10
"""A column adds nothing if the earlier ones leave only this share of its sum of squares."""


class Term(NamedTuple):
    """Something to adjust for, with an entry for each row."""

    name: str
    entries: Any
    """Numbers, or the indexes of categories."""
    categories: int = 0
    """How many it has. A number has none."""

    def of_rows(self, rows: Ints) -> "Term":
        """The term in some rows, with only the categories that they have."""
        if not self.categories:
            return self._replace(entries=self.entries[rows])
        present, entries = np.unique(self.entries[rows], return_inverse=True)
        return Term(self.name, entries, len(present))


def width_of(categories: Sequence[int], knots: int) -> int:
    """The most columns that terms with so many categories each can take."""
    return sum(count - 1 if count else 1 + knots for count in categories)


def _linear_columns(term: Term) -> Iterator[Floats]:
    """Each has a mean of 0."""
    if term.categories:
        for category in range(1, term.categories):
            is_in = term.entries == category
            yield is_in - is_in.mean()
    elif np.ptp(term.entries):
        yield (term.entries - term.entries.mean()) / term.entries.std()


def _spline_columns(numbers: Floats, knots: int) -> Iterator[Floats]:
    """A peak at each knot, which falls to 0 at the knots beside it."""
    low, high = numbers.min(), numbers.max()
    # Where most rows hold 0, or a cap, the knots would otherwise all lie there.
    between = numbers[(numbers > low) & (numbers < high)]
    if len(inner := np.unique(between)) > knots:
        inner = np.unique(np.quantile(between, (np.arange(knots) + 0.5) / knots))
    edges = np.array([low, *inner, high])
    for index in range(len(inner)):
        yield np.interp(numbers, edges[index : index + 3], [0, 1, 0])


class Design:
    """A matrix with a row for each person. Its first `linear_width` columns have no splines."""

    def __init__(self, group: Ints, terms: Sequence[Term], knots: int) -> None:
        """`group` numbers each row's group, from 0 and without a gap."""
        self.group, self.groups = group, int(group.max()) + 1
        width = self.groups + width_of([term.categories for term in terms], knots)
        self.matrix: Floats = np.empty((len(group), width), order="F")
        self.names: list[str | None] = []
        """Each column's term, or None for a group's."""
        for number in range(self.groups):
            self._append(None, group == number)
        for term in terms:
            for column in _linear_columns(term):
                self._append(term.name, column)
        self.linear_width = len(self.names)
        for term in terms:
            if not term.categories:
                for column in _spline_columns(term.entries, knots):
                    self._append(term.name, column)
        self.matrix = self.matrix[:, : len(self.names)]

    def _append(self, name: str | None, column: Any) -> None:
        self.matrix[:, len(self.names)] = column
        self.names.append(name)

    @property
    def linear(self) -> Floats:
        return self.matrix[:, : self.linear_width]

    def drop_collinear(self) -> None:
        """Drop each column that follows from the earlier ones, which changes no prediction."""
        unexplained = self.matrix.T @ self.matrix
        squares, kept = unexplained.diagonal().copy(), []
        for index in range(len(squares)):
            if (left := unexplained[index, index]) > _COLLINEAR * squares[index]:
                kept.append(index)
                unexplained -= np.outer(unexplained[index], unexplained[index] / left)
        for place, index in enumerate(kept):  # In place, since a copy would double the memory.
            self.matrix[:, place] = self.matrix[:, index]
        self.matrix, self.names = self.matrix[:, : len(kept)], [self.names[n] for n in kept]
        self.linear_width = sum(index < self.linear_width for index in kept)
