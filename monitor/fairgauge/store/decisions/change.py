"""Some of a model's rows before and after, and what that does to the counts. No SQL here."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairgauge.base.arrays import Bools
from fairgauge.counts.counts import MISSING, Counts
from fairgauge.counts.score_bins import NO_SCORE

Decisions = dict[str, NDArray[Any]]
"""What is known of some ids: `id`, `id_key` and the columns of EMPTY, with a row for each id."""

NULL = -(2**63) + 1
EMPTY: dict[str, int | None] = {
    **dict.fromkeys(("number", "waiting_since", "bucket", "cell"), NULL),
    **dict.fromkeys(("attributes_time", "label_time"), NULL),
    **dict.fromkeys(("decision", "label"), MISSING),
    "score_bin": NO_SCORE,
    "older_attributes": None,
    "subject": None,
}
"""The columns of the tables `decisions` and `labels`, each with what stands for its null."""


def empty_rows(size: int) -> Decisions:
    return {name: np.full(size, null) for name, null in EMPTY.items()}


def exist(rows: Decisions) -> Bools:
    """Every stored row has a decision, or waits for one."""
    found: Bools = (rows["decision"] != MISSING) | (rows["waiting_since"] != NULL)
    return found


@dataclass(frozen=True)
class Change:
    before: Decisions
    after: Decisions

    def differs_in(self, columns: Iterable[str]) -> Bools:
        found: Bools = reduce(np.logical_or, (self.before[n] != self.after[n] for n in columns))
        return found

    def counts(self) -> Counts:
        """Each row's old contribution leaves, and its new one enters. Cells go by their ids."""
        names = "bucket", "cell", "decision", "label", "score_bin"
        changed, moved = self.differs_in(names), self.differs_in(("bucket", "cell", "score_bin"))
        old, new = (changed & (rows["decision"] != MISSING) for rows in (self.before, self.after))
        columns = {n: np.concatenate([self.before[n][old], self.after[n][new]]) for n in names}
        # A label leaves the score where it was, and passing over it spares much sorting.
        columns["score_bin"][~np.concatenate([moved[old], moved[new]])] = NO_SCORE
        return Counts.from_columns([], **columns, n=np.repeat([-1, 1], [old.sum(), new.sum()]))

    def decided_in(self) -> list[int]:
        """The buckets that got a new decision."""
        is_new = self.after["decision"] > self.before["decision"]
        return list(np.unique(self.after["bucket"][is_new]).tolist())

    def waiting(self) -> int:
        """The change in the number of rows without a decision."""
        old, new = ((rows["waiting_since"] != NULL).sum() for rows in (self.before, self.after))
        return int(new - old)
