"""Where scores are cut into decisions."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from fairgauge.auditing.selection import Rows, Selection
from fairgauge.base.arrays import Ints
from fairgauge.base.errors import InputError, quote
from fairgauge.read.numbers import read_scores
from fairgauge.report.counted import Cut

_DIGIT_BITS, _SIGN = 16, np.uint64(2**63)


class Threshold(NamedTuple):
    score: float
    note: str
    """A sentence on what the cut did."""
    is_included: bool = True

    @property
    def lowest_positive(self) -> float:
        return self.score if self.is_included else math.nextafter(self.score, math.inf)


def parse_cuts(
    thresholds: Sequence[object], top_ks: Sequence[object], top_percents: Sequence[object]
) -> list[Cut]:
    def number(option: str, value: object, fits: Callable[[float], bool], expected: str) -> float:
        try:
            if fits(amount := float(str(value))):
                return amount
        except ValueError:
            pass
        raise InputError(f"{option} takes {expected}, not {quote(value)}")

    cuts = [
        Cut("median")
        if value == "median"
        else Cut("threshold", number("--threshold", value, math.isfinite, "a number or median"))
        for value in thresholds
    ]
    for value in top_ks:
        k = number("--top-k", value, lambda k: k >= 1 and k.is_integer(), "a whole number from 1")
        cuts.append(Cut("top_k", k))
    for value in top_percents:
        text = str(value).removesuffix("%")
        percent = number("--top-percent", text, lambda p: 0 < p <= 100, "a number up to 100")
        cuts.append(Cut("top_percent", percent))
    return list(dict.fromkeys(cuts))


def _rank(cut: Cut, count: int) -> int:
    """Of the score at the cut, from the highest."""
    by_share = math.floor(count * Fraction(str(cut.amount)) / 100)
    rank = {"median": count // 2 + 1, "top_k": int(cut.amount)}.get(cut.kind, by_share)
    return min(max(rank, 1), count)


def _next_digits(column: str, prefix: int, shift: int, rows: Rows) -> Ints:
    """Among the scores whose bits start with a prefix: how many go on with each next digit."""
    found = np.zeros(2**_DIGIT_BITS, np.int64)
    for raw in rows:
        scores = read_scores(raw[column])[0]
        bits = (scores[np.isfinite(scores)] + 0.0).view(np.uint64)
        bits = np.where(bits >= _SIGN, ~bits, bits | _SIGN) >> np.uint64(shift)  # Now they sort.
        own = bits[bits >> np.uint64(_DIGIT_BITS) == prefix] % np.uint64(len(found))
        found += np.bincount(own.astype(np.int64), minlength=len(found))
    return found


def find_edge(cut: Cut, rows: Selection, column: str) -> Threshold:
    """The score at the cut is found digit by digit, so the scores need never be in one place."""
    if cut.kind == "threshold":
        return Threshold(cut.amount, f"A score of {cut.amount:g} or more is a positive decision.")
    prefix = count = above = tied = rank = 0
    for shift in range(64 - _DIGIT_BITS, -1, -_DIGIT_BITS):
        sizes = np.sum(rows.each(partial(_next_digits, column, prefix, shift)), axis=0)[::-1]
        if not (count := count or int(sizes.sum())):
            return Threshold(0.0, "There are no scores to cut.")
        rank = _rank(cut, count)
        place = int(sizes.cumsum().searchsorted(rank - above))
        above, tied = above + int(sizes[:place].sum()), int(sizes[place])
        prefix = (prefix << _DIGIT_BITS) + len(sizes) - 1 - place
    bits = np.uint64(prefix)
    edge = float((bits ^ _SIGN if bits >= _SIGN else ~bits).view(np.float64))
    if cut.kind == "median":
        note = f"Above the median: the {above:,} of {count:,} scores over {edge:g} are positive."
        return Threshold(
            edge, note + f" The {tied:,} tied at {edge:g} are not." * int(tied > 1), False
        )
    note = f"The {cut} are the scores of {edge:g} or more."
    if above + tied > rank:
        note += (
            f" All {tied:,} rows tied at {edge:g} are included, "
            f"so {above + tied:,} are positive instead of {rank:,}."
        )
    return Threshold(edge, note)
