"""One regression over all the groups of a segment, and whom it cannot compare."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.base.limits import MAX_REGRESSION_CELLS, MAX_REGRESSION_COLUMNS
from fairgauge.measure.design import LEAST_KNOTS, MOST_KNOTS, Design, Term, width_of
from fairgauge.measure.overlap import Overlap
from fairgauge.measure.protocol import Metric
from fairgauge.measure.regression import Fit, regress
from fairgauge.policy.measurement.pairs import LEAST_SHARED
from fairgauge.policy.measurement.refusals import TableTooLargeError

EVIDENCE_PER_COLUMN = 5
"""With less, a logit's coefficients come out too large."""
_EVIDENCE_PER_KNOT = 20


class Obstacle(Enum):
    """Why two groups cannot be compared."""

    TOO_SMALL = auto()
    ONE_OUTCOME = auto()
    TOO_MANY_TERMS = auto()
    NO_OVERLAP = auto()
    SEPARATION = auto()


class Lacking(NamedTuple):
    """How many of some rows lack a term, and so are not fitted. Both are by the table's column."""

    rows: Ints
    of: Ints


def lacking_terms(column: Ints, has_terms: Bools, width: int) -> Lacking:
    return Lacking(*(np.bincount(each, minlength=width) for each in (column[~has_terms], column)))


def too_large(rows: int, columns: int) -> str | None:
    """Why a regression is past a limit, if it is."""
    if columns > MAX_REGRESSION_COLUMNS:
        return f"it needs {columns:,} columns, and the limit is {MAX_REGRESSION_COLUMNS:,}"
    if rows * columns > MAX_REGRESSION_CELLS:
        return (
            f"it needs {rows:,} rows of {columns:,} columns, and the limit is "
            f"{MAX_REGRESSION_CELLS:,} numbers"
        )
    return None


class SegmentFit:
    """A segment's regression. Groups are given as the table's columns.

    Each group that is large enough to judge is a *level* of the fit, and all the others share one.
    """

    def __init__(
        self, column: Ints, outcome: Floats, terms: Sequence[Term], metric: Metric, least_size: int
    ) -> None:
        sizes, self._is_rate = np.bincount(column, minlength=1), not metric.is_mean
        self.least_size = max(2, least_size)
        large = np.flatnonzero(sizes >= self.least_size)
        self._level_of = {int(each): level for level, each in enumerate(large)}
        level_of_column = np.full(len(sizes), len(large))
        level_of_column[large] = np.arange(len(large))
        level = level_of_column[column]
        self.largest = int(sizes.argmax())
        self.sizes, self._totals = np.bincount(level), np.bincount(level, outcome)
        self.evidence = len(outcome)
        """The rows or, for a rate, those of its rarer outcome."""
        if self._is_rate:
            self.evidence = int(min(outcome.sum(), len(outcome) - outcome.sum()))
        self.evidence_needed = EVIDENCE_PER_COLUMN * (
            1 + width_of([term.categories for term in terms], knots=0)
        )
        self.fit: Fit | None = None
        self._overlap: Overlap | None = None
        if len(large) > 1 and self.evidence >= self.evidence_needed:
            design = Design(level, terms, self._knots(terms))
            self._overlap = Overlap(level, design.matrix[:, design.groups :])
            self.fit = regress(design, outcome, self._is_rate)

    def _knots(self, terms: Sequence[Term]) -> int:
        """As many for each number as the evidence bears, and as there is room for."""
        categories, rows = [term.categories for term in terms], int(self.sizes.sum())
        borne = self.evidence // (_EVIDENCE_PER_KNOT * max(categories.count(0), 1))
        for knots in range(min(max(borne, LEAST_KNOTS), MOST_KNOTS), LEAST_KNOTS - 1, -1):
            if not (why := too_large(rows, len(self.sizes) + width_of(categories, knots))):
                return knots
        raise TableTooLargeError(
            f"the regression is too large: with {len(self.sizes):,} groups {why}; compare fewer "
            "groups, or adjust for less"
        )

    def levels(self, group: int, other: int) -> tuple[int, int] | None:
        """The levels of two groups, if each has one of its own."""
        if group in self._level_of and other in self._level_of:
            return self._level_of[group], self._level_of[other]
        return None

    def has_one_outcome(self, group: int) -> bool:
        level = self._level_of[group]
        return self._is_rate and self._totals[level] in (0, self.sizes[level])

    def overlap(self, group: int, other: int) -> float:
        """The share of a group that has people like it in another. Both must have been fitted."""
        assert self._overlap is not None
        return self._overlap.share(self._level_of[group], self._level_of[other])

    def obstacle(self, group: int, other: int) -> Obstacle | None:
        """What keeps a group from being set against another, or from serving as the reference."""
        if not (levels := self.levels(group, other)):
            return Obstacle.TOO_SMALL
        if group == other:  # If the fault is the reference's, each comparison will say so.
            return None
        if self.has_one_outcome(group) or self.has_one_outcome(other):
            return Obstacle.ONE_OUTCOME
        if self._overlap is None:
            return Obstacle.TOO_MANY_TERMS
        if self.overlap(group, other) < LEAST_SHARED:
            return Obstacle.NO_OVERLAP
        if self.fit is None or self.fit.is_separated(*levels):
            return Obstacle.SEPARATION
        return None
