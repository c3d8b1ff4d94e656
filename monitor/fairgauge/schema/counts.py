"""Names that now live elsewhere, for the modules that still import them from here."""

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.counts.counts import Counts
from fairgauge.counts.signs import Signs
from fairgauge.counts.statistics import OUTCOMES

__all__ = ["OUTCOMES", "Bools", "Counts", "Floats", "Ints", "Signs", "outcome"]


def outcome(decision: int, label: int | None) -> int:
    """The index in OUTCOMES of a decision and its label."""
    return 3 * decision + (2 if label is None else label)
