"""How decisions are coded, and what each adds to the sums of every family."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from fairgauge.base.arrays import Floats, Ints
from fairgauge.base.limits import MAX_MAGNITUDE
from fairgauge.counts.families import Family, no_rows
from fairgauge.counts.probabilities import GROUP_COLUMNS, PRODUCT_DIVISOR, Term, value_pieces
from fairgauge.counts.score_bins import NO_SCORE, coarse_bin, on_lower_edge, score_bins
from fairgauge.counts.statistics import DECIDED, OUTCOMES
from fairgauge.counts.sums import sum_by_key
from fairgauge.counts.value_sums import SCORE_NUMBER, Series, pieces, series_key

# Stores hold these codes. 0 and 1 are no and yes.
MISSING = -1
"""A decision or a label that has not arrived."""
UNDECIDED = -2
"""In place of a decision: there is only a value or a rank."""
FIRST_CLASS = 2
"""A model's classes are numbered from here, in their order."""
_PAIR_SPAN = 100


def split_pair(pair: int) -> tuple[int, int]:
    """The decided class and the label, or MISSING, that a key of `classes` stands for."""
    decided, label = divmod(pair, _PAIR_SPAN)
    return decided, label or MISSING


class ValueColumns(NamedTuple):
    """A value and its actual for each row, or NaN where a row has none."""

    value: Floats
    actual: Floats


class DecisionColumns(NamedTuple):
    """Decisions as arrays of one length. `Counts.from_columns` says what they hold."""

    bucket: Ints
    cell: Ints
    decision: Ints
    label: Ints
    score_bin: Ints
    n: Ints
    score: Floats
    values: Mapping[int, ValueColumns]
    probabilities: Ints | None

    def sums(self) -> dict[Family, Ints]:
        """What the decisions add to each family, as its rows."""
        return {
            "outcomes": self._outcomes(),
            "scores": self._scores(),
            "classes": self._classes(),
            "values": np.concatenate([no_rows("values"), *self._values()]),
            "probabilities": np.concatenate([no_rows("probabilities"), *self._probabilities()]),
        }

    def outcome_indexes(self) -> Ints:
        """Each row's index in OUTCOMES."""
        decision, label = self.decision, self.label
        outcome = 3 * decision + np.where(label == MISSING, 2, label)
        return np.where((decision == 0) | (decision == 1), outcome, len(DECIDED))

    def _outcomes(self) -> Ints:
        outcome, n = self.outcome_indexes(), self.n * (self.decision != MISSING)
        columns = [n * (outcome == index) for index in range(len(OUTCOMES))]
        return sum_by_key([self.bucket, self.cell], columns)

    def _scores(self) -> Ints:
        rows = np.flatnonzero(np.isfinite(self.score) | (self.score_bin != NO_SCORE))
        scores, label, n = self.score[rows], self.label[rows], self.n[rows]
        bins = np.where(np.isfinite(scores), score_bins(scores), self.score_bin[rows])
        columns = [n, n * (label == 0), n * (label == 1)]
        positive = [column * (self.decision[rows] == 1) for column in columns]
        columns += [n * on_lower_edge(scores, bins), *positive]
        return sum_by_key([self.bucket[rows], self.cell[rows], bins], columns)

    def class_pairs(self) -> tuple[Ints, Ints]:
        """The rows that have a class, and their keys."""
        rows = np.flatnonzero(self.decision >= FIRST_CLASS)
        return rows, self.decision[rows] * _PAIR_SPAN + np.maximum(self.label[rows], 0)

    def _classes(self) -> Ints:
        rows, pairs = self.class_pairs()
        return sum_by_key([self.bucket[rows], self.cell[rows], pairs], [self.n[rows]])

    def series(self) -> Iterator[tuple[int, Ints, Floats]]:
        """Each series' key, the rows that have it, and their numbers."""
        score = np.where(np.abs(self.score) <= MAX_MAGNITUDE, self.score, np.nan)
        # Only a probability has an error against a label.
        checked = (score >= 0) & (score <= 1) & ((self.label == 0) | (self.label == 1))
        of_score = ValueColumns(score, np.where(checked, self.label, np.nan))
        for number, (value, actual) in {SCORE_NUMBER: of_score, **self.values}.items():
            error = value - actual
            by_series: dict[Series, Floats] = {
                "value": value,
                "error": error,
                "absolute_error": np.abs(error),
            }
            for series, numbers in by_series.items():
                if len(rows := np.flatnonzero(np.isfinite(numbers))):
                    yield series_key(number, series), rows, numbers[rows]

    def _values(self) -> Iterator[Ints]:
        for key, rows, numbers in self.series():
            keys = [self.bucket[rows], self.cell[rows], np.full(len(rows), key)]
            yield sum_by_key(keys, pieces(numbers, self.n[rows]))

    def _probabilities(self) -> Iterator[Ints]:
        if self.probabilities is None or not self.probabilities.any():
            return
        by_group = np.ascontiguousarray(self.probabilities.T)
        unused = [None] * (len(GROUP_COLUMNS) - len(by_group))

        def sums(term: Any, rows: Ints, weights: Ints) -> Ints:
            keys = [self.bucket[rows], self.cell[rows], np.broadcast_to(term, len(rows))]
            return sum_by_key(keys, [*(weights * self.n[rows]), *unused])

        rows, outcome = np.flatnonzero(self.decision != MISSING), self.outcome_indexes()
        chances = by_group[:, rows]
        yield sums(Term.OUTCOME.code(0, outcome[rows]), rows, chances)
        for index, other in enumerate(chances):
            products = (chances * other + PRODUCT_DIVISOR // 2) // PRODUCT_DIVISOR
            yield sums(Term.PROBABILITY.code(0, index), rows, products)
        rows, pairs = self.class_pairs()
        yield sums(Term.CLASS.code(pairs), rows, by_group[:, rows])
        rows = np.flatnonzero(np.isfinite(self.score))
        bins, index_of = np.unique(score_bins(self.score[rows]), return_inverse=True)
        coarse = np.array([*map(coarse_bin, bins.tolist())], np.int64)[index_of]
        yield sums(Term.SCORE.code(coarse, outcome[rows]), rows, by_group[:, rows])
        for key, rows, numbers in self.series():
            chances = by_group[:, rows]
            yield sums(Term.COUNT.code(key), rows, chances)
            for place, piece in value_pieces(numbers):
                yield sums(Term.PIECE.code(key, place), rows, chances * piece)
