"""A file or frame reduced to counts, for an audit."""

from dataclasses import dataclass, field
from typing import Literal

from fairgauge.counts.counts import Counts


@dataclass(frozen=True)
class Cut:
    """How scores become decisions."""

    kind: Literal["threshold", "median", "top_k", "top_percent"]
    amount: float = 0

    def __str__(self) -> str:
        amount = f"{self.amount:.12g}"
        return {
            "threshold": f">= {amount}",
            "median": "above the median",
            "top_k": f"top {amount}",
            "top_percent": f"top {amount}%",
        }[self.kind]


@dataclass
class CountedRun:
    """One model's decisions."""

    model: str
    rows: int
    """All that were read: those counted and those rejected."""
    counts: Counts
    """All in the bucket 0."""
    rejected: dict[str, int]
    """Rows left out, by reason."""
    dropped: dict[str, int]
    """Labels and attribute values that could not be read in rows that were kept, by reason."""
    cut: Cut | None = None
    threshold: float | None = None
    cut_note: str | None = None
    """Where the cut fell, and how ties went."""
    steps: list[float] = field(default_factory=list)
    """The scores that occur, rounded down to two digits."""
    by_step: Counts | None = None
    """With an index in `steps` for the bucket."""
    by_day: Counts | None = None
