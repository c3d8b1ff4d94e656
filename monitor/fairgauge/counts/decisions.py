"""How decisions are coded, and what each adds to the sums of every family."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Floats, Ints
from fairgauge.base.limits import MAX_MAGNITUDE
from fairgauge.counts.families import Family, no_rows
from fairgauge.counts.score_bins import NO_SCORE, on_lower_edge, score_bins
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
    """NaN where a row has none."""

    value: Floats
    actual: Floats


class DecisionColumns(NamedTuple):
    """Arrays of one length. `Counts.from_columns` says what they hold."""

    bucket: Ints
    cell: Ints
    decision: Ints
    label: Ints
    score_bin: Ints
    n: Ints
    score: Floats
    values: Mapping[int, ValueColumns]

    def sums(self) -> dict[Family, Ints]:
        return {
            "outcomes": self._outcomes(),
            "scores": self._scores(),
            "classes": self._classes(),
            "values": np.concatenate([no_rows("values"), *self._values()]),
        }

    def _outcomes(self) -> Ints:
        decision, label = self.decision, self.label
        outcome = 3 * decision + np.where(label == MISSING, 2, label)
        outcome = np.where((decision == 0) | (decision == 1), outcome, len(DECIDED))
        n = self.n * (decision != MISSING)
        columns = [n * (outcome == index) for index in range(len(OUTCOMES))]
        return sum_by_key([self.bucket, self.cell], columns)

    def _scores(self) -> Ints:
        rows = np.flatnonzero(np.isfinite(self.score) | (self.score_bin != NO_SCORE))
        scores, label, n = self.score[rows], self.label[rows], self.n[rows]
        bins = np.where(np.isfinite(scores), score_bins(scores), self.score_bin[rows])
        columns = [n, n * (label == 0), n * (label == 1), n * on_lower_edge(scores, bins)]
        return sum_by_key([self.bucket[rows], self.cell[rows], bins], columns)

    def _classes(self) -> Ints:
        rows = np.flatnonzero(self.decision >= FIRST_CLASS)
        pairs = self.decision[rows] * _PAIR_SPAN + np.maximum(self.label[rows], 0)
        return sum_by_key([self.bucket[rows], self.cell[rows], pairs], [self.n[rows]])

    def _values(self) -> Iterator[Ints]:
        score = np.where(np.abs(self.score) <= MAX_MAGNITUDE, self.score, np.nan)
        # Only a probability has an error against a label.
        checked = (score >= 0) & (score <= 1) & ((self.label == 0) | (self.label == 1))
        own = ValueColumns(score, np.where(checked, self.label, np.nan))
        for number, (value, actual) in {SCORE_NUMBER: own, **self.values}.items():
            error = value - actual
            found: dict[Series, Floats] = {
                "value": value,
                "error": error,
                "absolute_error": np.abs(error),
            }
            for series, numbers in found.items():
                if len(rows := np.flatnonzero(np.isfinite(numbers))):
                    key = np.full(len(rows), series_key(number, series))
                    keys = [self.bucket[rows], self.cell[rows], key]
                    yield sum_by_key(keys, pieces(numbers[rows], self.n[rows]))
