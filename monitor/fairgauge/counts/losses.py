"""Sums of what was sent and is not in the counts, by part, by cause and by cell."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypedDict

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.groups import Cell

Cause = Literal[
    "rejected",
    "reused",
    "conflict",
    "null",
    "stranger",
    "bare",
    "refused",
    "partial",
    "overlap",
    "kept_out",
]
"""Why something is lost. `null`, `stranger` and `bare` are the kinds of `counts.undecided`. The
last four are holes in finished counts: a refused body, the two kinds of `HeldCause`, and retracted
counts that came again with corrected ones."""


class LostSum(NamedTuple):
    """How many decisions of one bucket and cell lost a part."""

    bucket: int
    part: str
    """The part, as `Loss` names it."""
    cell: Cell
    """The attributes that could be read, which may be none."""
    n: int
    cause: Cause = "rejected"


class LossBreakdownRecord(TypedDict):
    """A `LossBreakdown` as a bundle holds it."""

    cells: list[list[list[str]]]
    by_cell: dict[str, list[list[int]]]
    by_cause: dict[str, dict[Cause, list[list[int]]]]


@dataclass(frozen=True)
class LossBreakdown:
    """Whose the losses were, and why, as far as that is known."""

    cells: list[Cell] = field(default_factory=list)
    """Beside a split of the counts, they keep only that split's attributes."""
    by_cell: dict[str, Ints] = field(default_factory=dict)
    """Each part's rows of bucket, index in `cells`, and number."""
    by_cause: dict[str, dict[Cause, Ints]] = field(default_factory=dict)
    """Rows of bucket and number, for each part and each cause but `rejected`."""

    @classmethod
    def from_json(cls, stated: LossBreakdownRecord) -> "LossBreakdown":
        return cls(
            [tuple((name, value) for name, value in cell) for cell in stated["cells"]],
            {part: np.array(rows, np.int64) for part, rows in stated["by_cell"].items()},
            {
                part: {cause: np.array(rows, np.int64) for cause, rows in causes.items()}
                for part, causes in stated["by_cause"].items()
            },
        )


def sum_losses(sums: Iterable[LostSum]) -> tuple[dict[str, Ints], LossBreakdown]:
    """Each part's series of bucket and number, and their breakdown, for a `FeedHealth`."""
    totals: defaultdict[str, Counter[tuple[int, ...]]] = defaultdict(Counter)
    by_cell: defaultdict[str, Counter[tuple[int, ...]]] = defaultdict(Counter)
    by_cause: defaultdict[tuple[str, Cause], Counter[tuple[int, ...]]] = defaultdict(Counter)
    cells: dict[Cell, int] = {}
    for bucket, part, cell, n, cause in sums:
        totals[part][bucket,] += n
        if cell:
            by_cell[part][bucket, cells.setdefault(cell, len(cells))] += n
        if cause != "rejected":
            by_cause[part, cause][bucket,] += n
    breakdown = LossBreakdown([*cells], {part: _rows(numbers) for part, numbers in by_cell.items()})
    for (part, cause), numbers in by_cause.items():
        breakdown.by_cause.setdefault(part, {})[cause] = _rows(numbers)
    return {part: _rows(numbers) for part, numbers in totals.items()}, breakdown


def _rows(numbers: Counter[tuple[int, ...]]) -> Ints:
    return np.array([(*key, n) for key, n in sorted(numbers.items())], np.int64)
