"""A comparison under `control_for`: which groups share enough strata, and their adjusted pairs."""

from typing import Any

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.measure.mean import Mean
from fairgauge.measure.protocol import Estimate
from fairgauge.measure.rates import Rate
from fairgauge.measure.strata import above_their_strata, adjusted, shared_size
from fairgauge.policy.evaluate.sides import Pair
from fairgauge.policy.spec.rules import Rule

LEAST_SHARED = 0.25
"""A comparison that leaves out more of a group than this allows does not speak for it."""
LEAST_COMPARED = 0.8
"""An `ok` needs this share of a group in strata that the reference is in too."""


class Strata:
    """Indexes are of the table's rows, periods and columns, and are broadcast together."""

    def __init__(self, rule: Rule, by_stratum: Estimate, whole: Estimate, repeats: Floats) -> None:
        self._estimate, self._repeats = by_stratum, repeats
        self._sizes, self._least = whole.size, max(1, rule.min_group_size)
        self._sd = whole.sd if isinstance(whole, Mean) else np.zeros(whole.size.shape)

    def __len__(self) -> int:
        return max(1, int(self._estimate.size.shape[-1]))

    def pair(self, row: Ints, period: Ints, group: Ints, other: Ints) -> Pair:
        own, theirs, everyone = (
            self._estimate[row, period, column] for column in (group, other, -1)
        )
        return Pair(*adjusted(own, theirs, everyone, self._sd[row, period, -1]))

    def shared(self, row: Any, period: Any, group: Any, other: Any) -> tuple[Ints, Ints]:
        """How many of each of two groups are in strata that they share."""
        own, theirs = (self._estimate.size[row, period, column] for column in (group, other))
        return shared_size(own, theirs), shared_size(theirs, own)

    def beside_others(self, period: int) -> Ints:
        """By row and column: how many of a group are in strata that hold anyone else."""
        sizes = self._estimate.size[:, period]
        return shared_size(sizes, sizes[:, -1:] - sizes)

    def share_enough(self, row: Any, period: Any, group: Any, other: Any) -> Bools:
        sizes = [self._estimate.effective[row, period, column] for column in (group, other)]
        least = np.minimum(shared_size(*sizes), shared_size(*sizes[::-1]))
        enough = least >= self._least * self._repeats[row, period]
        own = self.shared(row, period, group, other)[0]
        return np.asarray(enough & (own >= LEAST_SHARED * self._sizes[row, period, group]))

    def overlaps(self, reference: Ints) -> Bools:
        """By row, period and column: whether it shares enough with the row's reference."""
        row, period, column = np.indices(self._sizes.shape, sparse=True)
        return self.share_enough(row, period, column, reference[row])

    @property
    def widespread(self) -> Bools:
        """By row and column: whether its strata hold most people, as a reference's should."""
        sizes = self._estimate.size[:, 0]
        return np.asarray(2 * shared_size(sizes[:, -1:], sizes) > sizes[:, -1:].sum(axis=-1))

    @property
    def unnamed_share(self) -> Floats:
        """By row: the share of the window that is in no stratum."""
        everyone = self._sizes[:, 0, -1]
        return Rate(everyone - self._estimate.size[:, 0, -1].sum(axis=-1), everyone).value

    def standings(self, periods: int) -> list[Estimate]:
        """By row and column, for the window and then any baseline: who does best, like for like."""
        wholes = (self._estimate[:, period] for period in (0, -1)[:periods])
        return [above_their_strata(whole, whole[:, -1:]) for whole in wholes]
