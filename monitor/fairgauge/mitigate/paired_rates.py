"""Two models' rates of favourable decisions on the same people, and what chance does to them.

The same people get mostly the same decisions from both, so a change in a rate is known far better
than either rate. Variances have half a row added to each of the four cells, after Agresti and Min.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.policy.measurement.shortfall import shortfall_change


class Change(NamedTuple):
    """Some differences between two models, with their standard errors."""

    amount: Floats
    error: Floats


@dataclass(frozen=True)
class PairedRates:
    """Each of some groups' rate `before`, under the champion, and `after`, under another model."""

    groups: Ints
    """The groups' numbers."""
    before: Floats
    after: Floats
    variance_before: Floats
    variance_after: Floats
    covariance: Floats

    @classmethod
    def of(cls, groups: Ints, before: Bools, after: Bools, least_size: int) -> Self:
        """From each row's group and decisions. Small groups, and any below 0, are left out."""
        known = groups >= 0
        count = int(groups.max(initial=0)) + 1
        cells = np.bincount((4 * groups + 2 * before + after)[known], minlength=4 * count)
        cells = cells.reshape(count, 4)
        kept = np.flatnonzero(cells.sum(axis=1) >= least_size)
        cells, sizes = cells[kept], cells[kept].sum(axis=1)
        shares = (cells + 0.5) / (sizes + 2)[:, None]
        first, second = shares[:, 2] + shares[:, 3], shares[:, 1] + shares[:, 3]
        return cls(
            kept,
            (cells[:, 2] + cells[:, 3]) / sizes,
            (cells[:, 1] + cells[:, 3]) / sizes,
            first * (1 - first) / sizes,
            second * (1 - second) / sizes,
            (shares[:, 3] - first * second) / sizes,
        )

    @property
    def own_change(self) -> Change:
        """How far each group's own rate rises."""
        variance = self.variance_before + self.variance_after - 2 * self.covariance
        return Change(self.after - self.before, np.sqrt(variance))

    @property
    def shortfall_growth(self) -> Change:
        """How much further each group is behind each other one, by group and other group."""
        gaps_before, gaps_after = (np.subtract.outer(r, r) for r in (self.before, self.after))
        change = shortfall_change(gaps_before, gaps_after, lower_is_better=False)
        paired = self.own_change.error**2
        # Where a group was not behind, its growth is the new gap alone, and pairing is no help.
        variance = np.where(
            change.before > 0,
            np.add.outer(paired, paired),
            np.add.outer(self.variance_after, self.variance_after),
        )
        return Change(np.where(change.is_of_group, change.growth, 0), np.sqrt(variance))

    def narrowing(self, ahead: int, behind: int, *, against: Self) -> Change:
        """The champion's gap between two of these groups, less each gap `after` in `against`.

        The widest gap has narrowed only if all of these are above 0. `against` is either these
        rates or those of other people.
        """
        gap = self.before[ahead] - self.before[behind]
        variance = np.add.outer(against.variance_after, against.variance_after)
        variance += self.variance_before[ahead] + self.variance_before[behind]
        if against is self:
            shared = np.zeros(len(self.groups))
            shared[ahead], shared[behind] = self.covariance[ahead], -self.covariance[behind]
            variance -= 2 * np.subtract.outer(shared, shared)
        is_pair = ~np.eye(len(against.groups), dtype=bool)
        amounts = gap - np.subtract.outer(against.after, against.after)
        return Change(amounts[is_pair], np.sqrt(variance[is_pair]))
