"""Finds the score at which a cut, such as the top 10%, turns scores into decisions."""

import math
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from fairgauge.auditing.selection import Rows, Selection
from fairgauge.base.arrays import Ints
from fairgauge.read.numbers import read_scores
from fairgauge.report.counted import Cut

_DIGIT_BITS, _SIGN = 16, np.uint64(2**63)


class Threshold(NamedTuple):
    """The score at which a cut falls."""

    score: float
    note: str
    """A sentence on what the cut did."""
    is_included: bool = True
    """Whether that very score is a positive decision."""

    @property
    def lowest_positive(self) -> float:
        return self.score if self.is_included else math.nextafter(self.score, math.inf)


def _rank(cut: Cut, count: int) -> int:
    """The place of the score at the cut among `count` scores, from the highest."""
    by_share = math.floor(count * Fraction(str(cut.amount)) / 100)
    rank = {"median": count // 2 + 1, "top_k": int(cut.amount)}.get(cut.kind, by_share)
    return min(max(rank, 1), count)


def _next_digits(column: str, prefix: int, shift: int, rows: Rows) -> Ints:
    """Count the scores whose bits start with a prefix, by the digit that follows it."""
    sizes = np.zeros(2**_DIGIT_BITS, np.int64)
    for raw in rows:
        scores = read_scores(raw[column])[0]
        bits = (scores + 0.0).view(np.uint64)
        bits = np.where(bits >= _SIGN, ~bits, bits | _SIGN) >> np.uint64(shift)  # These sort.
        has_prefix = np.isfinite(scores) & (bits >> np.uint64(_DIGIT_BITS) == prefix)
        digits = bits[has_prefix] % np.uint64(len(sizes))
        np.add.at(sizes, digits.astype(np.int64), raw.sizes[has_prefix])
    return sizes


def find_threshold(cut: Cut, rows: Selection, column: str) -> Threshold:
    """Find where a cut falls in a column of scores."""
    if cut.kind == "threshold":
        return Threshold(cut.amount, f"A score of {cut.amount:g} or more is a positive decision.")
    edge = _find_edge(cut, rows, column)
    if edge is None:
        return Threshold(0.0, "There are no scores to cut.")
    score, count, above, tied = edge
    if cut.kind == "median":
        note = f"Above the median: the {above:,} of {count:,} scores over {score:g} are positive."
        if tied > 1:
            note += f" The {tied:,} tied at {score:g} are not."
        return Threshold(score, note, is_included=False)
    note = f"The {cut} are the scores of {score:g} or more."
    if above + tied > (rank := _rank(cut, count)):
        note += (
            f" All {tied:,} rows tied at {score:g} are included, "
            f"so {above + tied:,} are positive instead of {rank:,}."
        )
    return Threshold(score, note)


class _Edge(NamedTuple):
    """The score at a cut, and how many scores there are: in all, above it, and equal to it."""

    score: float
    scores: int
    above: int
    tied: int


def _find_edge(cut: Cut, rows: Selection, column: str) -> _Edge | None:
    """Find the score digit by digit, a pass for each, so the scores need never be in one place."""
    prefix = count = above = tied = 0
    for shift in range(64 - _DIGIT_BITS, -1, -_DIGIT_BITS):
        sizes = np.sum(rows.each(partial(_next_digits, column, prefix, shift)), axis=0)[::-1]
        count = count or int(sizes.sum())
        if not count:
            return None
        place = int(sizes.cumsum().searchsorted(_rank(cut, count) - above))
        above, tied = above + int(sizes[:place].sum()), int(sizes[place])
        prefix = (prefix << _DIGIT_BITS) + len(sizes) - 1 - place
    bits = np.uint64(prefix)
    score = float((bits ^ _SIGN if bits >= _SIGN else ~bits).view(np.float64))
    return _Edge(score, count, above, tied)
