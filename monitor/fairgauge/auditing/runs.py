"""An audit's runs: the ways in which its rows are decided, each counted and judged as a model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fairgauge.base.errors import InputError, quote
from fairgauge.config.model import Rank
from fairgauge.report.counted import Cut

PASSED_STAGE = "(passed)"
"""The column of decisions that is made from the stages of a funnel."""


@dataclass(frozen=True)
class Run:
    """One way of deciding: a decision column, or a score column and a cut."""

    name: str
    decision: str | None = None
    score: str | None = None
    cut: Cut | None = None
    is_uncut_score: bool = False
    """Whether the decision column was named as a score, but with no cut."""
    rank: Rank | None = None
    """With a `cut`, the ranks come from the scores."""
    stages: range | None = None
    """In a funnel: the indexes of the stages that a positive decision gets through."""

    @property
    def decides(self) -> bool:
        """Whether it gives decisions, and not only values or ranks."""
        return bool(self.decision or self.cut or (self.rank and self.rank.top))


def parse_cuts(
    thresholds: Sequence[object], top_ks: Sequence[object], top_percents: Sequence[object]
) -> list[Cut]:
    """The cuts of `--threshold`, `--top-k` and `--top-percent`, each once."""
    cuts = []
    for value in thresholds:
        if value == "median":
            cuts.append(Cut("median"))
        else:
            score = _number("--threshold", value, math.isfinite, "a number or median")
            cuts.append(Cut("threshold", score))
    for value in top_ks:
        k = _number("--top-k", value, lambda k: k >= 1 and k.is_integer(), "a whole number from 1")
        cuts.append(Cut("top_k", k))
    for value in top_percents:
        text = str(value).removesuffix("%")
        percent = _number("--top-percent", text, lambda p: 0 < p <= 100, "a number up to 100")
        cuts.append(Cut("top_percent", percent))
    return list(dict.fromkeys(cuts))


def _number(option: str, value: object, fits: Callable[[float], bool], expected: str) -> float:
    try:
        if fits(amount := float(str(value))):
            return amount
    except ValueError:
        pass
    raise InputError(f"{option} takes {expected}, not {quote(value)}")
