"""Where scores are cut into decisions."""

import math
import tempfile
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Floats
from fairgauge.base.errors import InputError, quote
from fairgauge.report.counted import Cut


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


def find_edge(cut: Cut, columns: Iterable[Floats]) -> Threshold:
    """`columns` are the scores, and a plain threshold does not read them."""
    if cut.kind == "threshold":
        return Threshold(cut.amount, f"A score of {cut.amount:g} or more is a positive decision.")
    with tempfile.TemporaryFile() as file:  # There may be more of them than fit in memory.
        for column in columns:
            file.write(column[np.isfinite(column)].tobytes())
        if not file.tell():
            return Threshold(0.0, "There are no scores to cut.")
        file.flush()
        count = len(scores := np.memmap(file, np.float64))
        by_share = math.floor(count * Fraction(str(cut.amount)) / 100)
        rank = {"median": count // 2 + 1, "top_k": int(cut.amount)}.get(cut.kind, by_share)
        rank = min(max(rank, 1), count)
        scores.partition(count - rank)
        edge = float(scores[count - rank])
        above, tied = np.count_nonzero(scores > edge), np.count_nonzero(scores == edge)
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
