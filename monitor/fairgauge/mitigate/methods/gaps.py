"""The rates that a method brings together, and the pairs of them that it compares."""

from itertools import permutations
from typing import Literal, get_args

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.base.errors import InputError
from fairgauge.mitigate.methods.inputs import MIN_GROUP_SIZE, TrainingRows, check_choice

RateName = Literal["selection_rate", "tpr", "fpr"]
Gap = Literal["selection_rate", "tpr", "fpr", "equalized_odds"]

AMONG: dict[str, tuple[int, ...]] = {"selection_rate": (0, 1), "tpr": (1,), "fpr": (0,)}
"""Each rate is the share of positive decisions among the rows with these labels."""


class Gaps:
    """The gaps between groups on the training rows, as differences between pairs of cells.

    A cell is the denominator of one rate in one group. Small ones are left out. `cell_of` has each
    row's cell, or -1; `first` and `second` have the two cells of each ordered pair.
    """

    def __init__(self, rows: TrainingRows, metric: Gap) -> None:
        check_choice("metric", metric, get_args(Gap))
        self.cells: list[tuple[int, str]] = []
        """The group's code and the rate."""
        pairs: list[tuple[int, ...]] = []
        self.cell_of: Ints = np.full(len(rows.y), -1)
        for rate in ("tpr", "fpr") if metric == "equalized_odds" else (metric,):
            counted = np.isin(rows.y, AMONG[rate])
            groups = [members[counted[members]] for members in rows.members_by_group()]
            large = [code for code, members in enumerate(groups) if len(members) >= MIN_GROUP_SIZE]
            if len(large) < 2:
                among = {"tpr": "positive labels", "fpr": "negative labels"}.get(rate, "rows")
                raise InputError(
                    f"closing a gap in {rate} needs two groups with {MIN_GROUP_SIZE} {among} each"
                )
            pairs += permutations(range(len(self.cells), len(self.cells) + len(large)), 2)
            for code in large:
                self.cell_of[groups[code]] = len(self.cells)
                self.cells.append((code, rate))
        self.first, self.second = np.array(pairs).T
        self.sizes = np.bincount(self.cell_of + 1)[1:]

    def rates(self, decisions: Floats | Bools) -> Floats:
        """Each cell's share of positive decisions."""
        return np.bincount(self.cell_of + 1, decisions)[1:] / self.sizes

    def between(self, rates: Floats) -> Floats:
        """The gap of each ordered pair of cells: the first one's rate less the second's."""
        return np.asarray(rates[self.first] - rates[self.second])

    def widest(self, decisions: Bools) -> float:
        return float(self.between(self.rates(decisions)).max())

    def per_cell(self, multipliers: Floats) -> Floats:
        """The slope of `multipliers @ between(rates)` in each rate."""
        raised, lowered = (np.bincount(side, multipliers) for side in (self.first, self.second))
        return np.asarray(raised - lowered, dtype=float)

    def per_row(self, multipliers: Floats) -> Floats:
        """The slope of `multipliers @ between(rates)` in each row's decision."""
        return np.append(self.per_cell(multipliers) / self.sizes, 0)[self.cell_of]
